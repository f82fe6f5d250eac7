"""Nested integrals over the later parameters of a box, in the limit of growing boxes."""

import functools
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from capacity.priors.axis import Axis
from capacity.priors.coordinates import axes
from capacity.priors.effort import QUADRATURE
from capacity.priors.integrals.average import ORDER, Effort, Span, average
from capacity.priors.joint.independence import Terms
from channels.arrays import Floats
from channels.calculus.probes import probes
from channels.space import Space

# From the earlier parameters (n, j) and a size L to the next parameter's two bounds, (n, 2).
Bounds = Callable[[Floats, float], Floats]

# The logs of the sizes of box that are tried, from the largest, until two neighbours agree.
SIZES = (25.0, 18.0, 13.0, 9.0, 6.0)
# Each parameter's box is this much smaller than the next one's, whose mass may move with it.
NESTING = 0.75
# By the number of nested integrals: the size of a panel's last Legendre terms, the error that this
# leaves in Gauss's rule of twice their degree, and the panels to start from.
ACCURACY = {1: (1e-6, 1e-7, 4), 2: (1e-4, 1e-6, 1), 3: (2e-3, 1e-5, 1), 4: (4e-3, 1e-4, 1)}
# A state that changes by less over the last thousandth of a range is smooth up to its end.
SMOOTH_END = 0.1
# The nodes that a stretched axis typically takes: bounded, and not.
BOUNDED_NODES, UNBOUNDED_NODES = 50, 120
ROWS_AT_ONCE = 1024
# Quadratures done together, enough to hide the overhead of a call.
RUN = 24
# The log of an information that has underflowed is no more than this.
UNDERFLOW = -745.0
# The most that finding a box may cost, in evaluations of a cheap model.
BUDGET = 4_000_000
# A quadrature's noise is not chased below this tolerance. Continuing its tails leaves this error.
SLOW_TOLERANCE, SLOW_ERROR = 1e-4, 1e-4


class TooCostly(Exception):
    """The integrals cost more than BUDGET allows."""


