"""A constraint's cost as a function of many points."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np

from channels.arrays import Floats
from channels.calculus.probes import probes
from channels.space import Space


def read_cost(g: Any, space: Space) -> Callable[[Floats], Floats]:
    """g for points (n, d). It is given whole arrays if it treats them as it does single points."""
    if not callable(g):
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


def _unpacked(g: Any, theta: Floats) -> Any:
    return g(*theta.T)


def _evaluate(g: Any, broadcasts: bool, points: Floats) -> Floats:
    theta = points[:, 0].copy() if points.shape[1] == 1 else points.copy()
    with jax.enable_x64(True), np.errstate(all="ignore"):
        values = np.asarray(g(theta) if broadcasts else [g(point) for point in theta], np.float64)
    if values.size != len(points):
        raise TypeError("A constraint's g must give one number for each θ. Use one for each cost.")
    return values.ravel()
