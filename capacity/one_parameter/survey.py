"""The largest value of a curve over a whole range, between its grid points too."""

import numpy as np

from capacity.exchange.problem import HUGE, ROUGH, Survey
from channels.arrays import Floats, Ints
from channels.one_parameter.channel import Curve

# Curvature inside a cell is taken to be at most this many times that measured at its ends.
# Four is what a peak with a kink needs.
SAFETY = 4.0
MOST_PARTS = 12
# Noise in a curve would have every cell subdivided for ever. Stopping early only widens the bound.
MOST_GROWTH = 30
# A kink's cell shrinks to one ulp within this many subdivisions.
MOST_LEVELS = 60
# Around zero the floats are too dense for that, so later cuts are even in their rank instead.
EVEN_LEVELS = 20


def peaks_of(found: Survey) -> Ints:
    """The indices of the local maxima, ends included."""
    rising = np.diff(found.values) > 0
    return np.flatnonzero(np.append(True, rising) & np.append(~rising, True))


def basins(found: Survey, theta: Floats) -> Ints:
    """For each θ, the number of the peak that it lies under."""
    rising = np.diff(found.values) > 0
    return np.searchsorted(found.points[1:-1][~rising[:-1] & rising[1:]], theta)


@np.errstate(divide="ignore", over="ignore", invalid="ignore")
def overshoot(points: Floats, values: Floats, noise: float) -> Floats:
    """How far the curve may rise, inside each cell, above the higher of its two ends."""
    widths, rises = np.diff(points), np.diff(values)
    bulge = np.zeros_like(widths)
    # Second differences, scaled by ratios of widths alone so that no range over- or underflows.
    ratio = widths[1:] / widths[:-1]
    bend = np.abs(rises[1:] - rises[:-1] * ratio) / (1 + ratio)
    # Noise across a narrow cell must not be magnified into curvature for a wide one beside it.
    real = np.maximum(bend - 2 * noise, 0)
    bulge[1:] = np.minimum(bend * ratio, bend + real * ratio)
    bulge[:-1] = np.maximum(bulge[:-1], np.minimum(bend / ratio, bend + real / ratio))
    bulge = np.fmin(SAFETY * bulge, HUGE)
    # The top of the parabola with that bulge; none where it is monotone.
    excess = np.maximum(bulge - np.abs(rises), 0) ** 2 / np.maximum(4 * bulge, 1e-300)
    return np.where(np.nextafter(points[:-1], np.inf) < points[1:], excess, 0)


def by_rank(left: Floats, right: Floats, shares: Floats) -> Floats:
    """The floats that are these shares of the way through all the floats from left to right."""
    ends = np.array([left, right])
    first, last = np.abs(ends).view(np.int64) * np.sign(ends).astype(np.int64)
    ranks = first + ((last - first).view(np.uint64) * shares).astype(np.uint64).view(np.int64)
    return np.abs(ranks).view(np.float64) * np.sign(ranks)


def survey(
    curve: Curve, points: Floats, values: Floats, floor: float, slack: float, noise: float = 0.0
) -> Survey:
    """Subdivide every cell once, then those that may hold a value above `floor`.

    Peaks within a few `slack` of the floor are measured to `slack`, and higher ones roughly.
    """
    cells, parts = np.arange(len(points) - 1), np.full(len(points) - 1, 2)
    values, most = np.minimum(values, HUGE), MOST_GROWTH * (len(points) + 50)
    for level in range(MOST_LEVELS):
        cell = np.repeat(cells, parts - 1)
        rank = np.arange(1, len(cell) + 1) - np.repeat(np.cumsum(parts - 1) - parts + 1, parts - 1)
        left, right = points[cell], points[cell + 1]
        shares = rank / np.repeat(parts, parts - 1)
        new = (
            left + (right - left) * shares if level < EVEN_LEVELS else by_rank(left, right, shares)
        )
        fresh = (left < new) & (new < right) & np.append(True, np.diff(new) > 0)
        cell, new = cell[fresh], new[fresh]
        values = np.insert(values, cell + 1, np.minimum(curve(new), HUGE))
        points = np.insert(points, cell + 1, new)

        excess = overshoot(points, values, noise)
        top = np.maximum(values[:-1], values[1:])
        wanted = np.maximum(slack, ROUGH * (top - floor))
        cells = np.flatnonzero((excess > wanted) & (top + excess > floor + slack))
        if not len(cells) or len(points) > most:
            break
        parts = np.minimum(np.sqrt(excess[cells] / wanted[cells]) + 1.5, MOST_PARTS).astype(int)
    upper = float((top + excess).max())
    return Survey(points, values, upper if upper < HUGE else np.inf)
