"""Laws and families whose outcome is a count.

Small counts are summed exactly. Large ones are smooth, so a trapezoid rule in the stabilized
coordinate takes over from them through a smooth window, and the nodes number √k rather than k.
"""

import math
from abc import abstractmethod
from collections.abc import Callable

import numpy as np
import scipy

from channels.arrays import Bools, Floats
from channels.families.family import Family
from channels.families.law import STEP, Lattice, Law
from channels.model import Rule

# The window's scale in places. Its spectrum is below rounding at the trapezoid rule's frequency.
WINDOW = 0.6
# The window runs from place 6, a count of 9, where it is already wide for the integers too.
HANDOVER_FROM = 6.0
HANDOVER_TO = HANDOVER_FROM + 12 * WINDOW
# A sum with a kink takes this many counts exactly; beyond, it differs from its integral by 1e-9.
EXACT_TERMS = 50_000
# Past this place float64 cannot hold a count to within its spread, and there is no rule.
LAST_PLACE = 1e12


def log_share(places: Floats, side: int) -> Floats:
    """The log of the window's share for the integers (side −1) or for the trapezoid rule (+1)."""
    middle = (HANDOVER_FROM + HANDOVER_TO) / 2
    return scipy.special.log_ndtr(side * math.sqrt(2) * (places - middle) / WINDOW)


class CountLaw(Law):
    """The law of a count. Its places start from zero, at 2√x."""

    ends = (0.0, math.inf)

    @abstractmethod
    def place(self, counts: Floats) -> Floats:
        """The stabilized coordinate of counts."""

    @abstractmethod
    def spacing(self, statistic: Floats) -> Floats:
        """Counts per unit of place."""

    @abstractmethod
    def log_peak(self, statistic: Floats) -> Floats:
        """The largest log probability that any θ gives each count."""

    def of_counts(self, counts: Floats) -> Floats:
        """Counts as a statistic."""
        return counts[None]

    @np.errstate(divide="ignore")
    def log_height(self, statistic: Floats) -> Floats:
        return self.log_peak(statistic) + np.log(self.spacing(statistic))

    def integers(self, first: float, last: float) -> Lattice:
        """The counts in a closed interval, each with its exact probability."""
        counts = np.arange(math.ceil(first), math.floor(last) + 1, dtype=np.float64)
        statistic = self.of_counts(counts)
        return Lattice(self.place(counts), statistic, self.log_peak(statistic))

    def count_at(self, place: float) -> float:
        return float(self.statistic(np.array(place))[0])

    def head(self) -> Lattice:
        """The small counts, with their share of the window."""
        places, statistic, log_weights = self.integers(0, self.count_at(HANDOVER_TO))
        return Lattice(places, statistic, log_weights + log_share(places, -1))

    def body(self, first: float, last: float, step: float) -> Lattice:
        """The trapezoid rule, with its share of the window."""
        places, statistic, log_weights = Law.lattice(self, max(first, HANDOVER_FROM), last, step)
        return Lattice(places, statistic, log_weights + log_share(places, 1))

    def lattice(self, first: float, last: float, step: float) -> Lattice:
        low, high = self.count_at(first), self.count_at(last)
        if high - low <= (last - first) / STEP + self.count_at(HANDOVER_TO):
            return self.integers(low, high)
        return self.blend(first, last, step)

    def blend(self, first: float, last: float, step: float) -> Lattice:
        return merge([self.head(), self.body(first, last, step)], first, last)

    def rule(self, theta: Floats) -> Rule:
        """Nodes of its own for each of the points (n,)."""
        first, last = self.reach(theta)
        first = np.maximum(first, HANDOVER_FROM)
        places = first[:, None] + STEP * np.arange(np.max(last - first, initial=0) / STEP + 1)
        # Rows shorter than the longest repeat their last node, at no weight.
        spare = places > np.maximum(last, first)[:, None]
        places = np.where(spare, first[:, None], places)
        statistic, head = self.statistic(places), self.head()
        body = self.log_height(statistic) + math.log(STEP) + log_share(places, 1)
        small = np.repeat(head.statistic[:, None], len(theta), axis=1)
        statistic = np.concatenate([small, statistic], axis=-1)
        log_weights = np.hstack(
            [np.tile(head.log_weights, (len(theta), 1)), np.where(spare, -np.inf, body)]
        )
        return Rule(statistic[0], log_weights - self.deviance(statistic, theta[:, None]))

    def total(self, deviance: Callable[[Floats, Floats], Floats], cuts: Floats) -> float:
        low, high = math.ceil(self.count_at(cuts[0])), math.floor(self.count_at(cuts[-1]))
        short = high - low < 2 * EXACT_TERMS
        inner = (high + 0.5,) * 2 if short else (low + EXACT_TERMS - 0.5, high - EXACT_TERMS + 0.5)
        exact = [self.integers(low, inner[0]), self.integers(inner[1], high)]
        result = sum(np.exp(weights - deviance(at, t)).sum() for at, t, weights in exact)
        if not short:
            ends = self.place(np.array(inner))
            result += super().total(deviance, np.unique(np.clip([*cuts, *ends], *ends)))
        return float(result)


def merge(parts: list[Lattice], first: float, last: float) -> Lattice:
    """The nodes of several lattices that lie between two places, in order."""
    places, statistic, log_weights = (np.concatenate(f, axis=-1) for f in zip(*parts, strict=True))
    order = np.argsort(places, kind="stable")
    order = order[(places[order] >= first) & (places[order] <= last)]
    return Lattice(places[order], statistic[:, order], log_weights[order])


class CountFamily(Family):
    """A family of counts. One observation is its own sufficient statistic."""

    @abstractmethod
    def single(self) -> CountLaw:
        """The law of one observation."""

    def argument(self, theta: Floats) -> Floats:
        """The parameter of `single` at each point, (n,)."""
        return theta[:, 0]

    @np.errstate(invalid="ignore", divide="ignore")
    def log_prob(self, x: Floats, theta: Floats) -> Floats:
        law = self.single()
        statistic = law.of_counts(x)
        result = law.log_peak(statistic) - law.deviance(statistic, self.argument(theta)[:, None])
        return np.where((statistic >= 0).all(axis=0) & ~np.isnan(result), result, -np.inf)

    @np.errstate(invalid="ignore", divide="ignore", over="ignore")
    def rule(self, theta: Floats) -> Rule:
        argument, law = self.argument(theta), self.single()
        finite = law.centre(argument) < LAST_PLACE
        nodes, log_weights = law.rule(np.where(finite, argument, 1.0))
        return Rule(np.where(finite[:, None], nodes, np.nan), log_weights)

    def support(self, theta: Floats) -> Floats:
        law = self.single()
        return np.tile([0, np.round(law.count_at(law.ends[1]))], (len(theta), 1))

    def admits(self, x: Floats) -> Bools:
        return np.isfinite(x) & (x == np.round(x))
