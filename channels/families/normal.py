"""The normal family."""

import math
from typing import ClassVar

import numpy as np

from channels.arrays import Floats
from channels.families.family import POSITIVE, REAL, Family, Legal, Setting
from channels.families.gamma import GammaLaw
from channels.families.law import STEP, Law
from channels.model import Rule, WeightedScores

LOG_HEIGHT = -0.5 * math.log(2 * math.pi)
# The standard normal's trapezoid rule, out to where its density is below 1e-21.
STANDARD_NODES = STEP * np.arange(-40.0, 41.0)
STANDARD_LOG_WEIGHTS = LOG_HEIGHT + math.log(STEP) - STANDARD_NODES**2 / 2


class MeanLaw(Law):
    """The sample mean, with a known standard error."""

    def __init__(self, error: float, origin: float) -> None:
        self.error = error
        self.origin = origin

    @np.errstate(invalid="ignore", over="ignore")
    def coordinate(self, theta: Floats) -> Floats:
        return (theta - self.origin) / self.error

    def parameter(self, coordinate: Floats) -> Floats:
        return self.origin + self.error * coordinate

    def statistic(self, places: Floats) -> Floats:
        return np.stack([self.parameter(places), places])

    def log_height(self, statistic: Floats) -> Floats:
        return np.full_like(statistic[1], LOG_HEIGHT)

    def deviance(self, statistic: Floats, theta: Floats) -> Floats:
        return (statistic[1] - self.coordinate(theta)) ** 2 / 2


class Normal(Family):
    """A normal outcome."""

    legal: ClassVar[dict[str, Legal]] = {"mean": REAL, "sd": POSITIVE}

    def __init__(self, mean: Setting, sd: Setting) -> None:
        super().__init__(mean=mean, sd=sd)

    def law(self, k: int, origin: float) -> Law:
        if "sd" in self.fixed:
            return MeanLaw(self.fixed["sd"] / math.sqrt(k), origin)
        # The sum of squares about the known mean.
        return GammaLaw(k / 2, origin, power=-2, unit=0.5)

    @np.errstate(all="ignore")
    def log_prob(self, x: Floats, theta: Floats) -> Floats:
        mean, sd = self.values(theta)
        return LOG_HEIGHT - np.log(sd) - ((x - mean) / sd) ** 2 / 2

    @np.errstate(all="ignore")
    def score(self, x: Floats, theta: Floats) -> Floats:
        mean, sd = self.values(theta)
        return self._standard_score((x - mean) / sd, sd)

    @np.errstate(all="ignore")
    def rule(self, theta: Floats) -> Rule:
        mean, sd = self.values(theta)
        return Rule(mean + sd * STANDARD_NODES, np.tile(STANDARD_LOG_WEIGHTS, (len(theta), 1)))

    @np.errstate(all="ignore")
    def weighted_scores(self, theta: Floats) -> WeightedScores:
        """From standardized outcomes, since x − mean rounds away where the mean is huge."""
        scores = self._standard_score(STANDARD_NODES, self.values(theta)[1])
        return WeightedScores(scores, np.tile(STANDARD_LOG_WEIGHTS, (len(theta), 1)))

    def _standard_score(self, z: Floats, sd: Floats) -> Floats:
        return self.free(z / sd, (z**2 - 1) / sd)

    def draw(self, theta: Floats, size: int, seed: int) -> Floats:
        mean, sd = self.values(theta)
        return mean + sd * np.random.default_rng(seed).standard_normal(size)

    def breaks(self, theta: Floats) -> Floats:
        return np.tile([-np.inf, np.inf], (len(theta), 1))
