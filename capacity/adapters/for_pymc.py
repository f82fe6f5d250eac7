"""A prior as a PyMC variable."""

import math
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions import transforms
from pymc.distributions.shape_utils import rv_size_is_none
from pymc.pytensorf import floatX

from capacity.adapters.pytensor_graphs import joint_log_density, scalar_log_density
from capacity.adapters.support import constrain, interior, require_draws, unconstrain
from capacity.priors import Prior, ScalarPrior
from channels.arrays import Floats
from channels.calculus.probes import probes
from channels.space import Space


class OntoSpace(transforms.Transform):
    """The bijection between real vectors and a box, whose sides may be infinite, or a simplex."""

    name, ndim_supp = "free", 1

    def __init__(self, space: Space) -> None:
        self.space = space

    def forward(self, value: Any, *inputs: Any) -> Any:
        return unconstrain(self.space, pt.as_tensor(value), pt)

    def backward(self, value: Any, *inputs: Any) -> Any:
        points = constrain(self.space, pt.as_tensor(value), pt)[0]
        return pt.clip(points, *interior(self.space, points.dtype))

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return constrain(self.space, pt.as_tensor(value), pt)[1]


def variable(prior: Prior, name: str, **options: Any) -> Any:
    if not isinstance(name, str):
        raise TypeError(f"name must be the variable's name, as text, but is {name!r}.")
    space, start = prior.space, _start(prior)
    log_density: Any
    if isinstance(prior, ScalarPrior):
        ends = [float(end) if math.isfinite(end) else None for end in (*space.lower, *space.upper)]
        transform = None if ends == [None, None] else transforms.Interval(*ends)
        log_density, signature, start = scalar_log_density, "()->()", start[0]
    else:
        transform, log_density, signature = OntoSpace(space), joint_log_density, "(d)->(d)"
    # The starting point is the distribution's one parameter, and so gives the variable its shape.
    return pm.CustomDist(
        name,
        floatX(start),
        logp=lambda value, _: log_density(prior, value),
        random=partial(_draw, prior),
        support_point=partial(_repeated, np.ndim(start)),
        signature=signature,
        default_transform=transform,
        class_name="Prior",
        **options,
    )


def _start(prior: Prior) -> Floats:
    """A point of positive density: the medians where they are known."""
    parts = getattr(prior, "marginals", [prior])
    points = probes(prior.space, 9)
    points = points[np.argsort(abs(points - np.median(points, axis=0)).sum(axis=1))]
    if prior.proper and all(isinstance(part, ScalarPrior) for part in parts):
        points = np.vstack([[part.ppf(0.5) for part in parts], points])
    return points[np.isfinite(prior.log_density(points)).argmax()]


def _repeated(ndim: int, variable: Any, size: Any, point: Any) -> Any:
    """The start for each copy. The variable's own shape would take a draw, which may be refused."""
    return point if rv_size_is_none(size) else point + pt.shape_padright(pt.zeros(size), ndim)


def _draw(prior: Prior, point: Floats, rng: Any = None, size: Any = None) -> Floats:
    require_draws(prior)
    batch, d = () if size is None else tuple(size), prior.space.dimension
    return prior.sample(math.prod(batch), rng).reshape(batch if d == 1 else (*batch, d))
