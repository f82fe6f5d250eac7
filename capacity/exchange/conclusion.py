"""How a tolerance is shared between the sources of error, and the Solution that carries them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from capacity.exchange.problem import AnyChannel
from capacity.exchange.rounds import Optimum
from capacity.request import Request
from capacity.results.atoms import AtomicPrior
from capacity.results.solution import Errors, History, Solution, delivered
from channels.arrays import Floats, frozen, scalar_or_array
from channels.space import Space

# The part of the tolerance that each bound may lose to quadrature, and the solver's part.
QUADRATURE_SHARE = 0.1
SOLVER_SHARE = 0.75


class Goals(NamedTuple):
    """The errors allowed, as functions of the lower bound, since a weak channel is held to less."""

    request: Request
    channel: AnyChannel
    default: float

    def gap(self, lower: float) -> float:
        fixed = self.channel.rounding + self.channel.truncation
        return self.request.gap(self.default, lower, 6 * fixed)

    def solver(self, lower: float) -> float:
        fixed = self.channel.rounding + self.channel.truncation
        return max(SOLVER_SHARE * (self.gap(lower) - 2 * fixed), self.channel.rounding)

    def quadrature(self, lower: float) -> float:
        return QUADRATURE_SHARE * self.gap(lower)


@dataclass(frozen=True, eq=False)
class Redundancy:
    """θ ↦ KL(p(Tᵏ | θ) ‖ a prior's mixture). `route` builds the channel when first asked."""

    space: Space
    route: Callable[[], Any]
    atoms: Floats
    weights: Floats

    @cached_property
    def _curve(self) -> Callable[[Floats], Floats]:
        return self.route().redundancy(self.atoms, self.weights)

    def __call__(self, theta: ArrayLike) -> Any:
        points, shape = self.space.points(theta)
        values = self._curve(points[:, 0] if self.space.dimension == 1 else points)
        return scalar_or_array(np.maximum(values, 0), shape)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.space, self.route, self.atoms, self.weights)


def conclude(
    goals: Goals,
    route: Callable[[], Any],
    theta: Floats,
    optimum: Optimum,
    quadrature: float,
    full: bool = False,
) -> Solution:
    """The Solution, with its bounds widened by every error of their evaluation.

    A support is `full` if it leaves little room for another round.
    """
    (request, channel, default), (best, bounds, resolved) = goals, optimum
    margins = np.array([quadrature, channel.truncation, channel.rounding])
    lowers, uppers = np.array([*bounds[:-1], (best.lower, best.survey.upper)]).T
    lowers, uppers = np.maximum(lowers - margins.sum(), 0), np.maximum(uppers, 0) + margins.sum()
    gap, tol = float(uppers[-1] - lowers[-1]), request.tol or default
    unsolved = min(max(best.gap, 0), gap)
    order = np.lexsort(theta.reshape(len(theta), -1).T[::-1])
    prior = AtomicPrior(theta[order], best.weights[order], resolved)
    solution = Solution(
        lower=float(lowers[-1]),
        upper=float(uppers[-1]),
        prior=prior,
        guarantee="smooth",
        converged=gap <= tol,
        history=History(frozen(lowers), frozen(uppers)),
        errors=Errors(
            unsolved, *(margins / margins.sum() * np.nan_to_num(gap - unsolved)).tolist()
        ),
        route=channel.route,
        redundancy=Redundancy(request.model.space, route, prior.atoms, prior.weights),
        k=request.k,
        model=request.model,
        multipliers=tuple(best.multipliers.tolist()),
    )
    if len(bounds) == request.max_iter:
        cause = f"max_iter={request.max_iter} rounds were used. Raise max_iter or tol"
    elif quadrature > tol / 4:
        cause = f"the quadrature over outcomes stays off by {quadrature:.1g}. Raise tol"
    elif channel.truncation > tol / 4:
        cause = "some of the mass lies where float64 cannot tell outcomes apart. Raise tol"
    elif full:
        cause = f"it needs far more than {len(theta)} atoms. Raise tol, or narrow the range"
    else:
        cause = "further rounds no longer narrow it. Raise tol"
    return delivered(solution, tol, cause)
