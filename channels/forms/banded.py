"""A channel whose rows are short runs that move steadily across the outcomes."""

from functools import cached_property
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
import scipy
from numpy.lib.stride_tricks import sliding_window_view

from channels.arrays import Floats, Ints
from channels.backends import LEAST_BUCKET, Array, bucket, largest
from channels.forms.algebra import band_solver
from channels.forms.dense import Dense
from channels.forms.form import (
    Solver,
    System,
    divergences,
    entropies,
    inverse_root,
    surprise,
    unstarved,
)
from channels.forms.tiles import Tile, tiled_system

# Narrower tiles would spend their time in Python, not in BLAS.
LEAST_TILE = 64
# Tiles are mostly zeros where a row's width, times the rows that it overlaps, is under this.
NARROW = 1500


class Stacked(NamedTuple):
    """A banded channel for compiled sweeps: tiles of one shape, whose rows are numbered `rows`."""

    blocks: Array
    rows: Array
    entropies: Array

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.entropies), self.blocks.shape[0] * self.blocks.shape[2]

    def mix(self, weights: Array) -> Array:
        return jnp.einsum("tr,trc->tc", weights[self.rows], self.blocks)

    def divergence(self, mixture: Array) -> Array:
        parts = jnp.einsum("trc,tc->tr", self.blocks, surprise(mixture))
        return unstarved((-self.entropies).at[self.rows].add(parts))


