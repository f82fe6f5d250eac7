"""A channel whose outcomes come in no order, and are sorted by the θ that make them likely."""

import math

import numpy as np

from channels.arrays import EPSILON, Floats, Ints
from channels.forms import Dense, Form
from channels.one_parameter.band import SHEAF, BandChannel
from channels.one_parameter.channel import subdivide
from channels.refusals import NoRoute
from channels.statistics.law import FLOOR, Law, blocks

# Turns a row's missing mass into nats: no log ratio of weight in a row comes near it.
LOG_RATIO = 20.0
# The outcomes left out of a row have less than this probability together.
DROPPED = 1e-17
# The most entries to look through for the likely outcomes, and the most to keep, on the grid.
MOST_SEEN = 4e8
MOST_ENTRIES = 1.5e7
# Entries that the search for each outcome's most likely θ may look at.
SEARCHED = 1e8


class TableChannel(BandChannel):
    """`law` has the outcomes that matter, in their order. `room` multiplies the limits on size."""

    def __init__(self, law: Law, grid: Floats, room: float = 1) -> None:
        self.grid, self.outside = grid, DROPPED / len(law)
        if len(law) * len(grid) > room * MOST_SEEN:
            raise NoRoute(f"its observations have {len(law):.3g} outcomes")
        coefficients = law.coefficients(grid[:, None])
        first, last = np.full(len(law), len(grid)), np.full(len(law), -1)
        for part in blocks(len(grid), len(law), SHEAF):
            likely = law.logs(coefficients[part]) > math.log(self.outside)
            for index, row in enumerate(likely, part.start):
                np.minimum(first, index, out=first, where=row)
                last[row] = index
        kept = np.flatnonzero(last >= 0)
        columns = kept[np.argsort(first[kept] + last[kept], kind="stable")]
        self.law, rows = law.take(columns), np.arange(len(grid))
        starts = np.searchsorted(np.maximum.accumulate(last[columns]), rows)
        reached = np.minimum.accumulate(first[columns][::-1])[::-1]
        stops = np.searchsorted(reached, rows, side="right")
        # A matrix of one row still needs a cell.
        cells = max(2, len(grid))
        self.fit(np.resize(starts, cells), np.resize(stops, cells), len(kept))
        if 2 * self.width > self.size:
            self.starts, self.width = 0 * self.starts, self.size
        if self.width * len(grid) > room * MOST_ENTRIES:
            raise NoRoute(f"its observations have {self.width} likely outcomes at one θ")
        # Each block calls the user's function once, which takes as long as very many entries.
        self.block = SHEAF // 4
        self.most_inputs = int(8 * room * MOST_ENTRIES / self.width)
        self.truncation = LOG_RATIO * DROPPED
        # The errors of a long sum add as a random walk does.
        self.rounding += EPSILON * math.sqrt(self.width)

    def windows(self, theta: Floats, first: Ints) -> Floats:
        coefficients = self.law.coefficients(theta[:, None])
        cuts = np.flatnonzero(np.diff(first)) + 1
        runs = zip(np.split(coefficients, cuts), first[np.append(0, cuts)], strict=True)
        parts = [self.law.logs(own, slice(start, start + self.width)) for own, start in runs]
        return np.vstack(parts) if len(cuts) else parts[0]

    def at(self, theta: Floats) -> Form:
        band = self.band(theta)
        if self.width < self.size:
            return band
        # The finite solver can leave out a dense matrix's rows, and keeps its zeros exact.
        band.values[band.values < 2 * math.exp(FLOOR)] = 0
        return Dense(band.values)

    def shtarkov(self) -> float:
        """Each outcome's greatest probability, from a parabola through its best three θ."""
        parts = int(np.clip(SEARCHED / self.width / len(self.grid), 3, 64))
        theta, best = subdivide(self.grid, parts), np.full(self.size, -np.inf)
        for cell, start in enumerate(self.starts):
            block = theta[max(cell * parts - 1, 0) : (cell + 1) * parts + 2]
            if len(block) > 2:
                window = best[start : start + self.width]
                logs = self.windows(block, np.full(len(block), start))
                np.maximum(window, greatest(block, logs), out=window)
        return float(np.logaddexp.reduce(best))


@np.errstate(all="ignore")
def greatest(theta: Floats, logs: Floats) -> Floats:
    """The maximum of each column, between its rows too."""
    index = np.clip(logs.argmax(axis=0), 1, len(theta) - 2) + np.array([[-1], [0], [1]])
    x, y = theta[index] - theta[index[1]], np.take_along_axis(logs, index, axis=0)
    slopes = np.diff(y, axis=0) / np.diff(x, axis=0)
    bend = (slopes[1] - slopes[0]) / (x[2] - x[0])
    slope = slopes[1] - bend * x[2]
    step = np.clip(-slope / (2 * bend), x[0], x[2])
    # Across a fall of several nats the log probability is no parabola.
    smooth = (bend < 0) & (np.ptp(y, axis=0) < 1)
    return np.maximum(
        logs.max(axis=0), np.where(smooth, y[1] + step * (slope + bend * step), -np.inf)
    )
