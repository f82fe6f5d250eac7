"""Which outcomes matter, and which of them each cell of the cube reaches."""

import math
from typing import NamedTuple

import numpy as np

from channels.arrays import Bools, Floats, Ints
from channels.cube import Cube
from channels.few_parameters.cells import Cells
from channels.refusals import NoRoute
from channels.statistics.law import FLOOR, Law, Product, in_blocks

# The centres of tiles are this many standard deviations apart.
TILE = 4.0
# Tiles pay once there are this many of them and of outcomes, and a row reaches under this share.
LEAST_TILES = 8
LEAST_TILED = 1500
WORTH_TILING = 0.6
# The most pairs of a cell and an outcome to look at: about half a minute's work.
MAX_PAIRS = 4e9
# The mass that rows lose is measured in this many cells.
AUDITED = 48


class Layout(NamedTuple):
    """The outcomes that matter, in runs; the runs that each cell reaches; the most a row loses."""

    law: Law
    runs: list[slice]
    reach: Bools
    lost: float


def audited(cells: Cells) -> Ints:
    return np.linspace(0, len(cells) - 1, min(AUDITED, len(cells))).astype(int)


def lay_out(law: Law, cube: Cube, cells: Cells, seats: Ints, cut: float) -> Layout:
    """Each outcome joins the tile of the cell among `seats` that explains it best."""
    corners, index = cells.points(2)
    theta, lost = cube.backward(np.vstack([corners, cells.centres])), 0.0
    if isinstance(law, Product):
        masses = law.mix(theta, np.ones(len(theta)))
        kept = masses > math.exp(-cut) / math.sqrt(len(law))
        lost = float(law.expectation(~kept)(theta)[:, 0].max())
        law = law.take(np.flatnonzero(kept))
        if len(law) < LEAST_TILED or len(seats) < LEAST_TILES:
            return Layout(law, [slice(0, len(law))], np.ones((len(cells), 1), dtype=bool), lost)
    if len(theta) * len(law) > MAX_PAIRS:
        raise NoRoute(f"it needs {len(cells)} cells and {len(law)} outcomes")

    centres = law.coefficients(theta[len(corners) :])
    seated = centres[seats]
    homes = in_blocks(lambda own: law.logs(seated, own).argmax(0), np.arange(len(law)), len(seats))
    law = law.take(np.argsort(homes, kind="stable"))
    _, starts, tiles, sizes = np.unique(np.sort(homes), True, True, True)
    best = np.full(len(law), -np.inf)

    def highest(block: Floats) -> Floats:
        logs = law.table(block)
        np.maximum(best, logs.max(axis=0), out=best)
        return np.maximum.reduceat(logs, starts, axis=1)

    floors = -cut - np.log(sizes) / 2
    reach = in_blocks(highest, theta, len(law)) > floors
    reach, kept = reach[index].any(axis=1) | reach[len(corners) :], best > floors[tiles]
    sizes = np.bincount(tiles[kept], minlength=len(sizes))
    if kept.sum() < LEAST_TILED or (reach @ sizes).mean() > WORTH_TILING * kept.sum():
        reach, sizes, tiles = np.ones((len(cells), 1), dtype=bool), kept.sum()[None], 0 * tiles

    def beyond(rows: Ints) -> Floats:
        masses = np.exp(np.maximum(law.logs(centres[rows]), FLOOR))
        return np.vecdot(masses, ~(kept & reach[rows][:, tiles]))

    lost += float(in_blocks(beyond, audited(cells), len(law)).max())
    ends = np.cumsum(sizes)
    runs = [slice(end - own, end) for end, own in zip(ends, sizes, strict=True) if own]
    return Layout(law.take(np.flatnonzero(kept)), runs, reach[:, sizes > 0], lost)
