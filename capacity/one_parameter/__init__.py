"""Capacity and information over the range of one parameter."""
