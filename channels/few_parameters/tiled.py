"""A channel whose outcomes come in tiles, each of which only the inputs near it reach."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy

from channels.arrays import TINY, Floats, Ints
from channels.forms.algebra import band_solver, gram, gram_solver
from channels.forms.form import Solver, entropies, inverse_root, surprise, unstarved

# A tile with less than this share of a row's χ² mass is left out of the Newton system, which then
# stays positive definite and has a narrower band.
SLIGHT = 1e-11


class Tile(NamedTuple):
    """The entries of some rows, in increasing order, on a run of outcomes."""

    rows: Ints
    columns: slice
    values: Floats


class Tiled:
    """The sum of its tiles, which share no outcome."""

    def __init__(self, tiles: list[Tile], shape: tuple[int, int]) -> None:
        self.tiles, self.shape = tiles, shape

    def mix(self, weights: Floats) -> Floats:
        mixture = np.zeros(self.shape[1])
        for rows, columns, values in self.tiles:
            mixture[columns] = weights[rows] @ values
        return mixture

    def expect(self, values: Floats) -> Floats:
        means = np.zeros((self.shape[0], *values.shape[1:]))
        for tile in self.tiles:
            means[tile.rows] += tile.values @ values[tile.columns]
        return means

    @cached_property
    def entropies(self) -> Floats:
        total = np.zeros(self.shape[0])
        for tile in self.tiles:
            total[tile.rows] += entropies(tile.values)
        return total

    def divergence(self, mixture: Floats) -> Floats:
        return unstarved(self.expect(surprise(mixture)) - self.entropies)

    def newton(self, mixture: Floats, diagonal: Floats) -> Solver:
        scale, size = inverse_root(mixture), self.shape[0]
        scaled = [(rows, values * scale[columns]) for rows, columns, values in self.tiles]
        if len(scaled) == 1 and len(scaled[0][0]) == size:
            return gram_solver(scaled[0][1], diagonal)
        shares = np.zeros((size, len(scaled)))
        for number, (rows, values) in enumerate(scaled):
            shares[rows, number] = np.vecdot(values, values)
        felt = shares > SLIGHT * shares.sum(axis=1, keepdims=True)
        order = band_order(shares)
        places = np.argsort(order)
        reached = [np.flatnonzero(column) for column in felt[order].T]
        width = max(ranks[-1] - ranks[0] for ranks in reached if len(ranks))
        band = np.zeros((size, width + 1))
        for ranks, (rows, values) in zip(reached, scaled, strict=True):
            if len(ranks):
                block = gram(values[np.searchsorted(rows, order[ranks])])
                # Entry (i, j) belongs at [i, j − i]. Those below the diagonal are zeros.
                np.add.at(band.reshape(-1), (width * ranks[:, None] + ranks).ravel(), block.ravel())
        band[:, 0] += diagonal[order]
        solve = band_solver(band)
        return lambda rhs: solve(rhs[order])[places]

    def take(self, rows: Ints) -> "Tiled":
        places = np.full(self.shape[0], -1)
        places[rows] = np.arange(len(rows))
        tiles = []
        for own, columns, values in self.tiles:
            kept = places[own] >= 0
            tiles.append(Tile(places[own[kept]], columns, values[kept]))
        return Tiled(tiles, (len(rows), self.shape[1]))

    def toarray(self) -> Floats:
        matrix = np.zeros(self.shape)
        for rows, columns, values in self.tiles:
            matrix[rows, columns] = values
        return matrix


def band_order(shares: Floats) -> Ints:
    """Rows sorted along the longest direction of the graph of tiles, by Fiedler's vector."""
    if shares.shape[1] < 3:
        return np.arange(len(shares))
    shares = shares / np.maximum(shares.sum(axis=1, keepdims=True), TINY)
    place = np.linalg.eigh(scipy.sparse.csgraph.laplacian(shares.T @ shares))[1][:, 1]
    return np.argsort(shares @ place, kind="stable")
