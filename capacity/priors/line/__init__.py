"""A density of one parameter, as polynomials in a stretched coordinate."""
