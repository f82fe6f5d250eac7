"""One of m categories."""

import numpy as np

from channels.arguments import count
from channels.arrays import Bools, Floats
from channels.families.binomial import BinomialLaw
from channels.families.family import Family, uniforms
from channels.model import Rule
from channels.space import Space

# One Fisher matrix for more categories would take seconds.
MAX_CATEGORIES = 1000


class Categorical(Family):
    """An outcome in 0, …, m − 1. The parameters p1, p2, … are the first m − 1 probabilities."""

    def __init__(self, m: int) -> None:
        self.m = count("m", m)
        if not 2 <= self.m <= MAX_CATEGORIES:
            raise ValueError(f"m={m!r} categories: give from 2 to {MAX_CATEGORIES}.")
        self.space = Space.of({f"p{j}": (0, 1) for j in range(1, self.m)}, simplex=self.m > 2)

    def law(self, k: int, origin: float) -> BinomialLaw:
        return BinomialLaw(k)

    def probabilities(self, theta: Floats) -> Floats:
        """All m probabilities at each point."""
        return np.hstack([theta, np.maximum(1 - theta.sum(axis=1, keepdims=True), 0)])

    @np.errstate(divide="ignore")
    def log_prob(self, x: Floats, theta: Floats) -> Floats:
        known = self.admits(x)
        index = np.where(known, x, 0).astype(np.int64)
        logs = np.take_along_axis(np.log(self.probabilities(theta)), index, axis=1)
        return np.where(known, logs, -np.inf)

    @np.errstate(divide="ignore", invalid="ignore", over="ignore")
    def score(self, x: Floats, theta: Floats) -> Floats:
        signs = (x[..., None] == np.arange(self.m - 1)) * 1.0 - (x[..., None] == self.m - 1)
        chances = np.take_along_axis(self.probabilities(theta), x.astype(np.int64), axis=1)
        return signs / chances[..., None]

    def rule(self, theta: Floats) -> Rule:
        nodes = np.tile(self.finite_outcomes(), (len(theta), 1))
        return Rule(nodes, self.log_prob(nodes, theta))

    def draw(self, theta: Floats, size: int, seed: int) -> Floats:
        passed = uniforms(size, seed)[:, None] > np.cumsum(theta, axis=1)[:, None]
        return passed.sum(axis=-1, dtype=np.float64)

    def finite_outcomes(self) -> Floats:
        return np.arange(float(self.m))

    def support(self, theta: Floats) -> Floats:
        return np.tile([0.0, self.m - 1], (len(theta), 1))

    def admits(self, x: Floats) -> Bools:
        return (x == np.round(x)) & (x >= 0) & (x < self.m)

    def __repr__(self) -> str:
        return f"Categorical({self.m})"
