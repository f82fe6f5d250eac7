"""Models that are another model at a point which a function of θ gives."""

import copy
from collections.abc import Sequence

import numpy as np

from channels.arrays import Bools, Floats, Ints
from channels.calculus.hellinger import squared_hellinger
from channels.calculus.noise import shaken_near_ends
from channels.calculus.probes import KNOWN, once_per_model
from channels.calculus.trials import note_coarse
from channels.model import Model, Rule, WeightedScores
from channels.space import Space
from channels.user.functions.vector import VectorFunction
from channels.user.kinds.model import UserModel

# An end typed to a few digits, or in float32, maps this far outside a range, as a share of it.
OVERSHOOT = 1e-6


class Arguments:
    """A function from θ to points of another space, one for each observation.

    `index` (count, a) says where each point's coordinates lie among the function's values.
    """

    def __init__(self, function: VectorFunction, target: Space, index: Ints) -> None:
        self.function, self.target, self.index, self.count = function, target, index, len(index)
        self.points, values = function.survey(index.size)
        self.surveyed = self.inside(self.points, values).reshape(len(values), self.count, -1)
        self.varies = (self.surveyed != self.surveyed[0]).any(axis=0)
        values = np.nan_to_num(values, posinf=0, neginf=0)
        spread = np.ptp(values, axis=0)
        self.usual = np.maximum(np.abs(values[:: -(-len(values) // 64)]).max(axis=0), 1)
        self.weights = np.where(spread > 0, 1 / spread, 0)

    def only(self, observation: int) -> "Arguments":
        """The arguments of one observation."""
        one, rows = copy.copy(self), slice(observation, observation + 1)
        vars(one).pop(KNOWN, None)
        one.index, one.count = self.index[rows], 1
        one.surveyed, one.varies = self.surveyed[:, rows], self.varies[rows]
        return one

    def __call__(self, theta: Floats) -> Floats:
        """The points, (n · count, a)."""
        return self.inside(theta, self.function(theta))

    def inside(self, theta: Floats, values: Floats) -> Floats:
        target = self.target
        values = values[:, self.index].reshape(-1, target.dimension)
        clipped = np.clip(values, target.lower, target.upper)
        if target.simplex:
            clipped /= np.maximum(clipped.sum(axis=1, keepdims=True), 1)
        if (moved := clipped != values).any():
            width = np.nan_to_num(target.upper - target.lower, posinf=0)
            # Cancellation at an end of zero leaves a rounding error of terms near one.
            slack = OVERSHOOT * np.maximum(np.maximum(np.abs(clipped), width), OVERSHOOT)
            for row, axis in np.argwhere(moved & ~(np.abs(clipped - values) <= slack))[:1]:
                raise ValueError(
                    f"{self.function.label} gives {target.names[axis]}={values[row, axis]:.10g} at "
                    f"{self.function.space.describe(theta[row // self.count])}, but needs "
                    f"{target.names[axis]} in [{target.lower[axis]:g}, {target.upper[axis]:g}]"
                    f"{', summing to at most 1' * target.simplex}. Narrow the ranges to match."
                )
        return clipped

    @once_per_model
    def varies_along(self, *axes: int) -> Bools:
        """Which arguments depend on these parameters, (count, a)."""
        if len(axes) == self.points.shape[1]:
            return self.varies
        moved = self.points.copy()
        moved[:, axes] = np.roll(moved[:, axes], 1, axis=0)
        return (self(moved).reshape(self.surveyed.shape) != self.surveyed).any(axis=0)

    def jacobian(self, theta: Floats, axes: Sequence[int]) -> tuple[list[int], Floats]:
        """The axes of the other space that move, and their derivatives (n · count, a′, d)."""
        slopes = self.function.slopes(theta, axes, weights=self.weights)
        slopes = slopes[:, self.index].reshape(-1, self.target.dimension, len(axes))
        # An argument fixed at infinity, as an open end of truncnorm is, has no finite differences.
        varies = self.varies_along(*axes)
        slopes[np.isnan(slopes) & ~np.tile(varies, (len(theta), 1))[..., None]] = 0
        moving = np.flatnonzero(varies.any(axis=0) | slopes.any(axis=(0, 2))).tolist() or [0]
        return moving, slopes[:, moving]

    def shaken(self, theta: Floats, points: Floats, varies: Bools) -> Floats:
        """The points, which a trial moves by their rounding errors."""
        below, above = points - self.target.lower, points - self.target.upper
        gaps = np.where(varies, np.where(below < -above, below, above), 0)
        return shaken_near_ends(
            lambda moved: self.function.raw(moved)[:, self.index.ravel()],
            theta,
            self.function.space,
            points.reshape(len(theta), -1),
            gaps.reshape(len(theta), -1),
            self.usual[self.index.ravel()],
        ).reshape(points.shape)

    def weighted_scores(self, model: Model, theta: Floats, axes: Sequence[int]) -> WeightedScores:
        """The information that `model`, at each of the points, holds about θ."""
        points, (moving, jacobian) = self(theta), self.jacobian(theta, axes)
        varies = np.tile(self.varies_along(*axes), (len(theta), 1))
        if (np.count_nonzero(jacobian, axis=1) > 1).any():
            note_coarse()
        moved = self.shaken(theta, points, varies)
        scores, log_weights = model.pulled_back(moved, moving, jacobian)
        # On an end of its own range the model has only a limit, and that depends on the path.
        on_end = ((points == self.target.lower) | (points == self.target.upper)) & varies
        failed = (on_end.any(axis=1) | ~varies.any(axis=1))[:, None] & (
            ~np.isfinite(scores).all(axis=2) | np.isnan(log_weights)
        )
        scores[failed], log_weights = 0, np.where(failed, 0, log_weights)
        marker = np.where(on_end.any(axis=1), np.nan, 0)[:, None, None].repeat(len(axes), axis=2)
        if on_end.any():
            scores = np.concatenate([scores, marker], axis=1)
            log_weights = np.pad(log_weights, ((0, 0), (0, 1)), constant_values=-np.inf)
        return WeightedScores(scores, log_weights)


class Composed(UserModel):
    """`inner` at the point `arguments(θ)`."""

    def __init__(self, inner: Model, arguments: Arguments) -> None:
        self.inner, self.arguments = inner, arguments
        self.space, self.event_shape = arguments.function.space, inner.event_shape

    def log_prob(self, x: Floats, theta: Floats) -> Floats:
        return self.inner.log_prob(x, self.arguments(theta))

    def rule(self, theta: Floats) -> Rule:
        return self.inner.rule(self.arguments(theta))

    def draw(self, theta: Floats, size: int, seed: int) -> Floats:
        return self.inner.draw(self.arguments(theta), size, seed)

    def score_in(
        self, x: Floats, theta: Floats, axes: Sequence[int], log_weights: Floats | None = None
    ) -> Floats:
        moving, jacobian = self.arguments.jacobian(theta, axes)
        return self.inner.score_in(x, self.arguments(theta), moving, log_weights) @ jacobian

    def weighted_scores_in(self, theta: Floats, axes: Sequence[int]) -> WeightedScores:
        return self.arguments.weighted_scores(self.inner, theta, axes)

    def finite_outcomes(self) -> Floats | None:
        return self.inner.finite_outcomes()

    def admits(self, x: Floats) -> Bools:
        return self.inner.admits(x)

    def point_masses(self) -> Floats | None:
        return self.inner.point_masses()

    def support(self, theta: Floats) -> Floats:
        return self.inner.support(self.arguments(theta))

    def breaks(self, theta: Floats) -> Floats | None:
        return self.inner.breaks(self.arguments(theta))

    def edges(self, theta: Floats) -> Floats | None:
        return self.inner.edges(self.arguments(theta))

    def hellinger(self, a: Floats, b: Floats) -> Floats | None:
        return squared_hellinger(self.inner, self.arguments(a), self.arguments(b))
