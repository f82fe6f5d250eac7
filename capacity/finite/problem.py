"""A channel on some of its rows, with or without budgets, and a solver's moves on it."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from capacity.finite import steps
from capacity.finite.budgets import Budgets, solve_small
from capacity.finite.steps import LEAST_LOG_WEIGHT, RIDGE, Point
from channels.arrays import Floats, Ints
from channels.backends import largest
from channels.forms.form import FINITE, System
from channels.forms.subset import take

NONE = np.zeros(0)
# Multipliers are fitted to this many of the highest rows and of the heaviest.
PRICED = 200
# A Newton system is assembled anew once the mixture moves by this share, which a step is off by.
STALE = 1e-2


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


@dataclass
class Problem:
    """Maximize the information over the weights of `form`, which is `rows` of the whole channel."""

    form: Any
    rows: Ints
    kept: tuple[Floats, Floats, System] | None = field(default=None, init=False)

    def system(self, mixture: Floats) -> System:
        """The Newton system at this mixture, or the one last assembled if its own was near."""
        if self.kept is None or largest(np.abs(mixture - self.kept[0]) - self.kept[1]) > 0:
            system = self.form.system(mixture) if hasattr(self.form, "system") else None
            if system is None:
                return partial(self.form.newton, mixture)
            self.kept = mixture, STALE * mixture, system
        return self.kept[2]

    def take(self, kept: Ints) -> Self:
        return replace(self, form=take(self.form, kept), rows=self.rows[kept])

    def feasible(self, weights: Floats) -> Floats | None:
        """The nearest normalized weights that meet the budgets, if any do."""
        return weights / weights.sum()

    def centre(self) -> Floats | None:
        return np.full(len(self.rows), 1 / len(self.rows))

    def charge(self, redundancy: Floats, multipliers: Floats) -> Floats:
        return redundancy

    def dearness(self, weights: Floats) -> Floats:
        """How many times the prior's own spending a unit of weight on each row would be."""
        return np.zeros(len(weights))

    def reprice(self, trial: Trial) -> Trial:
        """The same prior with better multipliers, if there are any."""
        return trial

    def trial(self, weights: Floats, multipliers: Floats) -> Trial:
        mixture = self.form.mix(weights)
        return self.judge(weights, mixture, self.form.divergence(mixture), multipliers)

    def judge(
        self, weights: Floats, mixture: Floats, redundancy: Floats, multipliers: Floats
    ) -> Trial:
        charged = self.charge(redundancy, multipliers)
        lower, upper = float(weights.dot(redundancy)), float(largest(charged))
        if upper == np.inf:
            lower = float(weights @ np.where(weights > 0, redundancy, 0))
        return Trial(weights, mixture, redundancy, multipliers, charged, lower, upper)

    def sweep(self, log_weights: Floats, trial: Trial, stride: float) -> tuple[Floats, Floats]:
        """The log weights and multipliers after a sweep that stands for `stride` plain ones."""
        return steps.sweep(log_weights, stride * trial.redundancy), NONE

    def enter(self, trial: Trial) -> State:
        return State(steps.evaluate(self.form, *steps.enter(trial.weights, trial.redundancy)))

    def step(self, state: State, ridge: float, cautious: bool) -> State | None:
        system = self.system(state.point.mixture)
        return State(steps.newton_step(self.form, system, state.point, ridge, cautious))


