"""The checks that public functions apply to plain arguments."""

import math
import numbers
from collections.abc import Iterator, Sized
from typing import Any

import jax
import numpy as np

# Counts are held in float64 and rows are as many as √k; past this neither stays practical.
MAX_K = 10**12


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


def check_concrete(name: str, values: Any) -> None:
    if isinstance(values, jax.core.Tracer):
        raise TypeError(f"{name} is being traced by JAX. Solve outside jit, grad and vmap.")


def check_type(name: str, dtype: Any) -> None:
    if np.dtype(dtype).kind in "cUSMm":
        raise TypeError(f"{name} must hold real numbers, but its dtype is {dtype}. Convert it.")


def real_array(name: str, values: Any) -> np.ndarray:
    """Any array-like as a NumPy array of real numbers, in its own precision."""
    if isinstance(values, Iterator):
        values = list(values)
    elif hasattr(values, "isna") and np.any(values.isna()):
        values = values.to_numpy(dtype=object, copy=True, na_value=np.nan)
    elif isinstance(values, np.ma.MaskedArray):
        values = np.ma.filled(values.astype(np.float64), np.nan)
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} is ragged: {_ragged(values)}.") from error
    check_type(name, array.dtype)
    if array.dtype.kind != "O":
        return array
    try:
        return array.astype(np.float64)
    except (TypeError, ValueError) as error:
        if array.ndim == 1 and all(isinstance(row, list | tuple | np.ndarray) for row in array):
            return real_array(name, list(array))
        raise TypeError(
            f"{name} must be an array of real numbers, but it is a {type(values).__name__} that "
            f"holds something else: {error}."
        ) from error


def _ragged(rows: Any) -> str:
    lengths = [len(row) if isinstance(row, Sized) else 1 for row in rows]
    for row, length in enumerate(lengths):
        if length != lengths[0]:
            return (
                f"row {row} has {length} entries, but row 0 has {lengths[0]}. Make them equal: an "
                "outcome that cannot occur has probability 0"
            )
    return "its entries are not all of one shape. Make them so"
