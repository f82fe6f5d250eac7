"""Derivatives in θ: differences of high order, and automatic derivatives where they agree.

Automatic differentiation is exact where it is right, but it cannot see through a special case such
as `where(xi == 0, ...)`. Differences are never fooled, but they need a step of the right size, and
neither the model's scale nor its rounding error is known. So each stencil measures its own error.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from channels.arrays import EPSILON, Bools, Floats
from channels.calculus.probes import extent
from channels.calculus.stencils import FOUND, Search, Values
from channels.calculus.trials import shaken_slopes
from channels.space import Space

# A derivative is finished at this error, relative to the largest one at its point.
TOLERANCE = 1e-10
# The quick check on an automatic derivative: its step, its multiples of that, and its tolerance.
CHECK_STEP = 1e-4
CHECK_OFFSETS = np.array([1.0, -1.0, 2.0, -2.0])
AGREEMENT = 3e-9


def differentiate(
    function: Values,
    points: Floats,
    space: Space,
    axes: Sequence[int],
    *,
    weights: Floats | None = None,
    automatic: tuple[Floats, Floats] | None = None,
    tolerance: float = TOLERANCE,
) -> Floats:
    """The derivatives (n, k, len(axes)) of k values at each point; NaN where there is none.

    `weights` (n, k) say how much each value's error matters. `automatic` holds the values and
    derivatives from automatic differentiation, if there are any.
    """
    rows = np.arange(len(points))
    with np.errstate(all="ignore"):
        values = function(points, rows, None) if automatic is None else automatic[0]
        weights = np.broadcast_to(1.0 if weights is None else weights, values.shape)
        if automatic is None:
            result = np.full((*values.shape, len(axes)), np.nan)
        else:
            result = np.array(automatic[1])
            steps = check_steps(space, points, axes)
            moved = points + CHECK_OFFSETS[:, None, None] * steps
            around = function(moved.reshape(-1, space.dimension), np.tile(rows, 4), None)
            around = around.reshape(4, *values.shape)
            rows = rows[~agrees(around, values, result, steps[:, axes], weights)]
        for column, axis in enumerate(axes if len(rows) else ()):
            search = Search(function, points[rows], rows, values[rows], weights[rows], space, axis)
            slope, error = search.run(tolerance)
            claimed = result[rows, :, column]
            refuted = np.abs(claimed - slope) > 10 * error + TOLERANCE * np.abs(slope)
            doubted = refuted | ~np.isfinite(claimed) | ~np.isfinite(values[rows])
            slope = shaken_slopes(slope, error, values[rows], search.scale)
            result[rows, :, column] = np.where(doubted, slope, claimed)
    return result


def check_steps(space: Space, points: Floats, axes: Sequence[int]) -> Floats:
    """One small slanted step from each point, along which all derivatives are checked at once."""
    slant = np.zeros(space.dimension)
    slant[list(axes)] = CHECK_STEP * np.linspace(1, np.euler_gamma, len(axes))
    room = np.minimum(points - space.lower, space.upper - points)
    return (points + slant * np.minimum(extent(space, points), room)) - points


def agrees(
    around: Floats, values: Floats, slopes: Floats, steps: Floats, weights: Floats, xp: Any = np
) -> Bools:
    """Whether slopes (n, k, a) predict the values at `CHECK_OFFSETS` steps from each point."""
    near, far = (around[0] - around[1]) / 2, (around[2] - around[3]) / 4
    correction = (near - far) / 3
    miss = xp.abs(near + correction - (slopes @ steps[..., None])[..., 0])
    size = (weights * (xp.abs(slopes) @ xp.abs(steps)[..., None])[..., 0]).max(axis=1)
    # The correction's own error is of the order of its square.
    doubt = 8 * EPSILON * xp.abs(values) + xp.minimum(xp.abs(correction), FOUND * xp.abs(near)) / 50
    return ((weights * (miss - doubt)).max(axis=1) <= AGREEMENT * size) & (steps != 0).all(axis=1)
