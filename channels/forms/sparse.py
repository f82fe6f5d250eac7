"""A channel with few entries, wherever they lie."""

from functools import cached_property
from typing import Any, NamedTuple

import jax
import numpy as np
import scipy

from channels.arrays import Floats, Ints
from channels.forms.algebra import band_solver, conjugate_solver
from channels.forms.form import (
    TINY,
    Array,
    Solver,
    bucket,
    divergences,
    inverse_root,
    surprise,
    unstarved,
)

# Conjugate gradients take about this many products with the matrix for a Newton step. A factor is
# used where it costs less, given that LAPACK does about FACTOR_SPEEDUP operations in the time of
# one operation of a sparse product.
CONJUGATE_PRODUCTS = 400
FACTOR_SPEEDUP = 10
# Below this many operations a factor is taken anyway, since it is exact on any system.
CHEAP_FACTOR = 1e8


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

    def __init__(self, matrix: Any, row_entropies: Floats | None = None) -> None:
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
        scaled = self.matrix.copy()
        scaled.data *= inverse_root(mixture)[scaled.indices]
        if (order := self._band_order) is None:
            own = np.add.reduceat(scaled.data**2, scaled.indptr[:-1])
            return conjugate_solver(self, mixture, diagonal, own)
        places = np.argsort(order)
        system = (scaled @ scaled.T).tocoo()
        rows, offsets = places[system.row], places[system.col] - places[system.row]
        upper = offsets >= 0
        band = np.zeros((len(order), offsets.max() + 1))
        band[rows[upper], offsets[upper]] = system.data[upper]
        band[:, 0] += diagonal[order]
        solve = band_solver(band)
        return lambda rhs: solve(rhs[order])[places]

    @cached_property
    def _band_order(self) -> Ints | None:
        """The order of the rows that keeps the Newton system's factor narrow, if that is cheap."""
        budget = CONJUGATE_PRODUCTS * self.matrix.nnz
        overlaps = np.bincount(self.matrix.indices).astype(np.float64)
        if overlaps @ overlaps > max(budget, CHEAP_FACTOR) / FACTOR_SPEEDUP:
            return None
        pattern = self.matrix.astype(bool)
        pattern = pattern @ pattern.T
        order = scipy.sparse.csgraph.reverse_cuthill_mckee(pattern, symmetric_mode=True)
        places = np.argsort(order)
        furthest = np.maximum.reduceat(places[pattern.indices], pattern.indptr[:-1])
        work = len(order) * float((furthest - places).max()) ** 2
        return order if work <= max(FACTOR_SPEEDUP * budget, CHEAP_FACTOR) else None

    def take(self, rows: Ints) -> "Sparse":
        return Sparse(self.matrix[rows], self.entropies[rows])

    def toarray(self) -> Floats:
        return self.matrix.toarray()

    def padded(self) -> Entries:
        entries = self.matrix.tocoo()
        arrays = (entries.row, entries.col, entries.data, self.entropies, np.zeros(self.shape[1]))
        return Entries(*(np.pad(array, (0, bucket(len(array)) - len(array))) for array in arrays))
