"""Failures before a fixed number of successes."""

import math
from typing import ClassVar

import numpy as np
import scipy

from channels.arguments import positive
from channels.arrays import Floats
from channels.families import saddle
from channels.families.counts import CountFamily, CountLaw
from channels.families.family import PROBABILITY, Legal, Setting, uniforms

# Fewer successes are stabilized as if they were this many, which keeps the window's counts few.
FEWEST_FOR_PLACES = 16
# With fewer successes than this, rows change faster than the Fisher information shows.
FEWEST_FOR_COORDINATE = 2


class NegativeBinomialLaw(CountLaw):
    """The failures before r successes."""

    falling = True

    def __init__(self, successes: float) -> None:
        self.successes = successes
        self.bend = max(successes, FEWEST_FOR_PLACES)
        self.scale = 2 * math.sqrt(max(successes, FEWEST_FOR_COORDINATE))

    @np.errstate(divide="ignore", over="ignore")
    def coordinate(self, theta: Floats) -> Floats:
        return -self.scale * np.arcsinh(np.sqrt((1 - theta) / theta))

    def parameter(self, coordinate: Floats) -> Floats:
        return np.cosh(coordinate / self.scale) ** -2

    @np.errstate(divide="ignore", over="ignore")
    def centre(self, theta: Floats) -> Floats:
        return self.place(self.successes * (1 - theta) / theta)

    def place(self, counts: Floats) -> Floats:
        return 2 * math.sqrt(self.bend) * np.arcsinh(np.sqrt(counts / self.bend))

    @np.errstate(over="ignore")
    def statistic(self, places: Floats) -> Floats:
        return self.bend * np.sinh(places[None] / (2 * math.sqrt(self.bend))) ** 2

    def spacing(self, statistic: Floats) -> Floats:
        return np.sqrt(statistic[0]) * np.sqrt(1 + statistic[0] / self.bend)

    def log_peak(self, statistic: Floats) -> Floats:
        return saddle.failures_peak(statistic[0], self.successes)

    def deviance(self, statistic: Floats, theta: Floats) -> Floats:
        return saddle.failures_deviance(statistic[0], self.successes, theta, 1 - theta)


class NegativeBinomial(CountFamily):
    """The number of failures before r successes, each trial succeeding with probability p."""

    legal: ClassVar[dict[str, Legal]] = {"p": PROBABILITY}

    def __init__(self, r: float, p: Setting = (0, 1)) -> None:
        self.r = positive("r", r)
        super().__init__(self.r, p=p)

    def law(self, k: int, origin: float) -> NegativeBinomialLaw:
        return NegativeBinomialLaw(k * self.r)

    def single(self) -> NegativeBinomialLaw:
        return self.law(1, 0)

    @np.errstate(divide="ignore", invalid="ignore", over="ignore")
    def score(self, x: Floats, theta: Floats) -> Floats:
        return (self.r / theta - x / (1 - theta))[..., None]

    def draw(self, theta: Floats, size: int, seed: int) -> Floats:
        return scipy.stats.nbinom.ppf(uniforms(size, seed), self.r, theta)
