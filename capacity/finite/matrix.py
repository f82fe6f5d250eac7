"""From a user's matrix to a Solution."""

from typing import Any

import numpy as np

from capacity.finite.certificate import budget_rounding, is_resolved, rounding
from capacity.finite.rows import RowRedundancy, read_costs, read_start
from capacity.finite.solver import MAX_ITER, Iterate, maximize
from capacity.finite.threads import one_blas_thread
from capacity.results.atoms import AtomicPrior
from capacity.results.solution import Errors, History, Solution, delivered
from channels.arguments import count, positive
from channels.arrays import frozen
from channels.backends import Array, comparisons
from channels.forms import read_matrix
from channels.forms.reading import Reading

DEFAULT_TOL = 1e-9
# A weak channel is solved until the gap is this share of its capacity, or this many allowances for
# rounding: two to widen the bounds, and one for the solver.
RELATIVE_TOL = 1e-7
ROUNDING_GAPS = 3


def solver_gap(lower: Array, tol: float | None, allowance: float) -> Array:
    """The gap to reach, so that the bounds are within tolerance once widened for rounding."""
    larger, smaller = comparisons(lower)
    if tol is None:
        tol = smaller(larger(RELATIVE_TOL * lower, ROUNDING_GAPS * allowance), DEFAULT_TOL)
    return tol - 2.01 * allowance


def solve_matrix(
    matrix: Any,
    *,
    tol: float | None = None,
    max_iter: int | None = None,
    constraints: Any = (),
    start: Any = None,
) -> Solution:
    """Maximize I(p) = Σ_ij p_i W_ij log(W_ij / (pW)_j) over the priors p that meet the constraints.

    `start` is a guess at the weights, such as those of a nearby problem.
    """
    tol = None if tol is None else positive("tol", tol)
    max_iter = MAX_ITER if max_iter is None else count("max_iter", max_iter)
    with one_blas_thread:
        reading = read_matrix(matrix)
        form, costs = reading.form, read_costs(constraints, reading)
        allowance = rounding(form.shape)
        # Half of the gap is kept for the rounding of the budgets.
        share = 1 if costs is None else 0.5
        best = maximize(
            form,
            lambda lower: share * solver_gap(lower, tol, allowance),
            max_iter,
            read_start(start, reading),
            costs,
            exact_zeros=True,
        )
        with np.errstate(all="ignore"):
            resolved = best.converged and is_resolved(form, best, costs)
    allowance += budget_rounding(best, costs)
    # A weak channel's further digits are sought, but only the default gap is promised.
    return conclude(reading, best, allowance, tol or DEFAULT_TOL, max_iter, resolved)


def conclude(
    reading: Reading, best: Iterate, allowance: float, tol: float, max_iter: int, resolved: bool
) -> Solution:
    """The Solution, with its bounds widened by `allowance`; raised in NotConverged if short."""
    lowers = np.maximum(best.history.lower - allowance, 0)
    uppers = np.maximum(best.history.upper, 0) + allowance
    lower, upper = float(lowers[-1]), float(uppers[-1])
    unsolved = min(max(best.upper - best.lower, 0.0), upper - lower)
    atoms = np.arange(len(best.weights)) if reading.labels is None else reading.labels
    solution = Solution(
        lower=lower,
        upper=upper,
        prior=AtomicPrior(atoms, best.weights, resolved),
        guarantee="finite",
        converged=upper - lower <= tol,
        history=History(frozen(lowers), frozen(uppers)),
        errors=Errors(solver=unsolved, rounding=upper - lower - unsolved),
        route="matrix",
        redundancy=RowRedundancy(frozen(np.maximum(best.redundancy, 0)), reading.labels),
        multipliers=tuple(best.multipliers.tolist()),
        notes=reading.notes,
    )
    if len(lowers) > max_iter and tol > 2 * allowance:
        return delivered(solution, tol, f"max_iter={max_iter} was reached. Raise max_iter or tol")
    stalled = f"rounding, about {2 * allowance:.1g} nats here, stalled the solver. Raise tol"
    return delivered(solution, tol, stalled)
