"""A channel over one fixed list of outcomes, in which each row keeps only a window of them."""

import math
from abc import abstractmethod

import numpy as np
import scipy
from numpy.lib.stride_tricks import sliding_window_view

from channels.arrays import Floats, Ints
from channels.forms import Banded, Form
from channels.one_parameter.channel import Channel, Curve

# Entries computed at once, few enough to stay in the cache; and held at once, if needed only once.
BLOCK = 2**15
SHEAF = 2**20
# Smaller log probabilities are raised to this, since subnormal numbers slow BLAS down.
FLOOR = -120.0
# A divergence that the windows may have moved by more than this is summed again without them.
TRUSTED = 1e-12
# A row that misses more than this is a law that the outcomes were never chosen for.
UNSEEN = 1e-3


def normalize(rows: Floats, theta: Floats) -> Floats:
    """Divide the rows by their sums, in place."""
    sums = rows.sum(axis=1, keepdims=True)
    if not np.abs(sums - 1).max() < UNSEEN:
        worst = np.argmax(np.nan_to_num(np.abs(sums - 1), nan=1))
        raise ValueError(
            f"At θ={theta[worst]:.10g} the outcomes' probabilities sum to {sums[worst, 0]:.6g}. If "
            "the model changes quickly there, pass values of θ around it as points=."
        )
    rows /= sums
    return rows


def pieces(rows: int, width: int, entries: int) -> list[slice]:
    """Rows of that width, in pieces of about so many entries."""
    step = entries // width + 1
    return [slice(top, top + step) for top in range(0, rows, step)]


class BandChannel(Channel):
    """Rows in grid cell i keep `width` of the `size` outcomes, from `starts[i]` on."""

    size: int
    width: int
    starts: Ints
    # No outcome outside a row's window has a greater probability than this.
    outside: float
    block = BLOCK

    @abstractmethod
    def windows(self, theta: Floats, first: Ints) -> Floats:
        """The log probabilities of `width` outcomes for each θ, from its `first` on."""

    def fit(self, starts: Ints, stops: Ints, size: int) -> None:
        """Set the windows from the outcomes that matter at each grid point."""
        # A row between two grid points reaches no further than they do.
        starts = np.minimum.accumulate(starts[::-1])[::-1][:-1]
        self.size, self.width = size, int((np.maximum.accumulate(stops)[1:] - starts).max())
        self.starts = np.minimum(starts, size - self.width)

    def band(self, theta: Floats) -> Banded:
        first = self.starts[np.searchsorted(self.grid[1:-1], theta, side="right")]
        values = np.empty((len(theta), self.width))
        for part in pieces(len(theta), self.width, self.block):
            logs = self.windows(theta[part], first[part])
            normalize(np.exp(np.maximum(logs, FLOOR, out=logs), out=values[part]), theta[part])
        return Banded(first, values, self.size)

    def at(self, theta: Floats) -> Form:
        return self.band(theta)

    def redundancy(self, atoms: Floats, weights: Floats) -> Curve:
        mixture = np.zeros(self.size)
        for part in pieces(len(atoms), self.width, SHEAF):
            mixture += self.band(atoms[part]).mix(weights[part])
        # What the windows, and the floor, may have done to log q.
        doubt = np.log1p(self.outside / np.maximum(mixture, math.exp(2 * FLOOR)))
        doubts = sliding_window_view(doubt, self.width)

        def curve(theta: Floats) -> Floats:
            result = np.empty(len(theta))
            for part in pieces(len(theta), self.width, SHEAF):
                form, values = self.band(theta[part]), result[part]
                values[:] = form.divergence(mixture)
                moved = np.vecdot(form.values, doubts[form.first])
                doubtful = (moved > TRUSTED) | np.isinf(values)
                for first in np.unique(form.first[doubtful]):
                    rows = doubtful & (form.first == first)
                    values[rows] = self._in_logarithms(theta[part][rows], first, atoms, weights)
            return result

        return curve

    def _in_logarithms(self, theta: Floats, first: int, atoms: Floats, weights: Floats) -> Floats:
        """The divergence of rows with one window from a mixture whose mass lies far from it."""

        def logs(at: Floats) -> Floats:
            return self.windows(at, np.full(len(at), first))

        log_mixture = np.full(self.width, -np.inf)
        for part in pieces(len(atoms), self.width, SHEAF):
            share = scipy.special.logsumexp(logs(atoms[part]), b=weights[part, None], axis=0)
            log_mixture = np.logaddexp(log_mixture, share)
        own = scipy.special.log_softmax(logs(theta), axis=1)
        with np.errstate(invalid="ignore"):
            return np.where(own > FLOOR, np.exp(own) * (own - log_mixture), 0).sum(axis=1)
