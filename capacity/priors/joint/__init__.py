"""Densities of several parameters."""
