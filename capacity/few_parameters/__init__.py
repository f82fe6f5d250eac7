"""Capacity and information over a box or a simplex of two or three parameters."""

from capacity.few_parameters.information import (
    region_information,
    region_redundancy,
    region_worst_redundancy,
)
from capacity.few_parameters.solving import solve_region

__all__ = ["region_information", "region_redundancy", "region_worst_redundancy", "solve_region"]