class Banded:
    """Row i holds `values[i]` from column `first[i]` on. `first` never decreases."""

    def __init__(self, first: Ints, values: Floats, outcomes: int) -> None:
        self.first = first
        self.values = values
        self.outcomes = int(outcomes)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.first), self.outcomes

    @cached_property
    def entropies(self) -> Floats:
        return entropies(self.values)

    @cached_property
    def _compressed(self) -> tuple[Any, Any]:
        """The same numbers as a SciPy sparse array, and its transpose."""
        inputs, width = self.values.shape
        index = scipy.sparse.get_index_dtype(maxval=max(self.values.size, self.outcomes))
        columns = self.first.astype(index)[:, None] + np.arange(width, dtype=index)
        entries = self.values.ravel(), columns.ravel(), width * np.arange(inputs + 1, dtype=index)
        matrix = scipy.sparse.csr_array(entries, shape=self.shape)
        return matrix, matrix.T

    @cached_property
    def tiles(self) -> list[Tile]:
        inputs, width = self.values.shape
        step = max(width, LEAST_TILE)
        # A row lies in the tile where it starts and the next one.
        sheet = np.zeros((inputs, 2 * step))
        _runs(sheet, width)[np.arange(inputs), self.first % step] = self.values
        lefts = np.arange(0, self.outcomes, step)
        edges = np.searchsorted(self.first, [lefts - width + 1, lefts, lefts + step]).tolist()
        tiles = []
        for left, top, middle, bottom in zip(lefts.tolist(), *edges, strict=True):
            if top < bottom:
                size = min(step, self.outcomes - left)
                parts = sheet[top:middle, step : step + size], sheet[middle:bottom, :size]
                tiles.append(
                    Tile(slice(top, bottom), slice(left, left + size), np.concatenate(parts))
                )
        return tiles

    def mix(self, weights: Floats) -> Floats:
        return self._compressed[1] @ weights

    def expect(self, values: Floats) -> Floats:
        return self._compressed[0] @ values

    def divergence(self, mixture: Floats) -> Floats:
        return divergences(self.expect, self.entropies, mixture)

    def newton(self, mixture: Floats, diagonal: Floats) -> Solver:
        return self.system(mixture)(diagonal)

    def system(self, mixture: Floats) -> System:
        scale, width = inverse_root(mixture), self.values.shape[1]
        if width * largest(self.overlaps) > NARROW:
            return tiled_system(self.tiles, self.overlaps, scale)
        band = _narrow_gram(
            self.first, self.values * _runs(scale, width)[self.first], self.overlaps
        )

        def solver(diagonal: Floats) -> Solver:
            system = band.copy()
            system[:, 0] += diagonal
            return band_solver(system)

        return solver

    @cached_property
    def overlaps(self) -> Ints:
        return _overlaps(self.first, self.values.shape[1])

    def toarray(self) -> Floats:
        return self._compressed[0].toarray()

    def take(self, rows: Ints) -> "Banded":
        return Banded(self.first[rows], self.values[rows], self.outcomes)

    def padded(self) -> Dense | Stacked:
        if bucket(len(self.first)) * bucket(self.outcomes) <= 4 * LEAST_BUCKET**2:
            return Dense(self.toarray()).padded()
        shapes = np.array([tile.block.shape for tile in self.tiles])
        height, width = (-(-shapes.max(axis=0) // 16) * 16).tolist()
        blocks = np.zeros((bucket(len(shapes), 4), height, width))
        rows = np.zeros(blocks.shape[:2], dtype=np.int32)
        for index, (span, _, block) in enumerate(self.tiles):
            blocks[index, : len(block), : block.shape[1]] = block
            rows[index, : len(block)] = np.arange(span.start, span.stop)
        spare = bucket(len(self.first)) - len(self.first)
        return Stacked(blocks, rows, np.pad(self.entropies, (0, spare)))


class Runs(NamedTuple):
    """The narrowest band that holds a `csr_array` with sorted indices, before it is allocated."""

    matrix: Any
    first: Ints
    width: int

    @staticmethod
    def starts(matrix: Any) -> Ints:
        """Each row's first column; the last column, for an empty row."""
        places = np.minimum(matrix.indptr[:-1], matrix.nnz - 1)
        return np.where(np.diff(matrix.indptr) > 0, matrix.indices[places], matrix.shape[1] - 1)

    @classmethod
    def of(cls, matrix: Any) -> Self:
        first = np.minimum.accumulate(cls.starts(matrix)[::-1])[::-1].astype(np.int64)
        spans = matrix.indices[matrix.indptr[1:] - 1] - first
        width = int(spans[np.diff(matrix.indptr) > 0].max()) + 1
        return cls(matrix, np.minimum(first, matrix.shape[1] - width), width)

    @property
    def bandwidth(self) -> int:
        return int(_overlaps(self.first, self.width).max())

    def filled(self) -> Banded:
        matrix, first, width = self
        values = np.zeros((len(first), width))
        shifts = np.repeat(width * np.arange(len(first)) - first, np.diff(matrix.indptr))
        values.reshape(-1)[matrix.indices + shifts] = matrix.data
        return Banded(first, values, matrix.shape[1])


def _runs(array: Floats, width: int) -> Floats:
    """A view of every run of this many neighbours along the last axis of a contiguous array."""
    shape = (*array.shape[:-1], array.shape[-1] - width + 1, width)
    return np.ndarray(shape, buffer=array, strides=(*array.strides, array.itemsize))


def _narrow_gram(first: Ints, values: Floats, overlaps: Ints) -> Floats:
    """The inner product of row i with row i + d, at [i, d].

    Two rows that overlap span under twice the width, so columns can be counted modulo that.
    """
    (inputs, width), reach = values.shape, largest(overlaps)
    sheet = np.zeros((inputs + reach - 1, 3 * width))
    _runs(sheet, width)[np.arange(inputs), first % (2 * width)] = values
    sheet[:, :width] += sheet[:, 2 * width :]
    rings = sheet[:, : 2 * width]
    products = rings[:inputs, None] @ sliding_window_view(rings, reach, axis=0)
    return products[:, 0] * (np.arange(reach) < overlaps[:, None])


def _overlaps(first: Ints, width: int) -> Ints:
    """How many rows, itself included, each row overlaps from its own place on."""
    return np.searchsorted(first, first + width) - np.arange(len(first))
