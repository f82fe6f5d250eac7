"""From sampled estimates to the Solution that a caller gets."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from capacity.request import Request
from capacity.results.atoms import AtomicPrior
from capacity.results.solution import Errors, History, NotConverged, Solution
from channels.arrays import Floats, frozen
from channels.sampled.estimates import Estimate


def concluded(
    request: Request,
    route: str,
    found: Estimate,
    bounds: tuple[float, float, Errors],
    prior: AtomicPrior,
    redundancy: Callable[[ArrayLike], Any],
    multipliers: Floats,
    tol: float,
    shortfall: str | None,
    earlier: Sequence[float] = (),
) -> Solution:
    """The solution, which is raised if its error is above `tol` or the fit has a `shortfall`.

    `earlier` is the information after each round but the last.
    """
    (lower, upper, errors), error = bounds, found.standard_error
    if error > tol:
        shortfall = (
            f"the standard error is {error:.2g} nats, and reaching tol={tol:.3g} takes "
            f"{(error / tol) ** 2:.2g} times more data sets. Raise tol"
        )
    solution = Solution(
        lower=lower,
        upper=upper,
        estimate=found.value,
        standard_error=error,
        prior=prior,
        guarantee="search" if route == "search" else "statistical",
        converged=not shortfall,
        history=History(frozen([*earlier, lower]), frozen([np.inf] * len(earlier) + [upper])),
        errors=errors,
        route=route,
        redundancy=redundancy,
        k=request.k,
        model=request.model,
        multipliers=tuple(multipliers.tolist()),
        notes=getattr(request.model, "notes", ()),
    )
    if shortfall:
        raise NotConverged(
            f"The {route} route fell short: {shortfall}. The exception's `solution` holds the "
            "best result.",
            solution,
        )
    return solution
