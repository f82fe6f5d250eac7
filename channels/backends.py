"""Code that runs on NumPy arrays and on JAX arrays alike, and the shapes that JAX compiles."""

from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

# A NumPy array, or a JAX array or tracer: code written against `namespace` takes either.
Array: TypeAlias = Any

# Axes are padded to a power of two, at least this one; a compilation costs more than the padding.
LEAST_BUCKET = 128
# Past this length the padding costs more, and four buckets share each octave.
FINE_BUCKETS = 1024


def namespace(array: Array) -> Any:
    """The library that computes with this array."""
    return np if type(array) is np.ndarray or not isinstance(array, jax.Array) else jnp


def comparisons(value: Array) -> tuple[Any, Any]:
    """The maximum and minimum of two values like this one. On floats, Python's are the quickest."""
    if isinstance(value, float):
        return max, min
    return namespace(value).maximum, namespace(value).minimum


def largest(vector: Array) -> Array:
    """The maximum. On short vectors NumPy finds its place four times sooner than its value."""
    return vector[vector.argmax()] if type(vector) is np.ndarray else vector.max()


def least(vector: Array) -> Array:
    return vector[vector.argmin()] if type(vector) is np.ndarray else vector.min()


def dots(left: Array, right: Array) -> Array:
    """Row by row inner products. XLA fuses a product with its sum; NumPy would store it."""
    return np.vecdot(left, right) if namespace(left) is np else (left * right).sum(axis=-1)


def bucket(size: int, least: int = LEAST_BUCKET) -> int:
    """The length to which an axis is padded for compiled code, so that new shapes are rare."""
    if size <= least:
        return least
    step = 1 << (int(size - 1).bit_length() - (1 if size <= FINE_BUCKETS else 3))
    return -(-size // step) * step
