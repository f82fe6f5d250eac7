"""Many one-dimensional integrals at once, of functions that are given by their logs.

The log of a posterior is nearly a polynomial where the posterior itself is a narrow spike. So each
panel interpolates the log, and the exponential of that interpolant is integrated on finer nodes.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from capacity.inference.search.climbing import Peaks
from capacity.priors.line import panels as pieces
from capacity.priors.line.panels import DEGREE, NODES, TO_CHEBYSHEV
from channels.arrays import Bools, Floats, Ints

FINE = chebyshev.chebpts2(4 * DEGREE + 1)
TO_FINE = TO_CHEBYSHEV @ chebyshev.chebvander(FINE, DEGREE).T
# One more node beyond each end shows a summit that lies next to it.
TO_OVERHANG = TO_CHEBYSHEV @ chebyshev.chebvander(np.r_[-2 - FINE[1], FINE, 2 - FINE[-2]], DEGREE).T


def _to_integral(nodes: Floats) -> Floats:
    """From values at Chebyshev nodes to the series of their interpolant's integral from −1."""
    return chebyshev.chebint(np.linalg.inv(chebyshev.chebvander(nodes, len(nodes) - 1)), lbnd=-1)


TO_INTEGRAL = _to_integral(FINE)
TO_CELLS = np.diff(chebyshev.chebval(FINE, TO_INTEGRAL))
FINE_WEIGHTS, HALF_WEIGHTS = TO_INTEGRAL.sum(axis=0), _to_integral(FINE[::2]).sum(axis=0)

# The first panels' edges, in standard deviations from a peak. None is on it: a density can be
# singular exactly there, as a normal mean's is at a lone observation.
AROUND = np.array([-6.9, 0.137, 7.1])
# Beyond this u on the whole line, a valley may part a peak from its mirror image.
CURVED = 5.0
# An interpolant with a larger error says nothing of what lies between its nodes.
ROUGH = 0.1
# A smooth log density that falls less than this in a panel hides no peak between the fine nodes.
STEEP = 300.0
# Errors below this that halving does not reduce are the density's own noise.
NOISIEST = 1e-4
# A log density is no more accurate than this share of its size.
ROUNDING = 1e-14
# A density of u that is level here, falling by less than e over a panel, has no integral.
ENDLESS = 3e4
# A row with no density at its first panels is searched this many times further out.
BLIND_STEPS = 3
# Enough for any smooth row. One that needs more is chasing ripples, or a model's lost digits.
FEW_PANELS = 48
# What stays rough is doubted by this many nats at most. A model that has lost its digits seems to
# hide peaks of any height, and real ones are the search's to find.
MOST_DOUBT = 5.0
# Each round halves a panel, and float64 has 53 bits.
MAX_ROUNDS = 80

# For the panels' rows (p,) and nodes (p, 17): the log density, and its error.
Read = Callable[[Ints, Floats], tuple[Floats, Floats]]


class Panels(NamedTuple):
    """Each panel's row, `ends` (p, 2) and `logs` at its nodes, and what follows from them.

    `roughness` is the interpolant's error, and `noise` the part of it that halving cannot cure.
    """

    rows: Ints
    ends: Floats
    logs: Floats
    roughness: Floats
    noise: Floats
    log_masses: Floats
    log_errors: Floats

    def pick(self, index: np.ndarray) -> "Panels":
        return Panels(*(field[index] for field in self))

    def fine_logs(self) -> Floats:
        """The log density at the fine nodes: the interpolant, or where that is rough, chords."""
        return _fine(self.logs, self.roughness)

    def totals(self, logs: Floats, n: int) -> Floats:
        """For each of n rows, the log of the sum of the exponentials of its panels' `logs`."""
        top = np.full(n, -np.finfo(float).max)
        np.maximum.at(top, self.rows, logs)
        return top + np.log(np.bincount(self.rows, np.exp(logs - top[self.rows]), n))


