"""Counts of events at a rate, over a background."""

from typing import ClassVar

import numpy as np
import scipy

from channels.arrays import Floats
from channels.families import saddle
from channels.families.counts import CountFamily, CountLaw
from channels.families.family import NONNEGATIVE, Legal, Setting, uniforms
from channels.model import WeightedScores

# Around a larger mean, float64 spaces counts too coarsely for a quadrature to 1e-11.
LARGEST_MEAN = 1e9


class PoissonLaw(CountLaw):
    """A count with mean k (θ + offset)."""

    def __init__(self, k: int, offset: float) -> None:
        self.k = float(k)
        self.offset = offset

    def coordinate(self, theta: Floats) -> Floats:
        return self.place(self.k * (theta + self.offset))

    def parameter(self, coordinate: Floats) -> Floats:
        return coordinate**2 / (4 * self.k) - self.offset

    def place(self, counts: Floats) -> Floats:
        return 2 * np.sqrt(counts)

    def statistic(self, places: Floats) -> Floats:
        return places[None] ** 2 / 4

    def spacing(self, statistic: Floats) -> Floats:
        return np.sqrt(statistic[0])

    def log_peak(self, statistic: Floats) -> Floats:
        return saddle.log_peak(statistic[0])

    def deviance(self, statistic: Floats, theta: Floats) -> Floats:
        return saddle.deviance(statistic[0], self.k * (theta + self.offset))


class Poisson(CountFamily):
    """A count with mean rate + background."""

    legal: ClassVar[dict[str, Legal]] = {"rate": NONNEGATIVE, "background": NONNEGATIVE}

    def __init__(self, rate: Setting, background: Setting = 0) -> None:
        super().__init__(rate=rate, background=background)

    def law(self, k: int, origin: float) -> PoissonLaw:
        return PoissonLaw(k, sum(self.fixed.values()))

    def single(self) -> PoissonLaw:
        return PoissonLaw(1, 0)

    def argument(self, theta: Floats) -> Floats:
        return theta.sum(axis=1) + sum(self.fixed.values())

    @np.errstate(divide="ignore", invalid="ignore", over="ignore")
    def score(self, x: Floats, theta: Floats) -> Floats:
        score = x / self.argument(theta)[:, None] - 1
        return self.free(score, score)

    @np.errstate(divide="ignore", invalid="ignore", over="ignore")
    def weighted_scores(self, theta: Floats) -> WeightedScores:
        """A huge count is a sum of equal parts, each with a share of the rate; information adds."""
        mean = self.argument(theta)[:, None]
        part = np.minimum(mean, LARGEST_MEAN)
        nodes, log_weights = self.single().rule(part[:, 0])
        score = (nodes / part - 1) * np.sqrt(part / mean)
        return WeightedScores(self.free(score, score), log_weights)

    def draw(self, theta: Floats, size: int, seed: int) -> Floats:
        return scipy.stats.poisson.ppf(uniforms(size, seed), self.argument(theta)[:, None])
