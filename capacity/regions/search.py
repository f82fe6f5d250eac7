"""One round of the exchange method over a region: new atoms at the peaks, weighed, then moved."""

from dataclasses import dataclass

import numpy as np

from capacity.continuous.exchange import Candidate, Problem
from capacity.continuous.optimum import Search
from capacity.continuous.polish import Guess
from capacity.finite import maximize
from capacity.regions.slide import alike, slide
from capacity.regions.survey import survey
from channels.arrays import Floats
from channels.regions.cells import net
from channels.regions.channel import CubeChannel

# The first support's points are this many standard deviations apart, and a round's new ones this.
FIRST_SPACING = 1.4
NEW_SPACING = 0.8
# Peaks lower than this share of the highest wait for a later round.
LOW = 0.03
PATIENCE, LEAST_PATIENCE, MOST_PATIENCE = 1500, 3, 25


def first_support(problem: Problem[CubeChannel]) -> Floats:
    """An even net over the region, laid on its corners first, then on its edges and faces."""
    channel = problem.channel
    points = channel.cells.probes[0]
    points = points[np.argsort(-np.sum((points == 0) | (points == 1), axis=1), kind="stable")]
    return points[net(channel.embed(points), channel.distance, FIRST_SPACING * channel.unit)[0]]


def assess(problem: Problem[CubeChannel], prior: Guess, slack: float) -> Candidate:
    """Both bounds for a prior that meets its budgets, the upper one to within about `slack`."""
    atoms, weights, multipliers = prior
    curve = problem.charged(atoms, weights, multipliers)
    own = curve(atoms)
    lower = float(weights @ (own + multipliers @ problem.spending(atoms)))
    found = survey(curve, problem.channel.cells, lower, slack, LOW)
    return Candidate(*prior, lower, found._replace(upper=max(found.upper, float(own.max()))))


@dataclass
class RegionSearch(Search):
    """`first` is the first round's support, and every later one includes `visited`."""

    problem: Problem[CubeChannel]
    first: Floats
    visited: Floats
    failures: int = 0

    def next_round(
        self, last: Candidate | None, accuracy: float, threshold: float, stalls: int
    ) -> Candidate:
        problem = self.problem
        if last is None:
            support, start = self.first, np.zeros(0)
        else:
            found = last.survey
            peaks = found.points[found.values > last.lower + max(threshold, LOW * last.gap)]
            spacing = NEW_SPACING * problem.channel.unit
            if len(peaks):
                peaks = peaks[net(*alike(problem, peaks, last.multipliers), spacing)[0]]
            support, start = np.vstack([last.atoms, peaks]), last.weights
        prior = self.weigh(support, start, accuracy)
        patience = int(np.clip(PATIENCE / len(prior.atoms), LEAST_PATIENCE, MOST_PATIENCE))
        if patience := patience >> 2 * self.failures:
            slid = slide(problem, prior, 2 * accuracy, patience).prior
            self.failures += slid is prior and last is not None
            prior = slid if problem.costs is None else self.weigh(*slid[:2], accuracy)
        return assess(problem, prior, accuracy)

    def weigh(self, support: Floats, start: Floats, accuracy: float) -> Guess:
        """The best weights on a support, whose first points start with these."""
        support = np.vstack([support, self.visited])
        costs = self.problem.costs(support) if self.problem.costs else None
        first = np.pad(start, (0, len(support) - len(start))) if len(start) else None
        best = maximize(
            self.problem.channel.at(support), accuracy, start=first, costs=costs, exact_zeros=True
        )
        return Guess(support[best.weights > 0], best.weights[best.weights > 0], best.multipliers)
