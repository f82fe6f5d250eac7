"""Fisher information and the Cramér-Rao bound."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from channels.arguments import repeats
from channels.arrays import Floats, scalar_or_array
from channels.calculus import NotIdentifiable, NotRegular, irregularity, irregularity_at
from channels.calculus.identifiability import describe_flat, flat_directions
from channels.calculus.rounding import checked_fisher
from channels.model import Model, require_model
from channels.user.functions.vector import VectorFunction


def fisher_information(model: Model, theta: ArrayLike) -> Any:
    """The Fisher information of one experiment, I(θ) = E[s sᵀ], where s = ∇ log p(x | θ).

    It is a float for one parameter and a (d, d) matrix for several, after any leading axes of
    `theta`. At an end of a range it is the limit, which may be infinite. Raises `NotRegular` where
    the squared Hellinger distance from θ to θ+h does not go as h².

    >>> round(fisher_information(channels.Bernoulli(), 0.5), 9)
    4.0
    """
    points, shape = _regular_points(model, theta)
    return _shaped(_resolved(model, points, inverse=False), shape)


def cramer_rao_bound(
    model: Model, theta: ArrayLike, k: int = 1, bias: Callable[..., Any] | None = None
) -> Any:
    """The least variance of an estimator of θ from k experiments: (1 + b′) (k I)⁻¹ (1 + b′)ᵀ.

    `bias` is the function b(θ) = E[estimate] − θ at that k, and b′ its Jacobian. It takes θ as one
    argument, a vector if there are several parameters, or takes the parameters by name. The bound
    is a float for one parameter, and for several a (d, d) matrix that any covariance exceeds by a
    positive semidefinite one. Raises `NotRegular`, or `NotIdentifiable` with the direction.

    >>> round(cramer_rao_bound(channels.Normal(mean=(-5, 5), sd=2), 0, k=16), 9)
    0.25
    """
    k = repeats(k)
    points, shape = _regular_points(model, theta)
    n, d = points.shape
    bound = _resolved(model, points, inverse=True)
    directions = flat_directions(model, points)
    for point, direction in zip(points, directions, strict=True):
        if direction.any():
            raise NotIdentifiable(
                f"There is no finite Cramér-Rao bound for {model!r}, since the Fisher information "
                f"is singular: {describe_flat(model, point, direction)}. Choose another theta, fix "
                "a parameter, or reparameterize in what the data can tell."
            )
    slope = np.eye(d) + (np.zeros((n, d, d)) if bias is None else _bias_slope(model, bias, points))
    return _shaped(slope @ bound @ slope.swapaxes(1, 2) / k, shape)


def _regular_points(model: Model, theta: ArrayLike) -> tuple[Floats, tuple[int, ...]]:
    points, shape = require_model(model).space.points(theta)
    if irregularity(model) is not None:
        inside = ((points > model.space.lower) & (points < model.space.upper)).all(axis=1)
        reason = irregularity_at(model, points) if inside.all() else irregularity(model)
        if reason is not None:
            raise NotRegular(
                f"{model!r} is not regular: {reason}. So it has no Fisher information there, and "
                "the Cramér-Rao bound does not hold. capacity.reference_prior needs neither."
            )
    return points, shape


def _resolved(model: Model, points: Floats, *, inverse: bool) -> Floats:
    matrices, lost = checked_fisher(model, points, inverse=inverse)
    if (failed := np.isnan(matrices).any(axis=(1, 2))).any():
        # If the law itself is at fault, this says how.
        model.rule(points[failed][:1])
        raise ValueError(
            f"The Fisher information of {model!r} cannot be computed in float64 at "
            f"{model.space.describe(points[failed][0])}. Rescale the parameters or the outcome."
        )
    if lost.any():
        raise ValueError(
            f"The Fisher information of {model!r} has fewer than six digits at "
            f"{model.space.describe(points[lost][0])}, where it rests on changes that rounding "
            "hides, or on outcomes too far in a tail. Near 0 or 1, write the small probability "
            "itself, or log probabilities: from_log_prob with log_expit or logcdf, or NumPyro's "
            "logits. Otherwise rescale the parameter, or choose a less extreme point."
        )
    return matrices


def _bias_slope(model: Model, bias: Any, points: Floats) -> Floats:
    space = model.space
    if not callable(bias):
        raise TypeError(
            f"bias must be a function of theta, such as lambda t: -t / 5, not {bias!r}."
        )
    function = VectorFunction(bias, space, "bias", as_vector=True)
    if function.size != space.dimension:
        raise ValueError(
            f"bias returns {function.size} values, but must return one for each of the "
            f"{space.dimension} parameters."
        )
    slope = function.slopes(points, range(space.dimension))
    if (failed := ~np.isfinite(slope).all(axis=(1, 2))).any():
        raise ValueError(f"bias has no finite derivative at {space.describe(points[failed][0])}.")
    return slope


def _shaped(matrices: Floats, shape: tuple[int, ...]) -> Any:
    return scalar_or_array(matrices[:, 0, 0] if matrices.shape[1] == 1 else matrices, shape)
