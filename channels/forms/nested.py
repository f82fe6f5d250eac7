"""A triangular channel in which each row is the one before it, scaled down, plus one outcome."""

from typing import NamedTuple, Self

import jax
import numpy as np
import scipy

from channels.arrays import TINY, Floats
from channels.backends import Array, bucket, namespace
from channels.forms.algebra import band_solver
from channels.forms.form import Solver, surprise, unstarved


def accumulate(decay: Array, values: Array) -> Array:
    """The sums s_i = values_i + decay_i · s_(i−1)."""
    if namespace(values) is np:
        band = np.ones((len(values), 2))
        band[:-1, 1] = -decay[1:]
        return scipy.linalg.blas.dtbsv(1, band.T, values, lower=1, diag=1)
    return jax.lax.associative_scan(
        lambda a, b: (a[0] * b[0], a[1] * b[0] + b[1]), (decay, values)
    )[1]


class Nested(NamedTuple):
    """Row i is `kept[i]` times row i − 1, with the rest, `fresh[i]`, on outcome i.

    So W = A·diag(fresh), where A⁻¹ is bidiagonal, and every operation costs O(N).
    """

    kept: Array
    fresh: Array
    entropies: Array

    @classmethod
    def of(cls, steps: Floats) -> Self:
        """The rows whose supports grow by the factors exp(steps), after a first row."""
        kept, fresh = np.append(0, np.exp(-steps)), np.append(1, -np.expm1(-steps))
        splits = np.append(0, kept[1:] * steps) + scipy.special.entr(fresh)
        return cls(kept, fresh, accumulate(kept, splits))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.kept), len(self.kept)

    def mix(self, weights: Array) -> Array:
        backward = namespace(weights).roll(self.kept[::-1], 1)
        return self.fresh * accumulate(backward, weights[::-1])[::-1]

    def divergence(self, mixture: Array) -> Array:
        return unstarved(accumulate(self.kept, self.fresh * surprise(mixture)) - self.entropies)

    def newton(self, mixture: Floats, diagonal: Floats) -> Solver:
        """With B = A⁻¹, the system is A (G + B·diag·Bᵀ) Aᵀ, and the middle is tridiagonal."""
        kept = self.kept[1:]
        band = np.zeros((len(diagonal), 2))
        band[:, 0] = self.fresh**2 / np.maximum(mixture, TINY) + diagonal
        band[1:, 0] += kept**2 * diagonal[:-1]
        band[:-1, 1] = -kept * diagonal[:-1]
        middle = band_solver(band)

        def solve(rhs: Floats) -> Floats:
            inner = middle(rhs - np.append(0, kept * rhs[:-1]))
            return inner - np.append(kept * inner[1:], 0)

        return solve

    def padded(self) -> Self:
        extra = bucket(len(self.kept)) - len(self.kept)
        return type(self)(*(np.pad(array, (0, extra)) for array in self))

    def toarray(self) -> Floats:
        matrix = np.diag(self.fresh)
        for row in range(1, len(matrix)):
            matrix[row, :row] = self.kept[row] * matrix[row - 1, :row]
        return matrix
