"""The one place where users' matrices are checked and renormalized."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from channels.forms.dense import Dense
from channels.forms.form import Form


class Reading(NamedTuple):
    """A user's matrix as a form, with its row labels if it had any, and what was done to it."""

    form: Form
    labels: NDArray[Any] | None = None
    notes: tuple[str, ...] = ()


def read_matrix(matrix: Any) -> Reading:
    """Check a matrix with one row per input and one column per outcome, and renormalize it."""
    if isinstance(matrix, Form):
        return Reading(matrix)
    array = np.asarray(matrix, dtype=np.float64)
    sums = array.sum(axis=-1, keepdims=True)
    if array.ndim != 2 or not (array >= 0).all() or not (abs(sums - 1) <= 0.01).all():
        raise ValueError("matrix must have rows of probabilities that sum to one.")
    return Reading(Dense(array / sums))
