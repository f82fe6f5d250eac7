"""What resolved panels give: a total, a rule, the terms of the information, and quantiles."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import scipy

from channels.arrays import TINY, Bools, Floats, Ints, totals
from channels.calculus.quadrature.kinks import find_kinks
from channels.calculus.quadrature.lattice import Lattice
from channels.calculus.quadrature.line import Line, segments
from channels.calculus.quadrature.panels import ABSOLUTE, Integrand, clean, pack, refine
from channels.calculus.trials import shaken
from channels.model import Rule, WeightedScores

# The two-point Gauss-Laguerre rule, exact for a power of a distance times a cubic in its log.
LAGUERRE_NODES = 2 + np.array([-1, 1]) * np.sqrt(2)
LAGUERRE_LOG_WEIGHTS = np.log(LAGUERRE_NODES[::-1] / 4)
# The power of a density at an end is measured between the margin and this share of it.
CLOSER = 1 / 16
LOG_CARE = np.log(1e-3)
# Scores carried this many times further than they were measured magnify their errors.
FAR = 30.0
# A tail, which holds only a part of the information, may be doubted by this share.
DRIFTS = 1e-5
# Kinks close together hide each other, so the search is repeated.
KINK_PASSES = 3
# With this many suspicious panels an integrand is rounding, in which there are no kinks to find.
HOPELESS = 200
# Knots of an inverse CDF end here, far beyond any sample and above the rounding of a sum.
LAST_QUANTILE = 1e-13
# A log density further below zero than this is too coarsely rounded to show a power.
COARSE = 1e12


class Tails(NamedTuple):
    """The slivers between the last panels and finite ends, where the density is a power."""

    piece: Ints
    nodes: Floats  # (t, 2): at the margin, and closer to the end
    log_ratio: Floats  # of the two nodes' distances from the end
    power: Floats  # of the distance, in the mass
    log_mass: Floats
    drift: Floats  # of the power, from as far outside the margin


class Quadrature:
    """Panels that resolve one integrand for each of n points.

    `breaks` (n, b) is sorted and holds the ends of the support. Tails are followed `further` nats
    than their mass calls for. Call it with NumPy's floating-point warnings off.
    """

    def __init__(
        self,
        integrand: Integrand,
        breaks: Floats,
        *,
        discrete: bool = False,
        moving: Bools | bool = False,
        thorough: Bools | bool = False,
        least_depth: Ints | int = 0,
        further: float = 0.0,
        absolute: float = ABSOLUTE,
    ) -> None:
        self.integrand, self.breaks, self.count = integrand, breaks, len(breaks)
        whole = np.ceil(breaks[:, 0]) <= np.floor(breaks[:, -1])
        occupied = whole if discrete else np.count_nonzero(segments(breaks), axis=1) > 0
        if not occupied.all():
            # A point with nothing to integrate over gets a stand-in range, without mass.
            breaks = np.where(occupied[:, None], breaks, np.arange(breaks.shape[1]))
            integrand = partial(only_where, occupied, integrand)
        thorough = np.broadcast_to(thorough, self.count)
        self.pieces: Line | Lattice
        if discrete:
            self.pieces = Lattice(breaks)
        else:
            self.pieces = Line(integrand, breaks, np.broadcast_to(moving, breaks.shape), thorough)
        self.pieces.negligible -= further
        depths = np.broadcast_to(0 if discrete else least_depth, self.count)
        self.panels = refine(integrand, self.pieces, thorough, depths, np.log(absolute) - further)
        self.owner = self.pieces.owner[self.panels.piece]
        self.log_masses = self.panels.log_values + np.log(self.panels.weights)
        top = self.log_masses.max(axis=1)
        peak = np.full(self.count, -np.inf)
        np.maximum.at(peak, self.owner, top)
        self.kept = top > peak[self.owner] + self.pieces.negligible[self.panels.piece]

    @classmethod
    def around_kinks(cls, integrand: Integrand, breaks: Floats, **options: Any) -> "Quadrature":
        """The quadrature on the line, with the integrand's own breaks added to those given."""
        result = cls(integrand, breaks, **options)
        for _ in range(KINK_PASSES):
            at = result.panels.suspicious
            at = at & (np.bincount(result.owner, at) < HOPELESS)[result.owner]
            if not at.any():
                break
            kinks = find_kinks(integrand, result.owner[at], len(breaks), result.panels.nodes[at])
            if np.isnan(kinks).all():
                break
            breaks = with_breaks(breaks, kinks)
            result = cls(integrand, breaks, **options)
        return result

    @cached_property
    def tails(self) -> Tails:
        line, panels = self.pieces, self.panels
        reached = self.kept & (panels.high >= line.limit[panels.piece])
        if isinstance(line, Lattice) or not (reached & np.isfinite(line.end[panels.piece])).any():
            return Tails(panels.piece[:0], np.empty((0, 2)), *np.empty((4, 0)))
        piece = panels.piece[reached & np.isfinite(line.end[panels.piece])]
        end, margin = line.end[piece, None], line.margin[piece, None]
        nodes = end - line.direction[piece, None] * margin * np.array([1, CLOSER, 1 / CLOSER])
        log_distances = np.log(np.abs(nodes - end))
        logs = clean(self.integrand(nodes, line.owner[piece])) + log_distances
        log_ratio = log_distances[:, 0] - log_distances[:, 1]
        power = (logs[:, 0] - logs[:, 1]) / log_ratio
        log_mass = logs[:, 0] - np.log(np.maximum(power, 0))
        real = np.isfinite(power) & (logs[:, 0] > -COARSE)
        drift = np.abs(power - (logs[:, 2] - logs[:, 0]) / (log_distances @ [-1, 0, 1]))
        fields = piece, nodes[:, :2], log_ratio, power, log_mass, drift
        return Tails(*(field[real] for field in fields))

    @cached_property
    def body(self) -> Rule:
        """The panels' nodes, without the tails."""
        return self._packed(
            self.owner[self.kept], self.panels.nodes[self.kept], self.log_masses[self.kept]
        )

    @cached_property
    def rule(self) -> Rule:
        """Nodes and log weights, whose sum is the integral."""
        line, tails = self.pieces, self.tails
        if isinstance(line, Lattice) or not len(tails.piece):
            return self.body
        end, margin = line.end[tails.piece, None], line.margin[tails.piece, None]
        distances = margin * np.exp(-LAGUERRE_NODES / np.abs(tails.power[:, None]))
        least = np.maximum(np.spacing(np.abs(end)), TINY)
        nodes = end - line.direction[tails.piece, None] * np.maximum(distances, least)
        log_weights = tails.log_mass[:, None] + LAGUERRE_LOG_WEIGHTS
        extra = self._packed(line.owner[tails.piece], nodes, log_weights)
        return Rule(*(np.hstack(pair) for pair in zip(self.body, extra, strict=True)))

    @cached_property
    def log_total(self) -> Floats:
        return log_sum(self.rule.log_weights)

    @property
    def occupied(self) -> Floats:
        """The breaks, with the outer ones drawn in past segments that hold no mass at all."""
        assert isinstance(self.pieces, Line)
        piece = self.panels.piece[self.log_masses.max(axis=1) > -np.inf]
        owner, ends = self.pieces.owner[piece], self.pieces.end[piece]
        low, high = np.full(self.count, np.inf), np.full(self.count, -np.inf)
        np.minimum.at(low, owner, ends)
        np.maximum.at(high, owner, ends)
        return np.where((low < high)[:, None], np.clip(self.breaks.T, low, high).T, self.breaks)

    @cached_property
    def error(self) -> Floats:
        """A generous estimate of the total's absolute error."""
        return totals(self.owner, np.exp(self.panels.log_error), self.count)

    def _packed(self, owner: Ints, nodes: Floats, log_weights: Floats) -> Rule:
        """Rows side by side. Weightless nodes are moved to where the density is well behaved."""
        log_weights = pack(owner, self.count, log_weights, -np.inf)
        return Rule(
            np.where(log_weights > -np.inf, pack(owner, self.count, nodes, 0), self._safe),
            log_weights,
        )

    @cached_property
    def _safe(self) -> Floats:
        heaviest = self.log_masses.argmax(axis=1)
        order = np.argsort(self.log_masses.max(axis=1))
        nodes = np.zeros((self.count, 1))
        nodes[self.owner[order], 0] = self.panels.nodes[order, heaviest[order]]
        return nodes

    def weighted_scores(self, score: Callable[[Floats, Floats], Floats]) -> WeightedScores:
        """The terms of the Fisher information, from `score(nodes, log_weights)`.

        In the tails scores are extrapolated. They grow as the log of the distance to an end that
        stays, and as a power of the distance to one that moves.
        """
        line, tails = self.pieces, self.tails
        if isinstance(line, Lattice) or not len(tails.piece):
            return WeightedScores(score(*self.body), self.body.log_weights)
        owner, moving = line.owner[tails.piece], line.moving[tails.piece, None]

        def packed(values: Floats, fill: float) -> Floats:
            return pack(owner, self.count, values, fill).reshape(self.count, -1, *values.shape[1:])

        # Beside a kink the slope from the wrong side is nearly as smooth, so ask for more digits.
        care = np.maximum(
            tails.log_mass, np.where(np.abs(tails.power - 1) < 0.5, LOG_CARE, -np.inf)
        )
        extra = self._packed(owner, tails.nodes, np.tile(care[:, None], 2))
        m = self.body.nodes.shape[1]
        scores = score(*(np.hstack(pair) for pair in zip(self.body, extra, strict=True)))
        outer, inner = scores[:, m::2, None], scores[:, m + 1 :: 2, None]
        power, log_ratio = packed(tails.power[:, None], 1), packed(tails.log_ratio[:, None], 1)
        moves, log_mass = packed(moving, 0) > 0, packed(tails.log_mass[:, None], -np.inf)
        onward = np.where(moves, 0, LAGUERRE_NODES / power / log_ratio)
        growth = np.log((inner**2).sum(axis=-1) / (outer**2).sum(axis=-1)) / log_ratio
        gain = -np.log1p(-np.minimum(np.nan_to_num(growth, posinf=0, neginf=0) / power, 1))
        log_weights = (
            log_mass + LAGUERRE_LOG_WEIGHTS + np.where(moves & (log_mass > -np.inf), gain, 0)
        )
        # A density that is no power of the distance, as the lognormal's, is continued wrongly.
        doubt = np.where(moves, packed(tails.drift[:, None], 0) * np.exp(gain) / power / 10, 0)
        log_weights = shaken(
            log_weights, lambda: (onward > FAR).any() or (doubt > DRIFTS).any(), lambda: doubt
        )
        extrapolated = outer + onward[..., None] * (inner - outer)
        return WeightedScores(
            np.hstack([scores[:, :m], extrapolated.reshape(self.count, -1, scores.shape[2])]),
            np.hstack([self.body.log_weights, log_weights.reshape(self.count, -1)]),
        )

    def quantiles(self, levels: Floats) -> Floats:
        """The inverse CDF of each normalized integrand, (n, len(levels))."""
        pieces, panels, tails, kept = self.pieces, self.panels, self.tails, self.kept
        owner = self.owner[kept]
        values = np.exp(panels.log_values[kept] - self.log_total[owner, None])
        steps = pieces.steps(panels.piece[kept], values, (panels.high - panels.low)[kept])
        logs = panels.log_densities[kept] - self.log_total[owner, None]
        knots = np.stack([panels.nodes[kept], steps, logs], axis=-1)
        table = pack(owner, self.count, knots, np.nan).reshape(self.count, -1, 3)
        if isinstance(pieces, Line):
            owner = pieces.owner[tails.piece]
            top = np.maximum(tails.nodes[:, 0], pieces.end[tails.piece])
            mass = np.exp(tails.log_mass - self.log_total[owner])
            slivers = np.stack([top, mass, np.full(len(top), np.nan)], axis=-1)
            table = np.hstack(
                [table, pack(owner, self.count, slivers, np.nan).reshape(self.count, -1, 3)]
            )
        order, result = np.argsort(levels), np.empty((self.count, len(levels)))
        ranked = scipy.special.logit(levels[order])
        for row, knots in zip(result, table, strict=True):
            row[order] = invert(knots, ranked, isinstance(pieces, Lattice))
        return result