class Integrals(NamedTuple):
    """Panels in order of row and place; each row's log integral, and its relative error."""

    panels: Panels
    log_totals: Floats
    errors: Floats
    diverges: Bools

    def cells(self) -> Floats:
        """The probability, within its row, between each two fine nodes: (p, 64)."""
        panels = self.panels
        densities = np.exp(panels.fine_logs() - self.log_totals[panels.rows, None])
        masses = np.nan_to_num(densities, posinf=0) @ TO_CELLS * np.diff(panels.ends) / 2
        return np.maximum(masses, 0)

    def cdf(self, u: Floats) -> Floats:
        """Each row's probability below each of the increasing u, (rows, len(u))."""
        panels, shape = self.panels, (len(self.log_totals), len(u) + 1)
        first = np.searchsorted(u, panels.ends[:, 0], side="right")
        last = np.searchsorted(u, panels.ends[:, 1])
        whole, shares = np.zeros(shape), np.exp(panels.log_masses - self.log_totals[panels.rows])
        np.add.at(whole, (panels.rows, last), shares)
        below = np.cumsum(whole, axis=1)[:, :-1]
        cut = panels.pick(first < last)
        densities = np.nan_to_num(np.exp(cut.fine_logs() - self.log_totals[cut.rows, None]))
        series = densities @ TO_INTEGRAL.T * np.diff(cut.ends) / 2
        own, index = np.nonzero((u > cut.ends[:, :1]) & (u < cut.ends[:, 1:]))
        x = pieces.local(cut.ends[own], u[index, None])[:, 0]
        below[cut.rows[own], index] += chebyshev.chebval(x, series.T[:, own], tensor=False)
        return below


class Accuracy(NamedTuple):
    """A row's relative `tolerance`, which is waived for a row whose log stays under `floor`.

    Panels with more than the share `tail` of a row's mass are interpolated to NOISIEST as well.
    If `closed`, the first edges bound the integral. A row with `most` panels keeps its error, and
    so does one with FEW_PANELS whose log integral is under `slight`.
    """

    tolerance: float
    tail: float = 1.0
    floor: float = -np.inf
    closed: bool = False
    most: float = np.inf
    slight: float = -np.inf


def edges_around(peaks: Peaks, chosen: Bools, mirrored: bool) -> Floats:
    """Edges about each row's peaks (n, m), in their first free coordinate; NaN if spare."""
    k = peaks.root.shape[-1]
    edges = peaks.u[..., -k, None] + peaks.root[..., 0, :1] * AROUND
    edges = np.where(chosen[..., None], edges, np.nan)
    images = np.where(mirrored & (abs(peaks.u[..., -k, None]) > CURVED), -edges, np.nan)
    return np.hstack([edges, images]).reshape(len(edges), -1)


