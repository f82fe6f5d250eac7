"""From a user's matrix to a Solution."""

from typing import Any

import numpy as np

from capacity.finite.interior import MAX_ITER, maximize
from capacity.results.atoms import AtomicPrior
from capacity.results.solution import Errors, NotConverged, Solution
from channels.forms import read_matrix


def solve_matrix(
    matrix: Any,
    *,
    tol: float | None = None,
    max_iter: int | None = None,
    constraints: Any = (),
    start: Any = None,
) -> Solution:
    """Maximize the mutual information over the weights of a matrix's rows."""
    if constraints:
        raise NotImplementedError
    form = read_matrix(matrix).form
    best = maximize(form, tol or 1e-9, max_iter or MAX_ITER, start)
    solution = Solution(
        lower=best.lower,
        upper=best.upper,
        prior=AtomicPrior(np.arange(form.shape[0]), best.weights, False),
        guarantee="finite",
        converged=best.converged,
        history=best.history,
        errors=Errors(best.upper - best.lower),
        route="matrix",
        redundancy=best.redundancy.take,
    )
    if not best.converged:
        raise NotConverged("The solver stopped short.", solution)
    return solution
