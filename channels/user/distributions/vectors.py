"""Distributions of vectors, as models whose parameters are all of their arguments."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy

from channels.arrays import TINY, Bools, Floats, frozen
from channels.calculus.hellinger import of_independent, squared_hellinger
from channels.families.family import uniforms
from channels.model import Rule, WeightedScores
from channels.space import Space
from channels.user.distributions.scipy_law import ScipyLaw
from channels.user.formulas.mean import SYMMETRIC, NormalOutcome
from channels.user.formulas.probabilities import look_up
from channels.user.kinds.design import product_rule, seeds
from channels.user.kinds.model import MAX_NODES, UserModel
from channels.user.kinds.univariate import NORMALIZED


def numbered(name: str, count: int, low: float, high: float) -> dict[str, tuple[float, float]]:
    return {f"{name}[{j}]": (low, high) for j in range(count)}


class Multinomial(UserModel):
    """Counts in m cells, with arguments (n, p). If `single`, the number of the one cell hit."""

    def __init__(self, cells: int, *, single: bool) -> None:
        self.cells, self.event_shape = cells, () if single else (cells,)
        self.space = Space.of({"n": (0, np.inf)} | numbered("p", cells, 0, 1))

    def legal(self, theta: Floats) -> Bools:
        return (theta[:, 0] % 1 == 0) & (np.abs(theta[:, 1:].sum(axis=1) - 1) <= NORMALIZED)

    def shares(self, theta: Floats) -> Floats:
        return theta[:, 1:] / theta[:, 1:].sum(axis=1, keepdims=True)

    def outcomes(self, trials: float) -> Floats | None:
        if not self.event_shape:
            return frozen(np.arange(self.cells))
        slots = int(trials) + self.cells - 1
        if math.comb(slots, self.cells - 1) * self.cells > MAX_NODES:
            return None
        bars = np.array(list(itertools.combinations(range(slots), self.cells - 1)))
        return frozen(np.diff(bars, prepend=-1, append=slots) - 1)

    @np.errstate(all="ignore")
    def log_prob(self, x: Floats, theta: Floats) -> Floats:
        if not self.event_shape:
            return look_up(np.log(self.shares(theta)), x, -np.inf)
        trials, log_factorial = theta[:, :1], scipy.special.gammaln
        cells = scipy.special.xlogy(x, self.shares(theta)[:, None]) - log_factorial(x + 1)
        possible = (x.sum(axis=-1) == trials) & ((x >= 0) & (x % 1 == 0)).all(axis=-1)
        return np.where(possible, log_factorial(trials + 1) + cells.sum(axis=-1), -np.inf)

    def rule(self, theta: Floats) -> Rule:
        lists: list[Any] = [self.outcomes(trials) for trials in np.unique(theta[:, 0])]
        if any(each is None for each in lists):
            raise ValueError(
                f"{theta[:, 0].max():g} trials in {self.cells} cells have too many outcomes."
            )
        nodes = np.concatenate(lists)[None]
        return Rule(nodes.repeat(len(theta), axis=0), self.log_prob(nodes, theta))

    @np.errstate(all="ignore")
    def draw(self, theta: Floats, size: int, seed: int) -> Floats:
        shares = self.shares(theta)
        if not self.event_shape:
            totals = np.cumsum(shares, axis=1)[:, :-1]
            return np.array(
                [np.searchsorted(row, uniforms(size, seed)) for row in totals], dtype=float
            )
        rest = np.cumsum(shares[:, ::-1], axis=1)[:, ::-1]
        chances, left, counts = np.nan_to_num(shares / rest).clip(0, 1), theta[:, :1], []
        for chance, own in zip(chances.T, seeds(seed, self.cells), strict=True):
            counts.append(scipy.stats.binom.ppf(uniforms(size, own), left, chance[:, None]))
            left = left - counts[-1]
        return np.stack(counts, axis=-1)

    def pulled_back(self, theta: Floats, axes: Sequence[int], jacobian: Floats) -> WeightedScores:
        """n Σ ∇p ∇pᵀ / p, which holds since the probabilities keep their sum."""
        p = theta[:, list(axes)]
        scores = np.where(p[..., None] > 0, jacobian, np.nan)
        return WeightedScores(scores, np.where(p > 0, np.log(theta[:, :1]) - np.log(p), -np.inf))

    def hellinger(self, a: Floats, b: Floats) -> Floats:
        one = ((np.sqrt(self.shares(a)) - np.sqrt(self.shares(b))) ** 2).sum(axis=1) / 2
        return -np.expm1(a[:, 0] * np.log1p(-np.minimum(one, 1)))


class Dirichlet(UserModel):
    """Each share of what the earlier ones left is an independent beta variable."""

    def __init__(self, cells: int) -> None:
        self.event_shape, self.beta = (cells,), ScipyLaw("beta")
        self.space = Space.of(numbered("alpha", cells, 0, np.inf))
        # From the concentrations to each beta variable's two shapes, (cells − 1, 2, cells).
        self.to_sticks = np.stack([np.eye(cells), np.tri(cells, k=-1).T], axis=1)[:-1]

    def legal(self, theta: Floats) -> Bools:
        return theta.min(axis=1) > 0

    def sticks(self, theta: Floats) -> Floats:
        """The beta variables' arguments, (n, cells − 1, 4)."""
        shapes = np.einsum("jsc,nc->njs", self.to_sticks, theta)
        return np.concatenate([shapes, np.broadcast_to([0, 1], shapes.shape)], axis=-1)

    def joined(self, shares: Floats) -> Floats:
        ones = np.ones_like(shares[..., :1])
        left = np.concatenate([ones, np.cumprod(1 - shares, axis=-1)], axis=-1)
        return np.maximum(left * np.concatenate([shares, ones], axis=-1), TINY)

    @np.errstate(all="ignore")
    def log_prob(self, x: Floats, theta: Floats) -> Floats:
        log_gamma = scipy.special.gammaln
        constant = log_gamma(theta.sum(axis=1)) - log_gamma(theta).sum(axis=1)
        logs = constant[:, None] + scipy.special.xlogy(theta[:, None] - 1, x).sum(axis=-1)
        possible = (x >= 0).all(axis=-1) & (np.abs(x.sum(axis=-1) - 1) <= NORMALIZED)
        return np.where(possible, np.fmax(logs, -np.inf), -np.inf)

    def rule(self, theta: Floats) -> Rule:
        nodes, log_weights = product_rule(
            [self.beta.rule(at) for at in self.sticks(theta).swapaxes(0, 1)]
        )
        return Rule(self.joined(nodes), log_weights)

    def draw(self, theta: Floats, size: int, seed: int) -> Floats:
        sticks = self.sticks(theta).swapaxes(0, 1)
        shares = [
            self.beta.draw(at, size, own)
            for at, own in zip(sticks, seeds(seed, len(sticks)), strict=True)
        ]
        return self.joined(np.stack(shares, axis=-1))

    def weighted_scores_in(self, theta: Floats, axes: Sequence[int]) -> WeightedScores:
        scores, log_weights = self.beta.weighted_scores_in(
            self.sticks(theta).reshape(-1, 4), (0, 1)
        )
        scores = scores.reshape(len(theta), -1, 2, 2) @ self.to_sticks[..., list(axes)]
        return WeightedScores(scores, log_weights).pooled(len(theta))

    def hellinger(self, a: Floats, b: Floats) -> Floats:
        each = squared_hellinger(self.beta, *(self.sticks(at).reshape(-1, 4) for at in (a, b)))
        return of_independent(each, len(a))


