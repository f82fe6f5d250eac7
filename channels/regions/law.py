"""The law of a statistic on finitely many nodes, and what a model must supply to have one."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from channels.arrays import Floats, Ints
from channels.routes.channel import NoRoute

MAX_OUTCOMES = 600_000
# Smaller log probabilities are raised to this, since subnormal numbers slow BLAS down.
FLOOR = -120.0
# Stands in for log 0, so that a count of zero cancels it.
NEVER = -1e30
# Numbers computed at once, few enough to stay in the cache, in at least this many rows.
BLOCK = 2**16
LEAST_BLOCK = 8


class Fineness(NamedTuple):
    """Nodes are `step` standard deviations apart, and rows are cut at a probability of e^−cut."""

    step: float
    cut: float

    @classmethod
    def of(cls, accuracy: float) -> "Fineness":
        """The trapezoid rule's error is near exp(−6.5/step) for the atoms of an optimal prior."""
        digits = -math.log(min(max(accuracy, 1e-13), 1e-3))
        return cls(6.5 / digits, digits + 9)

    def refined(self) -> "Fineness":
        return Fineness(0.75 * self.step, self.cut + 3)


@dataclass(frozen=True, eq=False)
class Law:
    """log W(θ, x_j) = coefficients(θ) @ statistics[:, j].

    One that is `exact` lists every outcome with its own probability. `dropped` bounds, in nats,
    what the parts of the data that it leaves out could add to a divergence.
    """

    coefficients: Callable[[Floats], Floats]
    statistics: np.ndarray
    outcomes: Floats
    exact: bool = False
    dropped: float = 0.0

    def logs(self, coefficients: Floats, columns: slice | Ints = slice(None)) -> Floats:
        return coefficients @ self.statistics[:, columns]

    def paired(self, coefficients: Floats, columns: Ints) -> Floats:
        """The log probability of each outcome under coefficients of its own, (n, m, ·)."""
        return np.vecdot(coefficients, self.statistics.T[columns, None])

    def table(self, theta: Floats) -> Floats:
        return self.logs(self.coefficients(theta))

    def take(self, columns: Ints) -> Self:
        """The same law on some of its outcomes."""
        return replace(
            self, statistics=self.statistics[:, columns], outcomes=self.outcomes[columns]
        )


@dataclass(frozen=True, eq=False)
class Product(Law):
    """Independent factors with these numbers of nodes, whose log probabilities are `coefficients`.

    `statistics` says which coefficient each factor contributes to each outcome.
    """

    sizes: tuple[int, ...] = ()

    @classmethod
    def of(
        cls,
        tables: Callable[[Floats], Floats],
        nodes: list[Floats],
        exact: bool,
        dropped: float = 0,
    ) -> Self:
        sizes = tuple(map(len, nodes))
        require_few(math.prod(sizes))
        index = np.indices(sizes).reshape(len(sizes), -1)
        outcomes = np.column_stack([own[at] for own, at in zip(nodes, index, strict=True)])
        starts = np.cumsum((0, *sizes[:-1]))
        return cls(tables, index + starts[:, None], outcomes, exact, dropped, sizes)

    def logs(self, coefficients: Floats, columns: slice | Ints = slice(None)) -> Floats:
        first, *others = self.statistics[:, columns]
        logs = coefficients.take(first, axis=1)
        for index in others:
            logs += coefficients.take(index, axis=1)
        return logs

    def paired(self, coefficients: Floats, columns: Ints) -> Floats:
        return np.take_along_axis(coefficients, self.statistics.T[columns, None], axis=2).sum(
            axis=2
        )

    def divergence(self, log_mixture: Floats, unreached: float) -> Callable[[Floats], Floats]:
        """θ ↦ D. The mean of the log mixture is taken factor by factor, as matrix products."""
        ends = np.cumsum(self.sizes)
        whole = np.full(self.sizes, unreached)
        whole[tuple(self.statistics - (ends - self.sizes)[:, None])] = log_mixture

        def curve(theta: Floats) -> Floats:
            tables = np.split(np.maximum(self.coefficients(theta), FLOOR), ends[:-1], axis=1)
            rows = [np.exp(logs) for logs in tables]
            means = rows[0] @ whole.reshape(len(whole), -1)
            for own in rows[1:]:
                means = own[:, None] @ means.reshape(*own.shape, -1)
            totals = np.array([own.sum(axis=1) for own in rows])
            own_logs = np.array(list(map(np.vecdot, rows, tables))) / totals - np.log(totals)
            return own_logs.sum(axis=0) - means.ravel() / totals.prod(axis=0)

        return lambda theta: in_blocks(curve, theta, ends[-1] + whole.size // len(whole) // 4)


def in_blocks(function: Callable[[np.ndarray], Floats], rows: np.ndarray, width: int) -> Floats:
    """A function of rows, each of which takes `width` numbers of work, in cache-sized pieces."""
    step = max(BLOCK // width, LEAST_BLOCK)
    return np.concatenate(
        [function(rows[top : top + step]) for top in range(0, len(rows) or 1, step)]
    )


def require_few(outcomes: float) -> None:
    if outcomes > MAX_OUTCOMES:
        raise NoRoute(f"its statistic needs {outcomes:.3g} nodes, past {MAX_OUTCOMES:.0e}")


class Statistic(ABC):
    """What k observations tell of θ: how far apart two laws are, and the law itself on nodes."""

    route = "exact"
    # Whether the outcomes are finitely many, which keeps the capacity finite on any range.
    finite = False

    @abstractmethod
    def features(self, theta: Floats) -> Floats:
        """Smooth functions of θ that determine its law, (n, p)."""

    def distance(self, first: Floats, second: Floats) -> Floats:
        """The Fisher distance between nearby laws, from their features along the last axis."""
        apart = first - second
        return np.sqrt(np.einsum("...p,...p->...", apart, apart))

    @abstractmethod
    def law(self, theta: Floats, fineness: Fineness) -> Law:
        """The law on nodes that serve every parameter value near these."""

    def shtarkov(self) -> float | None:
        """The minimax pointwise regret, where the best fit to each outcome is known."""
        return None


class Independent(Statistic):
    """The statistics of a design's independent parts, side by side."""

    def __init__(self, parts: Sequence[Statistic]) -> None:
        self.parts = parts
        self.finite = all(part.finite for part in parts)
        self.route = next((part.route for part in parts if part.route != "exact"), "exact")

    def features(self, theta: Floats) -> Floats:
        return np.hstack([part.features(theta) for part in self.parts])

    def law(self, theta: Floats, fineness: Fineness) -> Law:
        laws = [part.law(theta, fineness) for part in self.parts]
        return Product.of(
            lambda at: np.hstack([law.table(at) for law in laws]),
            [law.outcomes for law in laws],
            all(law.exact for law in laws),
            sum(law.dropped for law in laws),
        )
