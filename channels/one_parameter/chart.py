"""The map from a model's parameter to the input of its channel."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import elementwise

from channels.arrays import Floats, Ints
from channels.calculus.probes import spread
from channels.space import Space

# Even probes of a range. Any feature as wide as a thousandth of it holds two of them.
PROBES = 2049
# Powers of ten by which probes approach an end, or leave for infinity.
DECADES = np.concatenate([np.arange(4.0, 16), [20, 30, 50, 100, 150]])
# A step between probes this many times those beside it may be a jump.
SUSPECT = 3.0
# Halvings that take a cell down to neighbouring floats.
HALVINGS = 52
FEW_FLOATS = 16


def even_probes(space: Space) -> Floats:
    return spread(space, np.linspace(0, 1, PROBES)[1:-1, None])[:, 0]


def scan(space: Space, points: Floats) -> Floats:
    """Increasing finite values of the one parameter, for a first look at a model."""
    (low,), (high,) = space.lower, space.upper
    even = even_probes(space)
    width, parts = even[-1] - even[0] if np.isfinite(high - low) else 1.0, [even, points]
    for end, inward in (low, 1), (high, -1):
        if np.isfinite(end):
            # A range such as (1e-40, 1) is meant on a log scale, and has a law in every decade.
            decades = np.arange(DECADES[0], np.log10(width) - np.log10(abs(end or width)) + 4)
            parts += [np.array([end]), end + inward * width * 10 ** -np.append(DECADES, decades)]
        else:
            parts.append(-inward * max(1, abs(even[len(even) // 2])) * 10**DECADES)
    theta = np.unique(np.concatenate(parts))
    return theta[np.isfinite(theta) & (theta >= low) & (theta <= high)]


class Chart:
    """The plain chart, where the input is θ itself."""

    one_to_one = True

    def forward(self, theta: Floats) -> Floats:
        return theta

    def backward(self, inputs: Floats) -> Floats:
        """A θ for each input."""
        return inputs

    def preimage(self, grid: Floats) -> Floats:
        """Increasing θ, from one end of its range to the other, near every θ of the grid."""
        return grid


class Clipped(Chart):
    """θ itself, between two values at which the model has reached its limits at the ends."""

    def __init__(self, space: Space, first: float, last: float) -> None:
        self.ends, self.first, self.last = (space.lower[0], space.upper[0]), first, last

    def forward(self, theta: Floats) -> Floats:
        return np.clip(theta, self.first, self.last)

    def backward(self, inputs: Floats) -> Floats:
        return np.select([inputs <= self.first, inputs >= self.last], self.ends, inputs)

    def preimage(self, grid: Floats) -> Floats:
        return np.union1d(grid, self.ends)


class Image(Chart):
    """θ enters a family through a continuous function, so its channel is that of the image."""

    def __init__(self, function: Callable[[Floats], Floats], space: Space, points: Floats) -> None:
        self.function = function
        self.ends = space.lower[0], space.upper[0]
        theta = scan(space, points)
        values = function(theta)
        theta, values = theta[~np.isnan(values)], values[~np.isnan(values)]
        with np.errstate(invalid="ignore"):
            slopes = np.sign(np.diff(values))
        turns = np.flatnonzero(slopes[:-1] * slopes[1:] < 0)
        moving = np.flatnonzero(slopes)
        # Rounding flattens a function that only tends to a limit at an end of its range.
        self.one_to_one = len(moving) > 0 and abs(slopes.sum()) == len(moving)
        stops = np.flatnonzero(np.diff(moving) > 1)
        if len(turns) or not self.one_to_one:
            theta, values = self._with_extremes(theta, values, moving, slopes)
        elif len(stops):
            steps = np.abs(np.diff(values))
            self.one_to_one = bool(steps[moving[stops]].max() < 1e-12 * np.abs(values).max())
        self.theta, self.values = theta, values

    def _with_extremes(
        self, theta: Floats, values: Floats, moving: Ints, slopes: Floats
    ) -> tuple[Floats, Floats]:
        """The probes, and the turning points between them."""
        turn = slopes[moving[:-1]] != slopes[moving[1:]]
        before, after = moving[:-1][turn], moving[1:][turn]
        if not len(before):
            return theta, values
        found = elementwise.find_minimum(
            lambda at, sign: sign * self.function(at),
            (theta[before], theta[before + 1], theta[after + 1]),
            args=(slopes[after],),
            tolerances={"xrtol": 1e-15},
        )
        theta, index = np.unique(np.append(theta, found.x), return_index=True)
        return theta, np.append(values, slopes[after] * found.f_x)[index]

    @np.errstate(invalid="ignore")
    def jumps(self) -> bool:
        """Whether the function skips some values, which halving a steep cell then never reaches."""
        steps = np.abs(np.diff(self.values))
        slopes = np.pad(steps / np.diff(self.theta), 1, mode="reflect")
        cells = np.flatnonzero(
            (slopes[1:-1] > SUSPECT * np.maximum(slopes[:-2], slopes[2:]))
            & (steps > 1e-11 * np.abs(self.values[1:]))
        )
        if not len(cells):
            return False
        sides = np.stack([cells, cells + 1])
        theta, values, index = self.theta[sides], self.values[sides], np.arange(len(cells))
        for _ in range(HALVINGS):
            middle = theta.mean(axis=0)
            value = self.function(middle)
            nearer = np.argmin(np.abs(values - value), axis=0)
            theta[nearer, index], values[nearer, index] = middle, value
        left = np.abs(values[1] - values[0])
        return bool((left > np.maximum(1e-6 * steps[cells], 1e-12 * np.abs(values[0]))).any())

    def approaches(self) -> list[tuple[float, Floats]]:
        """Where the function may run off: each end and each extreme, with its last values there."""
        found = [(self.ends[0], self.values[:2]), (self.ends[1], self.values[-2:])]
        for index in {self.values.argmin(), self.values.argmax()} - {0, len(self.theta) - 1}:
            theta = self.theta[index]
            nudge = FEW_FLOATS * np.spacing(max(abs(theta), np.median(np.diff(self.theta))))
            beside = np.clip(theta + np.array([-nudge, 0, nudge]), *self.theta[[0, -1]])
            found.append((theta, self.function(beside)))
        return found

    def forward(self, theta: Floats) -> Floats:
        values = self.function(np.clip(theta, self.theta[0], self.theta[-1]))
        return np.clip(values, self.values.min(), self.values.max())

    def backward(self, inputs: Floats) -> Floats:
        """An end of the range where that serves, and otherwise the least θ that does."""
        above = np.searchsorted(np.maximum.accumulate(self.values), inputs)
        below = np.searchsorted(-np.minimum.accumulate(self.values), -inputs)
        cell = np.maximum(above, below)
        theta = self.theta[cell]
        inside = self.values[cell] != inputs
        if inside.any():
            theta[inside] = elementwise.find_root(
                lambda at, target: self.function(at) - target,
                (self.theta[cell[inside] - 1], theta[inside]),
                args=(inputs[inside],),
            ).x
        theta[inputs == self.values[-1]] = self.ends[1]
        theta[inputs == self.values[0]] = self.ends[0]
        return theta

    def preimage(self, grid: Floats) -> Floats:
        if self.one_to_one:
            return np.union1d(self.backward(grid), self.ends)
        index = np.interp(self.values, grid, np.arange(len(grid)))
        travelled = np.append(0, np.cumsum(np.abs(np.diff(index))))
        crossings = np.interp(np.arange(0, travelled[-1], 0.5), travelled, self.theta)
        return np.unique(np.concatenate([crossings, self.theta, self.ends]))
