"""Capacity over a continuous range of inputs."""
