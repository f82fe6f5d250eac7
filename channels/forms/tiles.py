"""The Newton system of a banded channel, from tiles of its columns.

A few clustered rows would widen the band of the whole system. So it is factored in stretches, each
with its own width, and each hands the next the Schur complement of the rows that they share.
"""

from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import scipy

from channels.arrays import Floats, Ints
from channels.forms.algebra import gram, singular
from channels.forms.form import Solver, System

# Tiles in a stretch: enough to make its overhead small, and few enough to stay in the cache.
STRETCH = 12


class Tile(NamedTuple):
    """Some adjacent columns, cut down to the rows that reach them."""

    rows: slice
    columns: slice
    block: Floats


class Stretch(NamedTuple):
    """Some tiles' part of the system, in band storage. Its last rows are `shared` with the next."""

    rows: slice
    band: Floats
    shared: int


class Factor(NamedTuple):
    """A stretch's Cholesky factor in band storage, and in full its corner on the rows handed on."""

    rows: slice
    band: Floats
    corner: Floats


def tiled_system(tiles: list[Tile], overlaps: Ints, scale: Floats) -> System:
    """For A Aᵀ, where A is the tiles with their columns scaled.

    Row i shares columns with no row from i + overlaps[i] on.
    """
    stretches = []
    for first, last in pairwise([*range(0, len(tiles), STRETCH), len(tiles)]):
        rows = slice(tiles[first].rows.start, tiles[last - 1].rows.stop)
        shared = rows.stop - tiles[last].rows.start if last < len(tiles) else 0
        band = _assemble(tiles[first:last], scale)[:, : overlaps[rows].max() + 1]
        stretches.append(Stretch(rows, np.ascontiguousarray(band), shared))
    return partial(_factored, stretches)


def _factored(stretches: list[Stretch], diagonal: Floats) -> Solver:
    factors, corner = [], np.zeros((0, 0))
    for rows, assembled, shared in stretches:
        band = assembled.copy()
        if len(corner):
            _square(band, 0, len(corner))[:] += gram(corner)
        band[len(corner) :, 0] += diagonal[rows][len(corner) :]
        factor, failed = scipy.linalg.lapack.dpbtrf(band.T, lower=1, overwrite_ab=1)
        if failed:
            return singular
        corner = _corner(factor.T, shared)
        factors.append(Factor(rows, factor, corner))
    return partial(_substitute, factors)


def _square(band: Floats, top: int, size: int) -> Floats:
    """A view of a diagonal block. Only its upper triangle is its own: the rest overlays others."""
    # Read with one number fewer in each row, band storage is indexed like the full matrix.
    width = band.shape[1]
    return band.reshape(-1)[top * width :][: size * (width - 1)].reshape(size, width - 1)[:, :size]


def _assemble(tiles: list[Tile], scale: Floats) -> Floats:
    top, height = tiles[0].rows.start, max(len(tile.block) for tile in tiles)
    band = np.zeros((tiles[-1].rows.stop - top, height + 1))
    for rows, columns, block in tiles:
        square = _square(band, rows.start - top, len(block))
        square += gram(block * scale[columns])
    return band


def _corner(band: Floats, size: int) -> Floats:
    """The last rows and columns of a lower triangular factor in band storage."""
    if not size:
        return np.zeros((0, 0))
    padded = np.zeros((size, size + 1))
    padded[:, :size] = band[-size:, :size]
    return np.triu(_square(padded, 0, size)).T


def _substitute(factors: list[Factor], rhs: Floats) -> Floats:
    triangular, step, halves = scipy.linalg.blas.dtbsv, rhs.copy(), []
    for rows, band, corner in factors:
        halves.append(half := triangular(len(band) - 1, band, step[rows], lower=1))
        step[rows.stop - len(corner) : rows.stop] = corner @ half[len(half) - len(corner) :]
    for (rows, band, corner), half in zip(factors[::-1], halves[::-1], strict=True):
        half[len(half) - len(corner) :] = step[rows.stop - len(corner) : rows.stop] @ corner
        step[rows] = triangular(len(band) - 1, band, half, lower=1, trans=1)
    return step