def integrate(read: Read, edges: Floats, accuracy: Accuracy) -> Integrals:
    """∫ exp(read) over the whole line for each row, starting from panels between its `edges`."""
    n, edges = len(edges), np.sort(edges, axis=1)
    rows, index = np.nonzero(np.diff(edges) > 0)
    ends = np.column_stack([edges[rows, index], edges[rows, index + 1]])
    panels, diverges = _measure(read, rows, ends), np.zeros(n, bool)
    for turn in range(MAX_ROUNDS):
        totals = panels.totals(panels.log_masses, n)
        tops = panels.totals(np.fmax.reduce(panels.logs, axis=1, initial=-np.inf), n)
        matters = tops > accuracy.floor
        allowed = totals + np.where(matters, np.log(accuracy.tolerance), np.log(ROUGH))
        faint = np.where(matters, np.minimum(allowed, totals + np.log(accuracy.tail)), allowed)
        faint = np.where(accuracy.closed, np.inf, faint)
        outer_rows, outer, endless = _extensions(panels, faint, turn < BLIND_STEPS)
        diverges[endless] = True

        split = panels.log_errors > allowed[panels.rows]
        if accuracy.tail < 1:
            rough = panels.roughness > np.maximum(NOISIEST, 2 * panels.noise)
            rough &= np.diff(panels.ends)[:, 0] > np.diff(ends).min() / 16
            split |= rough & (panels.log_masses > totals[panels.rows] + np.log(accuracy.tail))
        split &= divisible(panels.ends)
        most = np.where(totals > accuracy.slight, accuracy.most, FEW_PANELS)
        split &= (~diverges & (np.bincount(panels.rows, minlength=n) < most))[panels.rows]
        if not (split.any() or len(outer)):
            break
        parents, parts = _divide(panels.pick(split))
        rows = np.append(panels.rows[split][parents], outer_rows)
        new = _measure(read, rows, np.vstack([parts, outer]), parents, panels.roughness[split])
        panels = Panels._make(map(np.concatenate, zip(panels.pick(~split), new, strict=True)))

    panels = panels.pick(np.lexsort((panels.ends[:, 0], panels.rows)))
    totals = panels.totals(panels.log_masses, n)
    doubts = np.logaddexp(panels.log_errors, panels.log_masses + np.log(panels.noise))
    doubts = np.minimum(doubts, panels.log_masses + MOST_DOUBT)
    # Where a density stops being computable, as much mass may follow as its last stretch had.
    lost = np.isnan(panels.logs).any(axis=1)
    last = np.fmax.reduce(panels.logs, axis=1, initial=-np.inf)
    doubts = np.where(lost, np.maximum(doubts, last), doubts)
    errors = np.nan_to_num(np.exp(panels.totals(doubts, n) - totals))
    unknown = (totals == -np.inf) & (np.bincount(panels.rows, lost, n) > 0)
    return Integrals(panels, np.where(diverges | unknown, np.nan, totals), errors, diverges)


def divisible(ends: Floats) -> Bools:
    """Which panels (p, 2) hold enough floats to be halved."""
    return np.diff(ends)[:, 0] > 64 * np.spacing(abs(ends).max(axis=1))


def _fine(logs: Floats, roughness: Floats) -> Floats:
    fine = np.where(np.isfinite(logs), logs, 0) @ TO_FINE
    if (rough := ~(roughness < ROUGH)).any():
        known, shares = np.fmax(logs[rough], -1e300), np.arange(len(FINE)) / 4
        left = np.minimum(shares.astype(int), DEGREE - 1)
        fine[rough] = known[:, left] * (left + 1 - shares) + known[:, left + 1] * (shares - left)
    return fine


def _measure(
    read: Read,
    rows: Ints,
    ends: Floats,
    parents: Ints | None = None,
    inherited: Floats | None = None,
) -> Panels:
    """New panels. The first ones are parts of `parents`, whose roughness was `inherited`."""
    logs, errors = read(rows, pieces.place(ends, NODES))
    finite, top = np.isfinite(logs), np.fmax.reduce(logs, axis=1, initial=-np.inf)
    level = np.where(top > -np.inf, top, 0)
    centred = logs - level[:, None]
    roughness = pieces.roughness(np.where(finite, centred, 0) @ TO_CHEBYSHEV)
    roughness = np.where(finite.all(axis=1), roughness, np.inf)

    heights = np.nan_to_num(np.exp(centred))
    noise = np.vecdot(heights, np.where(finite, errors, 0)) / np.maximum(heights.sum(axis=1), 1)
    noise += ROUNDING * abs(level)
    if parents is not None and inherited is not None:
        # A kink spoils only one part of a panel. Noise spoils them all, as much as the whole.
        smoothest = np.full(len(inherited), np.inf)
        np.minimum.at(smoothest, parents, roughness[: len(parents)])
        stalled = np.flatnonzero(((smoothest > inherited / 4) & (inherited < NOISIEST))[parents])
        noise[stalled] = np.maximum(noise, np.minimum(roughness, NOISIEST))[stalled]

    fine = _fine(centred, roughness)
    peak = np.maximum(fine.max(axis=1), 0)
    values = np.exp(fine - peak[:, None])
    mass = values @ FINE_WEIGHTS
    error = abs(mass - values[:, ::2] @ HALF_WEIGHTS)
    error += mass * np.where(roughness > noise, np.minimum(roughness, 1), 0)
    rough, hidden = ~(roughness < np.maximum(ROUGH, noise)), np.zeros(len(logs))
    if (steep := ~(centred.min(axis=1) > -STEEP) | rough).any():
        hidden[steep] = _hidden(centred[steep], roughness[steep])
    rough |= hidden > peak + 1
    size = top + peak + np.log(np.diff(ends)[:, 0] / 2)
    log_errors = size + np.where(rough, hidden + np.log(2), np.log(error))
    return Panels(rows, ends, logs, roughness, noise, size + np.log(mass), log_errors)


