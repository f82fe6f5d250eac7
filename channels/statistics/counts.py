"""Counts of finitely many outcomes, and the statistics of the one-parameter families."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from channels.arrays import Floats
from channels.families import saddle
from channels.families.law import Law as LineLaw
from channels.statistics.law import NEVER, Fineness, Law, Listed, Product, Statistic
from channels.statistics.types import count_types, enumerate_types, listed_types, thinned_types

# A quadrature replaces the sum over counts where it has less than this share of the terms.
WORTH_THINNING = 0.6
# A type is stored as its letters, not its counts, where there are this many letters to a draw.
LISTED = 5
ONE = np.ones(1)
# Near the corners of the simplex, Gauss's rule needs this share of the trapezoid rule's step.
CORNERS = 0.92
# The window between exact counts and the trapezoid rule needs a step as fine as this.
COARSEST_STEP = 0.45


class Counts(Statistic):
    """How often each of `size` outcomes occurs in `trials` draws, given their log probabilities."""

    finite = True

    def __init__(
        self, logs: Callable[[Floats], Floats], size: int, trials: int, route: str = "types"
    ) -> None:
        self.logs, self.size, self.trials, self.route = logs, size, trials, route

    def features(self, theta: Floats) -> Floats:
        return 2 * math.sqrt(self.trials) * np.exp(self.logs(theta) / 2)

    def law(self, theta: Floats, fineness: Fineness) -> Law:
        storage = max(1, self.size / 16) if self.trials > 1 else 1
        nodes = self.nodes(fineness.step) or count_types(self.size, self.trials)
        fineness.afford(nodes * storage)
        return self.on_steps(fineness.step)

    def nodes(self, step: float) -> float | None:
        """How many nodes a quadrature over the counts has, if that is worth using."""
        size, trials = self.size, self.trials
        if not step or trials < size:
            return None
        # The Fisher volume of the simplex, in cells of the step's size.
        logs = size / 2 * math.log(math.pi * trials) - math.lgamma(size / 2)
        logs -= math.log(trials) / 2 + (size - 1) * math.log(CORNERS * step)
        return (
            math.exp(logs) if logs < math.log(WORTH_THINNING * count_types(size, trials)) else None
        )

    def on_steps(self, step: float) -> Law:
        """The law on nodes `step` deviations apart, or on every type where those are no more."""

        def logs(theta: Floats) -> Floats:
            return np.maximum(self.logs(theta), NEVER)

        def coefficients(theta: Floats, constants: Floats = ONE) -> Floats:
            return np.column_stack([logs(theta), np.tile(constants, (len(theta), 1))])

        size, trials = self.size, self.trials
        if trials == 1:
            return Product.of(logs, [np.arange(float(size))], exact=True)
        if size > LISTED * trials:
            chosen, heights = listed_types(size, trials)
            constants, index = np.unique(heights, return_inverse=True)
            terms = np.vstack([chosen.T, size + index])
            return Listed(partial(coefficients, constants=constants), terms, chosen, exact=True)
        if exact := not self.nodes(step):
            counts, heights = enumerate_types(size, trials)
        else:
            counts, heights = thinned_types(size, trials, CORNERS * step)
        return Law(coefficients, np.vstack([counts.T, heights]), counts, exact)


class Simplex(Counts):
    """Counts whose probabilities may be any at all."""

    def shtarkov(self) -> float:
        """Each type is fitted exactly, and the sum over types is a convolution."""
        total = peaks = np.exp(saddle.log_peak(np.arange(self.trials + 1.0)))
        for _ in range(self.size - 1):
            total = np.convolve(total, peaks)[: self.trials + 1]
        return math.log(total[-1] / peaks[-1])


class OneFamily(Statistic):
    """θ enters a one-parameter family through `parameter`, a function to (n,)."""

    def __init__(self, line: LineLaw, parameter: Callable[[Floats], Floats]) -> None:
        self.line, self.parameter = line, parameter

    def features(self, theta: Floats) -> Floats:
        return self.line.coordinate(self.parameter(theta))[:, None]

    def law(self, theta: Floats, fineness: Fineness) -> Law:
        values = self.parameter(theta)
        first, last = self.line.reach(np.array([values.min(), values.max()]))
        step = min(fineness.step, COARSEST_STEP / (1 + fineness.refinements / 4))
        fineness.afford((last.max() - first.min()) / step)
        _, statistic, log_weights = self.line.lattice(first.min(), last.max(), step)

        def logs(at: Floats) -> Floats:
            deviance = self.line.deviance(statistic[:, None], self.parameter(at)[:, None])
            return np.maximum(log_weights - deviance, NEVER)

        return Product.of(logs, [statistic[0]])
