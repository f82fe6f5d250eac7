"""A channel stored as a full matrix."""

from functools import cached_property
from typing import Any, Self

import jax
import numpy as np

from channels.arrays import Floats, Ints
from channels.backends import Array, bucket, namespace
from channels.forms.algebra import conjugate_solver, gram, gram_solver, sum_solver, woodbury_solver
from channels.forms.form import Solver, System, divergences, entropies, inverse_root

# Entries below this add nothing to a Newton system, and their products are subnormal, which many
# processors handle a hundred times slower.
NEGLIGIBLE = 1e-100
# The largest system that is factored: 3 GB, and minutes on a laptop.
MAX_FACTORED = 20_000
# The largest that is kept beside its factor.
MAX_KEPT = 8192


@jax.tree_util.register_pytree_node_class
class Dense:
    """A float64 matrix whose rows sum to one: a NumPy array, or in compiled code a JAX array."""

    def __init__(self, matrix: Array, row_entropies: Array = None) -> None:
        self.matrix = matrix
        self.entropies = entropies(matrix) if row_entropies is None else row_entropies

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrix.shape

    def mix(self, weights: Array) -> Array:
        return weights.dot(self.matrix)

    def expect(self, values: Array) -> Array:
        return self.matrix.dot(values)

    def divergence(self, mixture: Array) -> Array:
        return divergences(self.expect, self.entropies, mixture)

    def newton(self, mixture: Array, diagonal: Array) -> Solver:
        inputs, outcomes = self.shape
        if min(inputs, outcomes) > MAX_FACTORED and namespace(mixture) is np:
            return conjugate_solver(self, mixture, diagonal, np.exp(self.divergence(mixture)))
        if inputs <= outcomes:
            return gram_solver(self._flushed * inverse_root(mixture), diagonal)
        return woodbury_solver(self._flushed, mixture + NEGLIGIBLE**2, diagonal)

    def system(self, mixture: Floats) -> System | None:
        """None where the matrix is tall, as the diagonal then enters the assembly."""
        if self.shape[0] > min(self.shape[1], MAX_KEPT):
            return None
        assembled = gram(self._flushed * inverse_root(mixture))
        return lambda diagonal: sum_solver(assembled.copy(), diagonal)

    @cached_property
    def _flushed(self) -> Array:
        if namespace(self.matrix) is np and self.matrix.min() < NEGLIGIBLE:
            return np.where(self.matrix < NEGLIGIBLE, 0.0, self.matrix)
        return self.matrix

    def take(self, rows: Ints) -> "Dense":
        return Dense(self.matrix[rows], self.entropies[rows])

    def toarray(self) -> Floats:
        return np.asarray(self.matrix)

    def padded(self) -> "Dense":
        rows, columns = ((0, bucket(size) - size) for size in self.shape)
        return Dense(np.pad(self.matrix, (rows, columns)), np.pad(self.entropies, rows))

    def tree_flatten(self) -> tuple[tuple[Array, Array], None]:
        return (self.matrix, self.entropies), None

    @classmethod
    def tree_unflatten(cls, _: None, leaves: Any) -> Self:
        return cls(*leaves)
