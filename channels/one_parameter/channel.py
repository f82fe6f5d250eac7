"""A channel whose input is a continuous range."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from channels.arrays import EPSILON, Floats, totals
from channels.forms import Form

# A function of θ that takes its points in increasing order.
Curve: TypeAlias = Callable[[Floats], Floats]

# Grid spacing in Fisher arc length: the closest atoms that float64 can tell apart are 1.3 apart.
SPACING = 0.5
# A grid has at least this many cells, however short the range.
LEAST_CELLS = 16


class Channel(ABC):
    """The law of a statistic of k observations, for every θ between the ends of `grid`.

    Neighbours in `grid` have laws that differ by half a standard deviation or so. `truncation` and
    `rounding` bound, in nats, what dropped outcomes and float64 can do to a divergence.
    """

    route: str
    grid: Floats
    # Where the model was looked at, if it may have features that the grid does not follow.
    probes: Floats = np.empty(0)
    regular = True
    # Whether no density has an edge or a kink that moves, so that the optimum has separate atoms.
    smooth = True
    # More inputs at once than this would not fit in memory.
    most_inputs = 10**7
    truncation = 0.0
    # A divergence is the difference of two sums of size log M, each good to a few ulps.
    rounding = 32 * EPSILON

    @property
    def noise(self) -> float:
        """How much a divergence jitters from one evaluation to the next: no use looking closer."""
        return self.rounding

    @abstractmethod
    def at(self, theta: Floats) -> Form:
        """The finite channel with these inputs, which must increase."""

    @abstractmethod
    def outcomes(self, theta: Floats) -> Floats:
        """What each column of `at(theta)` stands for."""

    def redundancy(self, atoms: Floats, weights: Floats) -> Curve:
        """θ ↦ the divergence of its row from the prior's mixture.

        This form serves outcomes that are cut to fit the inputs: θ joins the atoms, at no weight.
        """

        def curve(theta: Floats) -> Floats:
            inputs = np.union1d(atoms, theta)
            form = self.at(inputs)
            spread = totals(np.searchsorted(inputs, atoms), weights, len(inputs))
            return form.divergence(form.mix(spread))[np.searchsorted(inputs, theta)]

        return curve

    def arc(self, theta: Floats) -> Floats:
        """Roughly how many standard deviations of the statistic each θ is from the lower end."""
        return np.interp(theta, self.grid, SPACING * np.arange(len(self.grid)))

    def along(self, arc: Floats) -> Floats:
        """The inverse of `arc`."""
        return np.interp(arc, SPACING * np.arange(len(self.grid)), self.grid)

    def ends(self) -> "list[Channel]":
        """For a long range, short channels whose first and last end are this one's."""
        return []

    def coarse(self) -> "Channel":
        """The same channel on as few outcome nodes as may serve a solver that checks them."""
        return self

    def refined(self) -> "Channel | None":
        """The same channel on finer outcome nodes, or None if these are exact."""
        return None

    @abstractmethod
    def shtarkov(self) -> float:
        """The minimax pointwise regret, log ∫ max_θ p(t | θ) dt."""


def subdivide(points: Floats, parts: int) -> Floats:
    """The points, with each cell between them cut into equal parts."""
    inner = points[:-1, None] + np.diff(points)[:, None] * (np.arange(parts) / parts)
    return np.unique(np.append(inner, points[-1]))
