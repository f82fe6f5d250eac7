"""The `redundancy` of a sampled Solution."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy
from numpy.typing import ArrayLike

from capacity.results.atoms import AtomicPrior
from channels.arrays import Floats, scalar_or_array
from channels.model import Model
from channels.sampled.direct import redundancy_at


@dataclass(frozen=True, eq=False)
class Resampled:
    """θ ↦ KL(p(Tᵏ | θ) ‖ a prior's mixture), from new data sets of a fixed seed."""

    model: Model
    k: int
    prior: AtomicPrior

    def at(self, points: Floats) -> Floats:
        atoms = self.prior.atoms.reshape(len(self.prior.weights), -1)
        return redundancy_at(self.model, self.k, atoms, self.prior.weights, points, seed=0)[0]

    def __call__(self, theta: ArrayLike) -> Any:
        points, shape = self.model.space.points(theta)
        return scalar_or_array(self.at(points), shape)


@dataclass(frozen=True, eq=False)
class Interpolated(Resampled):
    """The same from the values that gave the upper bound. Those above `trusted` are too low."""

    axes: list[Floats]
    values: Floats
    trusted: float

    def at(self, points: Floats) -> Floats:
        pairs = zip(points.T, self.axes, strict=True)
        places = [np.interp(at, axis, np.arange(len(axis))) for at, axis in pairs]
        values = scipy.ndimage.map_coordinates(self.values, places, order=1, mode="nearest")
        far = values > self.trusted
        values[far] = super().at(points[far])
        return np.maximum(values, 0)
