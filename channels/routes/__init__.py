"""The channel from θ to k observations, by the best route that the model allows."""
