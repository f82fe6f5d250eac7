"""Starting from the optimum of a nearby problem."""

from typing import NamedTuple, Self

import numpy as np

from capacity.exchange.problem import Guess
from capacity.one_parameter.support import cell_widths
from channels.arrays import Floats
from channels.one_parameter.channel import Channel

# A carried atom is flanked at these shares of a grid cell.
FLANKS = np.array([0, -1 / 32, 1 / 32])
# Ranges whose lengths differ by more than this have different numbers of atoms, as a rule.
NEAR = 1.0
# The interior-point method leaves crumbs on every point: weights below this share of an even one.
CRUMB = 1e-3


class Start(NamedTuple):
    """A prior whose atoms are given by arc length, from the lower end of a range of `length`."""

    arcs: Floats
    weights: Floats
    multipliers: Floats
    length: float
    resolved: bool

    @classmethod
    def of(cls, channel: Channel, prior: Guess, resolved: bool) -> Self:
        atoms, weights, multipliers = prior
        kept = resolved | ((weights > CRUMB / len(weights)) & ~np.isin(atoms, channel.grid))
        return cls(channel.arc(atoms[kept]), weights[kept], multipliers, length(channel), resolved)

    def atoms(self, channel: Channel) -> Floats:
        """Each at the same distance from the nearer end, which changes little with k."""
        middle = np.isclose(self.arcs, self.length / 2)
        shift = np.where(middle, 0.5, self.arcs > self.length / 2) * (length(channel) - self.length)
        inner = channel.along(np.clip(self.arcs + shift, 0, length(channel)))
        at_end = [self.arcs <= 0, self.arcs >= self.length]
        return np.select(at_end, list(channel.grid[[0, -1]]), inner)

    def guess(self, channel: Channel) -> Guess | None:
        """The carried prior, if it is near enough for Newton's method alone."""
        atoms = self.atoms(channel)
        near = self.resolved and abs(length(channel) - self.length) < NEAR
        return (
            Guess(atoms, self.weights, self.multipliers)
            if near and (np.diff(atoms) > 0).all()
            else None
        )

    def seeds(self, channel: Channel) -> Floats:
        """Points for the first round of the exchange method."""
        atoms = self.atoms(channel)
        if not self.resolved:
            return atoms
        return (atoms[:, None] + cell_widths(channel.grid, atoms)[:, None] * FLANKS).ravel()


def length(channel: Channel) -> float:
    return float(channel.arc(channel.grid[-1:])[0])
