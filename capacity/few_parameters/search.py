"""One round of the exchange method over a region: new atoms at the peaks, weighed, then moved."""

from dataclasses import dataclass, field

import numpy as np

from capacity.exchange.problem import Candidate, Guess, Problem, binding
from capacity.exchange.rounds import Search
from capacity.few_parameters.bounds import LOW, assess
from capacity.few_parameters.polish import MOST_ATOMS, Polished, polish
from capacity.few_parameters.slide import PATIENCE, alike, slide
from capacity.finite import Infeasible, maximize
from channels.arrays import Floats
from channels.few_parameters.cells import net
from channels.few_parameters.channel import CubeChannel

# The first support's points are this many standard deviations apart, and a round's new ones this.
FIRST_SPACING = 1.4
NEW_SPACING = 1.0
# Coarse outcome nodes bring the atoms this near to their peaks.
SKETCH = 3e-4
# After so many rounds in a row without headway, Newton's method is trusted less.
STALLED = 2
# A budget on the edge of feasibility walls off the points that spend more: each share of the cost's
# range is charged this much.
WALL = 1e8


def first_support(channel: CubeChannel) -> Floats:
    """An even net over the region, laid on its corners first, then on its edges and faces."""
    points = channel.cells.probes[0]
    points = points[np.argsort(-np.sum((points == 0) | (points == 1), axis=1), kind="stable")]
    return points[net(channel.embed(points), channel.distance, FIRST_SPACING * channel.unit)[0]]


@dataclass
class RegionSearch(Search):
    """The first support is that of `carried`, or else `first`. Every one includes `visited`.

    Moving the atoms closes the gap in two or three rounds. Where it fails, as at a kink, the rounds
    go on with the weights alone.
    """

    # Among hundreds of atoms the gap falls unevenly, and may rest for many rounds.
    patience = 16

    problem: Problem[CubeChannel]
    first: Floats
    visited: Floats
    carried: Guess | None = None
    failures: int = 0
    walls: Floats | None = field(default=None, init=False)
    polished: Polished | None = field(default=None, init=False)

    def next_round(
        self, last: Candidate | None, accuracy: float, goal: float, stalls: int
    ) -> Candidate:
        problem, threshold = self.problem, max(goal / 2, 2 * accuracy)
        self.failures += stalls >= STALLED
        if last is None:
            prior = self.sketch(accuracy)
        else:
            found = last.survey
            peaks = found.points[
                found.values > last.lower + max(threshold / 3, LOW * min(last.gap, 1))
            ]
            if len(peaks):
                spacing = NEW_SPACING * problem.channel.unit
                peaks = peaks[net(*alike(problem, peaks, last.multipliers), spacing)[0]]
            prior = self.weigh(problem, np.vstack([last.atoms, peaks]), last.weights, accuracy)
        # With few atoms, Newton steps cost less than the surveys that they save.
        few = len(prior.atoms) <= MOST_ATOMS
        prior, calm = self.move(problem, prior, goal / 8 if few else accuracy)
        if calm and stalls < STALLED and (polished := polish(problem, prior, goal)):
            self.polished = polished
            return polished.best
        return assess(problem, prior, 2 * accuracy, walls=self.walls)

    def sketch(self, accuracy: float) -> Guess:
        """A prior on the first support, which coarse outcome nodes are enough to shape."""
        problem, coarse = self.problem, self.problem._replace(channel=self.problem.channel.coarse)
        if self.carried is not None:
            # A new budget may be out of reach of the old atoms.
            others = self.first[: len(self.first) * (problem.costs is not None)]
            support = np.vstack([self.carried.atoms, others])
            return self.weigh(problem, support, self.carried.weights, accuracy)
        if coarse.channel is problem.channel:
            return self.weigh(problem, self.first, np.zeros(0), accuracy)
        accuracy = max(accuracy, SKETCH * problem.channel.unit**2)
        prior, _ = self.move(
            coarse, self.weigh(coarse, self.first, np.zeros(0), accuracy), accuracy
        )
        self.failures = 0
        return prior

    def move(
        self, problem: Problem[CubeChannel], prior: Guess, accuracy: float
    ) -> tuple[Guess, bool]:
        """The prior after Newton's method, and whether that reached the accuracy."""
        if self.walls is not None or not (patience := PATIENCE // 2**self.failures):
            return prior, False
        start = prior._replace(multipliers=binding(problem, prior))
        terrain = slide(problem, start, 2 * accuracy, patience)
        calm = terrain.unrest <= 2 * accuracy
        if terrain.prior is start:
            self.failures += not calm
            return prior, calm
        if problem.costs is None:
            return terrain.prior, calm
        try:
            return self.weigh(problem, terrain.prior.atoms, terrain.prior.weights, accuracy), calm
        except Infeasible:
            return prior, False

    def weigh(
        self, problem: Problem[CubeChannel], support: Floats, start: Floats, accuracy: float
    ) -> Guess:
        """The best weights on a support, whose first points start with these."""
        support = np.vstack([support, self.visited])
        costs = problem.costs(support) if problem.costs else None
        first = np.pad(start, (0, len(support) - len(start))) if len(start) else None
        form = problem.channel.at(support)
        # Where atoms no longer move, to drop the idle ones opens the gaps that they had closed.
        best = maximize(form, accuracy, start=first, costs=costs, exact_zeros=not self.failures)
        if len(best.allowed) < len(support):
            spending = np.abs(problem.spending(support))
            sizes = spending.max(axis=1)
            self.walls = WALL * (spending[:, best.allowed].max(axis=1) < sizes / WALL) / sizes
        return Guess(support[best.weights > 0], best.weights[best.weights > 0], best.multipliers)
