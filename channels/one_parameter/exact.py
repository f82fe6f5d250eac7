"""The exact route: a sufficient statistic from an exponential family, as a banded channel."""

import math

import numpy as np
import scipy
from numpy.lib.stride_tricks import sliding_window_view

from channels.arrays import EPSILON, Floats, Ints
from channels.families.law import CUT, STEP, Lattice, Law
from channels.one_parameter.band import BandChannel
from channels.one_parameter.channel import LEAST_CELLS, SPACING, Channel
from channels.refusals import too_large
from channels.statistics.law import LOG_RATIO

# Optimal atoms keep apart only near the ends of a range. Further than EDGE from both, in Fisher arc
# length, an even comb one unit apart is as good to 1e-16.
FAR_SPACING = 1.0
EDGE = 40.0
# The spacing changes over about this many cells. A sudden change leaves a ripple of 1e-7.
EASING = 6.0
# The longest range in Fisher arc length, and the most entries in its band: about 3 GB to solve.
MAX_LENGTH = 4e5
MAX_ENTRIES = 6e7


def spread(start: float, stop: float) -> Floats:
    """Grid points between two values of the arc length."""
    length = stop - start
    if length <= 4 * EDGE:
        return np.linspace(start, stop, max(LEAST_CELLS, 2 * math.ceil(length / SPACING / 2)) + 1)
    from_end = np.arange(0.5, (length - 2 * EDGE) / FAR_SPACING + 2 * EDGE / SPACING)
    from_end = np.minimum(from_end, from_end[::-1])
    far = scipy.special.ndtr((from_end - EDGE / SPACING) / EASING)
    arcs = np.append(0, np.cumsum(SPACING + (FAR_SPACING - SPACING) * far))
    return start + length * (arcs / arcs[-1])


class ExactChannel(BandChannel):
    """Rows are bumps on one lattice of outcomes, each kept as far as its mass reaches."""

    route = "exact"
    outside = math.exp(-CUT)

    def __init__(self, law: Law, low: float, high: float, step: float = STEP) -> None:
        self.law, self.step = law, step
        start, stop = law.coordinate(np.array([low, high]))
        if not stop - start <= MAX_LENGTH:
            raise too_large(f"its Fisher length is {stop - start:.3g}, past {MAX_LENGTH:.0e}")
        inner = np.clip(law.parameter(spread(start, stop)[1:-1]), low, high)
        self.grid = np.unique(np.concatenate([[low], inner, [high]]))
        if np.diff(law.coordinate(self.grid)).max(initial=0) > 2 * FAR_SPACING:
            raise too_large(f"the data resolve θ near {high:g} more finely than float64 does")

        first, last = law.reach(self.grid)
        entries = len(self.grid) * np.max(last - first) / STEP
        if not entries <= MAX_ENTRIES:
            raise too_large(f"its band has {entries:.3g} entries, past {MAX_ENTRIES:.0e}")
        self.extent = first.min(), last.max()
        self.lattice = law.lattice(*self.extent, step)
        places = self.lattice.places
        if law.falling:
            self.lattice = Lattice(*(array[..., ::-1].copy() for array in self.lattice))
            places, first, last = -places[::-1], -last, -first
        stops = np.searchsorted(places, last, side="right")
        self.fit(np.searchsorted(places, first), stops, len(places))
        self.statistics = sliding_window_view(self.lattice.statistic, self.width, axis=-1)
        self.log_weights = sliding_window_view(self.lattice.log_weights, self.width)

        self.start, self.length = start, stop - start
        self.truncation = 2 * math.exp(-CUT) * LOG_RATIO
        # Rounding θ's own place shifts a whole row, which no finer quadrature would notice.
        self.rounding += EPSILON / 2 * max(abs(start), abs(stop)) * min(1, stop - start)

    def windows(self, theta: Floats, first: Ints) -> Floats:
        logs = self.log_weights[first]
        logs -= self.law.deviance(self.statistics[:, first], theta[:, None])
        return logs

    def outcomes(self, theta: Floats) -> Floats:
        return self.lattice.statistic[0]

    def arc(self, theta: Floats) -> Floats:
        return self.law.coordinate(theta) - self.start

    def along(self, arc: Floats) -> Floats:
        return np.clip(self.law.parameter(self.start + arc), self.grid[0], self.grid[-1])

    def ends(self) -> list[Channel]:
        if self.length <= 8 * EDGE:
            return []
        left, right = self.along(np.array([2 * EDGE, self.length - 2 * EDGE]))
        ranges = (self.grid[0], left), (right, self.grid[-1])
        return [ExactChannel(self.law, low, high, self.step) for low, high in ranges]

    def refined(self) -> "ExactChannel":
        return ExactChannel(self.law, self.grid[0], self.grid[-1], self.step * 0.7)

    def shtarkov(self) -> float:
        """Between the ends' own places the best θ fits exactly; beyond them it is the end."""
        ends = self.grid[[-1, 0] if self.law.falling else [0, -1]]
        near, far = self.law.centre(ends)

        def deviance(places: Floats, statistic: Floats) -> Floats:
            nearest = self.law.deviance(statistic, np.where(places < near, ends[0], ends[1]))
            return np.where((places < near) | (places > far), nearest, 0)

        return math.log(self.law.total(deviance, np.unique([*self.extent, near, far])))
