"""The law of k observations through their type: how often each letter occurred."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
import scipy

from channels.arrays import Floats, Ints
from channels.families import Binomial, saddle
from channels.model import Model
from channels.refusals import NoRoute
from channels.statistics.quadrature import Letters, Panels, countable

# The most types to enumerate.
MOST_TYPES = 2_500_000
# Stands in for log 0, so that a letter which does not occur contributes no 0·∞.
IMPOSSIBLE = -1e200
# The error allowed in each panel's mass: for a regular model, and for one that is not.
FINE, COARSE = 1e-13, 1e-7


def count_types(letters: int, k: int) -> float:
    """How many types there are; a float, since it may be astronomical."""
    logs = math.lgamma(k + letters) - math.lgamma(k + 1) - math.lgamma(letters)
    return math.exp(min(logs, 700))


def enumerate_types(letters: int, k: int) -> tuple[Any, Floats]:
    """A matrix of counts with one row for each type, and the log of how many sequences have it."""
    if k < letters:
        chosen = nondecreasing(letters, k)
        pointers = k * np.arange(len(chosen) + 1)
        counts = scipy.sparse.csr_array((np.ones(chosen.size), chosen.ravel(), pointers))
        counts.sum_duplicates()
        repeated = np.add.reduceat(scipy.special.gammaln(counts.data + 1), counts.indptr[:-1])
        return counts, math.lgamma(k + 1) - repeated
    counts = np.diff(nondecreasing(k + 1, letters - 1), prepend=0, append=k).astype(np.float64)
    peaks = saddle.log_peak(np.arange(k + 1.0))[counts.astype(np.int64)].sum(axis=1)
    entropy = scipy.special.entr(counts / k).sum(axis=1)
    return counts, peaks - saddle.log_peak(float(k)) + k * entropy


def nondecreasing(values: int, length: int) -> Ints:
    """All nondecreasing sequences of that length from 0, …, values − 1."""
    rows, last = np.zeros((1, 0), dtype=np.int64), np.zeros(1, dtype=np.int64)
    for _ in range(length):
        parent = np.repeat(np.arange(len(rows)), values - last)
        last = np.arange(len(parent)) - np.cumsum(values - last)[parent] + values
        rows = np.column_stack([rows[parent], last])
    return rows


class Source(NamedTuple):
    """One independent part of an experiment, observed `repeats` times in all."""

    model: Model
    alphabet: Letters | Panels | Callable[[Floats], Floats]
    repeats: int

    @classmethod
    def of(cls, model: Model, k: int, theta: Floats, regular: bool) -> Self:
        reduction = model.reduction()
        if reduction and isinstance(reduction.family, Binomial):
            return cls(model, reduction.to_family, k * reduction.repeats * reduction.family.n)
        if model.breaks(theta[:1]) is None:
            return cls(model, countable(model, theta), k)
        return cls(model, Panels.of(model, theta, FINE if regular else COARSE), k)

    @np.errstate(divide="ignore")
    def table(self, theta: Floats, order: int) -> Floats:
        """The log probability of each letter at each point."""
        alphabet = self.alphabet
        if callable(alphabet):
            chance = alphabet(theta)
            return np.hstack([np.log1p(-chance), np.log(chance)])
        letters = alphabet.letters(theta, order) if isinstance(alphabet, Panels) else alphabet
        return letters.log_masses(self.model, theta)


def sources_of(model: Model, k: int, theta: Floats, regular: bool) -> list[Source]:
    """The parts of the experiment, with alphabets that serve all points between these (n, d)."""
    parts = model.components() or [model]
    if len(parts) > math.log2(MOST_TYPES):
        raise NoRoute(f"it has {len(parts)} independent parts")
    return [Source.of(part, k, theta, regular) for part in parts]


class Tally:
    """The types of all sources together, on the letters of one order of quadrature."""

    def __init__(self, sources: list[Source], theta: Floats, order: int, room: float = 1) -> None:
        self.sources, self.order = sources, order
        sizes = [(source.table(theta[:1], order).shape[1], source.repeats) for source in sources]
        total = math.prod(count_types(*size) for size in sizes)
        if total > room * MOST_TYPES:
            raise NoRoute(f"its observations have {total:.3g} types")
        self.counts, self.log_sequences = zip(*(enumerate_types(*s) for s in sizes), strict=True)
        self.shape = tuple(len(own) for own in self.log_sequences)
        self.cuts = np.cumsum([letters for letters, _ in sizes])[:-1]

    def __len__(self) -> int:
        return math.prod(self.shape)

    def coefficients(self, theta: Floats) -> Floats:
        """The log probability of every source's letters, side by side."""
        return np.maximum(np.hstack([s.table(theta, self.order) for s in self.sources]), IMPOSSIBLE)

    def logs(self, coefficients: Floats, columns: slice | Ints) -> Floats:
        if len(self.sources) == 1:
            return coefficients @ self.counts[0][columns].T + self.log_sequences[0][columns]
        chosen = np.unravel_index(np.arange(len(self))[columns], self.shape)
        tables = np.split(coefficients, self.cuts, axis=1)
        parts = zip(tables, self.counts, self.log_sequences, chosen, strict=True)
        return functools.reduce(
            np.add,
            ((table @ counts.T + logs).take(own, axis=1) for table, counts, logs, own in parts),
        )