def _hidden(logs: Floats, roughness: Floats) -> Floats:
    """How high each panel's log density may rise between the places where it is known."""

    def summits(values: Floats) -> Floats:
        # A summit can rise above the highest value near it by as much as they fall beside that.
        inner, left, right = values[:, 1:-1], values[:, :-2], values[:, 2:]
        heights = np.where((inner > left) & (inner > right), 2 * inner - np.minimum(left, right), 0)
        return np.where(heights < np.inf, heights, 0).max(axis=1, initial=0)

    hidden = summits(logs)
    if (shaped := roughness < -logs.min(axis=1) / 1e4).any():
        hidden[shaped] = summits(logs[shaped] @ TO_OVERHANG) + roughness[shaped]
    return hidden


def _divide(panels: Panels) -> tuple[Ints, Floats]:
    """Each part's parent, and the parts: halves, or three where two nodes bracket a cliff."""
    changes = np.diff(np.isfinite(panels.logs))
    before = changes.argmax(axis=1)
    inner = np.where(changes.any(axis=1, keepdims=True), NODES[before[:, None] + [0, 1]], 0)
    cuts = np.hstack([panels.ends[:, :1], pieces.place(panels.ends, inner), panels.ends[:, 1:]])
    parents, index = np.nonzero(np.diff(cuts) > 0)
    return parents, np.column_stack([cuts[parents, index], cuts[parents, index + 1]])


def _extensions(panels: Panels, faint: Floats, blind: bool) -> tuple[Ints, Floats, Ints]:
    """Rows and panels beyond the ends at which mass may remain, and the rows that never end."""
    order = np.lexsort((panels.ends[:, 0], panels.rows))
    rows, firsts = np.unique(panels.rows[order], return_index=True)
    outermost = order[np.column_stack([firsts, np.append(firsts[1:], len(order)) - 1])]
    ends = panels.ends[outermost, [0, 1]]
    logs, inward = (panels.logs[outermost, at] for at in ([0, -1], [1, -2]))
    spans = np.diff(ends)
    # A log-concave tail holds less than its height over its slope. What is cut off is a true
    # error, where the others are cautious estimates, so it is held to a hundredth.
    lengths = np.diff(panels.ends)[outermost, 0] * (NODES[1] + 1) / 2 / (inward - logs)
    lengths = np.where(lengths > 0, 100 * lengths, np.inf)
    wanted = logs + np.log(np.minimum(lengths, ENDLESS)) > faint[rows, None]
    wanted |= blind & (faint[rows, None] == -np.inf)
    level = ~(logs < panels.logs[outermost, [-1, 0]] - 1)
    endless = np.asarray((wanted & level & (abs(ends) > ENDLESS)).any(axis=1))
    index, side = np.nonzero(wanted & ~endless[:, None])
    beyond = (ends + spans * [-1, 1])[index, side]
    return rows[index], np.sort(np.column_stack([ends[index, side], beyond])), rows[endless]
