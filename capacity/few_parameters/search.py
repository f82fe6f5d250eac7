"""One round of the exchange method over a region: new atoms at the peaks, weighed, then moved."""

from dataclasses import dataclass, field

import numpy as np

from capacity.exchange.problem import Candidate, Guess, Problem, binding
from capacity.exchange.rounds import Search
from capacity.few_parameters.slide import alike, slide
from capacity.few_parameters.survey import survey
from capacity.finite import Infeasible, maximize
from channels.arrays import Floats
from channels.few_parameters.cells import net
from channels.few_parameters.channel import CubeChannel
from channels.statistics.law import FLOOR

# The first support's points are this many standard deviations apart, and a round's new ones this.
FIRST_SPACING = 1.4
NEW_SPACING = 0.8
# Peaks lower than this share of the highest wait for a later round.
LOW = 0.03
# Coarse outcome nodes bring the atoms this near to their peaks.
SKETCH = 3e-4
# Newton's method may go this many steps over the number of atoms without headway, within limits.
PATIENCE, LEAST_PATIENCE, MOST_PATIENCE = 1500, 6, 25
# So many rounds in a row without headway count against it too.
STALLED = 2
# A budget on the edge of feasibility walls off the points that spend more: each share of the cost's
# range is charged this much.
WALL = 1e8
# The quadrature's error is measured at the atoms and at this many of the peaks.
AUDITED = 2048


def first_support(channel: CubeChannel) -> Floats:
    """An even net over the region, laid on its corners first, then on its edges and faces."""
    points = channel.cells.probes[0]
    points = points[np.argsort(-np.sum((points == 0) | (points == 1), axis=1), kind="stable")]
    return points[net(channel.embed(points), channel.distance, FIRST_SPACING * channel.unit)[0]]


def assess(
    problem: Problem[CubeChannel],
    prior: Guess,
    slack: float,
    depth: float = 0,
    walls: Floats | None = None,
) -> Candidate:
    """Both bounds for a prior that meets its budgets, and the peaks to `depth` below the lower."""
    atoms, weights, multipliers = prior
    curve = problem.charged(atoms, weights, multipliers)
    own = curve(atoms)
    lower = float(weights @ (own + multipliers @ problem.spending(atoms)))
    if walls is not None:
        # The mixture misses outcomes that only walled-off points give, and no wall outweighs +∞.
        mixture = np.maximum(problem.channel.mixture(atoms, weights), np.exp(FLOOR))
        finite = problem.channel.divergence(np.log(mixture))

        def curve(points: Floats) -> Floats:
            spending = problem.spending(points)
            return finite(points) - multipliers @ spending - walls @ np.abs(spending)

    found = survey(curve, problem.channel.cells, lower - depth, slack, 0 if depth else LOW)
    return Candidate(*prior, lower, found._replace(upper=max(found.upper, float(own.max()))))


def quadrature_error(channel: CubeChannel, best: Candidate) -> float:
    """Twice the most that finer outcomes change the redundancy, at the atoms and the peaks."""
    if (finer := channel.refined()) is None:
        return 0.0
    peaks = best.survey.points
    points = np.vstack([best.atoms, peaks[:: 1 + len(peaks) // AUDITED]])
    coarse, fine = (each.redundancy(best.atoms, best.weights)(points) for each in (channel, finer))
    return 2 * float(np.abs(fine - coarse)[np.isfinite(coarse)].max())


@dataclass
class RegionSearch(Search):
    """The first support is that of `carried`, or else `first`. Every one includes `visited`.

    Moving the atoms closes the gap in two or three rounds. Among very many atoms it stops paying,
    and the rounds go on with the weights alone.
    """

    # Among hundreds of atoms the gap falls unevenly, and may rest for many rounds.
    patience = 16

    problem: Problem[CubeChannel]
    first: Floats
    visited: Floats
    carried: Guess | None = None
    failures: int = 0
    walls: Floats | None = field(default=None, init=False)

    def next_round(
        self, last: Candidate | None, accuracy: float, threshold: float, stalls: int
    ) -> Candidate:
        problem = self.problem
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
        return assess(problem, self.move(problem, prior, accuracy), 2 * accuracy, walls=self.walls)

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
        prior = self.move(coarse, self.weigh(coarse, self.first, np.zeros(0), accuracy), accuracy)
        self.failures = 0
        return prior

    def move(self, problem: Problem[CubeChannel], prior: Guess, accuracy: float) -> Guess:
        patience = int(np.clip(PATIENCE / len(prior.atoms), LEAST_PATIENCE, MOST_PATIENCE))
        if self.walls is not None or not (patience := patience // 4**self.failures):
            return prior
        start = prior._replace(multipliers=binding(problem, prior))
        terrain = slide(problem, start, 2 * accuracy, patience)
        if terrain.prior is start:
            self.failures += terrain.unrest > 2 * accuracy
            return prior
        if problem.costs is None:
            return terrain.prior
        try:
            return self.weigh(problem, terrain.prior.atoms, terrain.prior.weights, accuracy)
        except Infeasible:
            return prior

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
