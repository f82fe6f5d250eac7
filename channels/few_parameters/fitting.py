"""Fitting θ to a target: to each outcome for Shtarkov's regret, and to a law to find its twins."""

from collections.abc import Callable

import numpy as np
import scipy

from channels.arrays import Floats, Ints
from channels.cube import lattice, scan
from channels.few_parameters.channel import CubeChannel
from channels.few_parameters.quadratic import Quadratics
from channels.statistics.law import in_blocks

# Each step looks at a box around the best point so far, which shrinks unless the top is at its rim.
CLIMBS = 12
SHRINK = 0.35
# The laws of this many points are looked for elsewhere, each from this many of the nearest cells.
TARGETS, STARTS = 32, 12
# Gauss-Newton steps, with differences over this share of a standard deviation.
STEPS = 12
STRIDE = 1e-6
# Points this far apart in the cube are twins if their laws are this near, in units of the range.
APART, SAME = 1e-3, 1e-9


def climb(function: Callable[[Floats], Floats], points: Floats, radii: Floats) -> Floats:
    """The tops of functions of their own, (n, m, d) to (n, m), near each of the points."""
    offsets, best = 2 * lattice(3, points.shape[1]) - 1, np.full(len(points), -np.inf)
    rows = np.arange(len(points))
    for _ in range(CLIMBS):
        centres = np.clip(points, radii, 1 - radii)
        around = centres[:, None] + radii[:, None] * offsets
        values = function(around)
        steps = Quadratics.through(values, points.shape[1]).tops()[1]
        around = np.concatenate([around, points[:, None], (centres + radii * steps)[:, None]], 1)
        values = np.column_stack([values, best, function(around[:, -1:])])
        index = rows, values.argmax(axis=1)
        moved = (np.abs(around[index] - points) > 0.9 * radii).any(axis=1, keepdims=True)
        points, best, radii = around[index], values[index], radii * np.where(moved, 1, SHRINK)
    return best


def shtarkov(channel: CubeChannel) -> float:
    """log Σ max_θ W(θ, x), climbing from the point of the grid under which x is most likely."""
    channel = channel.refined() or channel
    law, cube, cells = channel.law, channel.cube, channel.cells
    grid = cells.points(3)[0]
    coefficients, every = law.coefficients(cube.backward(grid)), np.arange(len(law))
    starts = grid[in_blocks(lambda own: law.logs(coefficients, own).argmax(0), every, len(grid))]

    def fitted(columns: Ints) -> Floats:
        def likelihood(points: Floats) -> Floats:
            theta = cube.backward(points.reshape(-1, points.shape[2]).clip(0, 1))
            own = law.coefficients(theta).reshape(*points.shape[:2], -1)
            return law.paired(own, columns)

        radii = (cells.upper - cells.lower)[cells.locate(starts[columns])] / 4
        return climb(likelihood, starts[columns], radii)

    return float(scipy.special.logsumexp(in_blocks(fitted, every, coefficients.shape[1] // 4 + 1)))


def has_twins(channel: CubeChannel) -> bool:
    """Whether the law of some ordinary point is also that of another."""
    embed, cells, dimension = channel.embed, channel.cells, channel.cells.lower.shape[1]
    origins = scan(dimension, 10)[:TARGETS]
    distances = channel.distance(embed(origins)[:, None], embed(cells.centres))
    nearest = np.argsort(distances, axis=1)[:, :STARTS]
    origins = origins.repeat(nearest.shape[1], axis=0)
    targets, points = embed(origins), cells.centres[nearest.ravel()]
    for _ in range(STEPS):
        scales = channel.scales[cells.locate(points)]
        strides = STRIDE * scales * np.where(points < 0.5, 1, -1)
        features = embed(points)
        moved = embed(
            (points[:, None] + strides[:, None] * np.eye(dimension)).reshape(-1, dimension)
        )
        slopes = moved.reshape(len(points), dimension, -1) - features[:, None]
        squares = slopes @ slopes.swapaxes(1, 2)
        squares += (1e-14 * np.trace(squares, axis1=1, axis2=2) + 1e-300)[:, None, None] * np.eye(
            dimension
        )
        steps = np.linalg.solve(squares, slopes @ (targets - features)[..., None])[..., 0] * strides
        steps /= np.maximum(np.abs(steps / scales).max(axis=1, keepdims=True), 1)
        points = np.clip(points + steps, 0, 1)
        away = np.abs(points - origins).max(axis=1) > APART
        points, origins, targets = points[away], origins[away], targets[away]
        if not len(points):
            return False
    same = channel.distance(embed(points), targets) <= SAME * channel.unit
    far = np.abs(points - origins).max(axis=1) > APART
    return bool((same & far).any())
