"""Censoring: outcomes beyond a threshold are recorded as the threshold."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from channels.arrays import Bools, Floats, Ints, frozen
from channels.calculus.probes import once_per_model, probes
from channels.calculus.quadrature import Quadrature, log_sum
from channels.calculus.regularity import moves
from channels.model import Model, Rule, WeightedScores, require_model
from channels.user.kinds.design import Design
from channels.user.kinds.model import UserModel
from channels.user.kinds.recipes import constructor
from channels.user.kinds.univariate import (
    FEW,
    MISSING,
    NORMALIZED,
    RULE_DEPTH,
    blocks,
    joined,
    listed_counts,
    nudged,
)

# A lighter point mass would be lost in the rounding of the rest.
LOG_LIGHT = np.log(1e-6)


class Censored(UserModel):
    """min(max(x, lower), upper): the base's law between the thresholds, and a mass on each."""

    base: Model
    lower: float
    upper: float

    def __init__(self, base: Model, lower: float, upper: float) -> None:
        if isinstance(base, Censored):
            lower, upper = (min(max(end, lower), upper) for end in (base.lower, base.upper))
            base = base.base
        self.base, self.space, self.lower, self.upper = base, base.space, lower, upper
        self.discrete = base.breaks(probes(base.space, 1)) is None
        self.listed = base.finite_outcomes()
        ends = [(lower, (-np.inf, lower)), (upper, (upper, np.inf))]
        self.masses = np.array([end for end, _ in ends if np.isfinite(end)])
        inner = np.nextafter([lower, upper], [upper, lower]) if self.discrete else [lower, upper]
        # What stays uncensored, then what each point mass gathers.
        self.regions = [np.where(np.isinf([lower, upper]), [lower, upper], inner)]
        self.regions += [np.array(region) for end, region in ends if np.isfinite(end)]

    def within(self, region: Floats, theta: Floats) -> Floats:
        """The base's breaks inside a region."""
        if (breaks := self.base.breaks(theta)) is not None:
            return np.clip(breaks, *region)
        low, high = self.base.support(theta).T
        return np.stack([np.maximum(low, region[0]), np.minimum(high, region[1])], axis=1)

    def integrate(self, region: Floats, theta: Floats, **options: Any) -> Quadrature | Rule:
        """The base's law in a region, by panels unless its outcomes are best listed."""
        if self.listed is not None and (len(self.listed) <= FEW or np.diff(self.listed).max() != 1):
            inside = (region[0] <= self.listed) & (self.listed <= region[1])
            nodes = self.listed[inside] if inside.any() else self.listed[:1]
            log_weights = self.base.log_prob(nodes[None], theta) + np.log(inside.any())
            return Rule(np.tile(nodes, (len(theta), 1)), log_weights)

        def integrand(x: Floats, rows: Ints) -> Floats:
            return self.base.log_prob(x, theta[rows])

        return Quadrature(integrand, self.within(region, theta), discrete=self.discrete, **options)

    def parts(
        self, theta: Floats, depth: int = 0, moving: Any = False
    ) -> tuple[Quadrature | Rule, Floats]:
        """The uncensored law, and the log probability of each region, (n, regions)."""
        thorough = np.zeros(len(theta), dtype=bool)
        for _ in range(2):
            found = [
                self.integrate(
                    self.regions[0], theta, thorough=thorough, least_depth=depth, moving=moving
                )
            ]
            found += [
                self.integrate(region, theta, thorough=thorough) for region in self.regions[1:]
            ]
            logs = np.stack([log_sum(as_rule(part).log_weights) for part in found], axis=1)
            if not (thorough := log_sum(logs) < -MISSING).any():
                break
        return found[0], logs

    @np.errstate(all="ignore")
    def log_prob(self, x: Floats, theta: Floats) -> Floats:
        between = (self.lower < x) & (x < self.upper)
        between &= self.base.admits(x)
        logs = np.where(between, self.base.log_prob(x, theta), -np.inf)
        if len(theta) and np.isin(x, self.masses).any():
            points, index = np.unique(theta, axis=0, return_inverse=True)
            regions = np.concatenate([self.parts(block)[1] for block in blocks(points)])
            regions = np.fmax(regions - log_sum(regions)[:, None], -np.inf)[index]
            for mass, log_mass in zip(self.masses, regions.T[1:], strict=True):
                logs = np.where(x == mass, log_mass[:, None], logs)
        return logs

    @np.errstate(all="ignore")
    def rule(self, theta: Floats) -> Rule:
        def block_rule(block: Floats) -> Rule:
            inner, logs = self.parts(block, RULE_DEPTH)
            if not (fine := np.abs(total := log_sum(logs)) <= NORMALIZED).all():
                raise ValueError(
                    f"The law of {self!r} cannot be resolved in float64 at "
                    f"{self.space.describe(block[~fine][0])}. Rescale the outcome, or narrow "
                    "the range."
                )
            nodes, log_weights = as_rule(inner)
            nodes = np.hstack([nodes, np.tile(self.masses, (len(block), 1))])
            return Rule(nodes, np.hstack([log_weights, logs[:, 1:]]) - total[:, None])

        return Rule(*joined([block_rule(block) for block in blocks(theta)]))

    def draw(self, theta: Floats, size: int, seed: int) -> Floats:
        return np.clip(self.base.draw(theta, size, seed), self.lower, self.upper)

    def weighted_scores_in(self, theta: Floats, axes: Sequence[int]) -> WeightedScores:
        moving: Any = False
        if not self.discrete:
            here, there = (self.breaks(at) for at in (theta, nudged(self.space, theta, axes)))
            moving = moves(here, there) if np.shape(here) == np.shape(there) else True  # type: ignore[arg-type]
        inner, logs = self.parts(theta, moving=moving)

        def score(nodes: Floats, log_weights: Floats) -> Floats:
            scores = self.base.score_in(nodes, theta, axes, log_weights)
            return np.where((logs[:, :1] > -np.inf)[..., None], scores, 0)

        if isinstance(inner, Rule):
            scores, log_weights = score(*inner), inner.log_weights
        else:
            scores, log_weights = inner.weighted_scores(score)
        # What a single point mass gains, the rest loses. Otherwise its score takes differences.
        on_masses = -np.exp(log_weights[:, None] - logs[:, 1:, None]) @ np.nan_to_num(scores)
        if (light := (logs[:, 1] < LOG_LIGHT) | (len(self.masses) > 1)).any():
            on_masses[light] = self.score_in(self.masses[None], theta[light], axes, logs[light, 1:])
        fine = np.abs(total := log_sum(logs)) <= NORMALIZED
        log_weights = np.hstack([log_weights, logs[:, 1:]]) - np.where(fine, total, np.nan)[:, None]
        return WeightedScores(np.hstack([scores, on_masses]), log_weights)

    @once_per_model
    def finite_outcomes(self) -> Floats | None:
        if self.listed is not None:
            return frozen(np.unique(np.clip(self.listed, self.lower, self.upper)))
        return listed_counts(self.support(probes(self.space, 23))) if self.discrete else None

    def support(self, theta: Floats) -> Floats:
        return np.clip(self.base.support(theta), self.lower, self.upper)

    def breaks(self, theta: Floats) -> Floats | None:
        return None if self.discrete else self.within(self.regions[0], theta)

    def edges(self, theta: Floats) -> Floats | None:
        return self.support(theta) if self.discrete else self.breaks(theta)

    def admits(self, x: Floats) -> Bools:
        return np.isin(x, self.masses) | self.base.admits(x) & (self.lower < x) & (x < self.upper)

    def point_masses(self) -> Floats | None:
        return None if self.discrete else self.masses


