"""A constraint's cost function, evaluated on a model's parameter values."""

from collections.abc import Callable, Sequence

import numpy as np

from capacity.constraints import Constraint, Equal
from capacity.finite import Costs
from capacity.priors.costs import read_cost
from channels.arrays import Floats
from channels.calculus.probes import once_per_model
from channels.space import Space


@once_per_model
def reader(constraint: Constraint, space: Space) -> Callable[[Floats], Floats]:
    return read_cost(constraint.g, space)


def cost_values(constraint: Constraint, space: Space, points: Floats) -> Floats:
    """g at each of the points (n, d)."""
    values = reader(constraint, space)(points)
    if not np.isfinite(values).all():
        index = np.argmin(np.isfinite(values))
        raise ValueError(
            f"The cost g is {values[index]} at {space.describe(points[index])}. Give a cost that "
            "is finite on the whole range, or narrow the range."
        )
    return values


def listed_cost(constraint: Constraint, space: Space, points: Floats) -> Floats:
    """g where the points are all the inputs there are, so that it may also be a value for each."""
    if callable(constraint.g):
        return cost_values(constraint, space, points)
    if len(constraint.g) != len(points):
        raise ValueError(
            f"A cost has {len(constraint.g)} values, but the channel has {len(points)} inputs. "
            "Give one for each, or a function of θ."
        )
    return np.asarray(constraint.g)


def costs_at(constraints: Sequence[Constraint], space: Space, points: Floats) -> Costs:
    """The constraints on the weights of a prior with these atoms."""
    values = np.array([cost_values(constraint, space, points) for constraint in constraints])
    budgets = np.array([constraint.b for constraint in constraints])
    return Costs(values, budgets, np.array([isinstance(c, Equal) for c in constraints]))
