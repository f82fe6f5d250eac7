"""Derivatives in θ: differences of high order, and automatic derivatives where they agree.

Automatic differentiation is exact where it is right, but it cannot see through a special case such
as `where(xi == 0, ...)`. Differences are never fooled, but they need a step of the right size, and
neither the model's scale nor its rounding error is known. So each stencil measures its own error.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from channels.arrays import EPSILON, Bools, Floats, Ints
from channels.calculus.noise import noise
from channels.calculus.probes import extent, slant
from channels.calculus.stencils import FOUND, Search, Values
from channels.calculus.trials import BLURRED, shaken
from channels.space import Space

# A derivative is finished at this error, relative to the largest one at its point.
TOLERANCE = 1e-10
# The quick check on an automatic derivative: its step, its multiples of that, and its tolerance.
CHECK_STEP = 1e-4
CHECK_OFFSETS = np.array([1.0, -1.0, 2.0, -2.0])
AGREEMENT = 3e-9
# Values that change by less than this share over the plausible scale have levelled off.
LEVEL = 1e-6
# A stencil's estimate of its own error is a bound, about this many times the error.
CAUTION = 20
# A slope that no stencil fits is tried at this many times its apparent size.
UNKNOWN = 1e15

# From points (r, d), and the row of the problem to which each belongs, to values and their slopes.
Automatic = Callable[[Floats, Ints], tuple[Floats, Floats]]


@np.errstate(all="ignore")
def differentiate(
    function: Values,
    points: Floats,
    space: Space,
    axes: Sequence[int],
    *,
    weights: Floats | None = None,
    automatic: Automatic | None = None,
    tolerance: float = TOLERANCE,
) -> Floats:
    """The derivatives (n, k, len(axes)) of k values at each point; NaN where there is none.

    `weights` (n, k) say how much each value's error matters.
    """
    rows = np.arange(len(points))
    if automatic is None:
        values = function(points, rows, None)
        slopes = np.full((*values.shape, len(axes)), np.nan)
    else:
        values, slopes = map(np.array, automatic(points, rows))
    weights = np.broadcast_to(1.0 if weights is None else weights, values.shape)
    if automatic is not None:
        steps = check_steps(space, points, axes)
        moved = points + CHECK_OFFSETS[:, None, None] * steps
        around = function(moved.reshape(-1, space.dimension), np.tile(rows, 4), None)
        around = around.reshape(4, *values.shape)
        rows = rows[~agrees(around, values, slopes, steps[:, axes], weights)]
    bounds = np.empty((len(rows), *slopes.shape[1:]))
    replaced = np.zeros(slopes.shape, dtype=bool)
    for column, axis in enumerate(axes if len(rows) else ()):
        search = Search(function, points[rows], rows, values[rows], weights[rows], space, axis)
        found, error = search.run(tolerance)
        bounds[..., column] = np.where(error < np.inf, error, UNKNOWN * np.abs(found))
        claimed = slopes[rows, :, column]
        refuted = np.abs(claimed - found) > 10 * error + TOLERANCE * np.abs(found)
        replaced[rows, :, column] = refuted | ~np.isfinite(claimed) | ~np.isfinite(values[rows])
        slopes[rows, :, column] = np.where(replaced[rows, :, column], found, claimed)

    def largest(each: Floats, at: Ints | slice = slice(None)) -> Floats:
        """The entry that matters most at each point, along each axis: (n, 1, a)."""
        sizes = weights[at, :, None] * np.abs(each)
        return sizes.max(axis=1, keepdims=True, initial=0, where=np.isfinite(sizes))

    def coarse() -> Any:
        size, scales = largest(slopes), extent(space, points)[:, None, list(axes)]
        level = (size > 0) & (size * scales < LEVEL * largest(values[..., None]))
        return level.any() or (largest(bounds, rows) > CAUTION * BLURRED * size[rows]).any()

    def errors() -> Floats:
        limits = np.zeros(slopes.shape)
        if automatic is not None:
            # The quick check vouches for this much.
            limits = np.abs(AGREEMENT * slopes) + np.abs(
                8 * EPSILON * values[..., None] / steps[:, None, list(axes)]
            )
        limits[rows] = bounds / CAUTION
        if automatic is not None:
            sizes = np.where(replaced | (slopes == 0), 0, largest(slopes) / weights[..., None])
            measured = noise(
                lambda moved, at: automatic(moved, at)[1],
                points,
                space,
                np.nan_to_num(sizes, posinf=0).reshape(len(points), -1),
            )
            limits = np.where(replaced, limits, np.fmin(limits, measured.reshape(slopes.shape)))
        return np.sign(slopes) * limits

    return shaken(slopes, coarse, errors)


def check_steps(space: Space, points: Floats, axes: Sequence[int]) -> Floats:
    """One small slanted step from each point, along which all derivatives are checked at once."""
    shares = np.zeros(space.dimension)
    shares[list(axes)] = CHECK_STEP * slant(len(axes))
    room = np.minimum(points - space.lower, space.upper - points)
    return (points + shares * np.minimum(extent(space, points), room)) - points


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
