"""Quadratics through three points along each axis, and their tops on a box."""

import functools
import itertools
from typing import NamedTuple

import numpy as np

from channels.arrays import Floats
from channels.cube import lattice


@functools.cache
def differences(dimension: int) -> Floats:
    """From values on {−1, 0, 1}^d to the value, gradient and Hessian at the centre."""
    rules = np.array([[0, 1, 0], [-0.5, 0, 0.5], [1, -2, 1]])
    axes = np.eye(dimension, dtype=int)
    orders = [0 * axes[0], *axes, *(first + second for first in axes for second in axes)]
    return np.array([functools.reduce(np.kron, rules[order]) for order in orders]).T


class Quadratics(NamedTuple):
    """One quadratic for each row, by its value, gradient and Hessian at zero."""

    values: Floats
    slopes: Floats
    bends: Floats

    @classmethod
    def through(cls, values: Floats, dimension: int) -> "Quadratics":
        """From values (n, 3^d) on {−1, 0, 1}^d."""
        terms = values @ differences(dimension)
        bends = terms[:, 1 + dimension :].reshape(-1, dimension, dimension)
        return cls(terms[:, 0], terms[:, 1 : 1 + dimension], bends)

    def at(self, points: Floats) -> Floats:
        """At points (n, m, d) of each row's own."""
        return self.values[:, None] + np.vecdot(
            self.slopes[:, None] + points @ self.bends / 2, points
        )

    @np.errstate(all="ignore")
    def tops(self) -> tuple[Floats, Floats]:
        """The largest value on [−1, 1]^d and its place: a stationary point of one of the faces."""
        count, dimension = self.slopes.shape
        faces = 2 * lattice(3, dimension) - 1
        points = np.tile(faces, (count, 1, 1))
        for free in itertools.product((False, True), repeat=dimension):
            (axes,), (own,) = (
                np.nonzero(np.array(free)),
                np.nonzero(((faces == 0) == free).all(axis=1)),
            )
            if len(axes):
                pulls = (self.slopes[:, None] + faces[own] @ self.bends)[..., axes]
                points[:, own[:, None], axes] = -pulls @ inverse(self.bends[:, axes[:, None], axes])
        points = np.clip(np.nan_to_num(points), -1, 1)
        values = self.at(points)
        best = np.arange(count), values.argmax(axis=1)
        return values[best], points[best]


def inverse(matrices: Floats) -> Floats:
    """The inverses of symmetric matrices of up to three rows; not finite where singular."""
    if matrices.shape[1] == 1:
        return 1 / matrices
    if matrices.shape[1] == 2:
        cofactors = matrices[:, ::-1, ::-1] * [[1, -1], [-1, 1]]
    else:
        cofactors = np.cross(matrices[:, [1, 2, 0]], matrices[:, [2, 0, 1]])
    return cofactors / np.vecdot(cofactors[:, 0], matrices[:, 0])[:, None, None]
