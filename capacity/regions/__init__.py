"""Capacity over a box or a simplex of two or three parameters."""

from capacity.regions.solving import solve_region

__all__ = ["solve_region"]