@dataclass(frozen=True, eq=False)
class Nest:
    """Berger and Bernardo's recursion over the groups that begin at the positions in `starts`.

    `price` is the cost of the terms at one point, as `fisher_cost` counts it.
    """

    terms: Terms
    lines: list[Axis]
    starts: list[int]
    smooth: list[bool]
    bounds: dict[int, Bounds]
    price: int = 1
    size: float = SIZES[0]

    @classmethod
    def of(
        cls, box: Space, terms: Terms, starts: list[int], bounds: dict[int, Bounds], price: int = 1
    ) -> Self:
        lines, points = axes(box), probes(box, 4)
        smooth = [
            line.is_bounded and j not in bounds and _smooth_to_the_ends(terms, points, j, line)
            for j, line in enumerate(lines)
        ]
        return cls(terms, lines, starts, smooth, bounds, price)

    @property
    def slow(self) -> bool:
        return self.price >= QUADRATURE

    def cost(self, fixed: int) -> int:
        """Roughly the cost of integrating all but the first `fixed` parameters."""
        return self.price * math.prod(
            ORDER if smooth else BOUNDED_NODES if line.is_bounded else UNBOUNDED_NODES
            for line, smooth in zip(self.lines[fixed:], self.smooth[fixed:], strict=True)
        )

    def accuracy(self, depth: int) -> float:
        """The error of this many nested integrals."""
        return max(
            ACCURACY[depth][1], SLOW_ERROR if self.slow and not all(self.smooth[-depth:]) else 0
        )

    def integrate(self, points: Floats, depth: int | None = None) -> Floats:
        """The state with the next parameter averaged out; `depth` counts the nested integrals."""
        j = points.shape[1]
        depth = depth or len(self.lines) - j
        tolerance, _, panels = ACCURACY[depth]
        if self.slow:
            tolerance, panels = max(tolerance, SLOW_TOLERANCE), min(panels, 2)

        def state(longer: Floats) -> Floats:
            if j + 1 == len(self.lines):
                terms = _in_runs(self.terms, longer) if self.slow else self.terms(longer)
                means = np.where(terms[:, :-1] == -np.inf, UNDERFLOW, terms[:, :-1])
                return np.column_stack([np.zeros(len(longer)), means, terms[:, -1]])
            inner = self.integrate(longer, depth)
            # A group's conditional prior is normalized, so the term before it weighs from here on.
            return inner[:, :-1] if j + 1 in self.starts else inner

        results = []
        for rows in np.array_split(points, -(-len(points) // ROWS_AT_ONCE)):
            # Within one group the rows' integrals are added up, so the small ones may be rough.
            volumes = self._log_volumes(rows) if j and self.starts == [0] else None
            effort = Effort(panels, tolerance, volumes, self.slow and j + 1 == len(self.lines))
            results.append(average(state, rows, self._span(rows), effort))
        return np.vstack(results)

    def settle(self, read: Callable[[Self], Floats], depth: int) -> tuple[Self, Floats, float]:
        """A box at which `read` has stopped changing, its value there, and its last change.

        The first number that `read` gives is the share of the weight from divergent integrals.
        """
        floor, spent = self.accuracy(depth), 0

        def counted(points: Floats) -> Floats:
            nonlocal spent
            if (spent := spent + self.price * len(points)) > BUDGET:
                raise TooCostly
            return self.terms(points)

        @functools.cache
        def reading(size: float) -> Floats:
            try:
                return read(replace(self, size=size, terms=counted))
            except (ValueError, ArithmeticError):
                # A model may fail at the far corners of a large box, but not of the smallest.
                if size == SIZES[-1]:
                    raise
                return np.array([np.nan])

        def change(pair: tuple[float, float]) -> float:
            gaps = abs(reading(pair[0]) - reading(pair[1]))
            return float(np.nan_to_num(gaps, nan=np.inf, posinf=np.inf).max())

        if all(self.smooth[-depth:]):
            return (
                self,
                reading(SIZES[-1]),
                floor if np.isfinite(reading(SIZES[-1])).all() else np.inf,
            )
        pairs = list(itertools.pairwise(SIZES))
        # Large boxes are dear in several dimensions, and needless for integrals that converge.
        if depth > 1 and reading(pairs[2][1])[0] < 0.5:
            # An ordered prior is later asked about points far out, so it keeps some room.
            pairs = pairs[::-1] if len(self.lines) == depth else [*pairs[2::-1], pairs[3]]
        elif self.slow and depth == 1:
            # Its ends are continued from where they were straight, and smaller boxes add nothing.
            pairs = pairs[:1]
        best = next((pair for pair in pairs if change(pair) < 10 * floor), None)
        best = best or min(pairs, key=change)
        return replace(self, size=best[0]), reading(best[0]), max(change(best), floor)

    def _log_volumes(self, points: Floats) -> Floats:
        """Roughly the log of the quadrature weight of each point."""
        total = np.zeros(len(points))
        for line, smooth, column in zip(self.lines, self.smooth, points.T, strict=False):
            total += 0 if smooth else line.log_slope(line.stretch(column))
        return total

    def _span(self, points: Floats) -> Span:
        n, j = points.shape
        line, size = self.lines[j], self.size * NESTING ** (len(self.lines) - 1 - j)
        if self.smooth[j]:
            return Span(line)
        limits, rates = np.tile(line.limits(size), (n, 1)), np.ones((n, 2))
        if j in self.bounds:
            given, larger = (self.bounds[j](points, math.exp(s)) for s in (size, size + 1))
            # A bound at the end of the range leaves that end to the default.
            inside = ~((larger <= line.lower) | (larger >= line.upper))
            given, larger = line.stretch(given), line.stretch(larger)
            limits = np.where(inside, np.clip(given, *line.reach()), limits)
            rates = np.where(inside, np.round(abs(larger - given), 3), rates)
        return Span(line, limits, rates)


def _in_runs(terms: Terms, points: Floats) -> Floats:
    """The terms of neighbours together, since a batch of quadratures is padded to its longest."""
    order = np.argsort(points[:, -1], kind="stable")
    runs = np.array_split(points[order], -(-len(points) // RUN))
    return np.vstack([terms(run) for run in runs])[np.argsort(order)]


def _smooth_to_the_ends(terms: Terms, points: Floats, j: int, line: Axis) -> bool:
    shares = np.array([0, 1e-3, 1, 1 - 1e-3])
    moved = np.repeat(points, len(shares), axis=0)
    moved[:, j] = np.tile(line.lower * (1 - shares) + line.upper * shares, len(points))
    values = terms(moved)
    return bool((abs(values[::2] - values[1::2]) < SMOOTH_END).all())
