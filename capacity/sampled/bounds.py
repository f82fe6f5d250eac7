"""From sampled estimates to bounds that hold together with 99% confidence."""

import math

import numpy as np
import scipy

from channels.arrays import Floats
from channels.sampled.estimates import Estimate
from channels.sampled.kernels import REPLICATES

# The chance that each of the two bounds fails.
RISK = 0.005
# An event of chance RARE/n escapes n data sets with chance RISK, and leaves no trace in their spread.
RARE = -math.log(RISK)
# A cell may curve this much more than the second differences at its ends show.
CURVATURE = 1.5
# Midpoints over which the height of the redundancy between atoms is averaged.
POOLED = 65


def lower_margin(found: Estimate) -> float:
    """How far below the estimate the information may be. No data set's gain is negative."""
    usual = -scipy.special.ndtri(RISK) * found.standard_error
    return math.hypot(usual, RARE * found.value / found.size)


def upper_margins(errors: Floats, near: float) -> Floats:
    """How far above its estimate each redundancy may be, if `near` data sets look like its own.

    They need not all hold at once. The redundancy is largest at one θ, which does not depend on
    these data sets, and the largest bound is at least that one's.
    """
    return np.hypot(-scipy.special.stdtrit(REPLICATES - 1, RISK) * errors, RARE / near)


def pooled(replicates: Floats) -> Floats:
    """Estimates (replicates, *grid) in which each midpoint rises as its fellows do on average.

    Between atoms the redundancy rises through rare data sets that miss them all. The rise depends
    on the spacing, which is even, but one midpoint sees too few such data sets to measure it.
    """
    result = replicates.copy()
    for axis in range(1, result.ndim):
        line = np.moveaxis(result, axis, -1)
        chord = (line[..., :-1:2] + line[..., 2::2]) / 2
        line[..., 1::2] = chord + scipy.ndimage.uniform_filter1d(line[..., 1::2] - chord, POOLED)
    return result


def between(values: Floats) -> Floats:
    """How far a smooth function may rise above its values on a grid, in the cells beside each."""
    rise = np.zeros(values.shape)
    for axis in range(values.ndim):
        line = np.moveaxis(values, axis, -1)
        ends = [(0, 0)] * (values.ndim - 1) + [(1, 1)]
        bends = np.pad(np.maximum(-np.diff(line, 2), np.finfo(float).eps), ends, mode="edge")
        bend, step = CURVATURE * np.maximum(bends[..., :-1], bends[..., 1:]), np.diff(line)
        # The top of a parabola through the cell's ends, above the higher end.
        top = np.maximum(bend / 2 - np.abs(step), 0) ** 2 / (2 * bend)
        before, after = np.pad(top * (step > 0), ends), np.pad(top * (step <= 0), ends)
        rise += np.moveaxis(np.maximum(before[..., :-1], after[..., 1:]), -1, axis)
    return rise