def only_where(occupied: Bools, integrand: Integrand, x: Floats, rows: Ints) -> Floats:
    logs = np.full(x.shape, -np.inf)
    if (real := occupied[rows]).any():
        logs[real] = integrand(x[real], rows[real])
    return logs


def invert(knots: Floats, logits: Floats, discrete: bool) -> Floats:
    """Quantiles at sorted log odds, from rows of a place, the mass just below it, and log density.

    Against the log odds a quantile is smooth, tails included, so a cubic joins the knots.
    """
    knots = knots[np.isfinite(knots[:, 0])]
    x, steps, logs = knots[np.lexsort((-knots[:, 1], knots[:, 0]))].T
    level = np.clip(np.cumsum(steps), LAST_QUANTILE, 1 - LAST_QUANTILE)
    rises = np.diff(np.maximum.accumulate(level), prepend=0) > LAST_QUANTILE
    rises[max(int(rises.argmax()) - 1, 0)] = True
    rises &= ~np.isnan(logs)
    x, level, logs = x[rises], level[rises], logs[rises]
    odds = scipy.special.logit(level)
    if len(x) < 2 or not (np.diff(odds) > 0).all():
        return x[np.minimum(np.searchsorted(odds, logits), len(x) - 1)]
    # Three times the neighbouring secants is the most that keeps a cubic monotone.
    secants = np.pad(np.diff(x) / np.diff(odds), 1, mode="edge")
    slopes = np.minimum(
        level * (1 - level) / np.exp(logs), 3 * np.minimum(secants[1:], secants[:-1])
    )
    inside = np.clip(logits, odds[0], odds[-1])
    smooth = scipy.interpolate.CubicHermiteSpline(odds, x, slopes)(inside)
    if not discrete:
        return np.clip(smooth, x[0], x[-1])
    above = np.searchsorted(odds, inside)
    adjacent = np.diff(level, prepend=0) < 1.5 * np.exp(logs) + LAST_QUANTILE
    return np.where(adjacent[above] | (above == 0), x[above], np.minimum(np.ceil(smooth), x[above]))


def with_breaks(breaks: Floats, more: Floats) -> Floats:
    """Sorted breaks with more put in. Those outside the ends, or NaN, repeat the last end."""
    first, last = breaks[:, :1], breaks[:, -1:]
    merged = np.hstack([breaks, np.where((more > first) & (more < last), more, last)])
    return np.sort(merged, axis=1)


def log_sum(logs: Floats) -> Floats:
    """log Σ exp over the second axis, several times quicker than SciPy's general form."""
    top = np.nan_to_num(logs.max(axis=1), nan=np.nan, neginf=0, posinf=0)
    return top + np.log(np.exp(logs - top[:, None]).sum(axis=1))
