"""Panels of whole numbers: short ones summed term by term, long ones through 32 of their terms."""

import functools
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre

from channels.arrays import Floats, Ints
from channels.calculus.quadrature.panels import NEGLIGIBLE, NODES, Placed

# In a shorter panel, 32 whole numbers cannot crowd toward the ends as stable interpolation needs.
SHORTEST_SAMPLED = 256
# Counts up to here are summed exactly, since that is where laws are least smooth.
HEAD = 96
# Sums stop at this count, short of overflow.
LAST = 2.0**1000


class Sums(NamedTuple):
    """For one panel width: the nodes, and matrices that act on the values there."""

    offsets: Floats
    partial: Floats  # the sums up to each node, divided by the width
    last_terms: Floats


@functools.cache
def sums(width: float) -> Sums:
    if width <= NODES:
        return Sums(np.arange(NODES + 0.0), np.tri(NODES) / NODES, np.zeros((3, NODES)))
    offsets = np.round((width - 1) * np.sin(np.linspace(0, np.pi / 2, NODES)) ** 2)
    unit = 2 / width
    coefficients = np.linalg.inv(legendre.legvander((offsets + 0.5) * unit - 1, NODES - 1))
    # The Euler-Maclaurin formula about midpoints turns the polynomial's integral into its sum.
    ends = np.r_[0, offsets + 1] * unit - 1
    total = legendre.legval(ends, legendre.legint(coefficients)) / 2
    for order, factor in ((1, -1 / 24), (3, 7 / 5760), (5, -31 / 967680)):
        derivative = legendre.legder(coefficients, order, scl=unit)
        total += factor / width * legendre.legval(ends, derivative)
    return Sums(offsets, (total[:, 1:] - total[:, :1]).T, coefficients[-3:])


def exact(widths: Floats) -> Floats:
    """Widths are powers of two, but past 2⁵³ the difference of two ends is rounded."""
    return np.exp2(np.round(np.log2(widths)))


class Lattice:
    """The integers of each support (n, 2), counted from its lower end, or both ways from zero."""

    starts_at_peak = False
    horizon = 2.0**24
    max_depth = 1000
    # A log probability near a count of 1e9 is the difference of terms of size 1e10.
    noise = 1e-4

    def __init__(self, support: Floats) -> None:
        low, high = np.ceil(support[:, 0]), np.floor(support[:, 1])
        start = np.where(np.isfinite(low), low, np.minimum(high, 0))
        both = np.flatnonzero(low < start)
        self.owner = np.r_[np.arange(len(low)), both]
        self.start = np.r_[start, start[both] - 1]
        self.direction = np.r_[np.ones(len(low)), -np.ones(len(both))]
        self.limit = np.fmin(np.r_[high - start + 1, np.full(len(both), np.inf)], LAST)
        self.negligible = np.full(len(self.owner), NEGLIGIBLE)

    def place(self, piece: Ints, low: Floats, high: Floats) -> Placed:
        widths, kind = np.unique(exact(high - low), return_inverse=True)
        tables = [sums(width) for width in widths]
        offsets = low[:, None] + np.array([table.offsets for table in tables])[kind]
        last = self.limit[piece, None] - 1
        nodes = self.start[piece, None] + self.direction[piece, None] * np.minimum(offsets, last)
        log_stretch = np.where(offsets <= last, np.log(high - low)[:, None], -np.inf)
        return Placed(nodes, log_stretch, np.array([t.partial[-1] for t in tables])[kind], 0.0)

    def residual(self, values: Floats, width: Floats) -> Floats:
        widths, kind = np.unique(exact(width), return_inverse=True)
        last_terms = np.array([sums(each).last_terms for each in widths])[kind]
        return np.abs(last_terms @ values[..., None]).max(axis=(1, 2))

    def parts(self, width: Floats) -> Ints:
        return np.select(
            [width > SHORTEST_SAMPLED, width > NODES], [2, SHORTEST_SAMPLED // NODES], 1
        )

    def after(self, piece: Ints, low: Floats) -> Floats:
        wanted = np.where(low < HEAD, NODES, np.maximum(low, SHORTEST_SAMPLED))
        room = np.clip(self.limit[piece] - low, 1, wanted)
        width = 2 ** np.floor(np.log2(room))
        return low + np.where(width < SHORTEST_SAMPLED, NODES, width)

    def steps(self, piece: Ints, values: Floats, width: Floats) -> Floats:
        """The mass from just above the next lower node up to each node."""
        result = np.empty_like(values)
        falling = self.direction[piece, None] < 0
        width = exact(width)
        for each in np.unique(width):
            rows = width == each
            outward = values[rows] @ sums(each).partial.T
            inward = values[rows] / each - outward
            result[rows] = np.where(
                falling[rows],
                -np.diff(inward, axis=1, append=-outward[:, -1:]),
                np.diff(outward, axis=1, prepend=0),
            )
        return result
