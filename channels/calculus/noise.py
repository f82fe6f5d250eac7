"""A function's rounding error, measured as what no polynomial through nearby values explains."""

from collections.abc import Callable

import numpy as np

from channels.arrays import Floats, Ints
from channels.calculus.probes import extent, inward
from channels.calculus.stencils import FIRST_STEP, LEVELS, STENCILS, STRIDE, exact_step
from channels.calculus.trials import shaken
from channels.space import Space

# A value has been rounded anew once it has changed by this share, or by this many of its errors.
CHANGE, STAIRS = 0.01, 10
# A smaller relative error than this is not looked into.
EXACT = 1e-13
# Further from an end than this share of its usual size, a value keeps eight digits.
CLOSE = 1e-7
OFFSETS, (_, *MISSES) = STENCILS[1]


def roughness(centre: Floats, around: Floats) -> Floats:
    """The rounding error of values, from those at `OFFSETS` steps along a first axis."""
    misses = np.tensordot(MISSES, around - centre, 1)
    return np.abs(misses).max(axis=0) / np.linalg.norm(MISSES[0])


def noise(
    function: Callable[[Floats, Ints], Floats], points: Floats, space: Space, sizes: Floats
) -> Floats:
    """The rounding error of the values (n, k) that `function(points, rows)` gives.

    Each is measured on the shortest stencil over which it is rounded anew. On a shorter one it
    could stay on a single stair, and seem exact. A size of zero asks for nothing.
    """
    result, live = np.zeros(sizes.shape), sizes > 0
    reach = FIRST_STEP * extent(space, points) * inward(space, points)
    for level in range(LEVELS + 1):
        if not len(rows := np.flatnonzero(live.any(axis=1))):
            return result
        steps = exact_step(points[rows], reach[rows] / STRIDE**level)
        moved = points[rows] + np.r_[0, OFFSETS][:, None, None] * steps
        found = function(np.concatenate(list(moved)), np.tile(rows, len(moved)))
        found = found.reshape(len(moved), len(rows), -1)
        change = np.abs(found - found[0]).max(axis=0)
        live[rows] &= ~(change < np.minimum(CHANGE * sizes[rows], STAIRS * result[rows]))
        result[rows] = np.where(live[rows], roughness(found[0], found[1:]), result[rows])
        live[rows] &= ~(result[rows] < EXACT * sizes[rows])
    # What still changes over so short a step has not lost its digits.
    return np.where(live, 0, result)


def shaken_near_ends(
    function: Callable[[Floats], Floats],
    points: Floats,
    space: Space,
    values: Floats,
    gaps: Floats,
    usual: Floats | float = 1.0,
) -> Floats:
    """A function's values (n, k), shaken away from ends that lie `gaps` below them."""
    close = np.where(np.abs(gaps) < CLOSE * usual, np.abs(gaps), 0)

    def errors() -> Floats:
        measured = noise(lambda moved, _: function(moved), points, space, close)
        # A value can only move by whole floats. One that is exact shows far less than one.
        grain = np.spacing(np.abs(values))
        return np.sign(gaps) * grain * np.where(close > 0, np.ceil(measured / grain - CHANGE), 1)

    return shaken(values, close.any, errors)
