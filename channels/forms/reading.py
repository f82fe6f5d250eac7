"""The one place where users' matrices are checked, renormalized and given a form."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import jax
import numpy as np
import scipy
from numpy.typing import NDArray

from channels.arguments import check_concrete, check_type, real_array
from channels.arrays import EPSILON, Floats
from channels.backends import Array, namespace
from channels.forms.banded import LEAST_TILE, Runs
from channels.forms.checks import LAYOUT, check_rows, check_size
from channels.forms.dense import Dense
from channels.forms.form import Form, entropies
from channels.forms.resident import Devices, Resident
from channels.forms.sparse import Sparse

# Dividing by a sum this near to one would bring it no nearer, and would copy the matrix.
SETTLED = 8 * EPSILON
# Sums are off by up to this much through rounding alone, in float64 and in narrower types.
ROUNDING = 1e-11
NARROW_ROUNDING = 1e-6
# Sparse products beat BLAS only on a matrix larger and emptier than this.
SPARSE_ENTRIES = 100_000
SPARSE_FILL = 0.1
# A band may hold this many numbers for each entry that is not zero.
BAND_WASTE = 3
# From this many entries on, an accelerator repays the transfer and the compilation.
ACCELERATED_ENTRIES = 2**25


class Reading(NamedTuple):
    """A user's matrix as a form, with its row labels if it had any, and what was done to it."""

    form: Form
    labels: NDArray[Any] | None = None
    notes: tuple[str, ...] = ()


def read_matrix(matrix: Any, name: str = "matrix") -> Reading:
    """Check a matrix with one row per input and one column per outcome, and renormalize it.

    It may be any array-like, a SciPy sparse array, a DataFrame or a `Form`. It is never changed,
    but the form may share its memory.
    """
    if type(matrix) is not np.ndarray and isinstance(matrix, Form):
        return Reading(matrix)
    check_concrete("matrix", matrix)
    labels = np.asarray(cast(Any, matrix).index) if hasattr(matrix, "iloc") else None
    if not (isinstance(matrix, jax.Array) or hasattr(matrix, "tocsr")):
        matrix = real_array("matrix", matrix)
    check_type("matrix", matrix.dtype)
    _check_shape(matrix)

    def describe(row: int) -> str:
        return f"In {name}, row {row}" + ("" if labels is None else f" ({labels[row]!r})")

    form, sums = _reader(matrix)(matrix, describe)
    row = int(np.abs(sums - 1).argmax())
    return Reading(form, labels, renormalized(f"row {row}", sums[row], matrix.dtype))


def renormalized(furthest: str, total: float, dtype: Any) -> tuple[str, ...]:
    """A note, if the sum that was furthest from one was off by more than rounding."""
    if abs(total - 1) <= (NARROW_ROUNDING if dtype.itemsize < 8 else ROUNDING):
        return ()
    return (f"Rows were renormalized. The furthest from 1, {furthest}, summed to {total:.12g}.",)


def _check_shape(matrix: Any) -> None:
    shape = tuple(matrix.shape)
    stored = getattr(matrix, "nnz", 0 if _on_devices(matrix) else math.prod(shape))
    check_size("matrix", shape or (1,), stored)
    if len(shape) != 2:
        hint = "For a stack of them, use solve_batch." if shape[2:] else "One row is [[...]]."
        raise ValueError(f"matrix has shape {shape}, but needs two axes: {LAYOUT}. {hint}")


def _on_devices(matrix: Any) -> bool:
    if not isinstance(matrix, jax.Array):
        return False
    devices: Any = matrix.sharding.device_set
    return len(devices) > 1 or next(iter(devices)).platform != "cpu"


def _reader(matrix: Any) -> Callable[[Any, Callable[[int], str]], tuple[Form, Floats]]:
    if _on_devices(matrix):
        return _read_resident
    return _read_sparse if hasattr(matrix, "tocsr") else _read_dense


def summarize(matrix: Array) -> tuple[Array, Array]:
    """Each row's sum, in float64, and its least entry."""
    rows = matrix.astype(np.float64)
    return rows.sum(axis=-1), rows.min(axis=-1)


def settle(matrix: Array) -> Array:
    """Valid rows in float64, divided by their sums."""
    xp = namespace(matrix)
    rows = xp.maximum(matrix.astype(np.float64, copy=False), 0)
    rows /= rows.sum(axis=-1, keepdims=True)
    return rows


def _settled(sums: Floats, least: Floats) -> bool:
    return bool(least.min() >= 0 and np.abs(sums - 1).max() <= SETTLED)


def _read_dense(matrix: Any, describe: Callable[[int], str]) -> tuple[Form, Floats]:
    array = np.ascontiguousarray(matrix, dtype=np.float64)
    if array.size >= SPARSE_ENTRIES:
        # A few rows show whether counting the zeros is worth a pass.
        parts = (array[:: len(array) // 8 + 1], array)
        if all(np.count_nonzero(part) <= SPARSE_FILL * part.size for part in parts):
            return _read_sparse(scipy.sparse.csr_array(array), describe)
    if array.size >= ACCELERATED_ENTRIES and jax.default_backend() != "cpu":
        with jax.enable_x64(True):
            return _read_resident(jax.device_put(array), describe)
    with np.errstate(all="ignore"):
        # Minima by row are slow where rows are short, and only a message needs them.
        sums, least = array @ np.ones(array.shape[1]), array.min()
        least = np.zeros_like(sums) if least >= 0 else array.min(axis=1)
        check_rows(sums, least, describe, lambda _: array.sum(axis=0))
        return Dense(array if _settled(sums, least) else settle(array)), sums


def _read_resident(matrix: jax.Array, describe: Callable[[int], str]) -> tuple[Form, Floats]:
    devices = Devices(matrix)
    matrix = devices.adopt(matrix)
    sums, least = devices.fetch(summarize, matrix)
    check_rows(sums, least, describe, lambda _: devices.fetch(_column_sums, matrix))
    if matrix.dtype != np.float64 or not _settled(sums, least):
        matrix = devices.run(settle, matrix)
    return Resident(devices, Dense(matrix, devices.run(entropies, matrix)), len(sums)), sums


def _column_sums(matrix: Array) -> Array:
    return matrix.sum(axis=0)


def _read_sparse(matrix: Any, describe: Callable[[int], str]) -> tuple[Form, Floats]:
    rows = scipy.sparse.csr_array(matrix, dtype=np.float64, copy=True)
    rows.sum_duplicates()
    size = math.prod(rows.shape)
    if size < SPARSE_ENTRIES or rows.nnz > SPARSE_FILL * size:
        return _read_dense(rows.toarray(), describe)
    with np.errstate(all="ignore"):
        sums = rows @ np.ones(rows.shape[1])
        least = np.zeros_like(sums) if (rows.data >= 0).all() else rows.min(axis=1).toarray()
        check_rows(sums, least.ravel(), describe, lambda _: rows.sum(axis=0))
        rows.data = np.maximum(rows.data, 0) / np.repeat(sums, np.diff(rows.indptr))
    rows.eliminate_zeros()
    runs = Runs.of(rows)
    narrow = rows.shape[0] * runs.width <= BAND_WASTE * rows.nnz
    # Rows that crowd onto the same columns would fill in the Newton system.
    if narrow and runs.bandwidth <= BAND_WASTE * max(runs.width, LEAST_TILE):
        return runs.filled(), sums
    return Sparse(rows), sums
