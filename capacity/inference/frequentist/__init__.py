"""Coverage, and the distance to a normal law, over the data sets that one θ gives."""
