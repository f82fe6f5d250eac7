"""Draws from one law, whose arguments are functions of θ."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from channels.arrays import Bools, Floats
from channels.calculus.hellinger import of_independent, squared_hellinger
from channels.calculus.probes import once_per_model
from channels.model import Model, Reduction, WeightedScores
from channels.user.distributions.counts import COUNTS
from channels.user.distributions.recognition import recognize
from channels.user.distributions.vectors import Multinomial
from channels.user.kinds.composition import Arguments, Composed
from channels.user.kinds.design import Design, seeds
from channels.user.kinds.model import TABLE_BLOCK, UserModel
from channels.user.kinds.univariate import listed_counts


class Observation(Composed):
    """One draw from a law whose arguments depend on θ."""

    def __init__(self, law: Model, arguments: Arguments, name: str = "") -> None:
        super().__init__(law, arguments)
        self.name = name

    def score_in(
        self, x: Floats, theta: Floats, axes: Sequence[int], log_weights: Floats | None = None
    ) -> Floats:
        # Other laws may not be able to move along one argument alone, as a covariance cannot.
        way = Composed if self.name in COUNTS else UserModel
        return way.score_in(self, x, theta, axes, log_weights)

    @once_per_model
    def finite_outcomes(self) -> Floats | None:
        points = self.arguments.surveyed[:, 0]
        if isinstance(self.inner, Multinomial):
            return self.inner.outcomes(points[0, 0])
        if not getattr(self.inner, "discrete", False) or self.inner.finite_outcomes() is not None:
            return self.inner.finite_outcomes()
        return listed_counts(self.inner.support(points))

    def recognize(self) -> Reduction | None:
        return recognize(self.name, self.arguments)


class Observations(Design):
    """A design whose observations share one law, and so are computed together."""

    def __init__(self, law: Model, arguments: Arguments, name: str, shape: tuple[int, ...]) -> None:
        self.law, self.arguments, self.name = law, arguments, name
        self.space, self.count = arguments.function.space, arguments.count
        self.event_shape, self.own_shape = shape + law.event_shape, law.event_shape

    @cached_property
    def parts(self) -> list[Model]:  # type: ignore[override]
        return [Observation(self.law, self.arguments.only(j), self.name) for j in range(self.count)]

    def admits(self, x: Floats) -> Bools:
        own = x.reshape(len(x), -1, *self.own_shape)
        return np.all(self.law.admits(own).reshape(*x.shape[:2], self.count), axis=2)

    def each(self, theta: Floats) -> Floats:
        return self.arguments(theta).reshape(len(theta), self.count, -1).swapaxes(0, 1)

    def log_prob(self, x: Floats, theta: Floats) -> Floats:
        if not len(theta) * x.shape[1]:
            return np.empty((len(theta), x.shape[1]))
        points, outcomes = self.each(theta), self.split(x)
        n, m, total = len(theta), x.shape[1], np.zeros((len(theta), x.shape[1]))
        size = max(1, TABLE_BLOCK // max(1, n * m))
        for start in range(0, len(points), size):
            at, own = points[start : start + size], outcomes[start : start + size]
            if len(at) > 1:
                own = np.broadcast_to(own, (len(at), n, *own.shape[2:]))
            logs = self.law.log_prob(own.reshape(-1, *own.shape[2:]), at.reshape(len(at) * n, -1))
            total += logs.reshape(len(at), n, m).sum(axis=0)
        return total

    def draw(self, theta: Floats, size: int, seed: int) -> Floats:
        pairs = zip(self.each(theta), seeds(seed, self.count), strict=True)
        return self.shaped(np.stack([self.law.draw(at, size, own) for at, own in pairs], axis=2))

    def weighted_scores_in(self, theta: Floats, axes: Sequence[int]) -> WeightedScores:
        return self.arguments.weighted_scores(self.law, theta, axes).pooled(len(theta))

    def edges(self, theta: Floats) -> Floats | None:
        found = self.law.edges(self.arguments(theta))
        return None if found is None else found.reshape(len(theta), -1)

    def hellinger(self, a: Floats, b: Floats) -> Floats:
        each = squared_hellinger(self.law, self.arguments(a), self.arguments(b))
        return of_independent(each, len(a))

    def recognize(self) -> Reduction | None:
        return recognize(self.name, self.arguments)
