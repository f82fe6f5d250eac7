"""One quadrature over a scalar outcome, shared by many θ."""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, Self

import numpy as np

from channels.arrays import Floats
from channels.model import Model
from channels.refusals import NoRoute

# Panels are tested at this order, and used at no lower one.
ORDER = 8
# Outcomes are left out where each row has less mass than this to a node of its own rule.
LOG_NEGLIGIBLE = np.log(1e-18)
# A node of some row's own rule that is this much denser than a panel's nodes marks a missed peak.
LOG_MISSED = np.log(4.0)
# The size of a log density, by which an entropy's error is divided to compare it with a mass's.
LOG_RANGE = 30.0
GRADING = 8.0 ** -np.arange(1, 8)
# On steps of this share of a law's width, a smooth log density's fourth difference is under CUBIC.
BESIDE, CUBIC = 1e-4, 1e-10
MOST_PANELS = 20_000
MOST_COUNTS = 200_000
MOST_ENTRIES = 3e7


class Letters(NamedTuple):
    """The values of one observation. Letter j has mass exp(log_prob + log_measure[j])."""

    values: Floats
    log_measure: Floats

    @np.errstate(all="ignore")
    def log_masses(self, model: Model, theta: Floats) -> Floats:
        logs = model.log_prob(self.values[None], theta) + self.log_measure
        # A node may round onto a pole of the density. The rows' sums show what that loses.
        return np.where(logs < np.inf, logs, -np.inf)


@cache
def gauss(order: int, crowded: bool) -> tuple[Floats, Floats]:
    """Nodes and weights on [0, 1]; `crowded` to its ends, for densities that are singular there."""
    nodes, weights = np.polynomial.legendre.leggauss(order)
    if not crowded:
        return (nodes + 1) / 2, weights / 2
    weights = weights * np.cos(nodes * np.pi / 2)
    return (np.sin(nodes * np.pi / 2) + 1) / 2, weights / weights.sum()


def place(left: Floats, right: Floats, order: int, crowded: bool) -> Letters:
    nodes, weights = gauss(order, crowded)
    widths = (right - left)[:, None]
    with np.errstate(divide="ignore"):
        return Letters((left[:, None] + widths * nodes).ravel(), np.log(widths * weights).ravel())


