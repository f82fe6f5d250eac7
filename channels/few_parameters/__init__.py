"""Channels whose input ranges over a box or a simplex of two or three parameters."""

from channels.few_parameters.region import Region, find_region

__all__ = ["Region", "find_region"]
