"""A gradient in one call of the function, since a sampler asks for thousands."""

from collections.abc import Callable

import numpy as np

from capacity.priors.coordinates import Box
from channels.arrays import Floats

# The step as a share of a plausible scale, balanced against a noise of about 1e-11.
STEP = 1e-4
# A second difference this large shows that the function's own scale is smaller.
BENT = 1e-5
MAX_SHORTENINGS = 4


def differentiate(
    box: Box, function: Callable[[Floats], Floats], points: Floats
) -> tuple[Floats, Floats]:
    """A function and its gradient (n, d, ...), by central differences inside the box."""
    room = np.minimum(points - box.lower, box.upper - points)
    longest = STEP * np.minimum(box.upper - box.lower, np.maximum(abs(points), box.units))
    # On a face, and next to it as far as rounding can tell, the difference is one-sided.
    central = room > 1e-9 * abs(points)
    steps = np.where(central, np.minimum(longest, room / 2), longest / 100)
    values, slopes, bends = _differences(box, function, points, steps)
    for _ in range(MAX_SHORTENINGS):
        bends = np.where(central & (bends > BENT), bends, 0)
        if not len(rows := np.flatnonzero(bends.any(axis=1))):
            break
        steps = steps * np.where(bends > 0, np.maximum(STEP / np.sqrt(bends), 1e-4), 1)
        _, slopes[rows], bends[rows] = _differences(box, function, points[rows], steps[rows])
    return values, slopes


def _differences(
    box: Box, function: Callable[[Floats], Floats], points: Floats, steps: Floats
) -> tuple[Floats, Floats, Floats]:
    """The values, their slopes, and for a scalar function the size of its second differences."""
    (n, d), moves = points.shape, steps[:, None] * np.eye(box.dimension)
    below, above = (np.clip(points[:, None] + m, box.lower, box.upper) for m in (-moves, moves))
    values = function(np.vstack([points, below.reshape(-1, d), above.reshape(-1, d)]))
    low, high = values[n:].reshape(2, n, d, *values.shape[1:])
    slopes = ((high - low).T / np.diagonal(above - below, axis1=1, axis2=2).T).T
    bends = abs(low + high - 2 * values[:n, None]) if values.ndim == 1 else np.zeros((n, d))
    return values[:n], slopes, bends
