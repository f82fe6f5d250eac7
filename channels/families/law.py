"""The exact law of a sufficient statistic, for a family with one free parameter."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy

from channels.arrays import Floats

# Outcomes are dropped past this deviance. By Chernoff's bound, each tail then loses under e^−CUT.
CUT = 44.0
# The trapezoid rule's step in the stabilized coordinate. Its error, which falls as exp(−6/step)
# for the atoms of an optimal prior, is then below 1e-10.
STEP = 0.25
# Halvings of the bracket around a row's last outcome: they leave the row at most 3% too wide.
HALVINGS = 5


class Lattice(NamedTuple):
    """Quadrature nodes for a statistic: node j has mass exp(log_weights[j] − deviance)."""

    places: Floats
    statistic: Floats
    log_weights: Floats


class Law(ABC):
    """An exponential family, as log p(t | θ) = log_peak(t) − deviance(t, θ).

    A *place* is an outcome in the variance-stabilized coordinate, where every row is a bump about
    one unit wide. A `statistic` stacks, along its first axis, the numbers that the deviance needs;
    the first is the statistic itself.
    """

    ends = (-math.inf, math.inf)
    # Whether a larger θ moves the bump to smaller places.
    falling = False

    @abstractmethod
    def coordinate(self, theta: Floats) -> Floats:
        """An increasing function of θ that measures at least the Fisher arc length."""

    @abstractmethod
    def parameter(self, coordinate: Floats) -> Floats:
        """The inverse of `coordinate`."""

    @abstractmethod
    def statistic(self, places: Floats) -> Floats:
        """The outcomes at these places."""

    @abstractmethod
    def log_height(self, statistic: Floats) -> Floats:
        """The log density per unit of place, under the θ that makes each outcome most likely."""

    @abstractmethod
    def deviance(self, statistic: Floats, theta: Floats) -> Floats:
        """How far the log likelihood at θ falls short of its maximum."""

    def centre(self, theta: Floats) -> Floats:
        """The place where the deviance is zero."""
        return self.coordinate(theta)

    def reach(self, theta: Floats) -> tuple[Floats, Floats]:
        """The first and last place of each row, outside which its deviance is past CUT."""
        centre, sides = self.centre(theta), np.array([[-1.0], [1.0]])

        def beyond(distance: Floats) -> Floats:
            places = np.clip(centre + sides * distance, *self.ends)
            fallen = ~(self.deviance(self.statistic(places), theta) < CUT)
            return fallen | (places == np.reshape(self.ends, (2, 1)))

        # Just past a normal law's reach, so that most rows are done at the first try.
        far = np.full((2, len(theta)), math.sqrt(2 * CUT) + STEP)
        width = np.zeros_like(far)
        while not (done := beyond(far)).all():
            far, width = np.where(done, far, 2 * far), np.where(done, width, far)
        for _ in range(HALVINGS if width.any() else 0):
            width /= 2
            far = np.where(beyond(far - width), far - width, far)
        first, last = np.clip(centre + sides * far, *self.ends)
        return first, last

    def lattice(self, first: float, last: float, step: float) -> Lattice:
        """Nodes, in order of place, that integrate every row lying between two places."""
        places = step * np.arange(first // step, last // step + 2, dtype=np.float64)
        statistic = self.statistic(places)
        return Lattice(places, statistic, self.log_height(statistic) + math.log(step))

    def total(self, deviance: Callable[[Floats, Floats], Floats], cuts: Floats) -> float:
        """∫ exp(log_peak − deviance(places, statistic)), which is smooth between the cuts."""

        def height(places: Floats) -> Floats:
            statistic = self.statistic(places)
            return np.exp(self.log_height(statistic) - deviance(places, statistic))

        pieces = scipy.integrate.tanhsinh(height, cuts[:-1], cuts[1:], minlevel=5)
        return float(pieces.integral.sum())


class EndLaw(NamedTuple):
    """The farthest of k uniform observations from a known `anchor`, whose other end is θ."""

    k: int
    anchor: float

    @np.errstate(divide="ignore", invalid="ignore")
    def length(self, near: Floats | float, far: Floats | float) -> Floats:
        """k times the log ratio of two distances from the anchor."""
        return self.k * np.log1p(np.subtract(far, near) / near)
