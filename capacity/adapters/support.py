"""The map from ℝᵈ onto a space, in which a sampler moves, written for JAX and PyTensor alike."""

from typing import Any

import numpy as np

from capacity.priors import Prior
from channels.arrays import Floats
from channels.space import Space


class NoDraws(ValueError, NotImplementedError):
    """An improper prior cannot be sampled. Samplers then start from a point of their own."""


def require_draws(prior: Prior) -> None:
    try:
        prior._require_proper("Drawing from the prior")
    except ValueError as error:
        raise NoDraws(str(error)) from None


def interior(space: Space, dtype: Any) -> tuple[Floats, Floats]:
    """The numbers of this precision that lie just inside the ends.

    A sampler's point can round onto an end, and would never leave one of infinite density.
    """
    info = np.finfo(dtype)
    low, high = np.clip([space.lower, space.upper], info.min / 2, info.max / 2).astype(dtype)
    least = info.tiny**0.75
    return (
        low + np.maximum(np.spacing(abs(low)), least).astype(dtype),
        high - np.maximum(np.spacing(abs(high)), least).astype(dtype),
    )


def constrain(space: Space, y: Any, xp: Any) -> tuple[Any, Any]:
    """The points (…, d) for free coordinates y, and the log of the map's Jacobian."""
    log_share, log_rest = -xp.logaddexp(0, -y), -xp.logaddexp(0, y)
    if space.simplex:
        # Each parameter takes a share of what the earlier ones have left.
        # A running sum less its last term would cancel, and push the point off the simplex.
        earlier = _like(np.tri(space.dimension, k=-1), y)
        log_left = (log_rest[..., None, :] * earlier).sum(axis=-1) + np.log(_room(space, y.dtype))
        points = _like(space.lower, y) + xp.exp(log_left + log_share)
        return points, (log_left + log_share + log_rest).sum(axis=-1)
    both, signs, anchors, widths = _kinds(space, y)
    grown = signs * xp.exp(abs(signs) * y)
    points = anchors + xp.where(both, widths * xp.exp(log_share), xp.where(signs != 0, grown, y))
    logs = xp.where(both, log_share + log_rest + np.log(widths), abs(signs) * y)
    return points, logs.sum(axis=-1)


def unconstrain(space: Space, points: Any, xp: Any) -> Any:
    """The inverse of `constrain`."""
    if space.simplex:
        parts = points - _like(space.lower, points)
        return xp.log(parts) - xp.log(_room(space, points.dtype) - xp.cumsum(parts, axis=-1))
    both, signs, anchors, widths = _kinds(space, points)
    logs = xp.log(xp.where(both | (signs != 0), abs(points - anchors), 1))
    rest = xp.log(xp.where(both, widths - (points - anchors), 1))
    return xp.where(both | (signs != 0), logs - rest, points)


def _kinds(space: Space, like: Any) -> tuple[Any, Floats, Floats, Floats]:
    """Which ranges have two ends; ±1 where one end is below or above; that end; the widths."""
    below, above = np.isfinite(space.lower), np.isfinite(space.upper)
    anchors = np.select([below, above], [space.lower, space.upper])
    widths = np.where(below & above, space.upper - space.lower, 1)
    return (
        below & above,
        _like(1.0 * below - above, like),
        _like(anchors, like),
        _like(widths, like),
    )


def _room(space: Space, dtype: Any) -> Any:
    """What the parts of a simplex may add up to, so that rounding leaves the last one something."""
    margin = 2 * space.dimension * np.finfo(dtype).eps
    return np.dtype(dtype).type(1 - space.lower.sum() - margin)


def _like(values: Floats, like: Any) -> Floats:
    return values.astype(like.dtype)
