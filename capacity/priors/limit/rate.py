"""How finely k observations resolve θ, as k grows.

They tell apart points h apart once k·H²(θ, θ+h) ≈ 1, and H² ≈ c(θ)·h^α. So the posterior's width
is (k·c)^(−1/α), and f_k is c^(1/α) times a factor that only the posterior's shape decides.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from capacity.priors.axis import Axis
from capacity.priors.units import natural_axes
from channels.arrays import Floats
from channels.calculus import irregularity, squared_hellinger
from channels.model import Model

# The step as a share of the model's own scale, which makes k about FINENESS^(−α).
FINENESS = 1e-6
# The step is at most this many times FINENESS of the distance to an end: no boundary layer.
ROOM = 1e3
# It is lengthened, by up to STRETCH times, to this share of |θ|, which rounding leaves alone.
ROUNDING, STRETCH = 3e-8, 30
# With room for fewer of them than this, rounding decides the distance.
FEWEST_GRAINS = 256
# Towards an end, reading stops once a step spans fewer floats than this, and a tail takes over.
TAIL_FLOATS = 2**19
# The longest step, as a share of the model's scale, that still shows the limit.
COARSEST = 0.003
# Towards an end, a smaller distance is lost among the rounding errors of the densities.
FAINTEST = 1e-23
# The exponent may differ this much between points before it counts as varying.
SAME_EXPONENT = 0.05
MAX_ITERATIONS = 30


class End(NamedTuple):
    """An end where the rate has a limit: the `nearest` θ that is read, its `step` and `slope`."""

    nearest: float
    step: float = 0.0
    slope: float = 0.0


@dataclass(frozen=True)
class Rate:
    """The leading term of a model's Hellinger distance."""

    model: Model
    axis: Axis
    regular: bool
    exponent: float
    ends: tuple[End, End] = (End(-math.inf), End(math.inf))

    @classmethod
    def of(cls, model: Model) -> Self:
        (axis,) = natural_axes(model)
        if not irregularity(model):
            return cls(model, axis, True, 2.0)._with_ends()
        theta, rate = axis.theta(axis.even(7) + 0.137), cls(model, axis, False, 1.0)
        for _ in range(2):
            # Until the exponent is known, the step that it asks for may be lost in rounding.
            step = rate.step(theta, stretch=math.inf)[0]
            # Differences of H²/h² are free of the regular part's h², which fades slowly.
            gaps = np.diff([rate.distance(theta, n * step) / n**2 for n in (1, 2, 4)], axis=0)
            exponents = 2 + np.log2(gaps[1] / gaps[0])
            middle = float(np.median(exponents))
            if not 0.01 < middle < 2.5:
                break
            rate = cls(model, axis, False, min(middle, 2.0))
        if not (np.ptp(exponents) < SAME_EXPONENT and 0.01 < middle < 2.5):
            found = "; ".join(
                f"h^{power:.2f} at {model.space.describe(point)}"
                for point, power in sorted(zip(theta, exponents, strict=True))[::3]
            ).replace("h^nan", "no power of h")
            raise ValueError(
                "The reference functions have no limit with a density, because data do not teach "
                f"at one rate all over the range: the squared Hellinger distance goes as {found}. "
                "Narrow the range to where it is one power, or use capacity.solve at a finite k."
            )
        return rate._with_ends()

    def _with_ends(self) -> Self:
        """Find the ends that only the range imposes. Up to them the step need not shrink."""
        ends, near = (
            np.array([self.axis.lower, self.axis.upper]),
            self.axis.theta(self.axis.limits(5)),
        )
        found = list(self.ends)
        for side in np.flatnonzero(np.isfinite(ends)):
            step = self.step(near[[side]])[0]
            theta = ends[side] + (1 - 2 * side) * step * np.array([5, 50, 500])
            if self.model.space.contains(theta[:, None]).all() and np.ptp(theta) < np.ptp(near) / 2:
                distances = self.distance(theta, step.repeat(3))
                inner, outer = np.diff(np.log(distances)) / self.exponent
                if abs(inner) < 1e-4 + abs(outer) / 5 < 1e-2:
                    found[side] = End(theta[0], step.item(), inner / (theta[1] - theta[0]))
        return replace(self, ends=(found[0], found[1]))

    def distance(self, theta: Floats, step: Floats) -> Floats:
        """−log(1 − H²) across a step centred on θ. It adds over observations."""
        below, above = (theta - step / 2)[:, None], (theta + step / 2)[:, None]
        return -np.log1p(-np.minimum(squared_hellinger(self.model, below, above), 1 - 1e-9))

    def step(
        self, theta: Floats, fineness: float = FINENESS, stretch: float = STRETCH
    ) -> tuple[Floats, Floats]:
        """The step with one distance at every θ, where there is room for it, and that distance."""
        grain, width = 4 * np.spacing(abs(theta)), self.axis.upper - self.axis.lower
        # A range of few floats cannot afford a small share.
        share = np.maximum(ROOM * fineness, np.minimum(4 * FEWEST_GRAINS * grain / width, 0.25))
        longest = share * np.exp(self.axis.log_slope(self.axis.stretch(theta)))
        longest = np.maximum(
            longest, np.where(theta < self.axis.pivot, *(end.step for end in self.ends))
        )
        # A first step that is too short is the cheaper mistake: far-apart laws are hard to compare.
        central = fineness * self.axis.unit
        wanted = np.minimum(longest / ROOM, np.maximum(central, 4 * FEWEST_GRAINS * grain))
        step, distance = np.empty_like(theta), np.empty_like(theta)
        active = np.arange(len(theta))
        for _ in range(MAX_ITERATIONS):
            # A whole number of grains, so that θ ± step/2 is exact.
            bounded = np.minimum(wanted, longest)
            step[active] = (bounded + (-bounded) % grain)[active]
            distance[active] = self.distance(theta[active], step[active])
            wanted = step * fineness / distance ** (1 / self.exponent)
            wanted = np.clip(ROUNDING * abs(theta), wanted, stretch * wanted)
            change = np.minimum(wanted, longest) - step
            active = np.flatnonzero(abs(change) > 0.01 * step + grain)
            if not len(active):
                break
        return step, distance

    def log_rate(self, points: Floats, fineness: float = FINENESS) -> Floats:
        """log c(θ)^(1/α), up to a constant."""
        lower, upper = self.ends
        theta = np.clip(points[:, 0], lower.nearest, upper.nearest)
        beyond = (points[:, 0] - theta) * np.where(
            theta < self.axis.pivot, lower.slope, upper.slope
        )
        step, distance = self.step(theta, fineness)
        # Where floating point has no step short enough, the distance is not near its limit.
        distance[distance ** (1 / self.exponent) > COARSEST] = np.nan
        unresolved = (distance < FAINTEST) | (step < TAIL_FLOATS * np.spacing(abs(theta)))
        distance[unresolved & (abs(self.axis.stretch(theta)) > 8)] = np.nan
        if not self.regular:
            # Richardson's step from k to k/2^α removes the h² that the smooth part adds.
            distance = distance - self.distance(theta, 2 * step) / 4
        return np.log(distance) / self.exponent - np.log(step) + beyond
