"""Integrating a nuisance parameter out of the likelihood."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from channels.arrays import Bools, Floats, frozen
from channels.calculus.probes import probes
from channels.calculus.quadrature import log_sum
from channels.calculus.terms import revised
from channels.calculus.trials import shaken
from channels.families.family import uniforms
from channels.model import Model, Rule, WeightedScores, require_model
from channels.space import Space
from channels.user.derived.conjugate import normal_marginal
from channels.user.derived.weighting import (
    LOG_LAST,
    MAX_NODES,
    Weighting,
    grouped_draws,
    normalized,
)
from channels.user.kinds.model import UserModel
from channels.user.kinds.recipes import constructor
from channels.user.kinds.univariate import Univariate, joined

# Log likelihoods must change by less than this when the prior's nodes are doubled.
CONVERGED = 1e-11
# Or by this, where there can be no more nodes.
TOLERABLE = 1e-9
# A change up to this is rounding, if the next doubling leaves as much.
ROUNDING = 1e-5
# Outcomes drawn at each point for that comparison, and points at which it is first made.
SAMPLES, PROBES = 20, 7
# They come from quantiles of the prior out to these log odds.
TAIL = 20.0
# A prior may have this much mass outside the parameter's range, to which it is then restricted.
OUTSIDE = 1e-2
# Entries of the base's table held at once.
ENTRIES = 2**19
# For an outcome that is not one number: the most nodes of a rule, and the least weight of one.
MAX_MIXED_NODES, LOG_LEAST = 2**19, np.log(1e-15)


class Marginal(Univariate):
    """The mixture of `base` over the nodes of a prior for one of its parameters."""

    label = "The marginal density"
    # Panels must not chase the ripples that the prior's nodes leave.
    absolute = TOLERABLE

    def __init__(self, base: Model, axis: int, prior: Weighting, level: int) -> None:
        self.base, self.axis, self.prior, self.level = base, axis, prior, level
        old = base.space
        self.others = [j for j in range(old.dimension) if j != axis]
        self.space = without(old, axis)
        values, log_weights = prior.nodes(level)
        self.values, self.log_weights = values[:, 0], normalized(log_weights)
        self.event_shape, self.listed = base.event_shape, base.finite_outcomes()
        # A table of values keeps each value's kinks, where a density smooths them away.
        self.kinked = not prior.continuous
        self.discrete = base.breaks(probes(old, 1)) is None
        # Whether the panels of one number cannot hold the outcome.
        self.mixed = self.listed is None and bool(
            base.event_shape or base.point_masses() is not None
        )

    def completed(self, theta: Floats, values: Floats) -> Floats:
        """Each point with each value of the nuisance parameter, (n · j, d + 1)."""
        return np.insert(
            theta.repeat(len(values), axis=0), self.axis, np.tile(values, len(theta)), axis=1
        )

    def mix(self, x: Floats, theta: Floats, axes: Sequence[int] | None) -> Floats:
        """The log of the mixture, or its score along some axes."""
        j, (n, m) = len(self.values), (len(theta), x.shape[1])
        width = max(1, min(m, ENTRIES // j))
        height = max(1, ENTRIES // (j * width))
        result = np.empty((n, m) if axes is None else (n, m, len(axes)))
        # A rare outcome may come from the prior's last nodes, and so from beyond them too.
        last = (self.log_weights < LOG_LAST)[None, :, None] * 1.0
        log_weights = shaken(self.log_weights[None, :, None], lambda: False, lambda: last)
        for top in range(0, n, height):
            rows = slice(top, top + height)
            points = self.completed(theta[rows], self.values)
            for left in range(0, m, width):
                own = x[rows if len(x) > 1 else slice(None), left : left + width]
                own = own.repeat(j, axis=0) if len(own) > 1 else own
                joint = self.base.log_prob(own, points).reshape(-1, j, own.shape[1]) + log_weights
                found = log_sum(joint)
                if axes is not None:
                    shares = np.exp(joint - found[:, None])[..., None]
                    wanted = [self.others[axis] for axis in axes]
                    scores = self.base.score_in(own, points, wanted, joint.reshape(len(points), -1))
                    # An impossible outcome has shares of NaN, and so a score that asks for a limit.
                    scores = np.where(shares == 0, 0, shares * scores.reshape(*joint.shape, -1))
                    found = scores.sum(axis=1)
                result[rows, left : left + width] = found
        return result

    @np.errstate(all="ignore")
    def log_prob(self, x: Floats, theta: Floats) -> Floats:
        return self.mix(x, theta, None)

    def score_in(
        self, x: Floats, theta: Floats, axes: Sequence[int], log_weights: Floats | None = None
    ) -> Floats:
        return self.mix(x, theta, axes)

    @cached_property
    def finer(self) -> "Marginal":
        return Marginal(self.base, self.axis, self.prior, self.level + 1)

    def change(self, theta: Floats) -> Floats:
        """How much finer nodes change the log likelihood of typical outcomes, at each point."""
        levels = 1 / (1 + np.exp(np.linspace(-TAIL, TAIL, SAMPLES)))
        quantiles = np.searchsorted(np.cumsum(np.exp(self.log_weights)), levels)
        points, spread = self.completed(theta, self.values[quantiles]), uniforms(SAMPLES, 0)
        if self.event_shape:
            x = self.base.draw(points, SAMPLES, 0).reshape(len(theta), -1, *self.event_shape)
            x = x[:, :: SAMPLES + 1]
        else:
            nodes, log_weights = self.base.rule(points)
            passed = np.cumsum(np.exp(log_weights), axis=1) > np.tile(spread, len(theta))[:, None]
            x = nodes[np.arange(len(nodes)), passed.argmax(axis=1)].reshape(len(theta), SAMPLES)
        changes = np.abs(self.log_prob(x, theta) - self.finer.log_prob(x, theta))
        return (changes * np.sqrt(levels * (1 - levels))).max(axis=1)

    def weighted_scores_in(self, theta: Floats, axes: Sequence[int]) -> WeightedScores:
        can_refine = self.prior.continuous and len(self.finer.values) <= MAX_NODES
        changes = self.change(theta) if self.prior.continuous else np.zeros(len(theta))
        coarse = changes > (CONVERGED if can_refine else TOLERABLE)
        if can_refine and (slight := coarse & (changes < ROUNDING)).any():
            coarse[slight] = self.finer.change(theta[slight]) < changes[slight] / 100
        terms = WeightedScores(
            np.zeros((len(theta), 1, len(axes))), np.full((len(theta), 1), np.nan)
        )
        if not coarse.all():
            kind = UserModel if self.mixed else Univariate
            terms = revised(terms, ~coarse, kind.weighted_scores_in(self, theta[~coarse], axes))
        if can_refine and coarse.any():
            terms = revised(terms, coarse, self.finer.weighted_scores_in(theta[coarse], axes))
        return terms

    @np.errstate(all="ignore")
    def rule(self, theta: Floats) -> Rule:
        if not self.mixed:
            return super().rule(theta)
        return Rule(*joined([self.pooled_rule(point) for point in theta]))

    def pooled_rule(self, point: Floats) -> Rule:
        """The base's rules at all the nodes, as one."""
        nodes, log_weights, count = [], [], 0
        for at, log_weight in zip(
            self.completed(point[None], self.values), self.log_weights, strict=True
        ):
            if log_weight > LOG_LEAST:
                own = self.base.rule(at[None])
                kept = own.log_weights[0] + log_weight > LOG_LEAST
                nodes.append(own.nodes[0, kept])
                log_weights.append(own.log_weights[0, kept] + log_weight)
                if (count := count + kept.sum()) > 8 * MAX_MIXED_NODES:
                    break
        distinct, index = np.unique(np.concatenate(nodes), axis=0, return_inverse=True)
        if count > 8 * MAX_MIXED_NODES or len(distinct) > MAX_MIXED_NODES:
            raise ValueError(
                f"The outcome of {self!r} has too many dimensions for a quadrature rule. Keep the "
                "nuisance parameter, and put it last in the order of reference_prior."
            )
        weights = np.bincount(index, np.exp(np.concatenate(log_weights)))
        return Rule(distinct[None], np.log(weights / weights.sum())[None])

    def draw(self, theta: Floats, size: int, seed: int) -> Floats:
        def at_node(node: int, count: int, stream: int) -> Floats:
            return self.base.draw(self.completed(theta, self.values[[node]]), count, stream)

        return grouped_draws(self.log_weights, size, seed, at_node)[1]

    def support(self, theta: Floats) -> Floats:
        ends = self.base.support(self.completed(theta, self.values)).reshape(len(theta), -1, 2)
        return np.stack([ends[..., 0].min(axis=1), ends[..., 1].max(axis=1)], axis=1)

    def breaks(self, theta: Floats) -> Floats | None:
        return self.support(theta) if self.mixed and not self.discrete else super().breaks(theta)

    def edges(self, theta: Floats) -> Floats | None:
        found = self.base.edges(
            self.completed(theta, self.values[:: -(-len(self.values) // PROBES)])
        )
        return None if found is None else found.reshape(len(theta), -1)

    def admits(self, x: Floats) -> Bools:
        return self.base.admits(x)

    def point_masses(self) -> Floats | None:
        return self.base.point_masses()


def without(space: Space, axis: int) -> Space:
    names = space.names[:axis] + space.names[axis + 1 :]
    return Space(names, frozen(np.delete(space.lower, axis)), frozen(np.delete(space.upper, axis)))


@constructor
def marginalize(model: Model, name: str, prior: Any) -> Model:
    """The model p(x | θ) = ∫ p(x | θ, ν) π(ν) dν, with the parameter ν = `name` integrated out.

    `prior` is a distribution of scipy.stats or NumPyro, a proper prior of ours, or a table of
    values. It is restricted to ν's range. Each repeat of the experiment has a fresh ν.

    >>> counts = Poisson(rate=(0, 20), background=(0, math.inf))
    >>> marginalize(counts, "background", scipy.stats.gamma(9, scale=1 / 3)).space.names
    ('rate',)
    """
    space = require_model(model).space
    if name not in space.names:
        raise ValueError(f"name is {name!r}, but the parameters are {', '.join(space.names)}.")
    if space.dimension == 1 or space.simplex:
        raise ValueError(
            f"{name} cannot be integrated out of {model!r}: that needs other parameters, with "
            "ranges that do not depend on it. Reparameterize first."
        )
    axis, weighting = space.names.index(name), Weighting(prior, "prior")
    weighting.ends = np.array([space.lower[axis], space.upper[axis]])
    empty = weighting.continuous and not np.ptp(weighting.breaks()) > 0
    inside = 0 if empty else np.exp(weighting.nodes()[1]).sum()
    if weighting.vector or inside < 1 - OUTSIDE:
        raise ValueError(
            f"prior must be a distribution of {name}, but has only {inside:.3g} of its mass in the "
            f"range [{weighting.ends[0]:g}, {weighting.ends[1]:g}]. Widen the range, or truncate "
            "the prior."
        )

    if (normal := normal_marginal(model, axis, weighting, without(space, axis))) is not None:
        return normal

    def change(level: int) -> float:
        marginal = Marginal(model, axis, weighting, level)
        return marginal.change(probes(marginal.space, PROBES)).max()

    if (level := weighting.enough_nodes(change, TOLERABLE)) is None:
        raise ValueError(
            f"The integral over {name} does not settle with {MAX_NODES} nodes: the likelihood has "
            f"an edge or a kink that moves with {name}, or is far narrower than the prior. Write "
            "the marginal density for from_log_prob, or give the prior as a table of values."
        )
    return Marginal(model, axis, weighting, level)
