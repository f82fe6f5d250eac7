"""A caller's prior, in whichever form, as a log density on the model's range."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from capacity.priors.line.reader import LogDensity
from capacity.priors.prior import Prior
from channels.arrays import Floats, frozen
from channels.calculus.probes import probes
from channels.space import Space


class PriorDensity(NamedTuple):
    """`log_density` on `space`, the part of the model's range where the prior lives."""

    space: Space
    log_density: LogDensity
    proper: bool

    @classmethod
    def of(cls, prior: Any, space: Space) -> Self:
        if isinstance(prior, Prior):
            _require_names(prior.space, space)
            both = replace(space, simplex=space.simplex or prior.space.simplex)
            within = _within(both, prior.space.lower, prior.space.upper)
            return cls(within, prior.log_density, bool(prior.proper))
        parts = list(prior) if isinstance(prior, list | tuple) else [prior]
        if not all(hasattr(part, "logpdf") for part in parts):
            raise TypeError(
                "prior must have a density, as capacity.reference_prior(model) or a frozen "
                "scipy.stats distribution has, or be a list of those with one for each parameter; "
                f"but it is a {type(prior).__name__}."
            )
        if len(parts) == space.dimension and all(map(_is_scalar, parts)):
            ends = np.array([_ends(part) for part in parts])
            proper = all(getattr(part, "proper", True) for part in parts)
            return cls(_within(space, *ends.T), partial(_independent, parts), proper)
        density = partial(_joint, prior)
        try:
            if density(probes(space, 5)).shape == (5,):
                return cls(space, density, bool(getattr(prior, "proper", True)))
        except (ValueError, TypeError, AttributeError):
            pass
        raise ValueError(
            f"prior is not a density of the model's parameters ({', '.join(space.names)}). Give "
            "one joint distribution of them all, or a list with a distribution for each."
        )


def _is_scalar(part: Any) -> bool:
    return part.space.dimension == 1 if isinstance(part, Prior) else hasattr(part, "support")


def _ends(part: Any) -> Floats:
    if isinstance(part, Prior):
        return np.append(part.space.lower, part.space.upper)
    try:
        ends = np.array(part.support(), dtype=np.float64)
    except TypeError as error:
        raise TypeError("prior has no parameters yet. Freeze it, as in beta(2, 2).") from error
    if ends.shape != (2,) or np.isnan(ends).any():
        raise ValueError(
            f"prior must be one distribution with legal parameters, but its support is {ends}."
        )
    return ends


def _independent(parts: list[Any], points: Floats) -> Floats:
    pairs = zip(parts, points.T, strict=True)
    logs = [p.log_density(x[:, None]) if isinstance(p, Prior) else p.logpdf(x) for p, x in pairs]
    return np.sum(logs, axis=0)


def _joint(prior: Any, points: Floats) -> Floats:
    if not hasattr(prior, "alpha"):
        return np.ravel(prior.logpdf(points))
    # SciPy's Dirichlet takes its points along the last axis, and raises on the boundary.
    inside, values = (points > 0).all(axis=1) & (points.sum(axis=1) < 1), np.zeros(len(points))
    if inside.any():
        values[inside] = prior.logpdf(points[inside].T)
    return np.where(inside, values, np.nan)


def _require_names(own: Space, space: Space) -> None:
    shared = set(own.names) & set(space.names)
    if own.dimension != space.dimension or any(
        own.names.index(name) != space.names.index(name) for name in shared
    ):
        raise ValueError(
            f"prior is a density of ({', '.join(own.names)}), but the model's parameters are "
            f"({', '.join(space.names)}). Give a prior of the same parameters, in the same order."
        )


def _within(space: Space, lower: Floats, upper: Floats) -> Space:
    low, high = np.maximum(space.lower, lower), np.minimum(space.upper, upper)
    if not (low < high).all():
        j = np.argmin(low < high)
        raise ValueError(
            f"prior puts {space.names[j]} in [{lower[j]:g}, {upper[j]:g}], outside the model's "
            f"range, {space}. Widen the range, or choose a prior within it."
        )
    return replace(space, lower=frozen(low), upper=frozen(high))
