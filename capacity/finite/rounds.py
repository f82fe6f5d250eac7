"""Solve on a working set, check every row, add those that exceed the bound, and repeat."""

from dataclasses import replace

import numpy as np

from capacity.finite.interior import at_rounding, descend
from capacity.finite.problem import Problem, Trial
from capacity.finite.record import Record
from capacity.finite.screening import NEAR, in_play, narrow, screen
from channels.arrays import EPSILON, TINY, Bools
from channels.forms.compressed import compress
from channels.forms.form import reaching

# A trial with a wider gap than this is no better a start for Newton steps than sweeps would find.
WARM_GAP = 1e-2
# The rows that alone reach an outcome share this part of the tolerance as their weight.
FAINT = 1e-4
# A round adds at most as many rows as the working set has, and this many more.
LEAST_GROWTH = 32
# A row that has had to come back this often stays, so that the rounds end.
RETURNS = 2
# So does one that was missed by under this many tolerances: it is a near tie.
TIED = 1e4
# Newton steps start on the rows in play alone if those are under this share of all.
WORTH_NARROWING = 0.85


def search(record: Record, trial: Trial, warm: bool, drop: bool, most_rank: float) -> None:
    """Work from a trial on every row until `record` has a prior that meets it, or is stuck.

    Rows are left behind only if `drop`. `most_rank` is for `compress`, and zero forbids that.
    """
    problem = whole = record.whole
    if not (warm and trial.gap < WARM_GAP):
        problem, trial = screen(whole, trial, record, drop)
    if drop and np.count_nonzero(kept := in_play(trial)) < WORTH_NARROWING * len(kept):
        problem, trial = narrow(problem, trial, kept)
    returns, cautious = np.zeros(len(whole.rows), dtype=int), False
    while True:
        pinned = returns >= RETURNS
        if drop and record.met(trial):
            problem, trial = narrow(problem, trial, in_play(trial) | pinned[problem.rows])
        if most_rank and not (cautious or record.met(trial)):
            form = compress(problem.form, trial.mixture, record.wanted(trial.lower), most_rank)
            problem, most_rank = replace(problem, form=form), most_rank * (form is not problem.form)
        problem, solved = descend(problem, trial, record, pinned if drop else None, cautious)
        trial = _widen(record, problem, solved)
        record.check(priced := trial if record.met(trial) else whole.reprice(trial))
        if record.met(priced) or record.spent or at_rounding(trial):
            return

        working = np.zeros(len(whole.rows), dtype=bool)
        working[problem.rows] = True
        exceeding = ~working & (trial.charged > solved.upper)
        stuck = not (record.met(solved) or at_rounding(solved)) or not exceeding.any()
        if stuck and cautious:
            return
        cautious |= stuck
        working |= _entering(trial, working)
        tied = trial.gap <= TIED * record.wanted(trial.lower)
        returns += (exceeding & working) * (RETURNS if tied else 1)
        problem, trial = _restart(record, trial, working, cautious)


def _restart(record: Record, trial: Trial, working: Bools, cautious: bool) -> tuple[Problem, Trial]:
    """The next round's problem, and a start on it."""
    whole = record.whole
    # Far from the optimum and already stuck once, the safest start has no memory.
    if cautious and not trial.gap < WARM_GAP and (centre := whole.centre()) is not None:
        return whole, whole.trial(centre, 0 * trial.multipliers)
    problem = whole if working.all() else whole.take(np.flatnonzero(working))
    # A little weight tames the redundancy of new rows with outcomes of their own.
    weights = trial.weights[working]
    seeded = problem.feasible(weights + FAINT * min(trial.gap, 1) / len(weights))
    trial = problem.trial(weights if seeded is None else seeded, trial.multipliers)
    return (problem, trial) if trial.gap < WARM_GAP else screen(problem, trial, record, drop=False)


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
