"""A density of parameters that do not separate, and whether it has an integral."""

import itertools
import math
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from capacity.priors.coordinates import Box, from_stretched, to_stretched
from capacity.priors.integrals.nested import ACCURACY, Integral, Nest
from capacity.priors.joint.gradient import differentiate
from capacity.priors.joint.sampling import Population
from capacity.priors.line.reader import LogDensity
from channels.arrays import Bools, Floats

# Rays along which a density of many parameters is followed to the boundary.
RAYS = 128
# Distances in u at which an axis is followed: the second, if the model fails at the first.
LADDERS = (9, 12, 15, 18), (4, 4.7, 5.4, 6.1)


@dataclass(frozen=True, eq=False)
class Block:
    """One factor of a joint prior. It answers as a one-parameter prior does."""

    space: Box
    function: LogDensity
    integral: Integral

    @classmethod
    def of(cls, box: Box, function: LogDensity, price: int = 1) -> Self:
        """The density exp(function) on a box, with its integral where that can be had."""
        integral = along_axes(box, function)
        if integral is None and box.dimension in ACCURACY:
            integral = Nest.of(box, partial(_column, function), [0], {}, price).total()
        if integral is None:
            integral = Integral(_has_light_corners(box, function) or None)
        return cls(box, function, integral)

    @property
    def proper(self) -> bool | None:
        return self.integral.proper

    @property
    def error(self) -> float:
        return self.integral.error

    @property
    def notes(self) -> tuple[str, ...]:
        return self.integral.notes

    @property
    def log_normalizer(self) -> float:
        """Where quadrature is too dear, the sampler's estimate, which is good to about 0.1."""
        if self.proper and math.isnan(self.integral.log_total):
            return self.population.log_total
        return math.inf if self.proper is False else self.integral.log_total

    @property
    def normalized(self) -> bool:
        return math.isfinite(self.integral.log_total)

    def log_density(self, points: Floats) -> Floats:
        return self.function(points) - np.nan_to_num(self.integral.log_total)

    def log_density_and_gradient(self, points: Floats) -> tuple[Floats, Floats]:
        return differentiate(self.space, self.log_density, points)

    def sample(self, n: int, seed: Any = 0) -> Floats:
        return self.population.draw(n, np.random.default_rng(seed))

    @cached_property
    def population(self) -> Population:
        return Population.of(self.space, self.function)


def along_axes(box: Box, function: LogDensity) -> Integral | None:
    """Improper, if the mass does not fall off as some one parameter runs to an end."""
    lines = box.lines
    base = to_stretched(lines, box.probes(3))
    for (j, line), side in itertools.product(enumerate(lines), (0, 1)):
        for sizes in LADDERS:
            u = np.repeat(base, len(sizes), axis=0)
            u[:, j] = np.tile([line.limits(size)[side] for size in sizes], len(base))
            points, log_slopes = from_stretched(lines, u)
            try:
                values = (function(points) + log_slopes).reshape(len(base), -1)
            except (ValueError, ArithmeticError):
                continue
            rises, bends = np.diff(values), np.diff(values, 2)
            # Rounding noise rises too, but not so evenly.
            steady = (rises[:, 1:] > -1e-4) & ((abs(bends) < 1e-2) | (bends > abs(rises[:, :-1])))
            if steady.all(axis=1).any():
                end = line.upper if side else line.lower
                note = f"Its integral diverges as {box.names[j]} goes to {end:g}."
                return Integral(False, notes=(note,))
            if not np.isnan(values).any():
                break
    return None


def _has_light_corners(box: Box, function: LogDensity) -> bool:
    """Whether the box is bounded, and the mass dies away along rays to its faces and corners."""
    if not np.isfinite(box.upper - box.lower).all():
        return False
    lines, random = box.lines, np.random.default_rng(0)
    base = to_stretched(lines, box.probes(RAYS))

    def chance(odds: list[float]) -> Bools:
        # Each ray has odds of its own, so that some treat all the parameters alike.
        return random.random(base.shape) < random.choice(odds, (RAYS, 1))

    moving = chance([0.1, 0.3, 0.6, 1])
    moving[np.arange(RAYS), np.arange(RAYS) % box.dimension] = True
    speeds = moving * np.where(chance([0, 0.5, 1]), 1, -1) * np.where(chance([0, 0.4]), 0.5, 1)
    starts = np.where(speeds < 0, *np.array([line.limits(0) for line in lines]).T) * moving + base
    stages = [
        from_stretched(lines, np.clip(starts + x * speeds, *box.reach)) for x in (0, 12, 15, 18)
    ]
    central, *far = (function(points) + log_slopes for points, log_slopes in stages)
    first, second = np.diff(far, axis=0)
    # Rounding noise, as a sloppy model has in its corners, is erratic or negligible.
    steady = (abs(second - first) < 0.05) | (second > 2 * first) & (first > 10)
    return not (steady & (second > -0.15) & (far[-1] > np.nanmax(central) - 15)).any()


def _column(function: LogDensity, points: Floats) -> Floats:
    return function(points)[:, None]
