"""Nested integrals over the later parameters of a box, in the limit of growing boxes."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from capacity.priors.coordinates import Box, Terms
from capacity.priors.effort import QUADRATURE
from capacity.priors.integrals.average import Accuracy, Span, average
from capacity.priors.integrals.gauss import ORDER
from capacity.priors.integrals.states import DIVERGED, DOUBT, MEANS, WEIGHT
from capacity.priors.line.reader import attempt
from channels.arrays import Floats

# From the earlier parameters (n, j) and a size L to the next parameter's two bounds, (n, 2).
Bounds = Callable[[Floats, float], Floats]

# The log of the size of box at which a divergent integral is cut off.
SIZE = 25.0
# By the number of nested integrals, and for a model whose information is a quadrature.
ACCURACY = {
    1: Accuracy(1e-7, 1e-6, 2),
    2: Accuracy(1e-6, 1e-4, 1),
    3: Accuracy(1e-5, 2e-3, 1),
    4: Accuracy(1e-4, 5e-3, 1),
}
SLOW_ACCURACY = Accuracy(3e-5, 1e-3, 1)
# A state may bend this far in u past the scales that the range and the earlier parameters show.
ROOM, SLOW_ROOM = 14.0, 6.0
# A weight that has died away may peak again this far past them.
PEAK_ROOM = 3.0
# A state that changes by less over the last thousandth of a range is smooth up to its end.
SMOOTH_END = 0.1
# The nodes that a stretched axis typically takes: bounded, and not.
BOUNDED_NODES, UNBOUNDED_NODES = 50, 120
ROWS_AT_ONCE = 1024
# Quadratures done together, enough to hide the overhead of a call.
RUN = 24
# The log of an information that has underflowed is no more than this.
UNDERFLOW = -745.0
# A normalizer is tried up to the first cost, and any integral is given up at the second.
AFFORDABLE, BUDGET = 400_000, 4_000_000
# An integral with more doubt than this has no value.
DOUBTFUL = 1e-3
# The shares of the weight from divergent integrals at which a density is improper, or proper.
DIVERGENT, CONVERGENT = 0.5, 1e-4


class TooCostly(Exception):
    """The integrals cost more than their budget."""


class Integral(NamedTuple):
    """Whether a density has an integral; its log, NaN if not computed; and that log's error.

    `means` are those of the terms before the last.
    """

    proper: bool | None
    log_total: float = math.nan
    error: float = 0.0
    notes: tuple[str, ...] = ()
    means: Floats = np.empty(0)


@dataclass(frozen=True, eq=False)
class Nest:
    """Berger and Bernardo's recursion over the groups that begin at the positions in `starts`.

    `price` is the cost of the terms at one point, as `fisher_cost` counts it, and `width` their
    number. A `smooth` parameter's integrand has no singularity at either end of a bounded range.
    """

    box: Box
    terms: Terms
    starts: list[int]
    smooth: list[bool]
    bounds: dict[int, Bounds]
    price: int
    width: int
    size: float = SIZE

    @classmethod
    def of(
        cls, box: Box, terms: Terms, starts: list[int], bounds: dict[int, Bounds], price: int = 1
    ) -> Self:
        smooth = [
            line.is_bounded and j not in bounds and _smooth_to_the_ends(box, terms, j)
            for j, line in enumerate(box.lines)
        ]
        return cls(box, terms, starts, smooth, bounds, price, terms(box.probes(1)).shape[1])

    @property
    def slow(self) -> bool:
        return self.price >= QUADRATURE

    def cost(self, fixed: int) -> int:
        """Roughly the cost of integrating all but the first `fixed` parameters."""
        return self.price * math.prod(
            ORDER if smooth else BOUNDED_NODES if line.is_bounded else UNBOUNDED_NODES
            for line, smooth in zip(self.box.lines[fixed:], self.smooth[fixed:], strict=True)
        )

    def accuracy(self, depth: int) -> Accuracy:
        """That of this many nested integrals."""
        if self.slow:
            rough = ACCURACY[min(depth + 1, 4)]
            return rough if all(self.smooth[-depth:]) else max(rough, SLOW_ACCURACY)
        # The integrals that each value of an ordered prior needs are made again and again.
        if depth < self.box.dimension and self.cost(-depth) > UNBOUNDED_NODES * BOUNDED_NODES:
            return ACCURACY[4]
        return ACCURACY[depth]

    def budgeted(self, budget: int = BUDGET) -> Self:
        """The same integrals, which raise `TooCostly` once they have spent the budget."""
        spent = 0

        def counted(points: Floats) -> Floats:
            nonlocal spent
            if (spent := spent + self.price * len(points)) > budget:
                raise TooCostly
            return self.terms(points)

        return replace(self, terms=counted)

    def total(self) -> Integral | None:
        """The integral over all the parameters, or None if it costs too much."""
        if self.box.dimension not in ACCURACY or self.cost(0) > AFFORDABLE:
            return None
        try:
            # In four dimensions only a smooth density can be finished, and that takes few halvings.
            budget = BUDGET if self.box.dimension < 4 else AFFORDABLE
            state = self.budgeted(budget).integrate(np.empty((1, 0)))[0]
        except TooCostly:
            return None
        subject = f"Its integral over {', '.join(self.box.names)}"
        if state[DOUBT] < DOUBTFUL and state[DIVERGED] > DIVERGENT:
            return Integral(False, notes=(f"{subject} diverges.",))
        if state[DOUBT] < DOUBTFUL and state[DIVERGED] < CONVERGENT and np.isfinite(state).all():
            error = self.accuracy(self.box.dimension).error + state[DOUBT]
            return Integral(True, float(state[WEIGHT]), float(error), means=state[MEANS])
        return Integral(None, notes=(f"{subject} does not settle as the box grows.",))

    def integrate(self, points: Floats) -> Floats:
        """The state with every parameter after those in `points` averaged out."""
        accuracy = self.accuracy(self.box.dimension - points.shape[1])
        return self._averaged(accuracy, points, np.ones(len(points)))

    def _averaged(self, accuracy: Accuracy, points: Floats, stakes: Floats) -> Floats:
        j = points.shape[1]

        def state(longer: Floats, stakes: Floats) -> Floats:
            if j + 1 == self.box.dimension:
                return self._innermost(longer)
            inner = self._averaged(accuracy, longer, stakes)
            # A group's conditional prior is normalized, so the term before it weighs from here on.
            return inner[:, :-1] if j + 1 in self.starts else inner

        batches = np.array_split(np.arange(len(points)), -(-len(points) // ROWS_AT_ONCE))
        return np.vstack(
            [average(state, points[b], stakes[b], self._span(points[b]), accuracy) for b in batches]
        )

    def _innermost(self, points: Floats) -> Floats:
        states = np.zeros((len(points), MEANS.start + self.width))
        # Neighbours go together, since a batch of quadratures is padded to its longest.
        order = np.argsort(points[:, -1], kind="stable") if self.slow else np.arange(len(points))
        for run in np.array_split(order, -(-len(points) // RUN) if self.slow else 1):
            states[run, MEANS.start :] = attempt(self.terms, points[run]).reshape(len(run), -1)
        # An information that has underflowed is a guess, which matters if it has weight.
        lost = states[:, MEANS] == -np.inf
        states[:, MEANS][lost], states[lost.any(axis=1), DOUBT] = UNDERFLOW, -UNDERFLOW / 10
        return states

    def _span(self, points: Floats) -> Span:
        (n, j), lines = points.shape, self.box.lines
        line = lines[j]
        if self.smooth[j]:
            return Span(line)
        limits, rates = np.tile(line.limits(self.size), (n, 1)), np.ones((n, 2))
        if j in self.bounds:
            given, larger = (self.bounds[j](points, math.exp(self.size + s)) for s in (0, 1))
            # A bound at the end of the range leaves that end to the default.
            inside = ~((larger <= line.lower) | (larger >= line.upper))
            given, larger = line.stretch(given), line.stretch(larger)
            limits = np.where(inside, np.clip(given, *line.reach()), limits)
            rates = np.where(inside, np.round(abs(larger - given), 3), rates)
        # A peak or a bend in this parameter may move with an earlier one.
        distances = [abs(lines[i].stretch(points[:, i])) for i in range(j) if not self.smooth[i]]
        earlier = np.max([np.zeros(n), *distances], axis=0)
        least = abs(line.limits(SLOW_ROOM if self.slow else ROOM)) + earlier[:, None]
        return Span(line, limits, rates, earlier + PEAK_ROOM, least, j + 1 < len(lines))


def _smooth_to_the_ends(box: Box, terms: Terms, j: int) -> bool:
    shares = np.array([0, 1e-3, 1, 1 - 1e-3])
    moved = np.repeat(box.probes(4), len(shares), axis=0)
    moved[:, j] = np.tile(box.lower[j] * (1 - shares) + box.upper[j] * shares, 4)
    values = attempt(terms, moved)
    return bool((abs(values[::2] - values[1::2]) < SMOOTH_END).all())
