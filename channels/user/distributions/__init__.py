"""Models given as distributions of scipy.stats or NumPyro."""
