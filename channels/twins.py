"""Whether a map from the unit cube takes the same values twice."""

from collections.abc import Callable

import numpy as np
import scipy

from channels.arrays import TINY, Floats
from channels.cube import scan

# The laws of this many points, over the number of parameters, are looked for elsewhere, each from
# this many of the candidates that are most like it.
TARGETS, STARTS = 64, 12
# Levenberg-Marquardt steps, with differences over this share of the range.
STEPS, STRIDE = 60, 1e-7
# The damping, as a share of the slopes' squares: at first, at least, and where a fit is given up.
DAMPING, LEAST_DAMPING, STUCK = 1e-3, 1e-15, 1e3
# Points this far apart in the cube are twins if their features are this near, each in units of its
# own spread. A spread under FLAT of the largest feature is taken for rounding.
APART, SAME, FLAT = 1e-3, 1e-8, 1e-7


def has_twins(embed: Callable[[Floats], Floats], candidates: Floats) -> bool:
    """Whether fitting the features of some ordinary point of the cube can end at another."""
    dimension, known = candidates.shape[1], embed(candidates)
    spreads = np.subtract(*np.quantile(known, [0.9, 0.1], axis=0))
    units = spreads + FLAT * (spreads.max() + np.abs(np.median(known, axis=0))) + TINY
    origins = 0.01 + 0.98 * scan(dimension, 10)[: max(TARGETS // dimension, 4)]
    targets = embed(origins) / units
    nearest = scipy.spatial.distance.cdist(targets, known / units).argsort(axis=1)[:, :STARTS]
    origins, targets = (each.repeat(nearest.shape[1], axis=0) for each in (origins, targets))
    points, misses = candidates[nearest.ravel()], targets - known[nearest.ravel()] / units
    dampings, eye = np.full(len(points), DAMPING), np.eye(dimension)
    for _ in range(STEPS):
        strides = np.where(points < 0.5, STRIDE, -STRIDE)
        moved = embed((points[:, None] + strides[:, None] * eye).reshape(-1, dimension)) / units
        slopes = moved.reshape(len(points), dimension, -1) - (targets - misses)[:, None]
        squares = slopes @ slopes.swapaxes(1, 2)
        squares += (dampings * np.trace(squares, axis1=1, axis2=2) + TINY)[:, None, None] * eye
        steps = np.linalg.solve(squares, slopes @ misses[..., None])[..., 0] * strides
        trials = np.clip(points + steps, 0, 1)
        left = targets - embed(trials) / units
        better = np.vecdot(left, left) < np.vecdot(misses, misses)
        points[better], misses[better] = trials[better], left[better]
        dampings = np.maximum(dampings * np.where(better, 0.1, 10), LEAST_DAMPING)
        away = np.abs(points - origins).max(axis=1) > APART
        if (away & (np.abs(misses).max(axis=1) < SAME)).any():
            return True
        if not (going := away & (dampings < STUCK)).any():
            break
        state = points, origins, targets, misses, dampings
        points, origins, targets, misses, dampings = (each[going] for each in state)
    return False
