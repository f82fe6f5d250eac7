"""Counts of finitely many outcomes, and the statistics of the one-parameter families."""

import math
from collections.abc import Callable

import numpy as np
import scipy

from channels.arrays import Floats
from channels.families import saddle
from channels.families.law import Law as LineLaw
from channels.statistics.law import NEVER, Fineness, Law, Product, Statistic
from channels.statistics.types import count_types, enumerate_types

# A quadrature replaces the sum over counts where it has less than this share of the terms.
WORTH_THINNING = 0.6
# A Gauss node this near to a whole count is that count.
WHOLE = 1e-10
# Near the corners of the simplex, Gauss's rule needs this share of the trapezoid rule's step.
CORNERS = 0.92
# The window between exact counts and the trapezoid rule needs a step as fine as this.
COARSEST_STEP = 0.45


class Counts(Statistic):
    """How often each of `size` outcomes occurs in `trials` draws, given their log probabilities."""

    finite = True

    def __init__(
        self, logs: Callable[[Floats], Floats], size: int, trials: int, route: str
    ) -> None:
        self.logs, self.size, self.trials, self.route = logs, size, trials, route

    def features(self, theta: Floats) -> Floats:
        return 2 * math.sqrt(self.trials) * np.exp(self.logs(theta) / 2)

    def law(self, theta: Floats, fineness: Fineness) -> Law:
        size, trials = self.size, self.trials

        def logs(at: Floats) -> Floats:
            return np.maximum(self.logs(at), NEVER)

        if trials == 1:
            return Product.of(logs, [np.arange(float(size))], fineness, exact=True)
        # The Fisher volume of the simplex, in cells of the step's size.
        log_volume = size / 2 * math.log(math.pi * trials) - math.lgamma(size / 2)
        log_volume -= math.log(trials) / 2 + (size - 1) * math.log(step := CORNERS * fineness.step)
        every = count_types(size, trials)
        exact = log_volume > math.log(WORTH_THINNING * every)
        fineness.afford((every if exact else math.exp(log_volume)) * max(1, size / 16))
        if exact:
            counts, heights = enumerate_types(size, trials)
            counts = counts.T.toarray() if scipy.sparse.issparse(counts) else counts.T
        else:
            counts, heights = thinned_types(size, trials, step)
            heights += math.lgamma(trials + 1) - scipy.special.gammaln(counts + 1).sum(axis=0)

        def coefficients(at: Floats) -> Floats:
            return np.column_stack([logs(at), np.ones(len(at))])

        return Law(coefficients, np.vstack([counts, heights]), counts.T, exact)


class Simplex(Counts):
    """Counts whose probabilities may be any at all."""

    def shtarkov(self) -> float:
        """Each type is fitted exactly, and the sum over types is a convolution."""
        total = peaks = np.exp(saddle.log_peak(np.arange(self.trials + 1.0)))
        for _ in range(self.size - 1):
            total = np.convolve(total, peaks)[: self.trials + 1]
        return math.log(total[-1] / peaks[-1])


def thinned_types(size: int, trials: int, step: float) -> tuple[Floats, Floats]:
    """Counts (size, M) that sum to `trials`, and the log of how many types each stands for."""
    counts, logs = np.full((1, 1), float(trials)), np.zeros(1)
    for _ in range(size - 1):
        totals, index = np.unique(counts[-1], return_inverse=True)
        rules = [summation_rule(total, step) for total in totals]
        nodes, log_weights = np.hstack([rules[each] for each in index])
        sizes = np.array([rule.shape[1] for rule in rules])[index]
        counts, logs = counts.repeat(sizes, axis=1), logs.repeat(sizes) + log_weights
        counts = np.vstack([counts[:-1], nodes, counts[-1] - nodes])
    return counts, logs


def summation_rule(total: float, step: float) -> Floats:
    """Gauss's rule for a sum over 0, …, total: nodes and log weights, (2, n).

    Its nodes are `step` binomial deviations apart in the middle, and whole counts near the ends.
    The recurrence is that of the discrete Legendre polynomials, which allows a fractional total.
    """
    order = min(math.floor(total), math.ceil(math.pi * math.sqrt(total) / step)) + 1
    if order == total + 1:
        return np.stack([np.arange(total + 1), np.zeros(order)])
    j = np.arange(1.0, order)
    beside = j / 2 * np.sqrt(((total + 1) ** 2 - j**2) / (4 * j**2 - 1))
    nodes, vectors = scipy.linalg.eigh_tridiagonal(np.full(order, total / 2), beside)
    near = np.minimum(nodes, total - nodes)
    near = np.where(np.abs(near - np.round(near)) < WHOLE, np.round(near), near)
    near[[0, -1]] = 0
    return np.stack(
        [np.where(nodes < total / 2, near, total - near), np.log((total + 1) * vectors[0] ** 2)]
    )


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

        return Product.of(logs, [statistic[0]], fineness)
