"""A normal prior on a parameter that shifts a normal mean linearly leaves a normal outcome.

That is the usual calibration error or random effect. Its outcome often has far too many dimensions
for a quadrature, and needs none.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from channels.arrays import Floats
from channels.calculus.probes import probes
from channels.model import Model
from channels.space import Space
from channels.user.derived.weighting import Weighting
from channels.user.distributions.observations import Observation, Observations
from channels.user.distributions.vectors import Gaussian
from channels.user.formulas.mean import MeanModel
from channels.user.functions.vector import VectorFunction
from channels.user.kinds.composition import Arguments

# The range must hold the prior out to this many standard deviations.
WHOLE = 7.0
# Linearity is checked at these many standard deviations, to this share of the values.
CHECKED = (-WHOLE, -2.3, 0.4, 3.1, WHOLE)
LINEAR = 1e-12
# A covariance matrix with more rows makes each point's derivatives slow.
LARGEST = 200

Moments = Callable[[Floats], tuple[Floats, Floats]]


def moments_of(model: Model) -> Moments | None:
    """For a model whose outcome is a normal vector, its means and covariances at points."""
    if len(model.event_shape) != 1 or (p := model.event_shape[0]) > LARGEST:
        return None
    if isinstance(model, MeanModel):
        root = np.diag(model.root) if model.root.ndim == 1 else model.root
        return lambda theta: (model.predictions(theta), root @ root.T)
    if isinstance(model, Observations) and model.name == "norm":
        return lambda theta: (
            (both := model.arguments(theta).reshape(-1, p, 2))[..., 0],
            np.eye(p) * both[..., 1:] ** 2,
        )
    if isinstance(model, Observation) and model.name == "multivariate_normal":
        return lambda theta: (
            (both := model.arguments(theta))[:, :p],
            both[:, p:].reshape(-1, p, p),
        )
    return None


def normal_marginal(model: Model, axis: int, prior: Weighting, space: Space) -> Model | None:
    """The marginal model on `space`, if it is normal."""
    moments, law = moments_of(model), prior.model
    if moments is None or not isinstance(law, Observation) or law.name != "norm":
        return None
    centre, sd = law.arguments.surveyed[0, 0]
    if not prior.ends[0] <= centre - WHOLE * sd < centre + WHOLE * sd <= prior.ends[1]:
        return None

    def at(theta: Floats, deviations: float) -> tuple[Floats, Floats]:
        return moments(np.insert(theta, axis, centre + deviations * sd, axis=1))

    points = probes(space, 64)
    (mean, covariance), shifted = at(points, 0), at(points, 1)[0]
    for deviations in CHECKED:
        other_mean, other_covariance = at(points, deviations)
        miss = np.abs(other_mean - mean - deviations * (shifted - mean))
        if (miss > LINEAR * (np.abs(mean) + np.abs(shifted))).any() or (
            other_covariance != covariance
        ).any():
            return None

    def arguments(*values: Any) -> list[Floats]:
        theta = np.stack(values, axis=-1)
        mean, covariance = at(rows := theta.reshape(-1, space.dimension), 0)
        shift = at(rows, 1)[0] - mean
        both = mean, covariance + shift[:, :, None] * shift[:, None]
        return [each.reshape(*theta.shape[:-1], -1) for each in both]

    normal, function = (
        Gaussian(model.event_shape[0]),
        VectorFunction(arguments, space, "The marginal model"),
    )
    return Observation(normal, Arguments(function, normal.space, np.arange(function.size)[None]))
