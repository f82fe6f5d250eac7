"""The search for finite differences that suit a function's unknown scale and rounding error."""

from collections.abc import Callable

import numpy as np

from channels.arrays import EPSILON, Bools, Floats, Ints
from channels.calculus.probes import extent
from channels.space import Space

# From points (r, d), the row of the problem to which each belongs, and the columns (r, k) that
# are wanted of each, or None for all, to those values.
Values = Callable[[Floats, Ints, Ints | None], Floats]

# The first step, as a share of the model's plausible scale: truncation is then near 1e-13.
FIRST_STEP = 0.004 * 2 * np.euler_gamma
# Each stencil is good over three decades of steps, so the search can stride.
STRIDE = 16.0
LEVELS = 14
# Those levels cannot follow a model whose θ is under this share of the scale. There zero is
# treated as an end, so that steps start from the size of θ as well.
SMALL_UNITS = 1e-17
# With this relative error a slope has found the right scale, and with the next, at least its sign.
FOUND, ROUGHLY = 1e-4, 0.3
# An error is no failure if it changes a value by less than this share over the plausible scale.
HARMLESS = 1e-6
# Values that miss a polynomial by this share change on a far shorter scale than the step.
MISFIT = 1e-4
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


def exact_step(places: Floats, steps: Floats) -> Floats:
    """The nearest steps whose offsets from these places are not rounded."""
    grain = 2 * PARTS * np.spacing(np.abs(places) + 8 * np.abs(steps))
    return np.round(steps / grain) * grain


def columns_of(values: Floats, columns: Ints | None) -> Floats:
    """The wanted columns of each row."""
    return values if columns is None else values[np.arange(len(values))[:, None], columns]


