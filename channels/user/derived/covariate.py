"""Models with a random covariate that is observed along with the outcome."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from channels.arrays import Bools, Floats, Ints
from channels.calculus.hellinger import squared_hellinger
from channels.calculus.probes import extent, once_per_model, probes, slant
from channels.calculus.quadrature import Quadrature, log_sum, with_breaks
from channels.calculus.quadrature.panels import clean
from channels.calculus.terms import condense, log_squares, revised, share_of
from channels.families.family import uniforms
from channels.model import Model, Rule, WeightedScores
from channels.user.derived.stacking import Stacked
from channels.user.derived.weighting import ANYWHERE, LOG_LAST, Weighting, grouped_draws, normalized
from channels.user.kinds.design import seeds
from channels.user.kinds.model import MAX_NODES, UserModel
from channels.user.kinds.recipes import constructor
from channels.user.kinds.univariate import HINTS, joined

# The quantiles of the covariate at which models are built singly, to compare and to find edges.
QUANTILES = np.array([0.001, 0.13, 0.38, 0.71, 0.999])
# The information at each value is made of derivatives, and has about this much rounding.
ROUNDING = 1e-10
# Fixed nodes are enough when doubling them changes the information by less than this share.
CONVERGED = 1e-8
# The covariate is followed until its density is this far below that at the outer quantiles.
LOG_REACH = -200.0
# Values within this many nats of that may hold this share of the information.
EDGE, TRUNCATED = 10.0, 1e-8
# Panels that follow one parameter's information resolve another's that is this many nats less.
UNEVEN = 12.0
# An integral this many nats below what its integrand suggests has missed the peak.
LOST = 5.0
# Pairs of a point and a value of the covariate that are computed at once.
PAIRS = 2**15


def log_diagonal(terms: WeightedScores) -> Floats:
    """The log information about each parameter, summed over the last axis of the weights."""
    return log_sum(np.moveaxis(log_squares(terms), -2, 1))


def untruncated(terms: WeightedScores, log_weights: Floats, last: Bools) -> WeightedScores:
    """The sum over values of the covariate; NaN where the `last` of them still matter.

    There the information outgrows the tail of the law, and may well be infinite.
    """
    n, shape = len(terms.scores), terms.log_weights.shape
    total = WeightedScores(terms.scores, terms.log_weights + log_weights[..., None]).pooled(n)
    shares = share_of(total, np.broadcast_to(last[..., None], shape).reshape(n, -1))
    total.log_weights[shares > TRUNCATED] = np.nan
    return total


class WithCovariate(UserModel):
    """The outcome is the covariate followed by the model's own outcome, as one vector."""

    def __init__(self, make: Callable[[Any], Model], law: Weighting) -> None:
        self.law = law
        values, log_weights = law.nodes()
        self.typical = values[
            np.searchsorted(np.cumsum(np.exp(normalized(log_weights))), QUANTILES)
        ]
        self.log_reach = law.log_prob(self.typical).min() + LOG_REACH
        stacked = Stacked(make, self.typical if law.continuous else values, vector=law.vector)
        self.example, self.space, self.q = stacked.example, stacked.example.space, values.shape[1]
        if self.example.finite_inputs is not None:
            raise ValueError(
                "A matrix cannot take a covariate. Put the matrices side by side, each times "
                "its probability."
            )
        self.event_shape = (self.q + math.prod(self.example.event_shape),)
        lists: list[Any] = [stacked.model_at(*value).finite_outcomes() for value in self.typical]
        self.listed = lists[0] if all(np.array_equal(each, lists[0]) for each in lists) else None
        # A few values are built singly, which leaves nothing to confirm.
        few = len(values) <= len(QUANTILES)
        self.conditional: Model = (None if few else stacked.lifted(self.typical)) or stacked
        endless = law.model is not None and law.model.finite_outcomes() is None
        self.adaptive = endless and self.conditional is not stacked
        if not self.adaptive and self.level is None:
            raise ValueError(
                "The average over the covariate does not settle: the information changes too "
                "sharply with it. Give law as a table of values."
            )

    @cached_property
    def level(self) -> int | None:
        points = probes(self.space, 5)

        def information(level: int) -> Floats:
            values, log_weights = self.law.nodes(level)
            terms = self.terms(points, values[None], range(points.shape[1]))
            return log_sum(log_diagonal(terms) + log_weights[:, None])

        with np.errstate(all="ignore"):
            return self.law.enough_nodes(
                lambda level: np.nan_to_num(
                    np.abs(information(level) - information(level + 1))
                ).max(),
                CONVERGED,
            )

    @cached_property
    def nodes(self) -> tuple[Floats, Floats]:
        """Values of the covariate that all points share, and their log weights."""
        values, log_weights = self.law.nodes(4 if self.level is None else self.level)
        return values, normalized(log_weights)

    def pairs(self, theta: Floats, values: Floats) -> Floats:
        """Each point with each of its values (n or 1, j, q), as points of the conditional model."""
        values = np.broadcast_to(values, (len(theta), *values.shape[1:]))
        return np.hstack([theta.repeat(values.shape[1], axis=0), values.reshape(-1, self.q)])

    def on_pairs(self, ask: Callable[[Floats, Floats], Floats], x: Floats, theta: Floats) -> Floats:
        """What the conditional model says of each outcome at its own covariate."""
        rows, answers = max(1, PAIRS // x.shape[1]), []
        for top in range(0, len(theta), rows):
            at = theta[top : top + rows]
            own = np.broadcast_to(x[top : top + rows] if len(x) > 1 else x, (len(at), *x.shape[1:]))
            found = ask(
                own[..., self.q :].reshape(-1, 1, *self.example.event_shape),
                self.pairs(at, own[..., : self.q]),
            )
            answers.append(found.reshape(*own.shape[:2], *found.shape[2:]))
        return np.concatenate(answers)

    @np.errstate(all="ignore")
    def log_prob(self, x: Floats, theta: Floats) -> Floats:
        if not len(theta) * x.shape[1]:
            return np.empty((len(theta), x.shape[1]))
        log_law = self.law.log_prob(x[..., : self.q])
        if not (possible := log_law > -np.inf).all():
            x = np.where(
                possible[..., None], x, np.r_[self.typical[2], np.zeros(x.shape[2] - self.q)]
            )
        return log_law + self.on_pairs(self.conditional.log_prob, x, theta)

    def score_in(
        self, x: Floats, theta: Floats, axes: Sequence[int], log_weights: Floats | None = None
    ) -> Floats:
        return self.on_pairs(lambda y, at: self.conditional.score_in(y, at, axes), x, theta)

    def admits(self, x: Floats) -> Bools:
        own = x[..., self.q :].reshape(*x.shape[:2], *self.example.event_shape)
        return super().admits(x) & self.example.admits(own)

    def outcomes(self, values: Floats, y: Floats) -> Floats:
        """Covariates (m, q) and outcomes (n, m, ...) as vectors."""
        return np.dstack(
            [np.broadcast_to(values, (len(y), *values.shape)), y.reshape(*y.shape[:2], -1)]
        )

    def rule(self, theta: Floats) -> Rule:
        values, log_weights = self.nodes
        y, own = self.conditional.rule(self.pairs(theta, values[None]))
        nodes = self.outcomes(
            values.repeat(own.shape[1], axis=0), y.reshape(len(theta), -1, *y.shape[2:])
        )
        return Rule(nodes, own.reshape(len(theta), -1) + log_weights.repeat(own.shape[1]))

    @np.errstate(all="ignore")
    def draw(self, theta: Floats, size: int, seed: int) -> Floats:
        if self.adaptive and self.listed is not None and len(self.listed) * size <= MAX_NODES:
            assert self.law.model is not None
            first, second = seeds(seed, 2)
            values, levels = (
                self.law.model.draw(ANYWHERE, size, first).T,
                uniforms(size, second)[:, None],
            )
            chosen = []
            for point in theta:
                logs = self.conditional.log_prob(
                    self.listed[None], self.pairs(point[None], values[None])
                )
                chosen.append((levels > np.cumsum(np.exp(logs), axis=1)[:, :-1]).sum(axis=1))
            return self.outcomes(values, self.listed[np.array(chosen)])
        values, log_weights = self.nodes

        def at_node(node: int, count: int, stream: int) -> Floats:
            return self.conditional.draw(self.pairs(theta, values[None, [node]]), count, stream)

        index, y = grouped_draws(log_weights, size, seed, at_node)
        return self.outcomes(values[index], y)

    @once_per_model
    def finite_outcomes(self) -> Floats | None:
        if self.law.model is not None and self.law.model.finite_outcomes() is None:
            return None
        values = self.nodes[0]
        if self.listed is None or len(values) * self.listed.size > MAX_NODES:
            return None
        y = np.concatenate([self.listed] * len(values))
        return self.outcomes(values.repeat(len(self.listed), axis=0), y[None])[0]

    def terms(self, theta: Floats, values: Floats, axes: Sequence[int]) -> WeightedScores:
        """The information at each point and value, (n, j, terms, ...)."""
        pairs = self.pairs(theta, values)
        found = [
            condense(self.conditional.weighted_scores_in(pairs[top : top + PAIRS // 8], axes))
            for top in range(0, len(pairs), PAIRS // 8)
        ]
        scores, log_weights = joined(found)
        if self.law.continuous or self.adaptive:
            # Isolated values have no weight, and a probability rounded to 1 no information.
            undefined = ~np.isfinite(scores).all(axis=2) | np.isnan(log_weights)
            scores[undefined], log_weights[undefined] = 0, -np.inf
        shape = (len(theta), values.shape[1], -1)
        return WeightedScores(scores.reshape(*shape, len(axes)), log_weights.reshape(shape))

    def adapted(self, theta: Floats, axes: Sequence[int], log_scales: Floats) -> WeightedScores:
        """The terms at values of the covariate that follow where each point's information lies.

        They follow its trace, in which each parameter counts by the given factor, (n, a).
        """

        def log_trace(terms: WeightedScores, rows: Ints | slice) -> Floats:
            return log_sum((log_diagonal(terms) + log_scales[rows, None]).swapaxes(1, 2))

        def integrand(x: Floats, rows: Ints) -> Floats:
            log_law = self.law.log_prob(x[..., None])
            # Far in the law's tails the model need not even make sense.
            near = log_law > self.log_reach
            terms = self.terms(theta[rows], np.where(near, x, self.typical[2])[..., None], axes)
            return np.where(near, log_law + log_trace(terms, rows), -np.inf)

        breaks, discrete = self.law.breaks().repeat(len(theta), axis=0), not self.law.continuous
        found = Quadrature(integrand, breaks, discrete=discrete, absolute=ROUNDING)
        typical = np.tile(self.typical.T, (len(theta), 1))
        expected = integrand(typical, np.arange(len(theta))).max(axis=1) + np.log(np.ptp(typical))
        if not discrete and (lost := ~(found.log_total > expected - LOST)).any():
            hints = np.where(lost[:, None], np.hstack([typical[:, 2:3], theta[:, :HINTS]]), np.nan)
            breaks = with_breaks(breaks, hints)
            found = Quadrature(integrand, breaks, thorough=lost, absolute=ROUNDING)
        nodes, outer = found.rule
        values = np.where(outer > -np.inf, nodes, self.typical[2])[..., None]
        terms = self.terms(theta, values, axes)
        # The panels' weights hold the trace as a factor.
        outer = clean(outer - log_trace(terms, slice(None)))
        return untruncated(terms, outer, self.law.log_prob(values) < self.log_reach + EDGE)

    def weighted_scores_in(self, theta: Floats, axes: Sequence[int]) -> WeightedScores:
        if not self.adaptive:
            values, outer = self.nodes
            return untruncated(self.terms(theta, values[None], axes), outer, outer < LOG_LAST)
        log_scales = 2 * np.log(extent(self.space, theta)[:, list(axes)] * slant(len(axes)))
        terms = self.adapted(theta, axes, log_scales)
        totals = np.nan_to_num(log_diagonal(terms), nan=np.nan, neginf=np.nan)
        if not (rows := np.ptp(totals + log_scales, axis=1) > UNEVEN).any():
            return terms
        return revised(terms, rows, self.adapted(theta[rows], axes, -totals[rows]))

    def edges(self, theta: Floats) -> Floats | None:
        found = self.conditional.edges(self.pairs(theta, self.typical[None]))
        return None if found is None else found.reshape(len(theta), -1)

    def hellinger(self, a: Floats, b: Floats) -> Floats:
        values, log_weights = self.nodes
        each = squared_hellinger(self.conditional, *(self.pairs(at, values[None]) for at in (a, b)))
        return each.reshape(len(a), -1) @ np.exp(log_weights)


@constructor
def with_covariate(model_at: Callable[[Any], Model], law: Any) -> Model:
    """The model p(a, x | θ) = law(a) · p(x | θ, a), whose information is the mean over a.

    `model_at(a)` returns the model at one value of the covariate. `law` is a distribution of
    scipy.stats or NumPyro, or a table with one value or one row for each record. An outcome is the
    covariate followed by x.

    >>> with_covariate(lambda a: Poisson((0, 20), background=a), [1, 2, 2, 5]).event_shape
    (2,)
    """
    if not callable(model_at):
        raise TypeError(
            "The first argument must be a function from the covariate to a model, such as "
            f"lambda a: channels.Poisson((0, 20), background=a), but is {model_at!r}."
        )
    return WithCovariate(model_at, Weighting(law, "law"))
