"""The law of a statistic on finitely many nodes, and what a model must supply to have one."""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from channels.arrays import Floats, Ints
from channels.refusals import NoRoute

# The most outcomes of a product, which is summed factor by factor, and of any other law. Finer
# nodes, which only check the first ones as a rule, may number ROOM times as many.
MAX_PRODUCT = 3_000_000
MAX_OUTCOMES = 400_000
ROOM = 6
# Smaller log probabilities are raised to this, since subnormal numbers slow BLAS down.
FLOOR = -120.0
# Stands in for log 0, so that a count of zero cancels it.
NEVER = -1e30
# Numbers computed at once, few enough to stay in the cache, in at least this many rows.
BLOCK = 2**16
LEAST_BLOCK = 8
# No log ratio of a row to a mixture that covers it comes near this: it turns lost mass into nats.
LOG_RATIO = 100.0
# The trapezoid rule's error is near exp(−RATE/step) for the atoms of an optimal prior.
RATE = 6.5


class Fineness(NamedTuple):
    """Nodes are `step` standard deviations apart, and rows are cut at a probability of e^−cut."""

    step: float
    cut: float
    refinements: int = 0

    @classmethod
    def of(cls, accuracy: float) -> "Fineness":
        digits = -math.log(min(max(accuracy, 1e-13), 1e-3))
        return cls(RATE / digits, digits + 6.5)

    def refined(self) -> "Fineness":
        return Fineness(0.78 * self.step, self.cut + 3, self.refinements + 1)

    def afford(self, outcomes: float, most: float = MAX_OUTCOMES) -> None:
        if outcomes > (ROOM * most if self.refinements else most):
            raise NoRoute(f"its statistic needs {outcomes:.3g} nodes, past the limit of {most:.0e}")


@dataclass(frozen=True, eq=False)
class Law:
    """log W(θ, x_j) = coefficients(θ) @ statistics[:, j], where x_j is row j of `nodes`.

    An `exact` law lists every outcome with its own probability. `dropped` bounds, in nats, what the
    parts of the data that it leaves out could add to a divergence.
    """

    coefficients: Callable[[Floats], Floats]
    statistics: np.ndarray
    nodes: Any
    exact: bool = False
    dropped: float = 0.0

    def __len__(self) -> int:
        return self.statistics.shape[1]

    def outcomes(self) -> Floats:
        return self.nodes

    def logs(self, coefficients: Floats, columns: slice | Ints = slice(None)) -> Floats:
        return coefficients @ self.statistics[:, columns]

    def paired(self, coefficients: Floats, columns: Ints) -> Floats:
        """The log probability of each outcome under coefficients of its own, (n, m, ·)."""
        return np.vecdot(coefficients, self.statistics.T[columns, None])

    def magnitude(self, coefficients: Floats) -> float:
        """The size of the terms that cancel in the log probability of a likely outcome."""
        likeliest = self.logs(coefficients).argmax(axis=1)
        sizes = replace(self, statistics=np.abs(self.statistics[:, likeliest]))
        return float(sizes.logs(np.abs(coefficients)).diagonal().max())

    def table(self, theta: Floats) -> Floats:
        return self.logs(self.coefficients(theta))

    def take(self, columns: Ints) -> Self:
        """The same law on some of its outcomes."""
        return replace(self, statistics=self.statistics[:, columns], nodes=self.nodes[columns])


class Listed(Law):
    """A law with many coefficients, of which an outcome adds the few that `statistics` lists."""

    def logs(self, coefficients: Floats, columns: slice | Ints = slice(None)) -> Floats:
        first, *others = self.statistics[:, columns]
        logs = np.asarray(coefficients.take(first, axis=1))
        for index in others:
            logs += coefficients.take(index, axis=1)
        return logs

    def paired(self, coefficients: Floats, columns: Ints) -> Floats:
        terms = coefficients[np.arange(len(columns)), :, self.statistics[:, columns]]
        return terms.sum(axis=0)