class Search:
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
        self.error, self.step = np.full((2, *values.shape), np.inf)
        self.flat = np.zeros(values.shape, dtype=bool)
        # A stencil that starts just short of a kink is sure of the slope on the wrong side.
        self.disputed = np.zeros(values.shape, dtype=bool)
        # The weighted error that rounding forces on each point, once it has shown.
        self.noise = np.zeros((len(points), 1))

    def run(self, tolerance: float) -> tuple[Floats, Floats]:
        """The slopes and their errors. A slope that matters, and was not found, is NaN."""
        self.tolerance = tolerance
        self.shorten()
        self.noise[:] = 0
        if not self.unfinished().any():
            return self.slope, self.error
        self.lengthen()
        level = self.flat & ~(self.error < ROUGHLY * np.abs(self.slope))
        size = np.nan_to_num(self.weights * np.abs(self.slope)).max(axis=1, keepdims=True)
        failed = (self.weights * self.error > size / 100) & ~self.harmless(1)
        level |= (self.weights == 0) & np.isfinite(self.values) & np.isnan(self.slope)
        slope = np.where(level, 0, np.where(failed, np.nan, self.slope))
        return slope, np.where(level & (self.slope != 0) | self.misfit(), np.inf, self.error)

    def shorten(self) -> None:
        first = FIRST_STEP * self.scale
        room, size = np.minimum(self.below, self.above), np.abs(self.place)
        room = np.where(
            (size > 0) & (size < SMALL_UNITS * self.scale), np.minimum(room, size), room
        )
        inner = np.minimum(first, FIRST_STEP * room)
        cramped = (inner < first / STRIDE)[:, None]
        live = np.ones(self.values.shape, dtype=bool)
        for level in range(LEVELS):
            before, self.disputed[:] = self.error.copy(), False
            self.attempt(live, inner / STRIDE**level, 0)
            if not (live := live & self.unfinished()).any():
                return
            # One side alone helps next to an end, or for the few values that have a kink nearby.
            lopsided = cramped | ~self.most(live) | ~np.isfinite(self.error)
            for side in (1, -1):
                self.attempt(live & lopsided, first / STRIDE**level, side)
                live &= self.unfinished()
            # Where a shorter step did not help, rounding has taken over; or all is flat.
            stuck = live & self.found() & (self.error > before / 2) & (level > 0) & ~self.disputed
            worst = np.where(stuck, self.weights * self.error, 0).max(axis=1, keepdims=True)
            self.noise = np.where(self.most(stuck), worst, self.noise)
            promising = self.misfit() | (self.error < before / 2)
            constant = (self.slope == 0) & self.harmless() | self.flat & ~promising & (level > 2)
            live &= self.unfinished() & ~stuck & ~constant

    def lengthen(self) -> None:
        """What remains is rounding error, which only a longer step can cure."""
        narrow = self.scale < NARROW * np.abs(self.place)
        self.below, self.above = np.where(narrow, np.abs(self.place) / 2, [self.below, self.above])
        live, central = self.unfinished(), np.ones(len(self.place), dtype=bool)
        for level in range(1, LEVELS):
            before, step = self.error.copy(), FIRST_STEP * self.scale * STRIDE**level
            # The first stencil on one side takes up more rounding than its length saves.
            turning = central & ~(central := 4 * step < np.minimum(self.below, self.above))
            forward = self.above > self.below
            for side, chosen in ((0, central), (1, ~central & forward), (-1, ~central & ~forward)):
                self.attempt(live & chosen[:, None], step, side, longer=True)
            promising = ~(self.error > before / 2) | (self.slope == 0) | turning[:, None]
            live &= self.unfinished() & promising
            if not live.any():
                break

    def most(self, chosen: Bools) -> Bools:
        """At which points the chosen values carry most of the weight, (n, 1)."""
        squares = self.weights**2
        return (np.vecdot(squares, chosen) > squares.sum(axis=1) / 2)[:, None]

    def harmless(self, floor: float = 0) -> Bools:
        return self.error * self.scale[:, None] <= HARMLESS * (floor + np.abs(self.values))

    def found(self) -> Bools:
        return self.error < FOUND * np.abs(self.slope)

    def misfit(self) -> Bools:
        """Where no stencil fits at all, which leaves a slope unknown and perhaps enormous."""
        miss = np.nan_to_num(self.error * self.step, posinf=0)
        return ~self.found() & (miss > MISFIT * (1 + np.abs(self.values)))

    def unfinished(self) -> Bools:
        size = np.where(self.found(), self.weights * np.abs(self.slope), 0).max(axis=1)
        untried = (self.values < np.inf) & (self.error == np.inf) & ~self.flat
        allowed = np.maximum(self.tolerance * size[:, None], self.noise)
        wanting = ~(self.weights * self.error <= allowed) | self.misfit()
        return wanting & np.isfinite(self.values) & (self.weights > 0) | untried

    def attempt(self, wanted: Bools, step: Floats, side: int, *, longer: bool = False) -> None:
        """Try a stencil on the wanted values, and keep what it improves."""
        offsets, stencil = STENCILS[side]
        step = exact_step(self.place, step)
        fits = (step * offsets.max() <= self.above) & (-step * offsets.min() <= self.below)
        counts = np.count_nonzero(wanted, axis=1)
        rows = np.flatnonzero((counts > 0) & fits & (step > 0))
        if not len(rows):
            return
        at: Ints | tuple[Ints, Ints] = rows
        columns = None
        if (width := counts[rows].max()) < 0.8 * wanted.shape[1]:
            chosen = np.argsort(~wanted[rows], axis=1, kind="stable")[:, :width]
            at, columns = (rows[:, None], chosen), np.tile(chosen, (8, 1))
        moved = np.tile(self.points[rows], (8, 1))
        moved[:, self.axis] += np.outer(offsets, step[rows]).ravel()
        centre, step = self.values[at], step[rows, None]
        around = self.function(moved, np.tile(self.rows[rows], 8), columns).reshape(
            8, *centre.shape
        )
        slope, *misses = np.tensordot(stencil, around - centre, 1) / step
        rounding = (30 if side else 1) * EPSILON * np.abs(around).max(axis=0) / step
        error = np.abs(misses).sum(axis=0) + rounding

        long = step > FIRST_STEP * self.scale[rows, None] / STRIDE
        if (impossible := (centre == -np.inf) & long).any():
            # An outcome that stays impossible tells nothing. One about to occur needs a limit.
            stays = (around == -np.inf).all(axis=0)
            slope[impossible], error[impossible] = np.where(stays, 0, np.nan)[impossible], 0
        # Over a short step a function may be flat only because it cancels to a few digits.
        flat = (around == centre).all(axis=0) & ~long & np.isfinite(centre)
        self.flat[at] |= flat
        error[flat] = np.inf

        old_slope, old_error = self.slope[at], self.error[at]
        apart, leeway = np.abs(slope - old_slope), 3 * (error + old_error)
        consistent = apart <= leeway
        if longer:
            better = (error < old_error) & (consistent | (old_slope == 0) | np.isnan(old_slope))
        else:
            # A long step can stride over a narrow feature and still look sure of itself.
            sure, was_sure = error < FOUND * np.abs(slope), old_error < FOUND * np.abs(old_slope)
            better = (error < old_error) & (sure | ~was_sure) | sure & ~was_sure & ~consistent
            better &= ~((step > STRIDE * self.step[at]) & (apart > 10 * leeway))
            self.disputed[at] |= (
                (error < ROUGHLY * np.abs(slope)) & ~consistent & np.isfinite(old_error)
            )
        better &= wanted[at]
        self.slope[at] = np.where(better, slope, old_slope)
        self.error[at] = np.where(better, error, old_error)
        self.step[at] = np.where(better, step, self.step[at])
