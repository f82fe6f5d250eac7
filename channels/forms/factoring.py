"""Exact Newton steps for a sparse channel, by rearranging it into a band or making it dense."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy

from channels.arrays import TINY, Floats
from channels.forms.algebra import full_solver
from channels.forms.banded import Banded, Runs
from channels.forms.dense import Dense
from channels.forms.form import Solver

# No array built for a factor holds more numbers than this: 2 GB.
MAX_NUMBERS = 2**28
# A column is crowded if it has this many times the mean number of entries, as an erasure has.
CROWDED = 20
MOST_CROWDED = 100


class Factoring(NamedTuple):
    """A way to exact Newton steps, and the operations in one step: infinite if it would not fit."""

    work: float
    newton: Callable[[Floats, Floats], Solver]


def cheapest_factoring(matrix: Any) -> Factoring:
    def dense(mixture: Floats, diagonal: Floats) -> Solver:
        return Dense(matrix.toarray(), np.zeros(0)).newton(mixture, diagonal)

    size, band = math.prod(matrix.shape), Rearranged(matrix)
    dense_work = size * min(matrix.shape) if size <= MAX_NUMBERS else math.inf
    return (
        Factoring(band.work, band.newton)
        if band.work < dense_work
        else Factoring(dense_work, dense)
    )


class Rearranged:
    """A sparse matrix as a few crowded columns, and the rest reordered into a band."""

    def __init__(self, matrix: Any) -> None:
        inputs = matrix.shape[0]
        counts = np.bincount(matrix.indices, minlength=matrix.shape[1])
        fullest = np.argsort(-counts)[:MOST_CROWDED]
        self.crowded = fullest[counts[fullest] > CROWDED * counts[counts > 0].mean()]
        self.beside = matrix[:, self.crowded]
        counts[self.crowded] = 0
        thin = matrix[:, counts > 0]

        graph = scipy.sparse.block_array([[None, thin], [thin.T, None]], format="csr")
        order = scipy.sparse.csgraph.reverse_cuthill_mckee(graph, symmetric_mode=True)
        columns = order[order >= inputs] - inputs
        self.columns = np.flatnonzero(counts)[columns]
        thin = thin[:, columns].sorted_indices()
        self.rows = np.argsort(Runs.starts(thin), kind="stable")
        self.runs = Runs.of(thin[self.rows])
        side = max(self.runs.bandwidth, self.runs.width)
        self.work = inputs * float(side) ** 2 if 2 * inputs * side <= MAX_NUMBERS else math.inf

    @cached_property
    def band(self) -> Banded:
        return self.runs.filled()

    def newton(self, mixture: Floats, diagonal: Floats) -> Solver:
        banded = self.band.newton(mixture[self.columns], diagonal[self.rows])

        def thin(rhs: Floats) -> Floats:
            step = np.empty_like(rhs)
            step[self.rows] = banded(rhs[self.rows])
            return step

        if not len(self.crowded):
            return thin
        # The crowded columns are an update of low rank.
        responses = np.column_stack([thin(column) for column in self.beside.T.toarray()])
        small = full_solver(self.beside.T @ responses + np.diag(mixture[self.crowded] + TINY))
        return lambda rhs: thin(rhs) - responses @ small(rhs @ responses)
