"""A channel stored as a full matrix."""

from functools import cached_property

import numpy as np

from channels.arrays import Floats
from channels.forms.algebra import gram_solver
from channels.forms.form import Array, Solver, entropies, inverse_root, surprise, unstarved


class Dense:
    """A float64 matrix whose rows sum to one."""

    def __init__(self, matrix: Array) -> None:
        self.matrix = matrix

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrix.shape

    @cached_property
    def entropies(self) -> Array:
        return entropies(self.matrix)

    def mix(self, weights: Array) -> Array:
        return weights @ self.matrix

    def divergence(self, mixture: Array) -> Array:
        return unstarved(self.matrix @ surprise(mixture) - self.entropies)

    def newton(self, mixture: Array, diagonal: Array) -> Solver:
        scaled = self.matrix * inverse_root(mixture)
        return gram_solver(scaled, diagonal)

    def toarray(self) -> Floats:
        return np.asarray(self.matrix)
