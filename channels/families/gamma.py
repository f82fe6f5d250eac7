"""Waiting times: the gamma and exponential families."""

import math
from typing import ClassVar

import numpy as np
import scipy

from channels.arrays import TINY, Floats
from channels.families import saddle
from channels.families.family import POSITIVE, Family, Legal, Setting, uniforms
from channels.families.law import CUT, STEP, Law
from channels.model import Rule, WeightedScores

# A smaller shape has the same steep upper edge as this one, so it needs as fine a scale.
LEAST_SHAPE = 2.0
# A normal law ends here, in its own units. Further left, nodes spread out to follow a gamma tail.
SHOULDER = 10.0
# e^y − 1 − y as a series in y, for |y| below SERIES_BELOW, where the direct form cancels.
EXCESS_SERIES = (0.0, 0.0, *(1 / math.factorial(n) for n in range(2, 8)))
SERIES_BELOW = 1e-2


@np.errstate(over="ignore", invalid="ignore")
def exponential_excess(y: Floats) -> Floats:
    """e^y − 1 − y."""
    series = np.polynomial.polynomial.polyval(y, EXCESS_SERIES)
    return np.where(np.abs(y) < SERIES_BELOW, series, np.expm1(y) - y)


class GammaLaw(Law):
    """A sum T ~ Gamma(shape, rate), whose rate is `unit` θ^power. In log T, θ is a shift."""

    def __init__(self, shape: float, origin: float, power: int = 1, unit: float = 1.0) -> None:
        self.shape = shape
        self.origin = origin
        self.power = power
        self.unit = unit
        self.width = math.sqrt(max(shape, LEAST_SHAPE))
        self.scale = abs(power) * self.width

    @np.errstate(divide="ignore", invalid="ignore")
    def coordinate(self, theta: Floats) -> Floats:
        near = np.log1p((theta - self.origin) / self.origin)
        return self.scale * np.where(theta < self.origin / 2, np.log(theta / self.origin), near)

    def parameter(self, coordinate: Floats) -> Floats:
        return self.origin * np.exp(coordinate / self.scale)

    @np.errstate(over="ignore", divide="ignore")
    def statistic(self, places: Floats) -> Floats:
        total = self.shape / self.unit * self.parameter(places) ** -self.power
        return np.stack([total, places])

    def log_height(self, statistic: Floats) -> Floats:
        height = math.log(self.shape / self.width) + saddle.log_peak(self.shape)
        return np.full_like(statistic[1], height)

    def deviance(self, statistic: Floats, theta: Floats) -> Floats:
        shift = (self.coordinate(theta) - statistic[1]) * (self.power / self.scale)
        return self.shape * exponential_excess(shift)


@np.errstate(all="ignore")
def log_ratio_rule(shape: Floats) -> Rule:
    """A quadrature for log(x / E x) under gamma laws with these shapes, (n, 1)."""
    width = np.sqrt(np.maximum(shape, LEAST_SHAPE))
    stretch = np.maximum(np.log(CUT * width / shape), 0)
    longest = np.max(stretch, initial=0, where=np.isfinite(stretch))
    t = np.arange(-SHOULDER - longest - 1, SHOULDER + 1, STEP)
    spread = np.exp(np.minimum(-t - SHOULDER, stretch + 1))
    y = (t - spread) / width - np.log(np.minimum(shape, 1))
    log_density = np.log(shape) + saddle.log_peak(shape) - shape * exponential_excess(y)
    return Rule(y, log_density + np.log(STEP * (1 + spread) / width))


class Gamma(Family):
    """A positive outcome with density ∝ x^(shape − 1) exp(−rate x)."""

    legal: ClassVar[dict[str, Legal]] = {"shape": POSITIVE, "rate": POSITIVE}

    def __init__(self, shape: Setting, rate: Setting) -> None:
        super().__init__(shape=shape, rate=rate)

    def law(self, k: int, origin: float) -> GammaLaw | None:
        return GammaLaw(k * self.fixed["shape"], origin) if "shape" in self.fixed else None

    @np.errstate(all="ignore")
    def log_prob(self, x: Floats, theta: Floats) -> Floats:
        shape, rate = self.values(theta)
        if (shape <= LEAST_SHAPE).all():
            power = scipy.special.xlogy(shape - 1, x)
            result = shape * np.log(rate) - scipy.special.gammaln(shape) + power - rate * x
        else:
            peak = np.log(shape) + saddle.log_peak(shape)
            result = peak - np.log(x) - shape * exponential_excess(np.log(rate * x / shape))
        return np.where((x >= 0) & ~np.isnan(result), result, -np.inf)

    @np.errstate(all="ignore")
    def score(self, x: Floats, theta: Floats) -> Floats:
        shape, rate = self.values(theta)
        return self.free(np.log(rate * x) - scipy.special.digamma(shape), shape / rate - x)

    @np.errstate(all="ignore")
    def rule(self, theta: Floats) -> Rule:
        shape, rate = self.values(theta)
        y, log_weights = log_ratio_rule(shape)
        return Rule(np.maximum(np.exp(y) * shape / rate, TINY), log_weights)

    @np.errstate(all="ignore")
    def weighted_scores(self, theta: Floats) -> WeightedScores:
        """In log x, since x itself underflows for a small shape and rounds for a large one."""
        shape, rate = self.values(theta)
        y, log_weights = log_ratio_rule(shape)
        centred = y - np.vecdot(np.exp(log_weights), y)[:, None]
        return WeightedScores(self.free(centred, -shape / rate * np.expm1(y)), log_weights)

    def draw(self, theta: Floats, size: int, seed: int) -> Floats:
        shape, rate = self.values(theta)
        shapes, index = np.unique(shape[:, 0], return_inverse=True)
        standard = scipy.special.gammaincinv(shapes[:, None], uniforms(size, seed))
        return np.maximum(standard[index] / rate, TINY)

    def breaks(self, theta: Floats) -> Floats:
        return np.tile([0, np.inf], (len(theta), 1))


class Exponential(Gamma):
    """A waiting time with density rate · exp(−rate x)."""

    def __init__(self, rate: Setting) -> None:
        super().__init__(1, rate)

    def __repr__(self) -> str:
        return super().__repr__().replace("shape=1, ", "")
