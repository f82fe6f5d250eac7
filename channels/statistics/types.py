"""The types of k observations, which say how often each letter occurred: all, or a quadrature."""

import math

import numpy as np
import scipy

from channels.arrays import Floats, Ints
from channels.families import saddle

# A Gauss node this near to a whole count is that count.
WHOLE = 1e-10


def count_types(letters: int, k: int) -> float:
    """How many types there are; a float, since it may be astronomical."""
    logs = math.lgamma(k + letters) - math.lgamma(k + 1) - math.lgamma(letters)
    return math.exp(min(logs, 700))


def listed_types(letters: int, k: int) -> tuple[Ints, Floats]:
    """The letters of each type in increasing order, and the log of how many sequences have it."""
    chosen = nondecreasing(letters, k)
    run, repeated = np.ones(len(chosen)), np.ones(len(chosen))
    for same in (np.diff(chosen, axis=1) == 0).T:
        run = 1 + same * run
        repeated *= run
    return chosen, math.lgamma(k + 1) - np.log(repeated)


def enumerate_types(letters: int, k: int) -> tuple[Floats, Floats]:
    """A matrix of counts with one row for each type, and the log of how many sequences have it."""
    counts = np.diff(nondecreasing(k + 1, letters - 1), prepend=0, append=k).astype(np.float64)
    peaks = saddle.log_peak(np.arange(k + 1.0))[counts.astype(np.int64)].sum(axis=1)
    entropy = scipy.special.entr(counts / k).sum(axis=1)
    return counts, peaks - saddle.log_peak(float(k)) + k * entropy


def nondecreasing(values: int, length: int) -> Ints:
    """All nondecreasing sequences of that length from 0, …, values − 1."""
    rows, last = np.zeros((1, 0), dtype=np.int64), np.zeros(1, dtype=np.int64)
    for _ in range(length):
        parent = np.repeat(np.arange(len(rows)), values - last)
        last = np.arange(len(parent)) - np.cumsum(values - last)[parent] + values
        rows = np.column_stack([rows[parent], last])
    return rows


def thinned_types(size: int, trials: int, step: float) -> tuple[Floats, Floats]:
    """Rows of counts that sum to `trials`, and the log of how many sequences each stands for."""
    counts, logs = np.full((1, 1), float(trials)), np.zeros(1)
    for _ in range(size - 1):
        totals, index = np.unique(counts[-1], return_inverse=True)
        rules = [summation_rule(total, step) for total in totals]
        nodes, log_weights = np.hstack([rules[each] for each in index])
        sizes = np.array([rule.shape[1] for rule in rules])[index]
        counts, logs = counts.repeat(sizes, axis=1), logs.repeat(sizes) + log_weights
        counts = np.vstack([counts[:-1], nodes, counts[-1] - nodes])
    return counts.T, logs + math.lgamma(trials + 1) - scipy.special.gammaln(counts + 1).sum(axis=0)


def summation_rule(total: float, step: float) -> Floats:
    """Gauss's rule for a sum over 0, …, total: nodes and log weights, (2, n).

    Its nodes are `step` binomial deviations apart in the middle, and whole counts near the ends.
    The recurrence is that of the discrete Legendre polynomials, which allows a fractional total.
    """
    order = min(math.floor(total), math.ceil(math.pi * math.sqrt(total) / step)) + 1
    if order == total + 1:
        return np.stack([np.arange(total + 1), np.zeros(order)])
    j = np.arange(1.0, order)
    beside = j / 2 * np.sqrt(((total + 1) ** 2 - j**2) / (4 * j**2 - 1))
    nodes, vectors = scipy.linalg.eigh_tridiagonal(np.full(order, total / 2), beside)
    near = np.minimum(nodes, total - nodes)
    near = np.where(np.abs(near - np.round(near)) < WHOLE, np.round(near), near)
    near[[0, -1]] = 0
    return np.stack(
        [np.where(nodes < total / 2, near, total - near), np.log((total + 1) * vectors[0] ** 2)]
    )
