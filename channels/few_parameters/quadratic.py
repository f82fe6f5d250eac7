"""Quadratics through three points along each axis, and their tops on a box."""

import functools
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
    return np.array([functools.reduce(np.kron, rules[order]) for order in orders])


class Quadratics(NamedTuple):
    """Quadratics by their value, gradient and Hessian at zero: (n,), (d, n) and (d, d, n).

    The long axis comes last, which is where NumPy wants it.
    """

    values: Floats
    slopes: Floats
    bends: Floats

    @classmethod
    def through(cls, values: Floats, dimension: int) -> "Quadratics":
        """From values (n, 3^d) on {−1, 0, 1}^d."""
        terms = differences(dimension) @ values.T
        bends = terms[1 + dimension :].reshape(dimension, dimension, -1)
        return cls(terms[0], terms[1 : 1 + dimension], bends)

    def at(self, points: Floats) -> Floats:
        """The values (m, n) at points (d, m, n) of each one's own."""
        slopes = self.slopes[:, None] + (self.bends[:, :, None] * points).sum(axis=1) / 2
        return self.values + (slopes * points).sum(axis=0)

    @np.errstate(all="ignore")
    def tops(self) -> tuple[Floats, Floats]:
        """The largest value on [−1, 1]^d and its place: a stationary point of one of the faces."""
        dimension, count = self.slopes.shape
        faces = 2 * lattice(3, dimension).T[:, None, :, None] - 1
        # Along a face's own axes the slope is zero, and along the others the place is given.
        given = np.eye(dimension, dimension + 1)[..., None, None].repeat(faces.shape[2], axis=2)
        given[:, -1:] = faces
        flat = np.concatenate([self.bends, -self.slopes[:, None]], axis=1)[:, :, None]
        system = np.where(faces == 0, flat, given)
        # A face with a top inside it is definite, so elimination needs no pivoting there.
        for axis in range(dimension):
            row = system[axis, axis + 1 :] / system[axis, axis]
            system[:, axis + 1 :] -= system[:, axis, None] * row
            system[axis, axis + 1 :] = row
        points = np.fmax(np.fmin(system[:, -1], 1), -1)
        values = self.at(points)
        best, every = values.argmax(axis=0), np.arange(count)
        return values[best, every], points[:, best, every].T
