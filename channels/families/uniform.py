"""The uniform family, whose support moves with its parameters."""

from typing import ClassVar

import numpy as np

from channels.arrays import Floats
from channels.families.family import REAL, Family, Legal, Setting, uniforms
from channels.families.law import EndLaw
from channels.model import Rule

# Gauss-Legendre nodes of the rule: exact for polynomials to degree 63.
ORDER = 32


class Uniform(Family):
    """An outcome spread evenly between low and high."""

    legal: ClassVar[dict[str, Legal]] = {"low": REAL, "high": REAL}

    def __init__(self, low: Setting = 0, high: Setting | None = None) -> None:
        if high is None:
            raise TypeError("Uniform needs high, a number or a range: Uniform(high=(1, 2)).")
        super().__init__(low=low, high=high)
        lows, highs = self.values(np.stack([self.space.lower, self.space.upper]))
        if lows.max() > highs.min():
            raise ValueError(
                f"low reaches {lows.max():g}, which is above high at {highs.min():g}. "
                "Keep every value of low at or below every value of high."
            )

    def law(self, k: int, origin: float) -> EndLaw:
        return EndLaw(k, *self.fixed.values())

    @np.errstate(divide="ignore", invalid="ignore")
    def log_prob(self, x: Floats, theta: Floats) -> Floats:
        low, high = self.values(theta)
        return np.where((low <= x) & (x <= high), -np.log(high - low), -np.inf)

    @np.errstate(divide="ignore", invalid="ignore")
    def score(self, x: Floats, theta: Floats) -> Floats:
        low, high = self.values(theta)
        slope = np.ones_like(x) / (high - low)
        return self.free(slope, -slope)

    @np.errstate(invalid="ignore")
    def rule(self, theta: Floats) -> Rule:
        low, high = self.values(theta)
        nodes, weights = np.polynomial.legendre.leggauss(ORDER)
        log_weights = np.tile(np.log(weights / 2), (len(theta), 1))
        return Rule(low + (high - low) * (nodes + 1) / 2, log_weights)

    def draw(self, theta: Floats, size: int, seed: int) -> Floats:
        low, high = self.values(theta)
        return low + (high - low) * uniforms(size, seed)

    def breaks(self, theta: Floats) -> Floats:
        return np.hstack(self.values(theta))
