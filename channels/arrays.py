"""Array types, the limits of float64, and small helpers on NumPy arrays."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]

EPSILON = float(np.finfo(np.float64).eps)
# The least normal float64. Below it a probability has lost its digits, and XLA flushes it to zero.
TINY = float(np.finfo(np.float64).tiny)


def frozen(values: ArrayLike, dtype: DTypeLike | None = np.float64) -> NDArray[Any]:
    """A read-only copy, for results to hold."""
    array = np.array(values, dtype=dtype)
    array.flags.writeable = False
    return array


def totals(index: NDArray[Any], weights: Floats, size: int = 0) -> Floats:
    """The sum of the weights at each index from 0 on, for `size` of them at least."""
    return np.bincount(index, weights, size).astype(np.float64, copy=False)


def merged(points: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The distinct points, (n,) or (n, d), in increasing order, each with its total weight."""
    distinct, index = np.unique(points, axis=0 if points.ndim > 1 else None, return_inverse=True)
    return distinct, totals(index, weights)


def scalar_or_array(values: Floats, shape: tuple[int, ...]) -> Any:
    """Values computed point by point, in the caller's shape: a float for a single point."""
    shaped = values.reshape(shape + values.shape[1:])
    return float(shaped) if shaped.ndim == 0 else shaped


def irregular(*shape: int) -> Floats:
    """Numbers in [−1, 1], of mean square ½, with no pattern that a matrix could share."""
    return np.sin(np.arange(1.0, math.prod(shape) + 1) ** 2).reshape(shape)
