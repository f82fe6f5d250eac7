"""Where a model is looked at before it is trusted, and how what was seen is remembered."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from channels.arrays import Floats
from channels.space import Space

Result = TypeVar("Result")
# The attribute under which an object keeps what has been found out about it.
KNOWN = "_known"


def probes(space: Space, count: int) -> Floats:
    """Points spread through the inside of a space, none at a round number or a symmetry."""
    # Each coordinate takes every stratum once, in an order of its own.
    random = np.random.default_rng(0)
    strata = np.stack([random.permutation(count) for _ in space.names], axis=1)
    fractions = (strata + random.uniform(0.2, 0.8, strata.shape)) / count
    if space.simplex:
        shares = fractions / (fractions.sum(axis=1) + fractions[::-1, 0])[:, None]
        return space.lower + shares * (1 - space.lower.sum())
    # Far along an infinite range, an honest formula such as exp θ outgrows float64.
    bounded = np.isfinite(space.upper - space.lower)
    return spread(space, np.where(bounded, fractions, 0.1 + 0.8 * fractions))


def spread(space: Space, fractions: Floats) -> Floats:
    """The unit box mapped onto a space. An infinite range is walked in units of its finite end."""
    lower, upper = space.lower, space.upper
    odds = fractions / (1 - fractions)
    with np.errstate(invalid="ignore"):
        return np.select(
            [np.isfinite(upper - lower), np.isfinite(lower), np.isfinite(upper)],
            [
                lower + fractions * (upper - lower),
                lower + odds * np.maximum(np.abs(lower), 1),
                upper - np.maximum(np.abs(upper), 1) / odds,
            ],
            np.log(odds),
        )


def extent(space: Space, points: Floats) -> Floats:
    """A length for each coordinate of each point, over which a model plausibly changes."""
    return np.minimum(space.upper - space.lower, np.maximum(np.abs(points), 1))


def slant(count: int) -> Floats:
    """Unequal shares for a step along several axes at once, which no symmetry can cancel."""
    return np.linspace(1, np.euler_gamma, count)


def inward(space: Space, points: Floats) -> Floats:
    """A slanted direction from each point, toward the side with more room on each axis."""
    with np.errstate(invalid="ignore"):
        sides = np.where(points - space.lower > space.upper - points, -1, 1)
    return sides * slant(space.dimension)


def once_per_model(function: Callable[..., Result]) -> Callable[..., Result]:
    """Keep a function's results on its first argument, so that they live as long as it does.

    Models never change, so threads that race here compute the same value.
    """

    @functools.wraps(function)
    def remembered(model: Any, *arguments: Any) -> Any:
        known = vars(model).setdefault(KNOWN, {})
        key = (function.__name__, *arguments)
        if key not in known:
            known[key] = function(model, *arguments)
        return known[key]

    return remembered