@dataclass(frozen=True, eq=False)
class Product(Listed):
    """Independent factors, each with `nodes` of its own, whose log probabilities side by side are
    the `coefficients`. Each outcome lists one node of each factor.
    """

    @classmethod
    def of(
        cls,
        tables: Callable[[Floats], Floats],
        nodes: Sequence[Floats],
        exact: bool = False,
        dropped: float = 0.0,
    ) -> Self:
        sizes = [len(own) for own in nodes]
        index = np.indices(sizes, np.min_scalar_type(sum(sizes))).reshape(len(sizes), -1)
        index += np.cumsum([0, *sizes[:-1]], dtype=index.dtype)[:, None]
        return cls(tables, index, nodes, exact, dropped)

    @cached_property
    def sizes(self) -> list[int]:
        return [len(own) for own in self.nodes]

    @cached_property
    def places(self) -> Ints:
        """Where each outcome lies in the whole product."""
        starts = np.cumsum([0, *self.sizes[:-1]])[:, None]
        return np.ravel_multi_index(tuple(self.statistics - starts), self.sizes)

    def factors(self, coefficients: Floats) -> list[Floats]:
        ends = itertools.pairwise(itertools.accumulate(self.sizes, initial=0))
        return [coefficients[..., start:stop] for start, stop in ends]

    def outcomes(self) -> Floats:
        index = np.unravel_index(self.places, self.sizes)
        return np.column_stack([own[at] for own, at in zip(self.nodes, index, strict=True)])

    def take(self, columns: Ints) -> Self:
        return replace(self, statistics=self.statistics[:, columns])

    def rows(self, theta: Floats) -> tuple[list[Floats], Floats]:
        """Each factor's probabilities, and the entropy of them all."""
        rows, entropy = [], np.zeros(len(theta))
        for logs in self.factors(np.maximum(self.coefficients(theta), FLOOR / 2)):
            row = np.exp(logs)
            total = row.sum(axis=1)
            row /= total[:, None]
            rows.append(row)
            entropy += np.log(total) - np.vecdot(row, logs)
        return rows, entropy

    def mix(self, theta: Floats, weights: Floats) -> Floats:
        """The mixture, as a product of the first factor's matrix with that of all the others."""
        whole = np.zeros((self.sizes[0], math.prod(self.sizes[1:])))
        for part in blocks(len(theta), sum(self.sizes) + whole.shape[1] // 16, least=LEAST_BLOCK):
            (first, *others), rest = self.rows(theta[part])[0], weights[part, None]
            for own in others:
                rest = (rest[:, :, None] * own[:, None]).reshape(len(own), -1)
            whole += first.T @ rest
        return whole.ravel()[self.places]

    def expectation(self, values: np.ndarray) -> Callable[[Floats], Floats]:
        """θ ↦ the mean of a function of the outcome, taken factor by factor, and the entropy."""
        whole = np.zeros((self.sizes[0], math.prod(self.sizes[1:])))
        whole.ravel()[self.places] = values

        def curve(theta: Floats) -> Floats:
            (first, *others), entropy = self.rows(theta)
            means = first @ whole
            for own in others:
                means = own[:, None] @ means.reshape(*own.shape, means.size // (own.size or 1))
            return np.column_stack([means.ravel(), entropy])

        return lambda theta: in_blocks(curve, theta, sum(self.sizes) + whole.shape[1] // 64)


def independent(laws: Sequence[Law]) -> Product:
    return Product.of(
        lambda theta: np.hstack([law.table(theta) for law in laws]),
        [law.outcomes() for law in laws],
        all(law.exact for law in laws),
        sum(law.dropped for law in laws),
    )


def blocks(rows: int, width: int, entries: int = BLOCK, least: int = 1) -> list[slice]:
    """Rows, each of which takes `width` numbers of work, in pieces of about so many entries."""
    step = max(entries // width, least)
    return [slice(top, top + step) for top in range(0, rows, step)]


def in_blocks(function: Callable[[Any], Any], rows: np.ndarray, width: int) -> Any:
    parts = blocks(len(rows) or 1, width, least=LEAST_BLOCK)
    return np.concatenate([function(rows[part]) for part in parts])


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
        fineness.afford(math.prod(map(len, laws)), MAX_PRODUCT)
        return independent(laws)
