"""A channel on some of its rows, with or without budgets, and a solver's moves on it."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from capacity.finite import steps
from capacity.finite.budgets import Budgets, solve_small
from capacity.finite.steps import LEAST_LOG_WEIGHT, RIDGE, Point
from channels.arrays import Floats, Ints
from channels.forms.subset import take

NONE = np.zeros(0)


class Trial(NamedTuple):
    """A feasible prior on a problem's rows, with the bounds that it gives on that problem.

    `charged` is the redundancy less what the multipliers charge for the row's spending.
    """

    weights: Floats
    mixture: Floats
    redundancy: Floats
    multipliers: Floats
    charged: Floats
    lower: float
    upper: float

    @property
    def gap(self) -> float:
        return self.upper - self.lower


class State(NamedTuple):
    """An interior point, with a multiplier for each budget and what each inequality has spare."""

    point: Point
    multipliers: Floats = NONE
    spare: Floats = NONE


@dataclass(frozen=True)
class Problem:
    """Maximize the information over the weights of `form`, which is `rows` of the whole channel."""

    form: Any
    rows: Ints

    def take(self, kept: Ints) -> Self:
        return replace(self, form=take(self.form, kept), rows=self.rows[kept])

    def feasible(self, weights: Floats) -> Floats | None:
        """The nearest normalized weights that meet the budgets, if any do."""
        return weights / weights.sum()

    def charge(self, redundancy: Floats, multipliers: Floats) -> Floats:
        return redundancy

    def trial(self, weights: Floats, multipliers: Floats) -> Trial:
        mixture = self.form.mix(weights)
        return self.judge(weights, mixture, self.form.divergence(mixture), multipliers)

    def judge(
        self, weights: Floats, mixture: Floats, redundancy: Floats, multipliers: Floats
    ) -> Trial:
        charged = self.charge(redundancy, multipliers)
        lower, upper = float(weights @ redundancy), float(charged.max())
        if upper == np.inf:
            lower = float(weights @ np.where(weights > 0, redundancy, 0))
        return Trial(weights, mixture, redundancy, multipliers, charged, lower, upper)

    def sweep(self, log_weights: Floats, trial: Trial, stride: float) -> tuple[Floats, Floats]:
        """The log weights and multipliers after a sweep that stands for `stride` plain ones."""
        return steps.sweep(log_weights, stride * trial.redundancy), NONE

    def enter(self, trial: Trial) -> State:
        return State(steps.evaluate(self.form, *steps.enter(trial.weights, trial.redundancy)))

    def step(self, state: State, ridge: float, cautious: bool) -> State | None:
        return State(steps.newton_step(self.form, state.point, ridge, cautious))


@dataclass(frozen=True)
class Budgeted(Problem):
    """The same under budgets. Every move ends on a feasible prior, so every trial's bounds hold."""

    budgets: Budgets

    def take(self, kept: Ints) -> Self:
        return replace(super().take(kept), budgets=self.budgets.take(kept))

    def feasible(self, weights: Floats) -> Floats | None:
        logs = np.maximum(np.log(weights), LEAST_LOG_WEIGHT)
        projection = self.budgets.project(logs, np.zeros(len(self.budgets.equal)))
        return None if projection is None else np.exp(np.maximum(projection[0], LEAST_LOG_WEIGHT))

    def charge(self, redundancy: Floats, multipliers: Floats) -> Floats:
        return redundancy - multipliers @ self.budgets.spending

    def sweep(self, log_weights: Floats, trial: Trial, stride: float) -> tuple[Floats, Floats]:
        swept = log_weights + stride * trial.redundancy
        projection = self.budgets.project(swept, stride * trial.multipliers)
        if projection is None:
            return log_weights, trial.multipliers
        return np.maximum(projection[0], LEAST_LOG_WEIGHT), projection[1] / stride

    def enter(self, trial: Trial) -> State:
        spending, equal = self.budgets
        share = max(trial.gap, RIDGE) * steps.HEADROOM
        sizes = np.abs(spending) @ trial.weights
        least = np.where(equal, -np.inf, share / np.where(sizes > 0, sizes, 1))
        multipliers = np.maximum(trial.multipliers, least)
        lifted, slack, level = steps.enter(
            trial.weights, self.charge(trial.redundancy, multipliers)
        )
        weights = self.feasible(lifted)
        point = steps.evaluate(
            self.form, trial.weights if weights is None else weights, slack, level
        )
        centred = point.weights @ slack / len(slack) / multipliers[~equal]
        return State(point, multipliers, np.maximum(-spending[~equal] @ point.weights, centred))

    def step(self, state: State, ridge: float, cautious: bool) -> State | None:
        """The Newton step with what is spare as more weights, and multipliers as their slacks."""
        (weights, mixture, redundancy, slack, level), multipliers, spare = state
        spending, equal = self.budgets
        size, prices = len(weights), multipliers[~equal]
        solve_rows = self.form.newton(mixture, (slack + ridge) / weights)

        def solve_free(rhs: Floats) -> Floats:
            return np.concatenate([solve_rows(rhs[:size]), rhs[size:] * spare / prices])

        unknowns = np.concatenate([weights, spare])
        conditions = np.hstack([spending, np.eye(len(equal))[:, ~equal]])
        responses = np.array([solve_free(condition) for condition in conditions])
        shift = np.zeros_like(multipliers)

        def solve(rhs: Floats) -> Floats:
            free = solve_free(rhs)
            shift[:] = solve_small(conditions @ responses.T, conditions @ (unknowns + free))
            return free - shift @ responses

        excess = np.concatenate([self.charge(redundancy, multipliers) - level, -prices])
        slacks = np.concatenate([slack, prices])
        unknowns, slacks, share = steps.advance(unknowns, slacks, excess, solve, cautious)
        multipliers = multipliers + share * shift
        multipliers[~equal] = slacks[size:]
        total = unknowns[:size].sum()
        if not total > 0 or (feasible := self.feasible(unknowns[:size])) is None:
            return None
        point = steps.evaluate(self.form, feasible, slacks[:size], level + np.log(total))
        return State(point, multipliers, unknowns[size:] / total)
