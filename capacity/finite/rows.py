"""What a caller gives or asks row by row: costs, a start, and redundancies."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from capacity.constraints import Equal, read_constraints
from capacity.finite.feasibility import Costs
from channels.arguments import real_array
from channels.arrays import Floats, scalar_or_array
from channels.forms.reading import Reading


def per_row(name: str, values: Any, reading: Reading) -> Floats:
    """One number for each row. A pandas Series is matched to a DataFrame's rows by label."""
    if callable(values):
        raise TypeError(f"{name} is a function, but a matrix has no θ. Give one value per row.")
    labels, inputs = reading.labels, reading.form.shape[0]
    labelled = labels is not None and hasattr(values, "iloc") and values.index.is_unique
    if labelled and set(values.index) == set(np.asarray(labels)):
        values = values.loc[labels]
    array = real_array(name, values).astype(np.float64)
    if array.shape != (inputs,):
        raise ValueError(
            f"{name} has shape {array.shape}, but the matrix has {inputs} rows. "
            "Give one value per row."
        )
    return array


def read_costs(constraints: Any, reading: Reading) -> Costs | None:
    if not (listed := read_constraints(constraints)):
        return None
    values = np.array([per_row(f"constraints[{k}].g", c.g, reading) for k, c in enumerate(listed)])
    budgets = np.array([constraint.b for constraint in listed])
    equal = np.array([isinstance(constraint, Equal) for constraint in listed])
    # A budget above every cost binds as little as the largest cost does, and that is finite.
    return Costs(values, np.where(equal, budgets, np.minimum(budgets, values.max(axis=1))), equal)


def read_start(start: Any, reading: Reading) -> Floats | None:
    if start is None:
        return None
    weights = per_row("start", start, reading)
    if not ((weights >= 0).all() and 0 < weights.sum() < np.inf):
        raise ValueError("start must hold finite weights, none negative and not all zero.")
    return weights / weights.sum()


@dataclass(frozen=True, eq=False)
class RowRedundancy:
    """The redundancy of a row, given by its number or its label, or of an array of them."""

    values: Floats
    labels: NDArray[Any] | None

    def __call__(self, theta: ArrayLike) -> Any:
        asked = np.asarray(theta)
        numeric = asked.dtype.kind in "iuf"
        if self.labels is not None and (not numeric or self.labels.dtype.kind in "iuf"):
            return self._by_label(self.labels, theta)
        last = len(self.values) - 1
        if not numeric or not ((asked >= 0) & (asked <= last) & (asked == np.floor(asked))).all():
            raise ValueError(f"theta must be a row number from 0 to {last}, but is {theta!r}.")
        return scalar_or_array(self.values[asked.astype(np.int64).ravel()], asked.shape)

    def _by_label(self, labels: NDArray[Any], theta: Any) -> Any:
        places = {label: row for row, label in enumerate(labels.tolist())}
        if isinstance(theta, tuple) and theta in places:
            return float(self.values[places[theta]])
        asked = np.asarray(theta, dtype=labels.dtype if labels.dtype.kind in "MmO" else None)
        try:
            rows = [places[label] for label in asked.ravel().tolist()]
        except KeyError as error:
            raise ValueError(f"theta holds {error}, which labels no row of the matrix.") from error
        return scalar_or_array(self.values[rows], asked.shape)
