"""Derivatives in θ: differences of high order, and automatic derivatives where they agree.

Automatic differentiation is exact where it is right, but it cannot see through a special case such
as `where(xi == 0, ...)`. Differences are never fooled, but they need a step of the right size, and
neither the model's scale nor its rounding error is known. So each stencil measures its own error.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from channels.arrays import EPSILON, Bools, Floats, Ints
from channels.calculus.probes import extent
from channels.space import Space

# From points (r, d), and the row of the problem to which each belongs, to values (r, k).
Values = Callable[[Floats, Ints], Floats]

# The first step, as a share of the model's plausible scale: truncation is then near 1e-13.
FIRST_STEP = 0.004 * 2 * np.euler_gamma
# Each stencil is good over three decades of steps, so the search can stride.
STRIDE = 16.0
LEVELS = 14
# A derivative is finished at this error, relative to the largest one at its point.
TOLERANCE = 1e-10
# With this relative error it has at least found the right scale.
FOUND = 1e-4
# And with this one, at least a slope that is not zero.
ROUGHLY = 0.3
# The step and the tolerance of the quick check on an automatic derivative.
CHECK_STEP = 1e-4
AGREEMENT = 3e-9
# A range this narrow beside its own place leaves steps no room, so they may leave it.
NARROW = 1e-3


# Offsets are whole multiples of this part of a step, so that they are exact. They are uneven,
# or a periodic function could pass for a slow one.
PARTS = 64
CENTRAL = np.array([61, -61, 131, -131, 187, -187, 256, -256])
ONE_SIDED = np.array([47, 113, 179, 256, 331, 397, 461, 512])


def _stencil(side: int) -> tuple[Floats, Floats]:
    """Eight offsets, and rows that weigh f − f(0) there: the slope, and two measures of error."""
    offsets = (side * ONE_SIDED if side else CENTRAL) / PARTS

    def highest(count: int) -> Floats:
        """The divided difference of the highest order on zero and the nearest offsets."""
        near = offsets[:count]
        return np.pad(
            1 / (near * (near[:, None] - near + np.eye(count)).prod(axis=1)), (0, 8 - count)
        )

    slope = -highest(8) * offsets.prod() / offsets
    # Scaled to take up as much rounding error as the slope does.
    misses = [row * np.linalg.norm(slope) / np.linalg.norm(row) for row in (highest(7), highest(8))]
    return offsets, np.array([slope, *misses])


STENCILS = {side: _stencil(side) for side in (0, 1, -1)}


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
        values = function(points, rows) if automatic is None else automatic[0]
        weights = np.broadcast_to(1.0 if weights is None else weights, values.shape)
        if automatic is None:
            result = np.full((*values.shape, len(axes)), np.nan)
        else:
            result = np.array(automatic[1])
            steps = check_steps(space, points, axes)
            moved = points + CHECK_OFFSETS[:, None, None] * steps
            around = function(moved.reshape(-1, space.dimension), np.tile(rows, 4))
            around = around.reshape(4, *values.shape)
            rows = rows[~agrees(around, values, result, steps[:, axes], weights)]
        for column, axis in enumerate(axes if len(rows) else ()):
            search = _Search(function, points[rows], rows, values[rows], weights[rows], space, axis)
            slope, error = search.run(tolerance)
            claimed = result[rows, :, column]
            refuted = np.abs(claimed - slope) > 10 * error + TOLERANCE * np.abs(slope)
            doubted = refuted | ~np.isfinite(claimed) | ~np.isfinite(values[rows])
            result[rows, :, column] = np.where(doubted, slope, claimed)
    return result


CHECK_OFFSETS = np.array([1.0, -1.0, 2.0, -2.0])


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


class _Search:
    """The best of many stencils along one axis, for each value on its own.

    One value may have a kink just to the left of a point, and its neighbour one just to the right.
    """

    def __init__(
        self,
        function: Values,
        points: Floats,
        rows: Ints,
        values: Floats,
        weights: Floats,
        space: Space,
        axis: int,
    ) -> None:
        self.function, self.points, self.rows, self.axis = function, points, rows, axis
        self.values, self.weights = values, weights
        self.place = points[:, axis]
        self.below, self.above = self.place - space.lower[axis], space.upper[axis] - self.place
        self.scale = extent(space, points)[:, axis]
        self.slope = np.full(values.shape, np.nan)
        self.error = np.full(values.shape, np.inf)
        self.flat = np.zeros(values.shape, dtype=bool)

    def run(self, tolerance: float) -> tuple[Floats, Floats]:
        """The slopes and their errors."""
        self.tolerance = tolerance
        self.shorten()
        if self.unfinished().any():
            self.lengthen()
        level = self.flat & ~(self.error < ROUGHLY * np.abs(self.slope))
        return np.where(level, 0, self.slope), np.where(
            level & (self.slope != 0), np.inf, self.error
        )

    def shorten(self) -> None:
        first = FIRST_STEP * self.scale
        inner = np.minimum(first, FIRST_STEP * np.minimum(self.below, self.above))
        self.attempt(np.isfinite(self.place), inner, 0)
        live = self.unfinished()
        for level in range(LEVELS):
            if not live.any():
                break
            before = self.error.copy()
            for side in (0, 1, -1):
                # A central stencil next to an end has a ladder of its own.
                if side or level:
                    step = (first if side else inner) / STRIDE**level
                    self.attempt(live & self.unfinished().any(axis=1, keepdims=True), step, side)
            # Where a smaller step did not help, rounding has taken over; or all is flat.
            stuck = (self.found() & (self.error > before / 2) & (level > 0)) | (self.slope == 0)
            live &= self.unfinished() & ~stuck & ~(self.flat & (level > 2))

    def lengthen(self) -> None:
        """What remains is rounding error, which only a longer step can cure."""
        narrow = self.scale < NARROW * np.abs(self.place)
        self.below, self.above = np.where(narrow, np.abs(self.place) / 2, [self.below, self.above])
        live = self.unfinished()
        for level in range(1, LEVELS):
            before, step = self.error.copy(), FIRST_STEP * self.scale * STRIDE**level
            central = 4 * step < np.minimum(self.below, self.above)
            forward = self.above > self.below
            for side, chosen in ((0, central), (1, ~central & forward), (-1, ~central & ~forward)):
                self.attempt(live & chosen[:, None], step, side, longer=True)
            live &= self.unfinished() & (~(self.error > before / 2) | (self.slope == 0))
            if not live.any():
                break

    def found(self) -> Bools:
        return self.error < FOUND * np.abs(self.slope)

    def unfinished(self) -> Bools:
        size = np.where(self.found(), self.weights * np.abs(self.slope), 0).max(axis=1)
        impossible = (self.values == -np.inf) & np.isnan(self.slope) & (self.error == np.inf)
        wanting = ~(self.weights * self.error <= self.tolerance * size[:, None])
        return wanting & np.isfinite(self.values) & (self.weights > 0) | impossible

    def attempt(self, wanted: Bools, step: Floats, side: int, *, longer: bool = False) -> None:
        """Try a stencil at the points with a wanted value, and keep what it improves."""
        offsets, stencil = STENCILS[side]
        # Whole multiples of the spacing of floats keep the offsets exact.
        grain = 2 * PARTS * np.spacing(np.abs(self.place) + 8 * step)
        step = np.round(step / grain) * grain
        fits = (step * offsets.max() <= self.above) & (-step * offsets.min() <= self.below)
        at = np.flatnonzero(wanted.reshape(len(step), -1).any(axis=1) & fits & (step > 0))
        if not len(at):
            return
        moved = np.tile(self.points[at], (8, 1))
        moved[:, self.axis] += np.outer(offsets, step[at]).ravel()
        centre = self.values[at]
        around = self.function(moved, np.tile(self.rows[at], 8)).reshape(8, *centre.shape)
        slope, *misses = np.tensordot(stencil, around - centre, 1) / step[at, None]
        rounding = (30 if side else 1) * EPSILON * np.abs(around).max(axis=0) / step[at, None]
        error = np.abs(misses).sum(axis=0) + rounding
        long = step[at, None] > FIRST_STEP * self.scale[at, None] / STRIDE
        if (impossible := (centre == -np.inf) & long).any():
            # An outcome that stays impossible tells nothing. One about to occur needs a limit.
            stays = (around == -np.inf).all(axis=0)
            slope[impossible], error[impossible] = np.where(stays, 0, np.nan)[impossible], 0

        # Over a short step a function may be flat only because it cancels to a few digits.
        flat = (around == centre).all(axis=0) & ~long & np.isfinite(centre)
        self.flat[at] |= flat
        error[flat] = np.inf

        old_slope, old_error = self.slope[at], self.error[at]
        consistent = np.abs(slope - old_slope) <= 3 * (error + old_error)
        if longer:
            better = (error < old_error) & (consistent | (old_slope == 0) | np.isnan(old_slope))
        else:
            # A long step can stride over a narrow feature and still look sure of itself.
            sure, was_sure = error < FOUND * np.abs(slope), old_error < FOUND * np.abs(old_slope)
            better = (error < old_error) & (sure | ~was_sure) | sure & ~was_sure & ~consistent
        self.slope[at] = np.where(better, slope, old_slope)
        self.error[at] = np.where(better, error, old_error)
