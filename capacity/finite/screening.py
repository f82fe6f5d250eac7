"""Lengthened sweeps, which find the rows worth a Newton step and sometimes finish the job."""

import math

import numpy as np

from capacity.finite.problem import Problem, Trial
from capacity.finite.record import Record
from capacity.finite.steps import LEAST_LOG_WEIGHT, stride
from channels.arrays import Bools

# Sweeps go on while this many of them, which cost about one Newton step, halve the gap or rule out
# a fifth of the rows.
WINDOW = 4
GAP_CUT = 0.5
ROW_CUT = 0.8
# On more entries than this a Newton step costs many windows, and one without progress is forgiven.
WORTH_WAITING = 50_000
# On fewer, one sweep under budgets costs as much as a Newton step, and is a window by itself.
# A row is in play while its redundancy is within this many gaps of the information, or it holds
# this share of an even weight.
NEAR = 2.0
HEAVY = 0.1
# Copying the rows in play pays once they are this share of all.
WORTH_TAKING = 0.5


def in_play(trial: Trial) -> Bools:
    """The rows that may be in the support."""
    near = trial.charged >= trial.lower - NEAR * trial.gap
    heavy = trial.weights > HEAVY / len(near)
    if len(trial.multipliers):
        # A dear row has little weight, yet may be all that reaches its outcomes.
        untilted = trial.weights * np.exp(
            np.minimum(trial.redundancy - trial.charged, -LEAST_LOG_WEIGHT)
        )
        heavy |= untilted > HEAVY / len(near)
    return near | heavy


def narrow(problem: Problem, trial: Trial, kept: Bools) -> tuple[Problem, Trial]:
    """The problem on these rows, unless they cannot meet the budgets."""
    if kept.all():
        return problem, trial
    part = problem.take(np.flatnonzero(kept))
    weights = part.feasible(trial.weights[kept])
    return (problem, trial) if weights is None else (part, part.trial(weights, trial.multipliers))


def screen(problem: Problem, trial: Trial, record: Record, drop: bool) -> tuple[Problem, Trial]:
    """Sweep for as long as that beats Newton's method. If `drop`, leave rows behind on the way."""
    log_weights, length, playing = np.log(trial.weights), 1.0, len(problem.rows)
    best, gap, played, waited = trial, trial.gap, playing, 0
    while waited <= ((large := math.prod(problem.form.shape) > WORTH_WAITING) and drop):
        for _ in range(WINDOW if large or not len(trial.multipliers) else 1):
            if record.met(trial) or record.spent:
                return problem, best
            logs, multipliers = problem.sweep(log_weights, trial, length)
            swept = problem.trial(np.exp(logs), multipliers)
            record.add(problem, swept)
            moved, fallen = swept.weights - trial.weights, trial.redundancy - swept.redundancy
            length = stride(moved, logs - log_weights, fallen, swept.gap)
            log_weights, trial = logs, swept
            if trial.gap < best.gap:
                best = trial
        if drop:
            kept = in_play(best)
            playing = int(np.count_nonzero(kept))
            if playing <= WORTH_TAKING * len(kept):
                problem, best = narrow(problem, best, kept)
                trial, log_weights = best, np.log(best.weights)
                length = min(length, 1 / best.gap) if 0 < best.gap < 1 else 1.0
        waited += 1
        if best.gap <= GAP_CUT * gap or playing <= ROW_CUT * played:
            gap, played, waited = best.gap, playing, 0
    return problem, best
