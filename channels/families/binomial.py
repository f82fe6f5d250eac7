"""Successes in a fixed number of trials."""

import math
from typing import ClassVar

import numpy as np
import scipy

from channels.arguments import MAX_K, count
from channels.arrays import Floats
from channels.families import saddle
from channels.families.counts import CountFamily, CountLaw, merge
from channels.families.family import PROBABILITY, Legal, Setting, uniforms
from channels.families.law import Lattice
from channels.model import Rule

# With more trials than this, the windows at the two ends stay clear of any one row.
FEW_TRIALS = 300
# More outcomes than this are not worth listing.
MAX_LISTED = 10**6


class BinomialLaw(CountLaw):
    """The statistic holds successes and failures, so that both ends keep their digits."""

    def __init__(self, trials: int) -> None:
        self.trials = float(trials)
        self.diameter = 2 * math.sqrt(trials)
        self.ends = (0.0, self.diameter * math.pi / 2)

    def coordinate(self, theta: Floats) -> Floats:
        return self.diameter * np.arctan2(np.sqrt(theta), np.sqrt(1 - theta))

    def parameter(self, coordinate: Floats) -> Floats:
        return np.sin(coordinate / self.diameter) ** 2

    def place(self, counts: Floats) -> Floats:
        return self.diameter * np.arctan2(np.sqrt(counts), np.sqrt(self.trials - counts))

    def statistic(self, places: Floats) -> Floats:
        return self.trials * self.parameter(np.stack([places, self.ends[1] - places]))

    def of_counts(self, counts: Floats) -> Floats:
        return np.stack([counts, self.trials - counts])

    def spacing(self, statistic: Floats) -> Floats:
        return np.sqrt(statistic[0] * statistic[1] / self.trials)

    def log_peak(self, statistic: Floats) -> Floats:
        return saddle.log_peak(statistic).sum(axis=0) - saddle.log_peak(self.trials)

    def deviance(self, statistic: Floats, theta: Floats) -> Floats:
        result = saddle.deviance(statistic[0], self.trials * theta)
        result += saddle.deviance(statistic[1], self.trials * (1 - theta))
        return result

    def lattice(self, first: float, last: float, step: float) -> Lattice:
        if self.trials <= FEW_TRIALS:
            return self.integers(0, self.trials)
        return super().lattice(first, last, step)

    def blend(self, first: float, last: float, step: float) -> Lattice:
        """The lower half and its mirror image, on a step that puts the middle on a node."""
        middle = self.ends[1] / 2
        step = middle / math.ceil(middle / step)
        parts = []
        if first < middle + step:
            lower = self.body(first, min(last, middle - step / 2), step)
            parts += [self.head(), lower]
        if last > middle - step:
            upper = self.body(2 * middle - last, min(2 * middle - first, middle - 1.5 * step), step)
            parts += [
                Lattice(2 * middle - places, statistic[::-1], log_weights)
                for places, statistic, log_weights in (self.head(), upper)
            ]
        return merge(parts, first, last)

    def rule(self, theta: Floats) -> Rule:
        if self.trials <= FEW_TRIALS:
            _, statistic, log_peak = self.integers(0, self.trials)
            log_weights = log_peak - self.deviance(statistic, theta[:, None])
            return Rule(np.tile(statistic[0], (len(theta), 1)), log_weights)
        nodes, log_weights = super().rule(np.minimum(theta, 1 - theta))
        return Rule(np.where(theta[:, None] > 0.5, self.trials - nodes, nodes), log_weights)


class Binomial(CountFamily):
    """The number of successes in n trials, each of probability p."""

    legal: ClassVar[dict[str, Legal]] = {"p": PROBABILITY}

    def __init__(self, n: int, p: Setting = (0, 1)) -> None:
        self.n = count("n", n)
        super().__init__(self.n, p=p)
        self.single()

    def law(self, k: int, origin: float) -> BinomialLaw:
        if k * self.n > MAX_K:
            raise ValueError(
                f"n={self.n} at k={k} makes {k * self.n:.3g} trials, past the limit of "
                f"{MAX_K:.0e}. So many give a normal outcome: use channels.Normal."
            )
        return BinomialLaw(k * self.n)

    def single(self) -> BinomialLaw:
        return self.law(1, 0)

    @np.errstate(divide="ignore", invalid="ignore", over="ignore")
    def score(self, x: Floats, theta: Floats) -> Floats:
        return (x / theta - (self.n - x) / (1 - theta))[..., None]

    def draw(self, theta: Floats, size: int, seed: int) -> Floats:
        if self.n == 1:
            return (uniforms(size, seed) > 1 - theta).astype(np.float64)
        return scipy.stats.binom.ppf(uniforms(size, seed), self.n, theta)

    def finite_outcomes(self) -> Floats | None:
        return np.arange(self.n + 1.0) if self.n < MAX_LISTED else None


class Bernoulli(Binomial):
    """One trial that gives 1 with probability p, and otherwise 0."""

    def __init__(self, p: Setting = (0, 1)) -> None:
        super().__init__(1, p)
        self.constants = ()
