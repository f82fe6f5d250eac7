"""A constraint's cost function, evaluated on a model's parameter values."""

import inspect
from collections.abc import Sequence

import jax
import numpy as np

from capacity.constraints import Constraint, Equal
from capacity.finite import Costs
from channels.arrays import Floats
from channels.space import Space


def cost_values(constraint: Constraint, space: Space, points: Floats) -> Floats:
    """g at each of the points (n, d)."""
    g = constraint.g
    if not callable(g):
        raise TypeError("For a model, a constraint's g must be a function of θ, not an array.")
    several = space.dimension > 1 and len(inspect.signature(g).parameters) < space.dimension
    with jax.enable_x64(True), np.errstate(all="ignore"):
        values = np.array([float(g(p) if several else g(*p)) for p in points])
    if not np.isfinite(values).all():
        index = np.argmin(np.isfinite(values))
        raise ValueError(
            f"The cost g is {values[index]} at {space.describe(points[index])}. Give a cost that "
            "is finite on the whole range, or narrow the range."
        )
    return values


def costs_at(constraints: Sequence[Constraint], space: Space, points: Floats) -> Costs:
    """The constraints on the weights of a prior with these atoms."""
    values = np.array([cost_values(constraint, space, points) for constraint in constraints])
    budgets = np.array([constraint.b for constraint in constraints])
    return Costs(values, budgets, np.array([isinstance(c, Equal) for c in constraints]))
