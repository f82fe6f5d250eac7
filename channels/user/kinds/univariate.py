"""Models with one number as their outcome, for which all else follows from the log density."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from channels.arrays import Bools, Floats, Ints
from channels.calculus.differences import CAUTION
from channels.calculus.factors import share_of
from channels.calculus.probes import extent, inward
from channels.calculus.quadrature import Quadrature, log_sum, with_breaks
from channels.calculus.quadrature.kinks import affine_map
from channels.calculus.quadrature.panels import ABSOLUTE
from channels.calculus.regularity import moves
from channels.calculus.trials import BLURRED, shaken
from channels.families.family import uniforms
from channels.model import Rule, WeightedScores
from channels.space import Space
from channels.user.kinds.model import UserModel

# A law may miss one by this much. Constants rounded to float32 and JAX's betaln cost up to 1e-6.
NORMALIZED = 5e-6
# Rounding in the log probabilities of huge counts excuses at most this much more.
MOST_EXCUSED = 1e-4
# The mean of a score, in its own standard deviations, past which it is not believed.
OFF_CENTRE = 1e-4
# Missing more mass than this starts a search for further modes.
MISSING = 1e-9
# A mode may hide where a parameter points. With more parameters than this, none is tried.
HINTS = 4
# The share of its size by which a score's mean may miss zero.
CENTRED = 1e-5
# Points integrated at once.
POINTS = 1024
# Up to this many listed outcomes, a plain sum is quicker than panels.
FEW = 256
# Breaks are compared over this share of the range to see which of them move.
NUDGE = 1e-3
# Extra splits of every panel: for integrands other than the density, and for an inverse CDF.
RULE_DEPTH, DRAW_DEPTH = 1, 2
# And for a last search for mass, which finds a line a thousandth as wide as its background.
COMBING_DEPTH = 5
# If nodes this faint hold this share of the information, tails are followed so many nats further.
LOG_FAINT, TRUNCATED, FURTHER = np.log(1e-19), 1e-9, 500.0


class Univariate(UserModel):
    """A subclass supplies `log_prob`, and either `support` or `listed`."""

    discrete = False
    # The outcomes, sorted, where they are finitely many and the same for every θ.
    listed: Floats | None = None
    # Whether those are all the integers of the support.
    consecutive = False
    label = "The density"
    # The share of the mass below which panels resolve nothing.
    absolute = ABSOLUTE
    # The mass that may be missing from the Fisher information, where it counts many times over.
    slack = NORMALIZED
    kinked = False
    # The kinks as an affine function of θ, if they are one. Any others are still found.
    kink_map: Floats | None = None

    def finite_outcomes(self) -> Floats | None:
        return self.listed

    def legal(self, theta: Floats) -> Bools:
        """Which points give a law at all."""
        return ~np.isnan(self.support(theta).min(axis=1))

    @property
    def summed(self) -> bool:
        """Whether expectations are plain sums over the listed outcomes."""
        return self.listed is not None and (len(self.listed) <= FEW or not self.consecutive)

    def integrate(
        self, theta: Floats, depth: int = 0, further: Floats | float = 0.0
    ) -> tuple[Quadrature, dict[str, Any]]:
        """Panels for each point's law, and the options that it took to find all of its mass."""

        def integrand(x: Floats, rows: Ints) -> Floats:
            return self.log_prob(x, theta[rows])

        def run(breaks: Floats, **more: Any) -> Quadrature:
            options.update(more)
            if self.discrete:
                return Quadrature(integrand, breaks, discrete=True, **options)
            return Quadrature.around_kinks(integrand, breaks, absolute=self.absolute, **options)

        def lost() -> Bools:
            return short & (-result.log_total > self.slack + result.error) & (not self.discrete)

        options: dict[str, Any] = {"least_depth": depth, "further": further}
        result = run(self.expected_breaks(theta))
        short = np.exp(result.log_total) < 1 - MISSING - np.minimum(result.error, MOST_EXCUSED)
        short &= result.error < MOST_EXCUSED
        if short.any():
            result = run(result.breaks, thorough=short)
        if lost().any() and theta.shape[1] <= HINTS:
            hints = np.where(lost()[:, None], np.hstack([theta, -theta]), np.nan)
            result = run(with_breaks(result.breaks, hints))
        if lost().any():
            result = run(result.breaks, least_depth=np.where(lost(), COMBING_DEPTH, depth))
        return result, options

    def normalized(self, log_totals: Floats, error: Floats | float = 0.0) -> Bools:
        return np.abs(log_totals) <= NORMALIZED + np.minimum(error, MOST_EXCUSED)

    def require_normalized(
        self, theta: Floats, log_totals: Floats, error: Floats | float = 0.0
    ) -> None:
        if not (fine := self.normalized(log_totals, error)).all():
            worst = np.where(fine, 0, np.nan_to_num(np.abs(log_totals), nan=np.inf)).argmax()
            raise self.unnormalized(theta[worst], float(np.exp(log_totals[worst])))

    def unnormalized(self, point: Floats, total: float) -> ValueError:
        return ValueError(
            f"{self.label} {'sums' if self.discrete else 'integrates'} to {total:.7g}, not 1, at "
            f"{self.space.describe(point)}. Include the normalizing constant, and check the set of "
            "outcomes. If the law is right, it is too narrow or too far out for float64 there: "
            "rescale the outcome, or narrow the range."
        )

    @np.errstate(all="ignore")
    def rule(self, theta: Floats) -> Rule:
        if len(theta) > POINTS:
            return joined([self.rule(block) for block in blocks(theta)])
        if self.summed:
            (nodes, log_weights), error = self.enumerated(theta), np.zeros(len(theta))
        else:
            quadrature = self.integrate(theta, RULE_DEPTH)[0]
            (nodes, log_weights), error = quadrature.rule, quadrature.error
        log_totals = log_sum(log_weights)
        self.require_normalized(theta, log_totals, error)
        return Rule(nodes, log_weights - log_totals[:, None])

    def enumerated(self, theta: Floats) -> Rule:
        assert self.listed is not None
        return Rule(np.tile(self.listed, (len(theta), 1)), self.log_prob(self.listed[None], theta))

    @np.errstate(all="ignore")
    def draw(self, theta: Floats, size: int, seed: int) -> Floats:
        return np.concatenate(
            [self.quantiles(block, uniforms(size, seed)) for block in blocks(theta)]
        )

    def quantiles(self, theta: Floats, levels: Floats) -> Floats:
        if self.summed:
            nodes, log_weights = self.rule(theta)
            totals = np.cumsum(np.exp(log_weights), axis=1)
            return nodes[0, np.array([np.searchsorted(row, levels * row[-1]) for row in totals])]
        quadrature = self.integrate(theta, DRAW_DEPTH)[0]
        self.require_normalized(theta, quadrature.log_total, quadrature.error)
        return quadrature.quantiles(levels)

    def learn_kinks(self, points: Floats, breaks: Floats) -> None:
        """Note whether the density had kinks at some points, and how to predict them."""
        self.kinked = breaks.shape[1] > 2
        if self.kinked and (np.diff(breaks, axis=1) > 0).all():
            self.kink_map = affine_map(points, breaks[:, 1:-1])

    def expected_breaks(self, theta: Floats) -> Floats:
        if self.kink_map is None:
            return self.support(theta)
        return with_breaks(self.support(theta), self.kink_map[0] + theta @ self.kink_map[1:])

    @np.errstate(all="ignore")
    def breaks(self, theta: Floats) -> Floats | None:
        if self.discrete:
            return None
        return self.all_breaks(theta) if self.kinked and len(theta) else self.support(theta)

    def all_breaks(self, theta: Floats) -> Floats:
        found = [self.integrate(block)[0].occupied for block in blocks(theta)]
        return joined([Rule(breaks, breaks) for breaks in found]).nodes

    def edges(self, theta: Floats) -> Floats | None:
        return self.support(theta) if self.discrete else self.breaks(theta)

    def weighted_scores_in(self, theta: Floats, axes: Sequence[int]) -> WeightedScores:
        if self.summed:
            nodes, log_weights = self.enumerated(theta)
            fine = self.normalized(log_totals := log_sum(log_weights))
            scores = self.scores_where(fine, theta, axes, nodes, log_weights)
            return WeightedScores(scores, log_weights - np.where(fine, log_totals, np.nan)[:, None])
        terms = self.integrated_scores(theta, axes, 0.0)
        # Scores can grow so fast that a tail without mass holds information, as for a mixture.
        if (heavy := share_of(terms, terms.log_weights < LOG_FAINT) > TRUNCATED).any():
            terms = self.integrated_scores(theta, axes, np.where(heavy, FURTHER, 0))
            last = terms.log_weights < LOG_FAINT - FURTHER
            terms.log_weights[share_of(terms, last) > TRUNCATED] = np.nan
        return terms

    def scores_where(
        self, fine: Bools, theta: Floats, axes: Sequence[int], nodes: Floats, log_weights: Floats
    ) -> Floats:
        """The scores at the points whose law was resolved. The others' would be slow to fail."""
        scores = np.zeros((*nodes.shape, len(axes)))
        if fine.any():
            scores[fine] = self.score_in(nodes[fine], theta[fine], axes, log_weights[fine])
        return scores

    def integrated_scores(
        self, theta: Floats, axes: Sequence[int], further: Floats | float
    ) -> WeightedScores:
        found, options = self.integrate(theta, further=further)
        moving = np.zeros((len(theta), 2), dtype=bool)
        if not self.discrete and (moving := self.moving(theta, axes, found.breaks)).any():
            found = Quadrature(
                found.integrand, found.breaks, moving=moving, absolute=self.absolute, **options
            )
        fine = self.normalized(found.log_total, found.error) & (found.error < MOST_EXCUSED)
        fine &= -found.log_total < self.slack + found.error
        scores, log_weights = found.weighted_scores(partial(self.scores_where, fine, theta, axes))
        log_weights = shaken(
            log_weights - found.log_total[:, None],
            lambda: (found.error > CAUTION * BLURRED).any(),
            lambda: found.error[:, None] / CAUTION,
        )
        # On a fixed support a score has mean zero. If this one has not, it is rounding error, or
        # the panels have missed a sliver with little mass but large scores.
        weights = np.exp(log_weights)[:, None]
        mean, size = np.abs(weights @ scores)[:, 0], (weights @ np.abs(scores))[:, 0]
        if self.discrete:
            # Panels leave impossible outcomes out, but a sure count may be about to spread.
            scores[(log_weights > -np.inf).sum(axis=1) == 1] = np.nan
            weighted = np.exp(log_weights / 2)[..., None] * scores
            scores[(mean > OFF_CENTRE * np.linalg.norm(weighted, axis=1)).any(axis=1)] = np.nan
        else:
            off = mean > CENTRED * (size + 1 / extent(self.space, theta)[:, list(axes)])
            fine &= ~off.any(axis=1) | moving[:, 0] | moving[:, -1]
        return WeightedScores(scores, np.where(fine[:, None], log_weights, np.nan))

    def moving(self, theta: Floats, axes: Sequence[int], breaks: Floats) -> Bools:
        """Which of the points' breaks move along these axes."""
        moved = nudged(self.space, theta, axes)
        if breaks.shape == (expected := self.expected_breaks(moved)).shape:
            return moves(breaks, expected)
        others = self.integrate(moved)[0].breaks
        return np.all([moves(breaks, column[:, None]) for column in others.T], axis=0)


def nudged(space: Space, theta: Floats, axes: Sequence[int]) -> Floats:
    """The points moved a little along all these axes, toward the side with more room."""
    chosen = np.isin(range(space.dimension), axes)
    return theta + NUDGE * chosen * inward(space, theta) * extent(space, theta)


def blocks(theta: Floats) -> list[Floats]:
    return [theta[start : start + POINTS] for start in range(0, len(theta), POINTS)]


def joined(rules: Sequence[Rule]) -> Rule:
    """Rules for successive points, padded with weightless nodes to one width."""
    m = max(rule.log_weights.shape[1] for rule in rules)
    nodes, log_weights = [], []
    for rule in rules:
        extra = m - rule.log_weights.shape[1]
        nodes.append(np.concatenate([rule.nodes, rule.nodes[:, -1:].repeat(extra, axis=1)], axis=1))
        log_weights.append(np.pad(rule.log_weights, ((0, 0), (0, extra)), constant_values=-np.inf))
    return Rule(np.concatenate(nodes), np.concatenate(log_weights))
