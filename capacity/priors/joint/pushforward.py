"""The density of a reparameterized model's prior, in the old coordinates."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy

from capacity.priors.axis import Axis
from capacity.priors.coordinates import Box, from_stretched, to_stretched
from capacity.priors.prior import Prior
from capacity.priors.units import natural_axes
from channels.arrays import Floats
from channels.space import Space
from channels.user import Reparameterized

# Newton's method starts from the nearest of this many points, whose images are known.
LANDMARKS = 512
MAX_STEPS, MAX_HALVINGS = 60, 25
# In stretched coordinates: the error at which Newton stops, and the most that counts as solved.
TOLERANCE, SOLVED = 1e-13, 1e-8
# Differences of fourth order are most accurate at about this step.
DIFFERENCE = 1e-3


@dataclass(frozen=True, eq=False)
class Pushforward:
    """The log density of to_old(θ), where θ follows `prior`: −∞ where no θ leads."""

    prior: Prior
    new: Box
    old: Space
    old_lines: Sequence[Axis]
    to_old: Callable[[Floats], Floats]
    landmarks: Floats

    @classmethod
    def of(cls, prior: Prior, new: Box, model: Reparameterized) -> Self:
        old = model.base.space
        if old.dimension != prior.space.dimension or prior.space.simplex:
            raise ValueError(
                f"The parameters {', '.join(prior.space.names)} are not a box of coordinates for "
                f"{', '.join(old.names)}, so the prior has no density in those. Transform its "
                "samples instead."
            )
        landmarks = 2 * np.random.default_rng(0).standard_normal((LANDMARKS, old.dimension))
        density = cls(prior, new, old, natural_axes(model.base), model.to_old, landmarks)
        with np.errstate(all="ignore"):
            images = density._image(landmarks)
            usable = np.isfinite(images).all(axis=1)
            # From its neighbours in the old coordinates, each landmark must be found again.
            first, second = np.array_split(landmarks[usable], 2)
            found, solved = replace(density, landmarks=first)._invert(density._image(second))
        if (abs(found - second)[solved] > 1e-4).any():
            raise ValueError(
                f"to_old takes several values of {', '.join(prior.space.names)} to one point, so "
                "it cannot be inverted. Narrow the new ranges, or transform the prior's samples."
            )
        return replace(density, landmarks=landmarks[usable])

    def __call__(self, points: Floats) -> Floats:
        target = to_stretched(self.old_lines, points)
        u, solved = self._invert(target)
        new, log_slopes = from_stretched(self.new.lines, u[solved])
        log_slopes -= from_stretched(self.old_lines, target[solved])[1]
        values = np.full(len(points), -np.inf)
        if solved.any():
            stretch = np.linalg.slogdet(self._jacobian(u[solved])).logabsdet
            values[solved] = self.prior.log_density(new) + log_slopes - stretch
        return values

    def _image(self, u: Floats) -> Floats:
        """The map between stretched coordinates, where products and ratios are linear."""
        old = self.to_old(from_stretched(self.new.lines, u)[0])
        return np.where(self.old.contains(old)[:, None], to_stretched(self.old_lines, old), np.nan)

    def _jacobian(self, u: Floats) -> Floats:
        n, d = u.shape
        moves = DIFFERENCE * np.array([-2, -1, 1, 2])[:, None, None, None] * np.eye(d)
        images = self._image((u[:, None] + moves).reshape(-1, d)).reshape(4, n, d, d)
        return np.tensordot([1, -8, 8, -1], images, 1).mT / (12 * DIFFERENCE)

    def _invert(self, target: Floats) -> tuple[Floats, np.ndarray]:
        nearest = scipy.spatial.KDTree(self._image(self.landmarks)).query(target)[1]
        u, reach = self.landmarks[nearest], self.new.reach
        misses = self._image(u) - target
        active = np.arange(len(u))
        for _ in range(MAX_STEPS):
            inverses = np.linalg.pinv(np.nan_to_num(self._jacobian(u[active]), posinf=0, neginf=0))
            steps = (inverses @ misses[active, :, None])[..., 0]
            waiting = active
            for _ in range(MAX_HALVINGS):
                trial = np.clip(u[waiting] - steps, *reach)
                new = self._image(trial) - target[waiting]
                better = np.linalg.norm(new, axis=1) < np.linalg.norm(misses[waiting], axis=1)
                u[waiting[better]], misses[waiting[better]] = trial[better], new[better]
                waiting, steps = waiting[~better], steps[~better] / 2
                if not len(waiting):
                    break
            active = np.setdiff1d(active[abs(misses[active]).max(axis=1) > TOLERANCE], waiting)
            if not len(active):
                break
        return u, abs(misses).max(axis=1) < SOLVED