class Gaussian(NormalOutcome):
    """A normal vector, whose arguments are its mean and then its covariance matrix."""

    def __init__(self, size: int) -> None:
        self.size, self.event_shape = size, (size,)
        self.space = Space.of(
            numbered("mean", size, -np.inf, np.inf) | numbered("cov", size**2, -np.inf, np.inf)
        )

    def covariances(self, theta: Floats) -> Floats:
        return theta[:, self.size :].reshape(-1, self.size, self.size)

    def roots(self, theta: Floats) -> Floats:
        """Cholesky factors; NaN where there is none."""
        try:
            return np.linalg.cholesky(self.covariances(theta)).astype(float, copy=False)
        except np.linalg.LinAlgError:
            if len(theta) == 1:
                return np.full((1, self.size, self.size), np.nan)
            return np.concatenate([self.roots(half) for half in np.array_split(theta, 2)])

    def legal(self, theta: Floats) -> Bools:
        matrices = self.covariances(theta)
        size = SYMMETRIC * np.abs(matrices).max(axis=(1, 2))
        symmetric = np.abs(matrices - matrices.swapaxes(1, 2)).max(axis=(1, 2)) <= size
        return symmetric & (np.linalg.eigvalsh(np.nan_to_num(matrices))[:, 0] > -size)

    @np.errstate(all="ignore")
    def log_prob(self, x: Floats, theta: Floats) -> Floats:
        roots = self.roots(theta)
        residuals = (x - theta[:, None, : self.size]) @ np.linalg.inv(roots).swapaxes(1, 2)
        heights = -np.log(np.sqrt(2 * np.pi) * np.diagonal(roots, axis1=1, axis2=2)).sum(axis=1)
        return np.fmax(heights[:, None] - np.vecdot(residuals, residuals) / 2, -np.inf)

    def around(self, theta: Floats, standard: Floats) -> Floats:
        return theta[:, None, : self.size] + standard @ self.roots(theta).swapaxes(1, 2)

    def pulled_back(self, theta: Floats, axes: Sequence[int], jacobian: Floats) -> WeightedScores:
        """With Σ = LLᵀ, the terms are the entries of L⁻¹ ∂μ and of L⁻¹ ∂Σ L⁻ᵀ / √2."""
        n, p, d = len(theta), self.size, jacobian.shape[2]
        slopes = np.zeros((n, d, self.space.dimension))
        slopes[..., list(axes)] = jacobian.swapaxes(1, 2)
        inverse = np.linalg.inv(self.roots(theta))[:, None]
        means = inverse @ slopes[..., :p, None]
        spreads = (
            inverse @ slopes[..., p:].reshape(n, d, p, p) @ inverse.swapaxes(2, 3) / np.sqrt(2)
        )
        scores = np.concatenate([means[..., 0], spreads.reshape(n, d, -1)], axis=-1).swapaxes(1, 2)
        return WeightedScores(scores, 0 * inverse[:, 0, :1, 0].repeat(p + p * p, axis=1))

    def hellinger(self, a: Floats, b: Floats) -> Floats:
        inverse = np.linalg.inv(self.roots((a + b) / 2))
        shift = inverse @ (a - b)[:, : self.size, None]
        change = inverse @ self.covariances((a - b) / 2) @ inverse.swapaxes(1, 2)
        squares = np.minimum(np.linalg.eigvalsh(np.nan_to_num(change)) ** 2, 1)
        return -np.expm1(np.log1p(-squares).sum(axis=1) / 4 - (shift**2).sum(axis=(1, 2)) / 8)
