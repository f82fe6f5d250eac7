"""A coordinate that stretches one parameter's range over the whole real line."""

import math
from dataclasses import dataclass
from typing import Any, Self

import jax
import numpy as np

from channels.arrays import Floats

# The smallest and the largest distance from an end at which a density is ever evaluated.
NEAREST, FARTHEST = 1e-300, 1e300
# Closer to an end than this many floating-point steps, there are too few numbers to fit a curve.
CLOSEST_STEPS = 64


@dataclass(frozen=True)
class Axis:
    """u(θ): the log of the distance to a finite end near it, and of |θ| towards an infinite one.

    A power law at either end is a straight line in u. At `pivot` u is zero, and has the relative
    accuracy of θ − pivot. On the whole line, u is straight within `scale` of the pivot.
    """

    lower: float
    upper: float
    pivot: float
    scale: float = 1.0

    @classmethod
    def of(cls, lower: float, upper: float, pivot: float | None = None, scale: float = 1.0) -> Self:
        lower, upper = float(lower), float(upper)
        if pivot is None or not lower < pivot < upper:
            if lower < -1 and upper > 1:
                pivot = 0.0
            elif upper == math.inf:
                pivot = lower + max(1.0, abs(lower))
            elif lower == -math.inf:
                pivot = upper - max(1.0, abs(upper))
            else:
                pivot = lower / 2 + upper / 2
        return cls(lower, upper, float(pivot), float(scale))

    @property
    def unit(self) -> float:
        """dθ/du at the pivot."""
        return math.exp(self.log_slope(np.zeros(1)).item())

    @property
    def is_line(self) -> bool:
        return self.lower == -math.inf and self.upper == math.inf

    @property
    def is_bounded(self) -> bool:
        return self.lower > -math.inf and self.upper < math.inf

    def stretch(self, theta: Any, xp: Any = np) -> Any:
        """u at θ, in θ's precision. An end is taken as the nearest point that has a finite u."""
        kind = theta.dtype.type
        offset = _difference(theta, self.pivot, kind)
        if self.is_line and self.scale == 1:
            return xp.arcsinh(offset)
        if self.is_line:
            most = float(np.finfo(kind).max) * min(self.scale, 1) / 8
            return xp.arcsinh(xp.clip(offset, -most, most) / self.scale)
        u, floor = 0, float(np.finfo(kind).tiny) ** 0.75
        for sign, end in ((1, self.lower), (-1, self.upper)):
            if math.isfinite(end):
                width, away = abs(self.pivot - end), sign * offset
                central = (away > -width / 2) & (away < width)
                distance = sign * _difference(theta, end, kind)
                # Written as a sum, so that the gradient at an end is its limit.
                distance = xp.where(distance > 0, distance, distance - _fixed(distance, xp) + floor)
                inner = xp.log1p(xp.where(central, away, 0) / width)
                u = u + sign * xp.where(central, inner, xp.log(distance) - math.log(width))
        return u

    def theta(self, u: Floats) -> Floats:
        """θ at u, rounded as finely near each end as floating point allows."""
        with np.errstate(all="ignore"):
            if self.is_line:
                return self.pivot + self.scale * np.sinh(u)
            below, above = self.pivot - self.lower, self.upper - self.pivot
            shrunk = np.exp(-abs(u))
            rising = -np.expm1(-abs(u)) / (shrunk / below + 1 / above)
            falling = np.expm1(-abs(u)) / (1 / below + shrunk / above)
            offset = np.where(u > 0, rising, falling)
            theta = self.pivot + offset
            theta = np.where(offset < -below / 2, self.lower + np.exp(self._logs(u)[0]), theta)
            return np.where(offset > above / 2, self.upper - np.exp(self._logs(u)[1]), theta)

    def log_slope(self, u: Floats) -> Floats:
        """log dθ/du."""
        if self.is_line:
            return np.logaddexp(u, -u) + math.log(self.scale / 2)
        first, second = self._logs(u)
        return -np.logaddexp(-first, -second)

    def reach(self) -> Floats:
        """The least and the greatest u at which floating point still tells points apart."""
        ends = np.clip([self.lower, self.upper], -FARTHEST, FARTHEST)
        steps = np.maximum(CLOSEST_STEPS * np.spacing(abs(ends)), NEAREST)
        return self.stretch(ends + [1, -1] * np.minimum(steps, abs(ends - self.pivot) / 4))

    def limits(self, size: float) -> Floats:
        """The two u that lie `size` e-foldings past every scale that the range shows."""
        reach, ends = self.reach(), np.array([self.lower, self.upper])
        # An end's own size is such a scale, and lies 32 e-foldings inside floating point's reach.
        own = np.where(np.isfinite(ends) & (ends != 0), np.maximum(abs(reach) - 32, 0), 0)
        return np.clip((own + size) * [-1, 1], *reach)

    def landmarks(self, offsets: Floats) -> Floats:
        """Sorted u at these offsets from the pivot, and from each end's own scale if it is far."""
        centres = [0, *(u for u in self.limits(0) if abs(u) > np.ptp(offsets) / 2)]
        return np.unique(np.clip(np.add.outer(centres, offsets), *self.reach()))

    def even(self, count: int) -> Floats:
        """u at `count` points spread evenly over a bounded range, or about an unbounded one."""
        shares = (np.arange(count) + 0.5) / count
        if self.is_bounded:
            return self.stretch(self.lower * (1 - shares) + self.upper * shares)
        return np.log(shares / (1 - shares))

    def _logs(self, u: Floats) -> tuple[Floats, Floats]:
        """The logs of the distances to the lower and the upper end."""
        below, above = math.log(self.pivot - self.lower), math.log(self.upper - self.pivot)
        return (
            np.logaddexp(0, below - above) - np.logaddexp(-u - below, -above)
            if below < math.inf
            else np.full_like(u, math.inf),
            np.logaddexp(0, above - below) - np.logaddexp(u - above, -below)
            if above < math.inf
            else np.full_like(u, math.inf),
        )


def _fixed(value: Any, xp: Any) -> Any:
    return value if xp is np else jax.lax.stop_gradient(value)


def _difference(theta: Any, number: float, kind: Any) -> Any:
    """θ − number, with the digits of `number` that θ's precision cannot hold."""
    rounded = float(kind(number))
    return theta - number if rounded == number else theta - rounded - (number - rounded)
