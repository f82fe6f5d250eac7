"""What the exchange method works on: a channel with budgets, and priors with their bounds."""

from collections.abc import Callable
from typing import Generic, NamedTuple, Protocol, TypeAlias, TypeVar

import numpy as np

from capacity.finite import Costs
from capacity.finite.budgets import MET
from channels.arrays import Floats

Curve: TypeAlias = Callable[[Floats], Floats]

# A budget binds if less than this share of the spending is left unspent.
BINDING = 1e-4
# A peak that stands clear of the floor is only measured to this share of its height.
ROUGH = 0.1
# Stands in for an infinite divergence, so that differences stay finite.
HUGE = 1e3


class AnyChannel(Protocol):
    """What a channel over a line and one over a region have in common."""

    route: str
    truncation: float
    rounding: float

    def redundancy(self, atoms: Floats, weights: Floats) -> Curve: ...


Over = TypeVar("Over", bound=AnyChannel, covariant=True)


class Problem(NamedTuple, Generic[Over]):
    """A channel, and the budgets that a prior on any set of its inputs must meet."""

    channel: Over
    costs: Callable[[Floats], Costs] | None = None

    def spending(self, theta: Floats) -> Floats:
        """Each cost less its budget, (c, n)."""
        if self.costs is None:
            return np.zeros((0, len(theta)))
        values, budgets, _ = self.costs(theta)
        return values - budgets[:, None]

    def charged(self, atoms: Floats, weights: Floats, multipliers: Floats) -> Curve:
        """The redundancy less the price of spending. Its maximum bounds the capacity."""
        curve = self.channel.redundancy(atoms, weights)
        return lambda theta: curve(theta) - multipliers @ self.spending(theta)


class Guess(NamedTuple):
    """Where Newton's method starts. A budget that does not bind has multiplier zero."""

    atoms: Floats
    weights: Floats
    multipliers: Floats


class Survey(NamedTuple):
    """A curve's values at some points, its peaks among them, and a bound on it everywhere."""

    points: Floats
    values: Floats
    upper: float


class Candidate(NamedTuple):
    """A prior, the information that it achieves, and its charged redundancy over the range."""

    atoms: Floats
    weights: Floats
    multipliers: Floats
    lower: float
    survey: Survey

    @property
    def gap(self) -> float:
        return self.survey.upper - self.lower


def disagreement(
    channel: AnyChannel, finer: AnyChannel, prior: Candidate | Guess, points: Floats
) -> float:
    """Twice the most that finer outcomes change a prior's redundancy at these points."""
    coarse, fine = (own.redundancy(prior.atoms, prior.weights)(points) for own in (channel, finer))
    return 2 * float(np.abs(fine - coarse)[np.isfinite(coarse)].max(initial=0))


def binding(problem: Problem[AnyChannel], prior: Candidate | Guess) -> Floats:
    """The multipliers, with zero for the budgets that are not spent."""
    spending = problem.spending(prior.atoms)
    spent = -spending @ prior.weights < BINDING * np.abs(spending) @ prior.weights
    return np.where(spent, prior.multipliers, 0)


def is_feasible(problem: Problem[AnyChannel], prior: Candidate | Guess) -> bool:
    """Whether the prior meets its budgets, with no negative price on an inequality."""
    if problem.costs is None:
        return True
    values, budgets, equal = problem.costs(prior.atoms)
    over, rounding = values @ prior.weights - budgets, MET * np.abs(values) @ prior.weights
    return bool(
        ((over <= rounding) & np.where(equal, over >= -rounding, prior.multipliers >= 0)).all()
    )
