"""Constraints on the prior's expectation of a cost."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, eq=False)
class Constraint:
    """A condition on E g(θ): g is a function of θ, or for a matrix one value per row."""

    g: Any
    b: float


class AtMost(Constraint):
    """E g(θ) ≤ b."""


class Equal(Constraint):
    """E g(θ) = b."""
