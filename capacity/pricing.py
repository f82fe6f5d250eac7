"""A constraint's cost function, evaluated on a model's parameter values."""

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np

from capacity.constraints import Constraint, Equal
from capacity.finite import Costs
from channels.arrays import Floats
from channels.calculus.probes import once_per_model, probes
from channels.space import Space


@once_per_model
def cost_function(constraint: Constraint, space: Space) -> Callable[[Floats], Floats]:
    """g for points (n, d). It is given whole arrays if it treats them as it does single points."""
    if not callable(g := constraint.g):
        raise TypeError(f"For a model, a constraint's g must be a function of θ, but is {g!r}.")
    if space.dimension > 1 and len(inspect.signature(g).parameters) >= space.dimension:
        g = partial(_unpacked, g)
    points = probes(space, space.dimension + 6)
    singly = _evaluate(g, False, points)
    if not np.isfinite(singly).all():
        raise ValueError(
            f"A constraint's g is not finite at {space.describe(points[~np.isfinite(singly)][0])}. "
            "Give a cost that is finite inside the range."
        )
    try:
        broadcasts = np.allclose(_evaluate(g, True, points), singly, rtol=1e-12, atol=0)
    except (TypeError, ValueError, IndexError):
        broadcasts = False
    return partial(_evaluate, g, broadcasts)


def cost_values(constraint: Constraint, space: Space, points: Floats) -> Floats:
    """g at each of the points (n, d)."""
    values = cost_function(constraint, space)(points)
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


def _unpacked(g: Any, theta: Floats) -> Any:
    return g(*theta.T)


def _evaluate(g: Any, broadcasts: bool, points: Floats) -> Floats:
    theta = points[:, 0].copy() if points.shape[1] == 1 else points.copy()
    with jax.enable_x64(True), np.errstate(all="ignore"):
        values = np.asarray(g(theta) if broadcasts else [g(point) for point in theta], np.float64)
    if values.size != len(points):
        raise TypeError("A constraint's g must give one number for each θ. Use one for each cost.")
    return values.ravel()
