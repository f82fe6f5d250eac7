"""A channel with few entries, wherever they lie."""

from collections.abc import Iterator
from functools import cache, cached_property
from typing import Any, NamedTuple

import jax
import numpy as np

from channels.arrays import TINY, Floats, Ints
from channels.backends import Array, bucket
from channels.forms.algebra import MAX_CONJUGATE_STEPS, conjugate_solver, singular
from channels.forms.factoring import Factoring, cheapest_factoring
from channels.forms.form import Solver, divergences, inverse_root, surprise, unstarved

# Conjugate gradients get this many steps before anything is spent on looking for a factor.
FIRST_TRY = 150
# A step of conjugate gradients takes as long as this many of LAPACK's operations for each entry.
STEP_WORK = 50


class Entries(NamedTuple):
    """A sparse channel for compiled sweeps. `nothing` is a zero for each outcome."""

    rows: Array
    columns: Array
    values: Array
    entropies: Array
    nothing: Array

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.entropies), len(self.nothing)

    def mix(self, weights: Array) -> Array:
        return self.nothing.at[self.columns].add(weights[self.rows] * self.values)

    def divergence(self, mixture: Array) -> Array:
        terms = self.values * surprise(mixture)[self.columns]
        return unstarved(jax.ops.segment_sum(terms, self.rows, self.shape[0]) - self.entropies)


class Sparse:
    """A float64 `scipy.sparse.csr_array` whose rows sum to one."""

    def __init__(
        self, matrix: Any, row_entropies: Floats | None = None, stiff: bool = False
    ) -> None:
        self.stiff = stiff
        self.matrix = matrix
        self.transposed = matrix.T
        if row_entropies is None:
            terms = matrix.data * np.log(np.maximum(matrix.data, TINY))
            row_entropies = -np.add.reduceat(terms, matrix.indptr[:-1])
        self.entropies = row_entropies

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrix.shape

    def mix(self, weights: Floats) -> Floats:
        return self.transposed @ weights

    def expect(self, values: Floats) -> Floats:
        return self.matrix @ values

    def divergence(self, mixture: Floats) -> Floats:
        return divergences(self.expect, self.entropies, mixture)

    def newton(self, mixture: Floats, diagonal: Floats) -> Solver:
        """By conjugate gradients, until they first prove slower than a factor."""
        own = self._squares @ inverse_root(mixture) ** 2
        factored = cache(lambda: self._factoring.newton(mixture, diagonal))

        def allowances() -> Iterator[int]:
            yield FIRST_TRY
            steps = self._factoring.work / (STEP_WORK * self.matrix.nnz)
            if steps > FIRST_TRY:
                yield int(min(steps, MAX_CONJUGATE_STEPS))

        def solve(rhs: Floats) -> Floats:
            if not np.isfinite(rhs).all():
                return singular(rhs)
            for steps in () if self.stiff else allowances():
                step = conjugate_solver(self, mixture, diagonal, own, steps)(rhs)
                if np.isfinite(step[0]):
                    return step
            self.stiff = self._factoring.work < np.inf
            return factored()(rhs) if self.stiff else singular(rhs)

        return solve

    @cached_property
    def _squares(self) -> Any:
        return self.matrix.power(2)

    @cached_property
    def _factoring(self) -> Factoring:
        return cheapest_factoring(self.matrix)

    def take(self, rows: Ints) -> "Sparse":
        return Sparse(self.matrix[rows], self.entropies[rows], self.stiff)

    def toarray(self) -> Floats:
        return self.matrix.toarray()

    def padded(self) -> Entries:
        entries = self.matrix.tocoo()
        arrays = (entries.row, entries.col, entries.data, self.entropies, np.zeros(self.shape[1]))
        return Entries(*(np.pad(array, (0, bucket(len(array)) - len(array))) for array in arrays))
