"""A channel over one fixed list of outcomes, in which each row keeps only a window of them."""

import math
from abc import abstractmethod
from collections.abc import Iterator

import numpy as np
import scipy
from numpy.lib.stride_tricks import sliding_window_view

from channels.arrays import EPSILON, Floats, Ints
from channels.forms import Banded, Form
from channels.forms.form import FINITE, surprise
from channels.one_parameter.channel import Channel, Curve
from channels.statistics.law import BLOCK, FLOOR, NEVER, blocks

# Entries held at once, if they are needed only once.
SHEAF = 2**20
# A divergence that the windows may have moved by more than this is summed again without them.
TRUSTED = 1e-12
# A row that misses more than this is a law that the outcomes were never chosen for.
UNSEEN = 1e-3


def row_sums(rows: Floats, theta: Floats) -> Floats:
    """The sum of each row, which must be near one."""
    sums = rows.sum(axis=1)
    if not np.abs(sums - 1).max(initial=0) < UNSEEN:
        worst = np.argmax(np.nan_to_num(np.abs(sums - 1), nan=1))
        raise ValueError(
            f"At θ={theta[worst]:.10g} the outcomes' probabilities sum to {sums[worst]:.6g}. If "
            "the model changes quickly there, pass values of θ around it as points=."
        )
    return sums


class BandChannel(Channel):
    """Rows in grid cell i keep `width` of the `size` outcomes, from `starts[i]` on."""

    size: int
    width: int
    starts: Ints
    # No outcome outside a row's window has a greater probability than this.
    outside: float
    block = BLOCK // 2

    @abstractmethod
    def windows(self, theta: Floats, first: Ints) -> Floats:
        """The log probabilities of `width` outcomes for each θ, from its `first` on."""

    def fit(self, starts: Ints, stops: Ints, size: int) -> None:
        """Set the windows from the outcomes that matter at each grid point."""
        # A row between two grid points reaches no further than they do.
        starts = np.minimum.accumulate(starts[::-1])[::-1][:-1]
        self.size, self.width = size, int((np.maximum.accumulate(stops)[1:] - starts).max())
        self.starts = np.minimum(starts, size - self.width)

    def _firsts(self, theta: Floats) -> Ints:
        return self.starts[np.searchsorted(self.grid[1:-1], theta, side="right")]

    def _rows(self, theta: Floats, first: Ints) -> Iterator[tuple[slice, Floats, Floats, Floats]]:
        """Some rows at a time: which they are, their logs, their entries, and their sums."""
        for part in blocks(len(theta), self.width, self.block):
            logs = self.windows(theta[part], first[part])
            rows = np.exp(logs.clip(FLOOR, np.inf, out=logs))
            yield part, logs, rows, row_sums(rows, theta[part])

    def band(self, theta: Floats) -> Banded:
        first, values = self._firsts(theta), np.empty((len(theta), self.width))
        for part, _, rows, sums in self._rows(theta, first):
            np.multiply(rows, 1 / sums[:, None], out=values[part])
        return Banded(first, values, self.size)

    def at(self, theta: Floats) -> Form:
        return self.band(theta)

    def redundancy(self, atoms: Floats, weights: Floats) -> Curve:
        mixture = np.zeros(self.size)
        for part in blocks(len(atoms), self.width, SHEAF):
            mixture += self.band(atoms[part]).mix(weights[part])
        # What the windows, and the floor, may have done to log q.
        doubt = np.log1p(self.outside / np.maximum(mixture, math.exp(2 * FLOOR)))
        doubts, surprises = sliding_window_view([doubt, surprise(mixture)], self.width, axis=1)

        def curve(theta: Floats) -> Floats:
            first, (values, moved) = self._firsts(theta), np.empty((2, len(theta)))
            for part, logs, rows, sums in self._rows(theta, first):
                # Rows that share a window need no copies of it.
                own = first[part] if first[part][-1] > first[part][0] else first[part][0]
                logs += surprises[own]
                values[part] = np.vecdot(rows, logs) / sums - np.log(sums)
                moved[part] = np.vecdot(rows, doubts[own])
            doubtful = (moved > TRUSTED) | (values > FINITE)
            for start in np.unique(first[doubtful]):
                chosen = np.flatnonzero(doubtful & (first == start))
                for part in blocks(len(chosen), self.width, SHEAF):
                    at = chosen[part]
                    values[at] = self._in_logarithms(theta[at], start, atoms, weights)
            return values

        return curve

    def _in_logarithms(self, theta: Floats, first: int, atoms: Floats, weights: Floats) -> Floats:
        """The divergence of rows with one window from a mixture whose mass lies far from it."""

        def logs(at: Floats) -> Floats:
            values = self.windows(at, np.full(len(at), first))
            return np.where(values > EPSILON * NEVER, values, -np.inf)

        log_mixture = np.full(self.width, -np.inf)
        for part in blocks(len(atoms), self.width, SHEAF):
            share = scipy.special.logsumexp(logs(atoms[part]), b=weights[part, None], axis=0)
            log_mixture = np.logaddexp(log_mixture, share)
        own = scipy.special.log_softmax(logs(theta), axis=1)
        with np.errstate(invalid="ignore"):
            return np.where(own > FLOOR, np.exp(own) * (own - log_mixture), 0).sum(axis=1)
