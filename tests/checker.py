"""Information and redundancy in long double, from their definitions. It imports nothing of ours.

Arrays of rows have shape (..., N, M), and are divided by their sums first.
"""

import numpy as np


def _laws(rows):
    rows = np.asarray(rows, dtype=np.longdouble)
    return rows / rows.sum(axis=-1, keepdims=True)


def redundancies(rows, weights, probes=None):
    """The divergence from each probe row, by default each row, to the weights' mixture of rows."""
    rows = _laws(rows)
    probes = rows if probes is None else _laws(probes)
    mixture = (_laws(weights)[..., None] * rows).sum(axis=-2, keepdims=True)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(probes > 0, probes * (np.log(probes) - np.log(mixture)), 0).sum(axis=-1)


def bounds(rows, weights, probes=None):
    """The information that the weights achieve, and their worst redundancy."""
    weights, own = _laws(weights), redundancies(rows, weights)
    information = (weights * np.where(weights > 0, own, 0)).sum(axis=-1)
    worst = own if probes is None else redundancies(rows, weights, probes)
    return information, worst.max(axis=-1)


def assert_certified(rows, solution, tol=1e-9):
    """The solution's prior is a prior, its bounds are that prior's, and they are within `tol`."""
    weights = solution.prior.weights
    assert (weights >= 0).all()
    assert abs(weights.sum() - 1) < 1e-12
    information, worst = bounds(rows, weights)
    # Long double rounds too.
    assert solution.lower <= information + 1e-16
    assert worst <= solution.upper
    assert 0 <= solution.lower <= solution.upper <= solution.lower + tol


def assert_batch_certified(matrices, batch):
    """The same for every channel of a batch, at the default tolerance."""
    assert (batch.weights >= 0).all()
    assert np.abs(batch.weights.sum(axis=1) - 1).max() < 1e-12
    information, worst = bounds(matrices, batch.weights)
    assert (batch.capacity <= information + 1e-16).all()
    assert (worst <= batch.capacity + batch.gap).all()
    assert ((batch.capacity >= 0) & (batch.gap <= 1e-9)).all()
