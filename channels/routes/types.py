"""The law of k observations through their type: how often each letter occurred."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import scipy

from channels.arrays import Floats, Ints
from channels.families import Binomial, saddle
from channels.model import Model
from channels.routes.channel import NoRoute
from channels.routes.quadrature import ORDER, Letters, Panels, countable

# The most types to enumerate, and the most entries in a channel's matrix on its grid.
MOST_TYPES = 2_500_000
MOST_ENTRIES = 2.5e7
# Types are dropped if together they have less than this probability at every point of the grid.
DROPPED = 1e-17
# Stands in for log 0, so that a letter which does not occur contributes no 0·∞.
IMPOSSIBLE = -1e200
# Smaller probabilities are flushed to zero: subnormal numbers slow BLAS down.
LOG_LEAST = -250.0
# The error allowed in each panel's mass: for a regular model, and for one that is not.
FINE, COARSE = 1e-13, 1e-7
# Entries of a table computed at once.
BLOCK = 2**21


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


@dataclass(frozen=True, eq=False)
class Tally:
    """The types of all sources together, less those that no θ makes likely."""

    sources: list[Source]
    order: int
    counts: list[Any]
    log_sequences: Floats
    # Which of each source's types makes up each outcome.
    parts: tuple[Ints, ...]

    @classmethod
    def of(cls, sources: list[Source], theta: Floats, order: int = ORDER, room: float = 1) -> Self:
        """For points between those of a grid (n, d). `room` multiplies the limits on size."""
        sizes = [source.table(theta[:1], order).shape[1] for source in sources]
        total = math.prod(count_types(m, s.repeats) for m, s in zip(sizes, sources, strict=True))
        if total > room * MOST_TYPES or total * len(theta) > 20 * room * MOST_ENTRIES:
            raise NoRoute(f"its observations have {total:.3g} types")
        counts, logs = zip(
            *(enumerate_types(m, s.repeats) for m, s in zip(sizes, sources, strict=True)),
            strict=True,
        )
        parts = tuple(np.indices([len(own) for own in logs]).reshape(len(logs), -1))
        sequences = np.sum([own[part] for own, part in zip(logs, parts, strict=True)], axis=0)
        whole = cls(sources, order, list(counts), sequences, parts)
        best = np.full(len(sequences), -np.inf)
        for block in whole.blocks(theta):
            np.maximum(best, whole.log_rows(block).max(axis=0), out=best)
        kept = best > math.log(DROPPED / len(best))
        if kept.sum() * len(theta) > room * MOST_ENTRIES:
            raise NoRoute(f"its observations have {kept.sum()} likely types")
        used, parts = zip(*(np.unique(p[kept], return_inverse=True) for p in parts), strict=True)
        counts = tuple(own[rows] for own, rows in zip(counts, used, strict=True))
        return cls(sources, order, list(counts), sequences[kept], parts)

    def blocks(self, theta: Floats) -> list[Floats]:
        """The points, in pieces whose rows are small enough to hold."""
        rows = BLOCK // len(self.log_sequences) + 1
        return [theta[top : top + rows] for top in range(0, len(theta), rows)]

    def log_rows(self, theta: Floats) -> Floats:
        logs = [
            np.maximum(source.table(theta, self.order), IMPOSSIBLE) @ counts.T
            for source, counts in zip(self.sources, self.counts, strict=True)
        ]
        if len(logs) == 1:
            return np.ascontiguousarray(logs[0]) + self.log_sequences
        return sum(
            (own[:, part] for own, part in zip(logs, self.parts, strict=True)), self.log_sequences
        )


def probabilities(logs: Floats) -> Floats:
    """Rows from their logarithms, which are overwritten."""
    rows = np.exp(np.maximum(logs, LOG_LEAST, out=logs), out=logs)
    rows -= math.exp(LOG_LEAST)
    return np.maximum(rows, 0, out=rows)
