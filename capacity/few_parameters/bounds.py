"""Both bounds for a prior over a region, and the error of the quadrature behind them."""

import numpy as np

from capacity.exchange.problem import Candidate, Guess, Problem, disagreement
from capacity.few_parameters.survey import survey
from channels.arrays import Floats
from channels.few_parameters.channel import CubeChannel
from channels.statistics.law import FLOOR

# Peaks lower than this share of the highest wait for a later round.
LOW = 0.03
# The quadrature's error is measured at the atoms and at this many of the peaks.
AUDITED = 2048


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

    rough = problem.costs is not None
    found = survey(curve, problem.channel.cells, lower - depth, slack, LOW, rough)
    return Candidate(*prior, lower, found._replace(upper=max(found.upper, float(own.max()))))


def quadrature_error(channel: CubeChannel, prior: Candidate | Guess) -> float:
    """What finer outcomes show of it, at the atoms and any peaks."""
    peaks = prior.survey.points if isinstance(prior, Candidate) else prior.atoms[:0]
    points = np.vstack([prior.atoms, peaks[:: 1 + len(peaks) // AUDITED]])
    return disagreement(channel, finer, prior, points) if (finer := channel.refined()) else 0
