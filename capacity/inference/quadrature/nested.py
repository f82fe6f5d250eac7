"""The integral of a density of a few coordinates, one inside the other, and draws from it.

Every inner integral finds its own peaks, starting from where the outer ones predict them. So the
nodes follow a ridge however thin, slanted or curved it is.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from capacity.inference.quadrature.panels import (
    AROUND,
    FINE,
    Accuracy,
    Integrals,
    edges_around,
    integrate,
)
from capacity.inference.search.climbing import DEPTH, Peaks, climb, distinct
from capacity.inference.search.ripples import TooRough
from capacity.inference.stretching import Stretching
from capacity.priors.line import panels as pieces
from capacity.priors.line.panels import DEGREE, NODES
from capacity.priors.line.reader import LogDensity
from channels.arrays import Floats, Ints

# The outer integral's tolerance, by dimension. Error estimates are about 100 times too cautious.
TOLERANCES = {1: 1e-9, 2: 1e-6, 3: 1e-4}
# A marginal is followed until this share of it is left, so that its tails' powers show.
TAIL = 1e-11
# Whole rows this far below the highest are integrated only roughly.
FLOOR = 60.0
# A row with this share of the greatest peak's mass is not worth many panels.
SLIGHT = 1e-7
# An inner integral starts from this many of the outer one's peaks, and any more that reach it.
FOLLOWED = 16
CLIMBING_STEPS = 30
# An outer integral that needs more panels, and more for each peak, is chasing the inner errors.
MOST_PANELS, PANELS_PER_PEAK = 100, 6
# Rows integrated at once, which bounds the memory.
BATCH = 4096
# About a minute's work for a quick model.
MAX_EVALUATIONS = 20_000_000
# A draw is interpolated between this many rows, if the inner ones alone agree with them to this
# share of a standard deviation.
NEIGHBOURS, AGREEMENT = 6, 0.02


class Draws(NamedTuple):
    """Free coordinates (n, k), and for each the width of its conditional law."""

    u: Floats
    widths: Floats


@dataclass
class Nest:
    """One run of nested integrals of exp(`height`), whose highest value is about `top`.

    `log_mass` is that of its greatest peak.
    """

    height: LogDensity
    top: float
    mirrored: tuple[bool, ...] = ()
    limit: float = MAX_EVALUATIONS
    log_mass: float = -np.inf
    evaluations: int = 0

    @classmethod
    def of(cls, stretch: Stretching, height: LogDensity, peaks: Peaks) -> Self:
        """For a log density of θ, whose peaks in the stretch are known."""
        top, log_mass = peaks.heights.max(), peaks.log_masses().max()
        return cls(stretch.pull(height), top, stretch.mirrored, log_mass=log_mass)

    def read(self, u: Floats) -> Floats:
        self.evaluations += len(u)
        if self.evaluations > self.limit:
            raise TooRough
        return self.height(u)

    def integrals(self, guesses: Peaks) -> tuple[Integrals, Peaks]:
        """For each row of guesses (n, m), the integral over its free coordinates, and its peaks."""
        (n, m, d), k = guesses.u.shape, guesses.root.shape[-1]
        peaks = guesses
        if k < d:
            u, root = guesses.u.reshape(-1, d), guesses.root.reshape(-1, k, k)
            found = climb(self.read, u, root, CLIMBING_STEPS)
            peaks = Peaks(*(field.reshape(n, m, *field.shape[1:]) for field in found))
        chosen = distinct(peaks, DEPTH) if m > 1 else np.ones((n, 1), bool)

        def read(rows: Ints, u: Floats) -> tuple[Floats, Floats]:
            owners = np.repeat(rows, u.shape[1])
            if k == 1:
                logs = self.read(np.column_stack([peaks.u[owners, 0, :-1], u.ravel()]))
                return logs.reshape(u.shape), np.zeros(u.shape)
            parts = np.array_split(np.arange(u.size), -(-u.size * m // BATCH))
            inner = [
                self.integrals(given(peaks.pick(owners[p]), u.ravel()[p]))[0][1:3] for p in parts
            ]
            logs, errors = np.hstack(inner).reshape(2, *u.shape)
            return logs, errors

        most = MOST_PANELS + PANELS_PER_PEAK * m if k > 1 else np.inf
        tail, slight = (TAIL, -np.inf) if k == d else (1.0, self.log_mass + np.log(SLIGHT))
        accuracy = Accuracy(TOLERANCES[d], tail, self.top - FLOOR, most=most, slight=slight)
        return integrate(read, edges_around(peaks, chosen, self.mirrored[-k]), accuracy), peaks

    def draw(self, guesses: Peaks, rows: Ints, levels: Floats) -> Draws:
        """For each of `rows`, the point whose conditional CDFs, in turn, are `levels` (n, k)."""
        if len(guesses.u) > BATCH:
            result = Draws(np.empty(levels.shape), np.empty(levels.shape))
            for start in range(0, len(guesses.u), BATCH):
                own = (rows >= start) & (rows < start + BATCH)
                batch = guesses.pick(np.arange(start, min(start + BATCH, len(guesses.u))))
                result.u[own], result.widths[own] = self.draw(batch, rows[own] - start, levels[own])
            return result
        self.evaluations = 0
        return self.drawn_from(*self.integrals(guesses), rows, levels)

    def drawn_from(self, integrals: Integrals, peaks: Peaks, rows: Ints, levels: Floats) -> Draws:
        """`draw`, where the rows' integrals and peaks are known."""
        panel, x = _quantiles(integrals, rows, levels[:, 0])
        u = pieces.place(integrals.panels.ends[panel], x[:, None])
        widths = peaks.root[:, :, 0, 0].min(axis=1)[rows, None]
        if levels.shape[1] == 1:
            return Draws(u, widths)

        # Conditional quantiles change smoothly from node to node, and are interpolated.
        first = np.clip(np.searchsorted(NODES, x) - NEIGHBOURS // 2, 0, DEGREE + 1 - NEIGHBOURS)
        nodes = first[:, None] + np.arange(NEIGHBOURS)
        keys, index = np.unique(panel[:, None] * len(NODES) + nodes, return_inverse=True)
        owners, places = integrals.panels.rows, pieces.place(integrals.panels.ends, NODES).ravel()
        inner = given(peaks.pick(owners[keys // len(NODES)]), places[keys])
        found = self.draw(inner, index.ravel(), np.repeat(levels[:, 1:], NEIGHBOURS, axis=0))
        near, spreads = (field.reshape(len(u), NEIGHBOURS, -1) for field in found)
        rest = Draws(_lagrange(NODES[nodes], near, x), spreads.min(axis=1))
        coarse = _lagrange(NODES[nodes[:, 1:-1]], near[:, 1:-1], x)
        if (unsure := ~(abs(rest.u - coarse) < AGREEMENT * rest.widths).all(axis=1)).any():
            inner = given(peaks.pick(rows[unsure]), u[unsure, 0])
            exact = self.draw(inner, np.arange(unsure.sum()), levels[unsure, 1:])
            rest.u[unsure], rest.widths[unsure] = exact
        return Draws(np.hstack([u, rest.u]), np.hstack([widths, rest.widths]))


def given(peaks: Peaks, values: Floats) -> Peaks:
    """Each row's peaks (n, m), conditioned on a value of their first free coordinate."""
    k, u = peaks.root.shape[-1], peaks.u.copy()
    scores = (values[:, None] - u[..., -k]) / peaks.root[..., 0, 0]
    # Far out, a straight line predicts worse than standing still.
    u[..., -k:] += np.clip(scores, -30, 30)[..., None] * peaks.root[..., 0]
    u[..., -k] = values[:, None]
    heights = peaks.heights - scores**2 / 2
    reaching = (abs(scores) < AROUND[-1]).sum(axis=1).max()
    nearest = np.argsort(-heights, axis=1)[:, : max(FOLLOWED, reaching)]
    found = Peaks(u, peaks.root[..., 1:, 1:], peaks.heights)
    return found.pick((np.arange(len(u))[:, None], nearest))


def _quantiles(integrals: Integrals, rows: Ints, levels: Floats) -> tuple[Ints, Floats]:
    """The panel of each quantile and its place there, from −1 to 1; NaN in a row with no mass."""
    cells, panels = integrals.cells(), integrals.panels
    below = np.append(0, np.cumsum(cells))
    bounds = np.searchsorted(panels.rows, np.arange(len(integrals.errors) + 1)) * cells.shape[1]
    first, last = bounds[rows], bounds[rows + 1]
    targets = below[first] + levels * (below[last] - below[first])
    index = np.clip(np.searchsorted(below, targets, side="right") - 1, first, last - 1)
    panel, cell = np.divmod(np.minimum(index, cells.size - 1), cells.shape[1])
    shares = np.clip((targets - below[index]) / cells[panel, cell], 0, 1)
    # Within a cell the density is an exponential.
    rise = np.clip(np.diff(panels.fine_logs())[panel, cell], -30, 30)
    shares = np.where(abs(rise) > 1e-9, np.log1p(shares * np.expm1(rise)) / rise, shares)
    return panel, FINE[cell] + shares * np.diff(FINE)[cell]


def _lagrange(nodes: Floats, values: Floats, x: Floats) -> Floats:
    """At each x, the polynomial through its own nodes (n, j) and values (n, j, k)."""
    weights = np.ones_like(nodes)
    for j in range(nodes.shape[1]):
        factors = (x - nodes[:, j])[:, None] / (nodes - nodes[:, j, None])
        factors[:, j] = 1
        weights *= factors
    return np.vecdot(weights[:, None], values.mT)
