"""What is carried through nested integrals.

A *state* is a row of numbers whose last is a log weight. Averaging it over a parameter gives the
weighted means of the others, and the log of the weight's integral. Its first two numbers are the
share of the weight that came from divergent integrals, and the error that they left unresolved.
"""

import numpy as np

from channels.arrays import Floats, Ints

DIVERGED, DOUBT, MEANS, WEIGHT = 0, 1, slice(2, -1), -1


def weightless(n: int, width: int) -> Floats:
    """States of no weight."""
    return np.tile(np.append(np.zeros(width - 1), -np.inf), (n, 1))


def merge(states: Floats, owners: Ints, n: int) -> Floats:
    """For each of n owners, the weighted mean of its states, with the log of their total weight."""
    top = np.full(n, -np.finfo(float).max)
    np.maximum.at(top, owners, states[:, -1])
    weights = np.exp(states[:, -1] - top[owners])
    totals = np.bincount(owners, weights, n)
    sums = [np.bincount(owners, weights * column, n) for column in states[:, :-1].T]
    return np.column_stack([*(sums / np.maximum(totals, 1)), top + np.log(totals)])
