"""Coordinates in which a space is a box, and its parameters stand in a chosen order."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import scipy

from capacity.priors.axis import Axis
from channels.arrays import TINY, Floats, frozen
from channels.calculus.probes import probes
from channels.space import Space

# From points (n, d) of a box to each group's term of a log density, (n, groups).
Terms = Callable[[Floats], Floats]


@dataclass(frozen=True, eq=False)
class Box(Space):
    """A box with an axis along each side, whose pivots say where a model changes."""

    lines: tuple[Axis, ...] = ()

    @classmethod
    def along(cls, names: Sequence[str], lines: Sequence[Axis]) -> Self:
        lower, upper = frozen([(line.lower, line.upper) for line in lines]).T
        return cls(tuple(names), lower, upper, lines=tuple(lines))

    def part(self, chosen: Sequence[int]) -> Self:
        return self.along([self.names[i] for i in chosen], [self.lines[i] for i in chosen])

    @cached_property
    def reach(self) -> Floats:
        """The least and the greatest u, (2, d), that floating point can hold."""
        return np.array([line.reach() for line in self.lines]).T

    @cached_property
    def units(self) -> Floats:
        return np.array([line.unit for line in self.lines])

    def probes(self, count: int) -> Floats:
        """Points spread about the pivots, none at a round number or a symmetry."""
        shares = probes(Space.of(dict.fromkeys(self.names, (0.1, 0.9))), count)
        return from_stretched(self.lines, scipy.special.logit(shares))[0]


@dataclass(frozen=True, eq=False)
class Frame:
    """On a simplex, each coordinate is the share that its parameter takes of what is left.

    A coordinate then depends only on its own parameter and the earlier ones, and a change of that
    kind leaves an ordered reference prior as it is. `lines` are the axes, in the declared order.
    """

    space: Space
    order: list[int]
    lines: Sequence[Axis] = ()

    @classmethod
    def of(cls, space: Space, lines: Sequence[Axis] = ()) -> Self:
        """The frame in the declared order."""
        return cls(space, list(range(space.dimension)), lines)

    @cached_property
    def box(self) -> Box:
        space = self.space
        lines = [Axis.of(0, 1)] * space.dimension if space.simplex else self.lines or axes(space)
        return Box.along(space.names, lines).part(self.order)

    def to_space(self, coordinates: Floats) -> tuple[Floats, Floats]:
        """The points, and the log of each parameter's derivative in its own coordinate."""
        points, slopes = np.empty_like(coordinates), np.zeros_like(coordinates)
        if self.space.simplex:
            slopes[:, 1:] = np.cumsum(np.log1p(-coordinates[:, :-1]), axis=1)
            slopes += np.log1p(-self.space.lower.sum())
            coordinates = self.space.lower[self.order] + coordinates * np.exp(slopes)
        points[:, self.order] = coordinates
        return points, slopes

    def to_box(self, points: Floats) -> tuple[Floats, Floats]:
        """The coordinates, and each parameter's derivative in its own."""
        if not self.space.simplex:
            return points[:, self.order], np.ones_like(points)
        parts = (points - self.space.lower)[:, self.order]
        left = 1 - self.space.lower.sum() - (np.cumsum(parts, axis=1) - parts)
        left = np.maximum(left, TINY)
        return np.minimum(parts / left, 1), left

    def gradient(self, coordinates: Floats, left: Floats, slopes: Floats) -> Floats:
        """The gradient of a log density of the points, from that of the coordinates' density."""
        if self.space.simplex:
            pulls = (slopes * coordinates + 1) / left
            slopes = slopes / left + np.cumsum(pulls[:, ::-1], axis=1)[:, ::-1] - pulls
        return slopes[:, np.argsort(self.order)]


def subspace(space: Space, chosen: Sequence[int]) -> Space:
    """The box of some of the parameters."""
    return Space.of({space.names[i]: (space.lower[i], space.upper[i]) for i in chosen})


def axes(box: Space) -> list[Axis]:
    return [Axis.of(*ends) for ends in zip(box.lower, box.upper, strict=True)]


def from_stretched(lines: Sequence[Axis], u: Floats) -> tuple[Floats, Floats]:
    """The points at stretched coordinates (n, d), and the log of the map's Jacobian."""
    pairs = list(zip(lines, u.T, strict=True))
    points = np.column_stack([axis.theta(column) for axis, column in pairs])
    return points, np.sum([axis.log_slope(column) for axis, column in pairs], axis=0)


def to_stretched(lines: Sequence[Axis], points: Floats) -> Floats:
    return np.column_stack([a.stretch(column) for a, column in zip(lines, points.T, strict=True)])
