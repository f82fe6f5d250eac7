"""A dense channel whose rows nearly lie in a small subspace, as a smooth model's do."""

from functools import partial

import numpy as np
import scipy

from channels.arrays import Floats, Ints, irregular
from channels.backends import largest
from channels.forms.algebra import gram, woodbury_solver
from channels.forms.form import Solver, Stored, System, inverse_root

# Where fewer directions than this are allowed, exact steps cost less than looking for them.
LEAST_RANK = 44
FIRST_BLOCK = 64
# Rows may lie this many tolerances from the subspace: late steps move little weight.
LOOSENESS = 30
# Random directions along which each row's distance from the subspace is measured.
PROBES = 4
# A block's Gram matrix shows its directions reliably down to this share of the largest.
VISIBLE = 1e-11
# Squared distances below this are rounding.
FINEST = 1e-13


class Compressed:
    """`exact`, with Newton steps that move log q only within the span of the rows of `basis`.

    Mixtures and divergences stay exact, so the compression can slow a solver but not mislead it.
    """

    def __init__(self, exact: Stored, basis: Floats, coordinates: Floats) -> None:
        self.exact = exact
        self.basis = basis
        self.coordinates = coordinates
        self.shape, self.toarray = exact.shape, exact.toarray
        self.mix, self.expect, self.divergence = exact.mix, exact.expect, exact.divergence

    def newton(self, mixture: Floats, diagonal: Floats) -> Solver:
        return self.system(mixture)(diagonal)

    def system(self, mixture: Floats) -> System:
        return partial(woodbury_solver, self.coordinates, gram(self.basis * np.sqrt(mixture)))

    def take(self, rows: Ints) -> Stored:
        exact = self.exact.take(rows)
        if len(rows) <= len(self.basis):
            return exact
        return Compressed(exact, self.basis, self.coordinates.T.take(rows, axis=1).T)


def compress(form: Stored, mixture: Floats, tol: float, most_rank: float) -> Stored:
    """The form with a subspace near enough to every row, in χ², to reach `tol`; or itself.

    The subspace is spanned by rows, picked in blocks from those that are still outside it. Its
    dimension is at most `most_rank` of the shorter side.
    """
    inputs, outcomes = form.shape
    most = int(most_rank * min(inputs, outcomes))
    if most < LEAST_RANK:
        return form
    accuracy = max(LOOSENESS * tol, FINEST)
    scale = np.where(mixture > 0, inverse_root(mixture), 0)
    probes = irregular(outcomes, PROBES) * (2 / PROBES) ** 0.5
    outside = form.expect(scale[:, None] * probes)
    basis, coordinates = np.empty((0, outcomes)), np.empty((inputs, 0))
    while len(far := np.flatnonzero(np.vecdot(outside, outside) > accuracy)):
        size = min(max(FIRST_BLOCK, len(basis)), most - len(basis), len(far))
        if size <= 0:
            return form
        picks = far[_spread(len(far), size)]
        block = form.take(picks).toarray() * scale
        if len(basis):
            block -= coordinates[picks] @ basis
            block -= block @ basis.T @ basis
        block = _orthonormal(block, accuracy)
        if not len(block):
            break
        along = form.expect((block * scale).T)
        outside = outside - along @ (block @ probes)
        basis = np.concatenate([basis, block])
        coordinates = np.concatenate([coordinates, along], axis=1)
    return Compressed(form, basis * scale, np.asfortranarray(coordinates))


def _spread(length: int, size: int) -> Ints:
    """So many places in a sequence, closer towards its ends, where a smooth family changes most."""
    order = np.arange(size)
    shares = np.sin(order * (np.pi / 2 / max(size - 1, 1))) ** 2
    return order + (shares * (length - size)).round().astype(np.int64)


def _orthonormal(rows: Floats, accuracy: float) -> Floats:
    """Orthonormal rows that span the directions of these which matter."""
    system = gram(rows)
    longest = largest(system.diagonal())
    least = max(VISIBLE * longest, accuracy / 100)
    if longest <= least:
        return rows[:0]
    factor, order, rank, _ = scipy.linalg.lapack.dpstrf(system.T, tol=least, lower=1)
    kept = rows[order[:rank] - 1].T
    return scipy.linalg.blas.dtrsm(1.0, factor[:rank, :rank], kept, side=1, lower=1, trans_a=1).T