def as_rule(part: Quadrature | Rule) -> Rule:
    return part if isinstance(part, Rule) else part.rule


def read_threshold(name: str, value: Any, default: float, shape: tuple[int, ...]) -> Floats:
    try:
        array = np.broadcast_to(
            np.asarray(default if value is None else value, dtype=np.float64), shape
        )
    except (TypeError, ValueError):
        each = f", or one for each observation, of shape {shape}" if shape else ""
        raise TypeError(f"{name} must be a number{each}, but is {value!r}.") from None
    if np.isnan(array).any():
        raise ValueError(f"{name} holds NaN or None. For no threshold write {default}.")
    return array


@constructor
def censor(model: Model, lower: Any = None, upper: Any = None) -> Model:
    """The model of min(max(x, lower), upper): outcomes past a threshold are recorded as it.

    A threshold then has the probability of all that lay beyond it. For a design, each observation
    is censored, and thresholds may be arrays.

    >>> censor(Exponential(rate=(0.5, 8)), upper=1)
    censor(Exponential(rate=(0.5, 8)), upper=1)
    """
    shape = require_model(model).event_shape
    lows = read_threshold("lower", lower, -np.inf, shape)
    highs = read_threshold("upper", upper, np.inf, shape)
    if lower is None and upper is None:
        raise ValueError("censor needs a threshold: give lower, upper or both.")
    if not (lows < highs).all():
        raise ValueError(f"lower, {lower!r}, must be below upper, {upper!r}. Swap them.")
    parts = model.components() if shape else [model]
    if parts is None or parts[0].event_shape or model.finite_inputs is not None:
        raise ValueError(
            f"Only numbers, or designs of independent numbers, can be censored; not {model!r}. "
            "Censor the model that it is built from, or merge a matrix's columns."
        )
    if any(part.point_masses() is not None and not isinstance(part, Censored) for part in parts):
        raise ValueError(f"{model!r} is already censored. Give both thresholds in one call.")
    censored = [
        Censored(part, low, high) if np.isfinite([low, high]).any() else part
        for part, low, high in zip(parts, lows.flat, highs.flat, strict=True)
    ]
    return Design(censored, shape) if shape else copy.copy(censored[0])
