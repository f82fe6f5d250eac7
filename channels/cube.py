"""Coordinates that turn a box, bounded or not, or a simplex into the unit cube."""

import functools
import itertools
from typing import NamedTuple

import numpy as np
import scipy

from channels.arrays import Bools, Floats
from channels.space import Space

# A model's limit at an infinite end is read at this many times the size of the other end.
FAR = 2.0**60


class Cube(NamedTuple):
    """A simplex is broken like a stick, at angles, so that its Fisher metric has no poles."""

    space: Space

    def backward(self, points: Floats) -> Floats:
        """The θ at each point of the cube; very large in place of infinite."""
        lower, upper = self.space.lower, self.space.upper
        if self.space.simplex:
            left = np.cumprod(np.sin(np.pi / 2 * (1 - points)) ** 2, axis=-1)
            shares = np.sin(np.pi / 2 * points) ** 2
            shares[..., 1:] *= left[..., :-1]
            return shares
        with np.errstate(invalid="ignore"):
            width = upper - lower
            theta = np.where(points < 1, lower + points * width, upper)
            if np.isfinite(width).all():
                return theta
            rise, fall = points / (1 - points + 1 / FAR), (1 - points) / (points + 1 / FAR)
            return np.select(
                [np.isfinite(width), np.isfinite(lower), np.isfinite(upper)],
                [theta, lower + rise * unit(lower), upper - fall * unit(upper)],
                rise - fall,
            )

    @np.errstate(all="ignore")
    def forward(self, theta: Floats) -> Floats:
        """The inverse of `backward`."""
        lower, upper = self.space.lower, self.space.upper
        if self.space.simplex:
            left = np.maximum(1 - np.cumsum(theta, axis=-1), 0)
            return np.arctan2(np.sqrt(theta), np.sqrt(left)) / (np.pi / 2)
        points = np.select(
            [np.isfinite(upper - lower), np.isfinite(lower), np.isfinite(upper)],
            [
                (theta - lower) / (upper - lower),
                1 / (1 + unit(lower) / (theta - lower)),
                1 / (1 + (upper - theta) / unit(upper)),
            ],
            1 / (1 + np.exp(-np.arcsinh(theta / 2))),
        )
        return np.clip(points, 0, 1)

    def idle(self, points: Floats) -> Bools:
        """Which coordinates do not move θ, since an earlier one has taken the whole stick."""
        return self.space.simplex & (np.cumsum(points == 1, axis=-1) - (points == 1) > 0)

    def reported(self, points: Floats) -> Floats:
        """`backward`, with the infinite ends as they were declared."""
        theta = self.backward(points)
        if self.space.simplex:
            return theta
        return np.select([points == 0, points == 1], [self.space.lower, self.space.upper], theta)

    @np.errstate(all="ignore")
    def volume(self, points: Floats) -> Floats:
        """The Jacobian determinant of `backward`, inside the cube."""
        lower, upper = self.space.lower, self.space.upper
        if self.space.simplex:
            powers = 2 * np.arange(self.space.dimension)[::-1] + 1
            sines, cosines = np.sin(np.pi / 2 * points), np.sin(np.pi / 2 * (1 - points))
            return np.prod(np.pi * sines * cosines**powers, axis=-1)
        rise, fall = (1 - points) ** -2, points**-2
        slopes = np.select(
            [np.isfinite(upper - lower), np.isfinite(lower), np.isfinite(upper)],
            [upper - lower, rise * unit(lower), fall * unit(upper)],
            rise + fall,
        )
        return np.prod(slopes, axis=-1)


def unit(ends: Floats) -> Floats:
    return np.maximum(np.abs(ends), 1)


@functools.cache
def lattice(side: int, dimension: int) -> Floats:
    """Even points of the unit cube, `side` of them along each axis, with the last axis fastest."""
    return np.array(list(itertools.product(np.linspace(0, 1, side), repeat=dimension)))


@functools.cache
def scan(dimension: int, power: int) -> Floats:
    """2^power points that are even along every axis, and an eighth as many more on the faces."""
    inside = scipy.stats.qmc.Sobol(dimension, seed=0).random_base2(power)
    faces = inside[: len(inside) // 8].copy()
    blocks = np.array_split(np.arange(len(faces)), 2 * dimension)
    for number, block in enumerate(blocks):
        faces[block, number // 2] = number % 2
    return np.vstack([inside, faces])
