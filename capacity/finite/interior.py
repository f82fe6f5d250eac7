"""Newton steps on one problem until its gap is closed, leaving behind the rows that go idle."""

import math

import numpy as np

from capacity.finite.problem import Problem, State, Trial
from capacity.finite.record import Record
from capacity.finite.steps import RIDGE, Point, evaluate
from channels.arrays import EPSILON, Bools

# Steps allowed without halving the gap: bold ones, cautious ones, and any at the level of rounding.
PATIENCE = 8
CAUTIOUS_PATIENCE = 25
ROUNDING_PATIENCE = 2
ROUNDING_LEVEL = 32 * EPSILON
# After a failed factorization the ridge grows tenfold, up to this.
MOST_RIDGE = 1e-6
# A row is idle once its slack is this many gaps, and steadier than its weight by this factor.
IDLE = 10.0
STEADIER = 2.0
# Before the end, idle rows are left behind only when they are this share of all.
WORTH_LEAVING = 0.5


def descend(
    problem: Problem, trial: Trial, record: Record, pinned: Bools | None, cautious: bool = False
) -> tuple[Problem, Trial]:
    """The best trial found, and the problem that it belongs to.

    Rows of the whole channel that are not `pinned` may be left behind; with None, none are.
    """
    best = problem, trial
    if record.met(trial):
        return best
    state, ridge = problem.enter(trial), RIDGE
    milestone, waited = np.inf, 0
    while not record.spent and ridge <= MOST_RIDGE:
        moved = problem.step(state, ridge, cautious)
        if moved is None or not math.isfinite((trial := _judge(problem, moved)).gap):
            ridge *= 10
            continue
        record.add(problem, trial)
        before, state, met = state.point, moved, record.met(trial)
        if met or trial.gap < best[1].gap:
            best = problem, trial

        if pinned is not None and (met or not cautious):
            idle = _idle(before, state.point, trial.gap, met)
            if idle is not None and (idle := idle & ~pinned[problem.rows]).any():
                problem, state = _leave(problem, state, idle)
                milestone = np.inf
                if met := record.met(trial := _judge(problem, state)):
                    best = problem, trial
        if met:
            break

        milestone, waited = (trial.gap, 0) if trial.gap < milestone / 2 else (milestone, waited + 1)
        patience = CAUTIOUS_PATIENCE if cautious else PATIENCE
        if waited >= (ROUNDING_PATIENCE if at_rounding(best[1]) else patience):
            break
    return best


def at_rounding(trial: Trial) -> bool:
    """Whether the gap is as small as the rounding errors in the redundancies."""
    return trial.gap <= ROUNDING_LEVEL * (1 + math.log(len(trial.mixture)))


def _judge(problem: Problem, state: State) -> Trial:
    return problem.judge(*state.point[:3], state.multipliers)


def _idle(before: Point, after: Point, gap: float, met: bool) -> Bools | None:
    """The rows to leave behind, or None where they are too few to be worth it."""
    short = after.slack > IDLE * max(gap, after.weights.dot(after.slack), RIDGE)
    if np.count_nonzero(short) <= (enough := 0 if met else WORTH_LEAVING * len(short)):
        return None
    # A step shrinks p·z. On the support it is the slack that gives way, and off it the weight.
    steadiness = (after.slack / before.slack) / (after.weights / before.weights)
    if met:
        idle = short & ((steadiness > 1 / STEADIER) | (after.slack > IDLE * after.weights))
    else:
        idle = short & (steadiness > STEADIER)
    return idle if np.count_nonzero(idle) > enough else None


def _leave(problem: Problem, state: State, idle: Bools) -> tuple[Problem, State]:
    kept = np.flatnonzero(~idle)
    part, point = problem.take(kept), state.point
    if (weights := part.feasible(point.weights[kept])) is None:
        return problem, state
    return part, state._replace(point=evaluate(part.form, weights, point.slack[kept], point.level))
