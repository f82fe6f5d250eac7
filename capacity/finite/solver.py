"""The capacity of a finite channel: sweeps, then Newton steps on a working set of rows."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from capacity.finite.feasibility import Costs, admit, infeasible, price_out
from capacity.finite.problem import Budgeted, Problem, Trial
from capacity.finite.record import Record
from capacity.finite.rounds import search
from capacity.finite.threads import one_blas_thread
from capacity.results.solution import History
from channels.arrays import EPSILON, Floats, Ints, frozen
from channels.forms import Dense, Form
from channels.forms.resident import Resident
from channels.forms.subset import take

MAX_ITER = 1000
# The share of a dense channel's shorter side up to which a subspace is sought. That search runs on
# the host, and gives up where it has cost about as much as an exact step on the channel's device.
MOST_RANK: dict[type, float] = {Dense: 0.7, Resident: 0.04}


class Iterate(NamedTuple):
    """Normalized weights, each row's redundancy under them, and the bounds that follow.

    lower = p·D, and upper = max_i (D_i − multipliers·(g_i − b)) over the rows that are `allowed`:
    all of them, unless a budget on the edge of feasibility rules some out.
    """

    weights: Floats
    redundancy: Floats
    lower: float
    upper: float
    history: History
    converged: bool
    multipliers: Floats
    allowed: Ints
    mixture: Floats


def maximize(
    form: Form,
    tol: float | Callable[[float], float],
    max_iter: int = MAX_ITER,
    start: Floats | None = None,
    costs: Costs | None = None,
    *,
    exact_zeros: bool = False,
) -> Iterate:
    """Maximize I(p) = Σ p_i D_i until upper − lower ≤ tol, or return the best prior on the way.

    `tol` may be a function of the lower bound. Rows off the support get weight zero if the form is
    dense or `exact_zeros` is set, and tiny weights otherwise. Infeasible costs raise `Infeasible`.
    """
    inputs = form.shape[0]
    whole: Problem = Problem(form, np.arange(inputs))
    allowed = whole.rows
    with one_blas_thread, np.errstate(all="ignore"):
        if costs is not None:
            allowed, budgets, units, edges = admit(costs)
            part = form if len(allowed) == inputs else take(form, allowed)
            whole = Budgeted(part, np.arange(len(allowed)), budgets)

        first = _first_trial(whole, None if start is None else start[allowed], costs)
        most_rank = MOST_RANK.get(type(form), 0)
        with Record(whole, tol if callable(tol) else lambda _: tol, max_iter) as record:
            record.add(whole, first)
            search(record, first, start is not None, exact_zeros or most_rank > 0, most_rank)

        best = record.best
        weights, redundancy, multipliers = best.weights, best.redundancy, best.multipliers
        if len(allowed) < inputs:
            weights, redundancy = np.zeros(inputs), form.divergence(best.mixture)
            weights[allowed] = best.weights
        if costs is not None:
            multipliers = price_out(costs, edges, redundancy - best.upper, multipliers / units)
    record.bounds[-1] = best.lower, best.upper
    history = History(*frozen(record.bounds).T)
    bounds = best.lower, best.upper, history, record.met(best)
    return Iterate(weights, redundancy, *bounds, multipliers, allowed, best.mixture)


def _first_trial(whole: Problem, start: Floats | None, costs: Costs | None) -> Trial:
    weights = np.full(len(whole.rows), 1 / len(whole.rows))
    if start is not None and start.sum() > 0:
        weights = start / start.sum() + EPSILON * weights
    trial = whole.trial(weights / weights.sum(), np.zeros(0 if costs is None else len(costs.equal)))
    if costs is None:
        return trial
    # A sweep makes the prior feasible, and prices the budgets on the way.
    logs, multipliers = whole.sweep(np.log(trial.weights), trial, 1)
    if (feasible := whole.feasible(np.exp(logs))) is None and (feasible := whole.centre()) is None:
        raise infeasible(costs, np.arange(len(costs.budgets)))
    return whole.trial(feasible, multipliers)
