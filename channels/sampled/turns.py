"""Where a model turns back on itself. The best prior has an atom there, as at an end."""

import numpy as np

from channels.arrays import Floats, Ints
from channels.calculus import irregularity, squared_hellinger
from channels.model import Model

# Of the laws two steps to either side of a turn, the way through it is this many times longer than
# the direct one: where the model goes back the way it came, and where it goes off at an angle.
REVERSED, BENT = 2.0, 1.15
# A turn is sought among this many values, this many times.
SOUGHT, ZOOMS = 33, 2
# On a longer grid, missing a turn by half a step costs under 1e-4 nats.
MOST_POINTS = 4000
# A crease within this share of a step from a grid point needs no atom of its own.
ON_GRID = 0.03


def through_turns(model: Model, axis: Floats) -> Floats:
    """An even grid, with the point nearest to each turn moved onto it."""
    if len(axis) > MOST_POINTS:
        return axis
    (_, index), found = turns(model, axis[None, :, None], REVERSED)
    moved = axis.copy()
    moved[index] = found[:, 0]
    return np.sort(moved)


def creases(model: Model, grid: Floats) -> tuple[Floats, Ints]:
    """Where the lines of a product grid (…, d) cross a crease, and each one's nearest point."""
    numbers: Ints = np.arange(grid[..., 0].size).reshape(grid.shape[:-1])
    theta, found = grid.reshape(numbers.size, -1), []

    def crossings(lines: Ints) -> tuple[Floats, Ints]:
        (line, index), points = turns(model, theta[lines], BENT)
        nearest, steps = (
            lines[line, index],
            theta[lines[line, index + 1]] - theta[lines[line, index]],
        )
        apart = (abs(points - theta[nearest]) > ON_GRID * steps).any(axis=1)
        return points[apart], nearest[apart]

    for axis, size in enumerate(numbers.shape):
        lines = np.moveaxis(numbers, axis, -1)
        # Most models have none, which the lines along the edges and through the middle show.
        few = np.ix_(*([0, n // 2, n - 1] for n in lines.shape[:-1]))
        tried = crossings(lines[few].reshape(-1, size))
        found.append(crossings(lines.reshape(-1, size)) if len(tried[1]) else tried)
    points, nearest = map(np.concatenate, zip(*found, strict=True))
    return points, nearest


@np.errstate(all="ignore")
def turns(model: Model, lines: Floats, sharpness: float) -> tuple[tuple[Ints, ...], Floats]:
    """On lines of points (m, n, d), the line and the point nearest to each turn, and the turn."""
    power, (_, n, d) = 1.0 if irregularity(model) else 0.5, lines.shape

    def length(a: Floats, b: Floats) -> Floats:
        a, b = np.broadcast_arrays(a, b)
        squared = squared_hellinger(model, a.reshape(-1, d), b.reshape(-1, d))
        return (-np.log1p(-squared.reshape(a.shape[:-1]))) ** power

    before, after = (lines[:, np.clip(np.arange(n) + step, 0, n - 1)] for step in (-2, 2))
    inner = np.s_[:, 1:-1]
    ways = length(before[inner], lines[inner]) + length(lines[inner], after[inner])
    detours = np.pad(np.nan_to_num(ways / length(before[inner], after[inner])), ((0, 0), (1, 1)))
    peaks = (detours[inner] > detours[:, :-2]) & (detours[inner] >= detours[:, 2:])
    line, index = np.nonzero(np.pad(peaks, ((0, 0), (1, 1))) & (detours > sharpness))
    low, found, high = (lines[line, index + step] for step in (-1, 0, 1))
    for _ in range(ZOOMS if len(line) else 0):
        tried = np.linspace(low, high, SOUGHT, axis=1)
        legs = [length(end[line, index, None], tried[inner]) for end in (before, after)]
        best = np.nan_to_num(np.add(*legs)).argmax(axis=1)
        low, found, high = (tried[np.arange(len(line)), best + step] for step in range(3))
    return (line, index), found
