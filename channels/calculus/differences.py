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
    found = Slopes(function, points, space, list(axes), weights, automatic)
    for column in range(len(axes) if len(found.doubted) else 0):
        found.search(column, tolerance)
    return shaken(found.slopes, found.coarse, found.errors)


class Slopes:
    """Derivatives in the making: automatic ones, and the points that are left to differences."""

    def __init__(
        self,
        function: Values,
        points: Floats,
        space: Space,
        axes: list[int],
        weights: Floats | None,
        automatic: Automatic | None,
    ) -> None:
        self.function, self.automatic = function, automatic
        self.points, self.space, self.axes = points, space, axes
        self.doubted = rows = np.arange(len(points))
        if automatic is None:
            self.values = function(points, rows, None)
            self.slopes = np.full((*self.values.shape, len(axes)), np.nan)
        else:
            self.values, self.slopes = map(np.array, automatic(points, rows))
        self.weights = np.broadcast_to(1.0 if weights is None else weights, self.values.shape)
        if automatic is not None:
            steps = check_steps(space, points, axes)
            moved = np.concatenate([points + offset * steps for offset in CHECK_OFFSETS])
            around = function(moved, np.tile(rows, 4), None).reshape(4, *self.values.shape)
            fine = agrees(around, self.values, self.slopes, steps[:, axes], self.weights)
            self.doubted = rows[~fine]
        # The errors of the differences at those points, and where they have the last word.
        self.bounds = np.empty((len(self.doubted), *self.slopes.shape[1:]))
        self.replaced = np.zeros(self.slopes.shape, dtype=bool)

    def search(self, column: int, tolerance: float) -> None:
        """Take differences along one axis, in place of the automatic slopes that they refute."""
        rows, axis = self.doubted, self.axes[column]
        values, claimed = self.values[rows], self.slopes[rows, :, column]
        found, error = Search(
            self.function, self.points[rows], rows, values, self.weights[rows], self.space, axis
        ).run(tolerance)
        refuted = np.abs(claimed - found) > 10 * error + TOLERANCE * np.abs(found)
        refuted |= ~np.isfinite(claimed) | ~np.isfinite(values)
        self.bounds[..., column] = np.where(error < np.inf, error, UNKNOWN * np.abs(found))
        self.replaced[rows, :, column] = refuted
        self.slopes[rows, :, column] = np.where(refuted, found, claimed)

    def largest(self, each: Floats, rows: Ints | slice = slice(None)) -> Floats:
        """The entry that matters most at each point, along each axis: (n, 1, a)."""
        sizes = self.weights[rows, :, None] * np.abs(each)
        return sizes.max(axis=1, keepdims=True, initial=0, where=np.isfinite(sizes))

    def coarse(self) -> Any:
        """Whether the values have levelled off, or differences have found them noisy."""
        size, rows = self.largest(self.slopes), self.doubted
        change = size * extent(self.space, self.points)[:, None, self.axes]
        level = (size > 0) & (change < LEVEL * self.largest(self.values[..., None]))
        noisy = self.largest(self.bounds, rows) > CAUTION * BLURRED * size[rows]
        return level.any() or noisy.any()

    def errors(self) -> Floats:
        """What differences vouch for, or an automatic slope's own noise if that is less."""
        steps = check_steps(self.space, self.points, self.axes)[:, None, self.axes]
        rounding = 8 * EPSILON * np.abs(self.values[..., None] / steps)
        errors = AGREEMENT * np.abs(self.slopes) + rounding
        errors[self.doubted] = self.bounds / CAUTION
        if (automatic := self.automatic) is not None:
            sizes = np.nan_to_num(self.largest(self.slopes) / self.weights[..., None], posinf=0)
            sizes = np.where(self.replaced | (self.slopes == 0), 0, sizes).reshape(len(sizes), -1)
            own = noise(lambda *at: automatic(*at)[1], self.points, self.space, sizes)
            errors = np.where(self.replaced, errors, np.fmin(errors, own.reshape(errors.shape)))
        return np.sign(self.slopes) * errors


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
