"""Channels whose input ranges over one parameter, by the best route that the model allows."""
