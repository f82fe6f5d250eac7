"""The redundancy around each atom of a prior: its height, slope and curvature."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from capacity.exchange.problem import Guess, Problem
from channels.arrays import TINY, Bools, Floats
from channels.few_parameters.channel import CubeChannel

# Differences of the redundancy span this share of a standard deviation.
STRIDE = 1e-3
# The curvature that holds an atom to a face.
HELD = 1e12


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
        (count, dimension), pairs = atoms.shape, np.triu_indices(atoms.shape[1], 1)
        mixture = np.maximum(channel.mixture(atoms, weights), TINY)
        scales = channel.scales[channel.cells.locate(atoms)]
        # Along each axis one stride inwards, and one outwards or, at a face, two inwards.
        signs = np.where(atoms < 0.5, 1, -1)
        second = np.where(np.minimum(atoms, 1 - atoms) < STRIDE * scales, 2, -1)
        strides = (STRIDE * scales * signs)[..., None] * np.eye(dimension)
        offsets = [0 * strides[:, :1], strides, strides * second[..., None]]
        offsets.append(strides[:, pairs[0]] + strides[:, pairs[1]])
        points = (atoms[:, None] + np.concatenate(offsets, axis=1)).reshape(-1, dimension)

        values = channel.divergence(np.log(mixture), len(points) // count)(points)
        spending = problem.spending(points)
        charged = (values - multipliers @ spending).reshape(count, -1)
        near, far, both = np.split(charged[:, 1:] - charged[:, :1], [dimension, 2 * dimension], 1)
        own = far - second * near
        bends = own[..., None] * np.eye(dimension)
        bends[:, *pairs] = bends[:, *pairs[::-1]] = both - near[:, pairs[0]] - near[:, pairs[1]]
        bends *= signs[:, None] * signs[..., None] / STRIDE**2
        inwards = near - own / 2
        held = ((atoms == 0) | (atoms == 1)) & (inwards < channel.rounding)
        at_atoms = slice(None, None, charged.shape[1])
        shape = scales, signs * inwards / STRIDE, bends, held | channel.cube.idle(atoms)
        return cls(prior, values[at_atoms], spending[:, at_atoms], *shape)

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