@dataclass
class Budgeted(Problem):
    """The same under budgets. Every move ends on a feasible prior, so every trial's bounds hold."""

    budgets: Budgets

    def take(self, kept: Ints) -> Self:
        return replace(super().take(kept), budgets=self.budgets.take(kept))

    def feasible(self, weights: Floats) -> Floats | None:
        if self.budgets.met(weights):
            return weights / weights.sum()
        logs = np.maximum(np.log(weights), LEAST_LOG_WEIGHT)
        projection = self.budgets.project(logs, np.zeros(len(self.budgets.equal)))
        if projection is None:
            return None
        return np.exp(np.maximum(projection[0], LEAST_LOG_WEIGHT)) * (weights > 0)

    def centre(self) -> Floats | None:
        """The feasible prior furthest from all edges. It is found where a tilt loses its way."""
        ones = np.ones(self.budgets.conditions.shape[1])
        rise = self.budgets.balance(ones, ones)
        return self.feasible(1 / (1 + rise @ self.budgets.spending))

    def dearness(self, weights: Floats) -> Floats:
        sizes = self.budgets.sizes
        own = (sizes @ weights)[:, None]
        return np.where(own > 0, sizes / own, 0).max(axis=0)

    def reprice(self, trial: Trial) -> Trial:
        rows = np.union1d(np.argsort(-trial.charged)[:PRICED], np.argsort(-trial.weights)[:PRICED])
        multipliers = self.budgets.take(rows).best_multipliers(
            np.minimum(trial.redundancy[rows], FINITE)
        )
        if multipliers is None:
            return trial
        return min(trial, self.judge(*trial[:3], multipliers), key=lambda each: each.upper)

    def charge(self, redundancy: Floats, multipliers: Floats) -> Floats:
        return redundancy - multipliers.dot(self.budgets.spending)

    def sweep(self, log_weights: Floats, trial: Trial, stride: float) -> tuple[Floats, Floats]:
        swept = log_weights + stride * trial.redundancy
        projection = self.budgets.project(swept, stride * trial.multipliers)
        if projection is None:
            return log_weights, trial.multipliers
        return np.maximum(projection[0], LEAST_LOG_WEIGHT), projection[1] / stride

    def enter(self, trial: Trial) -> State:
        spending, equal, unequal = self.budgets.spending, self.budgets.equal, self.budgets.unequal
        share = max(trial.gap, RIDGE) * steps.HEADROOM
        sizes = self.budgets.sizes.max(axis=1)
        least = np.where(equal, -np.inf, share / np.where(sizes > 0, sizes, 1))
        multipliers = np.maximum(trial.multipliers, least)
        weights, slack, level = steps.enter(
            trial.weights, self.charge(trial.redundancy, multipliers)
        )
        prices, products = multipliers[unequal], weights * slack
        spare = np.maximum(
            -spending.dot(weights)[unequal], weights.dot(slack) / len(slack) / prices
        )
        rise = self.budgets.balance(np.append(products, spare * prices), np.append(slack, prices))
        slack, multipliers = slack + rise.dot(spending), multipliers + rise
        balanced = self.feasible(products / slack)
        point = steps.evaluate(
            self.form, trial.weights if balanced is None else balanced, slack, level
        )
        return State(
            point, multipliers, spare * prices / multipliers[unequal] / (products / slack).sum()
        )

    def step(self, state: State, ridge: float, cautious: bool) -> State | None:
        """The Newton step with what is spare as more weights, and multipliers as their slacks."""
        (weights, mixture, redundancy, slack, level), multipliers, spare = state
        unequal, conditions = self.budgets.unequal, self.budgets.conditions
        size, prices = len(weights), multipliers[unequal]
        solve_rows, give = self.system(mixture)((slack + ridge) / weights), spare / prices

        def solve_free(rhs: Floats) -> Floats:
            return np.concatenate([solve_rows(rhs[:size]), rhs[size:] * give])

        unknowns = np.concatenate([weights, spare])
        responses = np.empty_like(conditions)
        for k in range(len(conditions)):
            responses[k] = solve_free(conditions[k])
        coupling, shift = conditions.dot(responses.T), NONE

        def solve(rhs: Floats) -> Floats:
            nonlocal shift
            free = solve_free(rhs)
            shift = solve_small(coupling, conditions.dot(unknowns + free))
            return free - shift.dot(responses)

        excess = np.concatenate([self.charge(redundancy, multipliers) - level, -prices])
        slacks = np.concatenate([slack, prices])
        unknowns, slacks, share = steps.advance(unknowns, slacks, excess, solve, cautious)
        multipliers = multipliers + share * shift
        multipliers[unequal], weights = slacks[size:], unknowns[:size]
        if not self.budgets.met(weights):
            if (feasible := self.feasible(weights)) is None:
                return None
            weights = weights.sum() * feasible
        point = steps.evaluate(self.form, weights, slacks[:size], level)
        return State(point, multipliers, unknowns[size:] * np.exp(level - point.level))
