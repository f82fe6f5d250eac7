"""Shtarkov's regret over a region, by fitting θ to each outcome."""

from collections.abc import Callable

import numpy as np
import scipy

from channels.arrays import Floats, Ints
from channels.cube import lattice
from channels.few_parameters.channel import CubeChannel
from channels.few_parameters.quadratic import Quadratics
from channels.statistics.law import in_blocks

# Each step looks at a box around the best point so far, which shrinks unless the top is at its rim.
CLIMBS = 12
SHRINK = 0.35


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
