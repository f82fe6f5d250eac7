"""Models with one number as their outcome, for which all else follows from the log density."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from channels.arrays import Bools, Floats, Ints, frozen
from channels.calculus.differences import CAUTION
from channels.calculus.probes import extent, inward
from channels.calculus.quadrature import Quadrature, log_sum, with_breaks
from channels.calculus.quadrature.kinks import affine_map
from channels.calculus.quadrature.panels import ABSOLUTE
from channels.calculus.regularity import moves
from channels.calculus.terms import revised, share_of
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
# If a tail's last nats hold this share of the information, it is followed so many further.
LAST, TRUNCATED, FURTHER = 2.5, 1e-9, 500.0
# More outcomes than this are not listed.
MAX_LISTED = 10**6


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
        self, theta: Floats, depth: int = 0, further: float = 0.0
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
            return Rule(*joined([self.rule(block) for block in blocks(theta)]))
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
        outcomes = self.listed[None]
        return Rule(outcomes.repeat(len(theta), axis=0), self.log_prob(outcomes, theta))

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
        return widened([self.integrate(block)[0].occupied for block in blocks(theta)])

    def edges(self, theta: Floats) -> Floats | None:
        return self.support(theta) if self.discrete else self.breaks(theta)

    def weighted_scores_in(self, theta: Floats, axes: Sequence[int]) -> WeightedScores:
        if self.summed:
            nodes, log_weights = self.enumerated(theta)
            fine = self.normalized(log_totals := log_sum(log_weights))
            scores = self.scores_where(fine, theta, axes, nodes, log_weights)
            return WeightedScores(scores, log_weights - np.where(fine, log_totals, np.nan)[:, None])
        return self.integrated_scores(theta, axes, 0.0)

    def scores_where(
        self, fine: Bools, theta: Floats, axes: Sequence[int], nodes: Floats, log_weights: Floats
    ) -> Floats:
        """The scores at the points whose law was resolved. The others' would be slow to fail."""
        scores = np.zeros((*nodes.shape, len(axes)))
        if fine.any():
            scores[fine] = self.score_in(nodes[fine], theta[fine], axes, log_weights[fine])
        return scores

    def integrated_scores(
        self, theta: Floats, axes: Sequence[int], further: float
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
        terms = WeightedScores(scores, np.where(fine[:, None], log_weights, np.nan))
        # Scores can grow so fast that a tail without mass holds information, as in a mixture.
        last = log_weights < found.pieces.negligible.min() + LAST
        if not (heavy := share_of(terms, last) > TRUNCATED).any():
            return terms
        if further:
            terms.log_weights[heavy] = np.nan
            return terms
        return revised(terms, heavy, self.integrated_scores(theta[heavy], axes, FURTHER))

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


def listed_counts(ends: Floats) -> Floats | None:
    """All counts between ends (n, 2) and the ends themselves, if these stay put and are near."""
    ends = ends[~np.isnan(ends).any(axis=1)]
    low, high = ends[0]
    if (ends != ends[0]).any() or not high - low < MAX_LISTED:
        return None
    return frozen(np.unique(np.r_[low, np.arange(np.ceil(low), high), high]))


def blocks(theta: Floats) -> list[Floats]:
    return [theta[start : start + POINTS] for start in range(0, len(theta), POINTS)]


def widened(parts: Sequence[Floats], **how: Any) -> Floats:
    """Rows of unequal length as one array. By default a short row repeats its last entry."""
    width = max(part.shape[1] for part in parts)
    gaps = ([(0, 0), (0, width - part.shape[1]), *[(0, 0)] * (part.ndim - 2)] for part in parts)
    how = how or {"mode": "edge"}
    return np.concatenate([np.pad(*pair, **how) for pair in zip(parts, gaps, strict=True)])


def joined(parts: Sequence[tuple[Floats, Floats]]) -> tuple[Floats, Floats]:
    """Rules or weighted scores of successive points, padded with weightless terms."""
    values, log_weights = zip(*parts, strict=True)
    return widened(values), widened(log_weights, constant_values=-np.inf)