@dataclass(frozen=True, eq=False)
class Panels:
    """Edges of panels on which every law of a model is smooth, once its own breaks are added.

    If the breaks move, a `plain` density is one that is smooth right up to them. Its panels will be
    cut many times over, so they have half the nodes, and those are not crowded.
    """

    model: Model
    edges: Floats
    moving: bool
    plain: bool

    @classmethod
    def of(cls, model: Model, theta: Floats, tolerance: float) -> Self:
        """Split panels until each one's mass is right to `tolerance` at all the points (n, d)."""
        breaks, masses = model.breaks(theta), model.point_masses()
        assert breaks is not None
        nodes, log_weights = model.rule(theta)
        real = (log_weights > LOG_NEGLIGIBLE) & ~np.isin(nodes, [] if masses is None else masses)
        order = np.argsort(nodes[real])
        marks = nodes[real][order]
        heights = np.where(log_weights > np.log(tolerance), model.log_prob(nodes, theta), -np.inf)
        heights = np.append(heights[real][order], -np.inf)
        moves = (breaks != breaks[0]).any(axis=0)
        moving = bool(moves.any())
        plain = moving and is_plain(model, theta, breaks, nodes, log_weights)
        crowded, size = moving and not plain, ORDER // 2 if plain else ORDER
        edges = np.append(breaks[np.isfinite(breaks)], marks[[0, -1]])
        left, right = (edges := np.unique(edges))[:-1], edges[1:]
        cuts = [edges]

        def mass(left: Floats, right: Floats) -> tuple[Floats, Floats]:
            letters = place(left, right, size, crowded)
            logs = letters.log_masses(model, theta)
            with np.errstate(invalid="ignore"):
                top = (logs.max(axis=0) - letters.log_measure).reshape(-1, size).max(axis=1)
                masses = np.exp(logs)
                # p log p shows where a density falls to zero; at a moving edge, crowding serves.
                entropies = np.nan_to_num(masses * (logs - letters.log_measure)) / LOG_RANGE
            terms = masses if crowded else np.vstack([masses, entropies])
            return terms.reshape(len(terms), -1, size).sum(axis=2), top

        while len(left):
            panels = sum(map(len, cuts)) + len(left)
            if panels > MOST_PANELS or len(theta) * len(left) * size > MOST_ENTRIES:
                raise NoRoute("its outcomes need too many quadrature nodes")
            first, last = np.searchsorted(marks, left, "right"), np.searchsorted(marks, right)
            # The rows' own nodes know where the mass is, in a heavy tail and at a pole too.
            median = marks[np.minimum((first + last) // 2, len(marks) - 1)]
            shares = (median - left) / (right - left)
            skewed = (last - first > 2) & (np.abs(shares - 0.5) > 0.2)
            middle = np.where(skewed, median, left + (right - left) / 2)
            whole, seen = mass(left, right)
            error = np.abs(mass(left, middle)[0] + mass(middle, right)[0] - whole).max(axis=0)
            peak = np.maximum.reduceat(
                heights, np.stack([first, np.maximum(first, last)], 1).ravel()
            )
            missed = (last > first) & (peak[::2] > seen + LOG_MISSED)
            split = ((error > tolerance) | missed) & (left < middle) & (middle < right)
            cuts.append(middle[split])
            left, right = (
                np.append(left[split], middle[split]),
                np.append(middle[split], right[split]),
            )
        if moving:
            # A cut may fall just short of a fixed end, whose singularity graded panels keep off.
            ends = np.intersect1d(edges[[0, -1]], breaks[:, ~moves])[:, None]
            cuts.append((ends + (np.median(marks) - ends) * GRADING).ravel())
        return cls(model, np.unique(np.concatenate(cuts)), moving, plain)

    def letters(self, theta: Floats, order: int) -> Letters:
        """Nodes for these points, followed by the outcomes that have a probability of their own."""
        edges = self.edges
        if self.moving and (breaks := self.model.breaks(theta)) is not None:
            edges = np.union1d(edges, breaks[np.isfinite(breaks)])
        size = (order + 1) // 2 if self.plain else order
        values, log_measure = place(edges[:-1], edges[1:], size, self.moving and not self.plain)
        if (masses := self.model.point_masses()) is None:
            return Letters(values, log_measure)
        apart = ~np.isin(values, masses)
        return Letters(np.append(values[apart], masses), np.append(log_measure[apart], 0 * masses))


@np.errstate(all="ignore")
def is_plain(
    model: Model, theta: Floats, breaks: Floats, nodes: Floats, log_weights: Floats
) -> bool:
    """Whether, just to either side of each break, the log density is a cubic or −∞."""
    # The exponential of an entropy is the width of a law, however heavy its tails.
    entropies = -np.nansum(np.exp(log_weights) * model.log_prob(nodes, theta), axis=1)
    steps = BESIDE * np.exp(entropies)[:, None, None, None] * np.outer([-1, 1], np.arange(1, 6))
    finite = np.isfinite(breaks)
    x = np.where(finite, breaks, 0)[..., None, None] + steps
    logs = model.log_prob(x.reshape(len(theta), -1), theta).reshape(x.shape)[finite]
    cubic = np.abs(np.diff(logs, 4)[..., 0]) < CUBIC
    return bool((cubic | np.isneginf(logs).all(axis=-1)).all())


def countable(model: Model, theta: Floats) -> Letters:
    """Every discrete outcome that matters at these points (n, d)."""
    values = model.finite_outcomes()
    if values is None:
        if model.event_shape:
            raise NoRoute("its outcome has several continuous or unbounded parts")
        nodes, log_weights = model.rule(theta)
        nodes = nodes[log_weights > LOG_NEGLIGIBLE]
        if not np.ptp(nodes) < MOST_COUNTS:
            raise NoRoute(f"its outcome ranges over more than {MOST_COUNTS} counts")
        values = np.arange(np.floor(nodes.min()), np.ceil(nodes.max()) + 1)
    return Letters(values, np.zeros(len(values)))
