"""What makes an array a channel, and the messages for an array that is not one."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from channels.arrays import EPSILON, Floats
from channels.backends import Array

# Probabilities typed to two digits are this far from summing to one; float32 adds the rest.
TYPED = 0.01 + 1e-6
# A probability computed as one minus the others can be this far below zero.
CANCELLED = -4 * EPSILON
# 16 GB in float64. A matrix that JAX already holds on devices is limited by their memory alone.
MAX_ENTRIES = 2**31
# Past this the rounding error of a sum along an axis can exceed the default tolerance.
MAX_AXIS = 3 * 10**6

LAYOUT = "one row per input and one column per outcome"


def check_size(name: str, shape: Sequence[int], stored: int) -> None:
    """Refuse an empty array, or one past the limits, from its shape alone."""
    if not math.prod(shape):
        raise ValueError(f"{name} is empty: its shape is {tuple(shape)}. Give {LAYOUT}.")
    if stored > MAX_ENTRIES or max(shape[-2:]) > MAX_AXIS:
        raise ValueError(
            f"{name} has shape {tuple(shape)}, past the limit of {MAX_ENTRIES:,} stored entries "
            f"and {MAX_AXIS:,} along an axis. Give fewer rows or columns, a SciPy sparse array, a "
            "jax.Array sharded over devices, or the model that the matrix comes from."
        )


def are_laws(sums: Array, least: Array) -> Array:
    """Which rows are near enough to laws, from each one's sum and least entry."""
    return (abs(sums - 1) <= TYPED) & (least >= CANCELLED)


def check_rows(
    sums: Floats, least: Floats, describe: Callable[[int], str], columns: Callable[[int], Floats]
) -> None:
    """Refuse the first row that is not a law, from each row's sum and least entry.

    `describe` names a row, and `columns` gives the column sums of that row's matrix.
    """
    valid = are_laws(sums, least)
    if valid.all():
        return
    broken = ~np.isfinite(sums) | (least < CANCELLED)
    row = int(np.argmax(broken if broken.any() else ~valid))
    if np.isnan(least[row]):
        fault = "holds NaN. Give a probability for every outcome, 0 where it cannot occur"
    elif least[row] < CANCELLED:
        fault = f"has a negative entry, {least[row]:.6g}. Give probabilities, not logarithms"
    elif not np.isfinite(sums[row]):
        fault = "has an infinite entry. Give probabilities"
    else:
        fault = f"sums to {sums[row]:.6g}, not 1. "
        if (np.abs(columns(row) - 1) <= TYPED).all():
            fault += f"The columns sum to 1, so try transposing: the transpose has {LAYOUT}"
        elif sums[row] == 0:
            fault += "Remove the row, or give the law of its outcomes"
        else:
            fault += "If it holds counts or percentages, divide each row by its sum"
    raise ValueError(f"{describe(row)} {fault}.")
