"""A density of several parameters."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

import jax
import numpy as np

from capacity.priors.axis import Axis
from capacity.priors.coordinates import Box, Frame
from capacity.priors.effort import fisher_cost
from capacity.priors.joint.callback import traceable
from capacity.priors.joint.factors import Product
from capacity.priors.joint.gradient import differentiate
from capacity.priors.joint.pushforward import Pushforward
from capacity.priors.line.reader import LogDensity
from capacity.priors.prior import Prior
from capacity.priors.scalar import ScalarPrior
from channels.arguments import count, read_seed
from channels.arrays import Floats
from channels.model import Model
from channels.space import Space
from channels.user import Reparameterized

Gradient = Callable[[Floats], tuple[Floats, Floats]]


@dataclass(frozen=True, eq=False, repr=False)
class JointPrior(Prior):
    """`function`, less `offset`, is the log density. `parts` give its integral and its draws."""

    parts: Product
    function: LogDensity
    gradient: Gradient
    offset: float
    model: Model | None

    @classmethod
    def of(
        cls,
        space: Space,
        log_density: LogDensity,
        title: str,
        gradient: Gradient | None = None,
        model: Model | None = None,
        lines: Sequence[Axis] = (),
    ) -> Self:
        """The density proportional to exp(log_density), a NumPy function of points (n, d).

        `gradient` gives the values and their gradients, which are otherwise taken by differences.
        """
        frame, d = Frame.of(space, lines), space.dimension
        with np.errstate(all="ignore"):
            terms, price = partial(_in_box, frame, log_density), fisher_cost(model) if model else 1
            parts = Product.of(frame, terms, np.zeros(d, int), price=price)
        offset = parts.log_normalizer if parts.normalized else 0.0
        gradient = gradient or partial(_by_differences, frame, log_density)
        return cls(space, title, _notes(parts), parts, log_density, gradient, offset, model)

    @classmethod
    def from_parts(cls, parts: Product, title: str, model: Model) -> Self:
        """The product of the factors themselves."""
        functions = parts.log_density, parts.log_density_and_gradient
        return cls(parts.frame.space, title, _notes(parts), parts, *functions, 0.0, model)

    @cached_property
    def box(self) -> Box:
        """The axes, in the declared order."""
        frame = self.parts.frame
        return frame.box.part(np.argsort(frame.order).tolist())

    @property
    def proper(self) -> bool | None:
        return self.parts.proper

    @property
    def normalized(self) -> bool:
        return self.parts.normalized

    @property
    def error(self) -> float:
        return sum(factor.error for factor in self.parts.factors)

    @property
    def log_normalizer(self) -> float:
        return math.inf if self.proper is False else self.parts.log_normalizer

    def log_density(self, points: Floats) -> Floats:
        inside, values = self._start(points)
        if inside.any():
            with np.errstate(all="ignore"):
                values[inside] = self.function(points[inside]) - self.offset
        return values

    def log_density_and_gradient(self, points: Floats) -> tuple[Floats, Floats]:
        (inside, values), slopes = self._start(points), np.zeros(points.shape)
        if inside.any():
            with np.errstate(all="ignore"):
                values[inside], slopes[inside] = self.gradient(points[inside])
        # A sampler rejects a point of no density, but one NaN in a gradient would spoil its chain.
        usable = np.isfinite(slopes) & np.isfinite(values)[:, None]
        return values - self.offset, np.where(usable, slopes, 0)

    def sample(self, n: int, seed: Any = 0) -> Floats:
        self._require_proper("sample")
        with np.errstate(all="ignore"):
            return self.parts.sample(count("n", n), read_seed(seed))

    def in_original_coordinates(self) -> "JointPrior":
        """For a reparameterized model, the same prior as a density of the old parameters."""
        model = self.model
        if not isinstance(model, Reparameterized):
            raise ValueError(
                "in_original_coordinates is for the prior of a model from reparameterize,"
                f" and this one's coordinates, {', '.join(self.space.names)}, are the original."
            )
        density = Pushforward.of(self, self.box, model)
        frame = Frame.of(density.old, density.old_lines)
        functions = density, partial(_by_differences, frame, density)
        return OriginalPrior(
            density.old, self.title, self.notes, self.parts, *functions, 0.0, model.base, density
        )

    def _start(self, points: Floats) -> tuple[Any, Floats]:
        """Which points have a density, and the log density of the others."""
        inside = self.space.contains(points) & np.isfinite(points).all(axis=1)
        return inside, np.where(np.isnan(points).any(axis=1), np.nan, -np.inf)

    def _traced(self, theta: jax.Array) -> jax.Array:
        return self._compiled(theta)

    @cached_property
    def _compiled(self) -> Callable[..., Any]:
        parts = self.parts
        scalars = [factor for factor in parts.factors if isinstance(factor, ScalarPrior)]
        # A few interpolants run in the caller's program, with no call out of it.
        if (
            self.function == parts.log_density
            and len(scalars) == self.space.dimension <= 4
            and not self.space.simplex
        ):
            pairs = [
                (parts.frame.order[b[0]], f) for b, f in zip(parts.blocks, scalars, strict=True)
            ]
            return jax.jit(lambda theta: sum(f.logpdf(theta[..., j]) for j, f in pairs))
        return traceable(
            lambda points: self.log_density(self._widened(points)),
            lambda points: self.log_density_and_gradient(self._widened(points)),
            lambda points: self._hessian(self._widened(points)),
        )

    def _widened(self, points: Any) -> Floats:
        """Points in float64. One that float32 has rounded to just outside is put on the edge."""
        wide, space = points.astype(np.float64), self.space
        if points.dtype == np.float32:
            with np.errstate(over="ignore"):
                nearest = np.clip(wide, space.lower, space.upper)
                wide = np.where(nearest.astype(np.float32) == points, nearest, wide)
            if space.simplex:
                total = wide.sum(axis=1, keepdims=True)
                wide /= np.where((total > 1) & (total < 1 + 1e-6), total, 1)
        return wide

    def _hessian(self, points: Floats) -> Floats:
        def gradient(points: Floats) -> Floats:
            return self.log_density_and_gradient(points)[1]

        with np.errstate(all="ignore"):
            return differentiate(self.box, gradient, points)[1]

    def _summary(self) -> list[str]:
        unnormalized = ["proper, but logpdf is unnormalized: its integral costs too much"]
        return unnormalized if self.proper and not self.normalized else super()._summary()


@dataclass(frozen=True, eq=False, repr=False)
class OriginalPrior(JointPrior):
    """A prior in the coordinates from which its model was reparameterized."""

    source: Pushforward

    @cached_property
    def box(self) -> Box:
        return Frame.of(self.space, self.source.old_lines).box

    def sample(self, n: int, seed: Any = 0) -> Floats:
        return self.source.to_old(self.source.prior.sample(n, seed))


def _notes(parts: Product) -> tuple[str, ...]:
    notes = [note for factor in parts.factors for note in factor.notes]
    return (
        (*notes[:4], f"There are {len(notes) - 4} more such notes.")
        if len(notes) > 5
        else tuple(notes)
    )


def _in_box(frame: Frame, log_density: LogDensity, coordinates: Floats) -> Floats:
    points, log_slopes = frame.to_space(coordinates)
    return (log_density(points) + log_slopes.sum(axis=1))[:, None]


def _by_differences(frame: Frame, log_density: LogDensity, points: Floats) -> tuple[Floats, Floats]:
    coordinates, left = frame.to_box(points)
    values, slopes = differentiate(
        frame.box, lambda c: _in_box(frame, log_density, c)[:, 0], coordinates
    )
    return values - np.log(left).sum(axis=1), frame.gradient(coordinates, left, slopes)
