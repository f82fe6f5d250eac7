"""The priors among which a sampled channel's best is sought: mixtures of hat functions.

A weight for every atom would fit the noise of the sample. The best prior has fine structure only
near an end of the range, a fold or a jump. There the hats are single atoms, and they widen with
the distance from there.
"""

import functools

import numpy as np
import scipy

from channels.arrays import Floats, Ints
from channels.sampled.grid import Grid
from channels.sampled.tiles import Layout

# Hats are this many times narrower than their distance from a feature, and than the range.
GROWTH, LEAST_HATS = 12, 32
# Where edges move, the atoms are far closer than the data resolve, and hats grow faster.
IRREGULAR_GROWTH = 4
# A dense Newton system of this size takes a fraction of a second.
MOST_HATS = 1500
# Crowding that changes by this share over so many steps marks a feature.
BEND, STEPS = 0.15, 8


def knots_for(grid: Grid, layout: Layout, costs: Floats) -> list[Ints]:
    """For each axis, the atoms at the hats' tops. `costs` is (constraints, points)."""
    if grid.rows:
        return [np.arange(grid.shape[0])]
    costs = costs[:, : grid.size]
    marks = [*costs.argmin(axis=1), *costs.argmax(axis=1), 0, grid.size - 1]
    if len(grid.axes) == 1:
        logs = np.log(layout.crowding)
        marks += list(np.flatnonzero(np.abs(logs[STEPS:] - logs[:-STEPS]) > BEND) + STEPS // 2)
    features = np.array(np.unravel_index(marks, grid.shape)) // grid.stride
    sizes = [(size - 1) // grid.stride + 1 for size in grid.shape]
    growth, coarseness = IRREGULAR_GROWTH if grid.stride > 1 and len(sizes) == 1 else GROWTH, 1.0
    while True:
        knots = [placed(*each, growth, coarseness) for each in zip(sizes, features, strict=True)]
        if np.prod([len(each) for each in knots]) <= MOST_HATS:
            return knots
        coarseness *= 1.2


def hats(grid: Grid, knots: list[Ints]) -> scipy.sparse.csc_array:
    """One row for each hat: a prior on the grid's points."""
    if grid.rows:
        return scipy.sparse.eye_array(grid.shape[0], format="csc")
    factors = [along(each, grid.stride, size) for each, size in zip(knots, grid.shape, strict=True)]
    product = scipy.sparse.csc_array(functools.reduce(scipy.sparse.kron, factors))
    return scipy.sparse.block_diag([product, scipy.sparse.eye_array(len(grid.nearest))], "csc")


def placed(size: int, features: Ints, growth: int, coarseness: float) -> Ints:
    plain = np.ones(size, dtype=bool)
    plain[features] = False
    distance = scipy.ndimage.distance_transform_edt(plain)
    widths = coarseness * np.minimum(distance / growth, size / LEAST_HATS)
    widths = np.maximum(widths, max(1, coarseness / GROWTH))
    passed = np.append(0, np.cumsum(2 / (widths[:-1] + widths[1:])))
    levels = np.linspace(0, passed[-1], int(np.ceil(passed[-1])) + 1)
    return np.unique(np.round(np.interp(levels, passed, np.arange(size)))).astype(np.int64)


def along(knots: Ints, stride: int, size: int) -> scipy.sparse.csr_array:
    atoms = np.arange(knots[-1] + 1)
    padded = np.concatenate([knots[:1], knots, knots[-1:]])
    values = scipy.interpolate.BSpline.design_matrix(atoms, padded, 1).T.tocoo()
    shares = values.data / values.sum(axis=1)[values.row]
    spread = scipy.sparse.csr_array((shares, (values.row, stride * values.col)), (len(knots), size))
    spread.eliminate_zeros()
    return spread
