"""The redundancy around each atom of a prior: its height, slope and curvature."""

import functools
import itertools
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from capacity.continuous.exchange import Problem
from capacity.continuous.polish import Guess
from channels.arrays import Bools, Floats
from channels.forms.form import TINY
from channels.regions.channel import CubeChannel

# Differences of the redundancy span this share of a standard deviation.
STRIDE = 2e-3
# The curvature that holds an atom to a face.
HELD = 1e12


@functools.cache
def stencil(dimension: int) -> tuple[Floats, Floats]:
    """The fewest offsets that fix a quadratic, and the map to its gradient and Hessian."""
    axes = np.eye(dimension)
    pairs = [first + second for first, second in itertools.combinations(axes, 2)]
    offsets = np.vstack([0 * axes[0], axes, -axes, *pairs])
    squares = (offsets[:, :, None] * offsets[:, None]).reshape(len(offsets), -1) / 2
    terms = np.column_stack([np.ones(len(offsets)), offsets, squares])
    return offsets, np.linalg.pinv(terms)[1:].T


@dataclass(frozen=True, eq=False)
class Terrain:
    """`slopes` and `bends` are those of the charged redundancy, in steps of `scales`.

    An atom is `held` along each axis on which the slope presses it against a face.
    """

    prior: Guess
    redundancy: Floats
    spending: Floats
    scales: Floats
    slopes: Floats
    bends: Floats
    held: Bools

    @classmethod
    def of(cls, problem: Problem[CubeChannel], prior: Guess) -> Self:
        channel, (atoms, weights, multipliers) = problem.channel, prior
        (count, dimension), (offsets, differences) = atoms.shape, stencil(atoms.shape[1])
        mixture = np.maximum(channel.mixture(atoms, weights), TINY)
        scales = channel.scales[channel.cells.locate(atoms)]
        strides = STRIDE * scales
        centres = np.clip(atoms, strides, 1 - strides)
        around = (centres[:, None] + strides[:, None] * offsets).reshape(-1, dimension).clip(0, 1)
        aside = (centres != atoms).any(axis=1)
        points = np.vstack([around, atoms[aside]])
        own = np.where(aside, len(around) + np.cumsum(aside) - 1, len(offsets) * np.arange(count))

        values, spending = channel.divergence(np.log(mixture))(points), problem.spending(points)
        charged = (values - multipliers @ spending)[: len(around)].reshape(count, -1)
        terms = (charged - charged[:, :1]) @ differences
        bends = terms[:, dimension:].reshape(count, dimension, dimension)
        slopes = terms[:, :dimension] + np.vecdot(bends, ((atoms - centres) / strides)[:, None])
        held = ((atoms == 0) & (slopes < channel.rounding)) | (
            (atoms == 1) & (slopes > -channel.rounding)
        )
        held |= channel.cube.idle(atoms)
        shape = scales, slopes / STRIDE, bends / STRIDE**2, held
        return cls(prior, values[own], spending[:, own], *shape)

    def merit(self, multipliers: Floats) -> float:
        """The information, less the price of what is spent beyond the budgets."""
        return float(self.prior.weights @ (self.redundancy - multipliers @ self.spending))

    @cached_property
    def excess(self) -> Floats:
        """How far each atom's charged redundancy is above their mean."""
        multipliers = self.prior.multipliers
        return self.redundancy - multipliers @ self.spending - self.merit(multipliers)

    @cached_property
    def frame(self) -> tuple[Floats, Floats]:
        """How the redundancy falls away along each of its own axes, and those axes as rows."""
        free, dimension = ~self.held, self.held.shape[1]
        bends = -self.bends * free[:, None] * free[..., None]
        # Distinct values keep the held axes apart from each other and from the free ones.
        marks = self.held * (2 + np.arange(dimension)) * (1 + np.abs(bends).sum((1, 2)))[:, None]
        curvatures, axes = np.linalg.eigh(bends + marks[..., None] * np.eye(dimension))
        held = (axes**2 * self.held[..., None]).sum(axis=1) > 0.5
        return np.where(held, HELD, curvatures), axes.swapaxes(1, 2) * free[:, None]

    @cached_property
    def unrest(self) -> float:
        """The gap that the atoms themselves show, with the peaks that they are near."""
        (curvatures, axes), (_, weights, multipliers) = self.frame, self.prior
        slopes = np.abs(np.vecdot(axes, self.slopes[:, None]))
        rise = (slopes**2 / (2 * np.maximum(curvatures, 0) + slopes + TINY)).sum(axis=1)
        short = -self.excess * np.minimum(weights * len(weights), 1)
        unspent = np.abs(multipliers * (self.spending @ weights)).sum()
        return float(np.maximum(self.excess + rise, short).max() + unspent)
