"""Constraints on the prior's expectation of a cost."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from channels.arguments import number, real_array
from channels.arrays import frozen


@dataclass(frozen=True, eq=False)
class Constraint:
    """A condition on E g(θ): g is a function of θ, or for a matrix one value per row."""

    g: Any
    b: float

    def __post_init__(self) -> None:
        budget = number("The budget b", self.b)
        if math.isinf(budget) and not (isinstance(self, AtMost) and budget > 0):
            raise ValueError(f"The budget b is {budget}, which is infeasible. Give a finite one.")
        object.__setattr__(self, "b", budget)
        if callable(self.g):
            return
        values = real_array("The cost g", self.g)
        if values.ndim != 1:
            raise TypeError(
                "The cost g must be a function of θ, or one value per row of a matrix, but is "
                f"{self.g!r}. The cost comes first and the budget second."
            )
        if not np.isfinite(values).all():
            row = int(np.argmin(np.isfinite(values)))
            raise ValueError(
                f"The cost g is {values[row]} at row {row}. Give finite costs, and leave a "
                "forbidden row out of the matrix."
            )
        # A pandas Series keeps its labels, by which it is matched to a DataFrame's rows.
        object.__setattr__(self, "g", self.g.copy() if hasattr(self.g, "iloc") else frozen(values))


class AtMost(Constraint):
    """E g(θ) ≤ b, where g is a function of θ, or for a matrix one value per row."""


class Equal(Constraint):
    """E g(θ) = b, where g is a function of θ, or for a matrix one value per row."""


def read_constraints(constraints: Any) -> tuple[Constraint, ...]:
    """A caller's `constraints`: none, one, or any number in a sequence."""
    if constraints is None:
        return ()
    listed = tuple(constraints) if np.iterable(constraints) else (constraints,)
    for item in listed:
        if not isinstance(item, AtMost | Equal):
            raise TypeError(f"constraints must hold AtMost(g, b) or Equal(g, b), but has {item!r}.")
    return listed
