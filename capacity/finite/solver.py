"""The capacity of a finite channel: sweeps, then Newton steps on a working set of rows."""

import math
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from capacity.finite.feasibility import Costs, admit, infeasible, price_out
from capacity.finite.interior import at_rounding, descend
from capacity.finite.problem import Budgeted, Problem, Trial
from capacity.finite.record import Record
from capacity.finite.screening import NEAR, in_play, narrow, screen
from capacity.finite.threads import one_blas_thread
from capacity.progress import progress
from capacity.results.solution import History
from channels.arrays import EPSILON, Bools, Floats, Ints, frozen
from channels.forms import Dense, Form
from channels.forms.compressed import compress
from channels.forms.form import TINY, reaching
from channels.forms.resident import Resident
from channels.forms.subset import take

MAX_ITER = 1000
# A row that alone reaches an outcome gets its part of this share of the tolerance as its weight.
FAINT = 1e-4
# Below this many entries a solve is over before a progress bar could be built.
LONG_WORK = 1 << 22
# A round adds at most as many rows as the working set has, and this many more.
LEAST_GROWTH = 32
# A start with a wider gap than this is no better than what sweeps find.
WARM_GAP = 1e-2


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
    edges: list[Floats] = []
    if costs is not None:
        allowed, budgets, edges = admit(costs)
        part = form if len(allowed) == inputs else take(form, allowed)
        whole = Budgeted(part, np.arange(len(allowed)), budgets)

    with ExitStack() as stack, np.errstate(all="ignore"):
        stack.enter_context(one_blas_thread)
        long = math.prod(form.shape) >= LONG_WORK
        bar = stack.enter_context(progress(None, "Solving")) if long else None
        record = Record(whole, tol if callable(tol) else lambda _: tol, max_iter, bar)
        first = _first_trial(whole, None if start is None else start[allowed], costs)
        record.add(whole, first)
        warm = start is not None and first.gap < WARM_GAP
        dense = isinstance(form, Dense | Resident)
        _search(record, first, warm, dense, drop=dense or exact_zeros)

        best = record.best
        weights, redundancy, multipliers = best.weights, best.redundancy, best.multipliers
        if costs is not None and edges:
            weights, redundancy = np.zeros(inputs), form.divergence(best.mixture)
            weights[allowed] = best.weights
            multipliers = price_out(costs, edges, redundancy - best.upper, multipliers)
    record.bounds[-1] = best.lower, best.upper
    history = History(*frozen(record.bounds).T)
    bounds = best.lower, best.upper, history, record.met(best)
    return Iterate(weights, redundancy, *bounds, multipliers, allowed, best.mixture)


def _first_trial(whole: Problem, start: Floats | None, costs: Costs | None) -> Trial:
    weights = np.full(len(whole.rows), 1 / len(whole.rows))
    if start is not None and start.sum() > 0:
        weights = start / start.sum() + EPSILON * weights
    if costs is None:
        return whole.trial(weights / weights.sum(), np.zeros(0))
    if (feasible := whole.feasible(weights)) is None and (feasible := whole.centre()) is None:
        raise infeasible(costs, np.arange(len(costs.budgets)))
    trial = whole.trial(feasible, np.zeros(len(costs.budgets)))
    return whole.judge(*trial[:3], whole.sweep(np.log(feasible), trial, 1)[1])


def _search(record: Record, trial: Trial, warm: bool, dense: bool, drop: bool) -> None:
    """Solve on a working set, check every row, add those that exceed the bound, and repeat."""
    problem = whole = record.whole
    if not warm:
        problem, trial = screen(whole, trial, record, drop)
    pinned = np.zeros(len(whole.rows), dtype=bool) if drop else None
    if drop:
        problem, trial = narrow(problem, trial, in_play(trial))
    returned, cautious = np.zeros(len(whole.rows), dtype=bool), False
    while True:
        if dense and not (cautious or record.met(trial)):
            form = compress(problem.form, trial.mixture, record.wanted(trial.lower))
            problem, dense = replace(problem, form=form), form is not problem.form
        problem, solved = descend(problem, trial, record, pinned, cautious)
        trial = _widen(record, problem, solved)
        record.check(priced := trial if record.met(trial) else whole.reprice(trial))
        if record.met(priced) or record.spent or at_rounding(trial):
            return
        working = np.zeros(len(whole.rows), dtype=bool)
        working[problem.rows] = True
        exceeding = ~working & (trial.charged > solved.upper)
        if not (record.met(solved) or at_rounding(solved)) or not exceeding.any():
            if cautious:
                return
            cautious = True
        if cautious and not trial.gap < WARM_GAP and (centre := whole.centre()) is not None:
            problem, trial = whole, whole.trial(centre, 0 * trial.multipliers)
            continue
        if pinned is not None:
            working |= _entering(trial, working)
            # A row that has to come back a second time stays, so that the rounds end.
            pinned |= exceeding & working & returned
            returned |= exceeding & working
            problem = whole if working.all() else whole.take(np.flatnonzero(working))
            # A little weight tames the redundancy of new rows with outcomes of their own.
            seeded = trial.weights[working] + FAINT * min(trial.gap, 1) / len(problem.rows)
            weights = problem.feasible(seeded)
            weights = trial.weights[working] if weights is None else weights
            trial = problem.trial(weights, trial.multipliers)
        if not trial.gap < WARM_GAP:
            problem, trial = screen(problem, trial, record, drop=False)


def _entering(trial: Trial, working: Bools) -> Bools:
    """The rows outside the working set that come nearest to the bound, or pass it."""
    charged = np.where(working, -np.inf, trial.charged)
    most = min(int(working.sum()) + LEAST_GROWTH, len(charged))
    return charged >= max(np.partition(charged, -most)[-most], trial.lower - NEAR * trial.gap)


def _widen(record: Record, problem: Problem, trial: Trial) -> Trial:
    """The same prior as a trial on every row."""
    whole = record.whole
    if len(problem.rows) == len(whole.rows):
        return trial
    weights = np.zeros(len(whole.rows))
    weights[problem.rows] = trial.weights
    mixture = trial.mixture
    if mixture.min() < TINY:
        unreached = problem.form.mix(np.ones(len(problem.rows))) == 0
        if (alone := reaching(whole.form, unreached)).any():
            prices = 1 + whole.dearness(weights)[alone]
            faint = weights.copy()
            faint[alone] = FAINT * max(record.wanted(trial.lower), EPSILON) / alone.sum() / prices
            if (feasible := whole.feasible(faint)) is not None:
                return whole.trial(feasible, trial.multipliers)
    return whole.judge(weights, mixture, whole.form.divergence(mixture), trial.multipliers)
