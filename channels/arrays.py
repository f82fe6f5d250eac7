"""Array types, and the checks that every public function applies to plain arguments."""

import math
import numbers
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]

EPSILON = float(np.finfo(np.float64).eps)

# Counts are held in float64 and rows are as many as √k; past this neither stays practical.
MAX_K = 10**12


def frozen(values: ArrayLike, dtype: DTypeLike | None = np.float64) -> NDArray[Any]:
    """A read-only copy, for results to hold."""
    array = np.array(values, dtype=dtype)
    array.flags.writeable = False
    return array


def number(name: str, value: Any) -> float:
    """A real scalar of any numeric type as a float. Infinities pass; NaN does not."""
    if isinstance(value, numbers.Number) and not isinstance(value, bool | complex):
        result = float(value)  # type: ignore[arg-type]
    elif getattr(value, "shape", None) == () and np.asarray(value).dtype.kind in "iuf":
        result = float(value)
    else:
        raise TypeError(f"{name} must be a real number, but is {value!r}.")
    if math.isnan(result):
        raise ValueError(f"{name} is NaN. Give a number.")
    return result


def positive(name: str, value: Any) -> float:
    """A finite number above zero."""
    result = number(name, value)
    if not 0 < result < math.inf:
        raise ValueError(f"{name} must be finite and above zero, but is {value!r}.")
    return result


def count(name: str, value: Any) -> int:
    """A whole number from one up. A float such as 1e6 is accepted."""
    result = number(name, value)
    if result < 1 or not result.is_integer():
        raise ValueError(f"{name} is a count, so a whole number from 1 up, but is {value!r}.")
    return int(result)


def repeats(k: Any) -> int:
    """The number of independent repeats of an experiment."""
    result = count("k", k)
    if result > MAX_K:
        raise ValueError(
            f"k={k!r} is past the limit of {MAX_K:.0e}. So far out, use the limit itself: "
            "capacity.reference_prior(model)."
        )
    return result


def read_seed(seed: Any) -> int:
    """A whole number as it is, or one drawn from a JAX key or from what seeds a NumPy generator."""
    if isinstance(seed, jax.Array) and jax.dtypes.issubdtype(seed.dtype, jax.dtypes.prng_key):
        seed = jax.random.key_data(seed)
    try:
        source = np.asarray(seed).tolist() if isinstance(seed, jax.Array | np.generic) else seed
        source = int(source) if isinstance(source, float) and source.is_integer() else source
        generator = np.random.default_rng(source)
    except (TypeError, ValueError):
        raise TypeError(
            f"seed must be a whole number from 0 up, a NumPy generator or a JAX key, not {seed!r}."
        ) from None
    return int(source if isinstance(source, int) else generator.integers(2**31))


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
