"""From sampled estimates to bounds that hold together with 99% confidence."""

import math

import numpy as np
import scipy

from capacity.results.solution import Errors
from channels.arrays import EPSILON, Floats, Ints
from channels.sampled.estimates import REPLICATES, Estimate

# The chance that each of the two bounds fails.
RISK = 0.005
# An event of chance RARE/n escapes n data sets with chance RISK, and leaves no trace in them.
RARE = -math.log(RISK)
# A cell may curve this much more than the second differences at its ends show.
CURVATURE = 1.5
# With several parameters a fold may cross cells, and make a ridge. This much covers its top.
RIDGE = 4.0
# The most atoms on each side that are averaged, which is one mean gap between an edge and the
# observation nearest to it; and the midpoints whose rise is averaged.
ATOMS, MIDPOINTS = 16, 257


def widened(
    found: Estimate, highest: float, ceiling: float, quadrature: float = 0, truncation: float = 0
) -> tuple[float, float, Errors]:
    """Both bounds and the parts of their gap, given the highest redundancy and its `ceiling`."""
    usual = -scipy.special.ndtri(RISK) * found.standard_error
    # No data set's gain is negative, which limits what unseen ones can take away.
    margin, fixed = math.hypot(usual, RARE * found.value / found.size), quadrature + truncation
    lower = max(found.value - margin - fixed, 0.0)
    upper = max(float(ceiling), found.value) + fixed
    unsolved = max(highest - found.value, 0)
    sampling = margin + max(ceiling - found.value, 0) - unsolved
    parts = np.array([unsolved, 2 * quadrature, 2 * truncation, 0, sampling])
    return lower, upper, Errors(*(parts * (upper - lower) / (parts.sum() or 1)).tolist())


def upper_margins(errors: Floats, near: float) -> Floats:
    """How far above its estimate each redundancy may be, if `near` data sets look like its own.

    They need not all hold at once. The redundancy is largest at one θ, which does not depend on
    these data sets, and the largest bound is at least that one's.
    """
    return np.hypot(-scipy.special.stdtrit(REPLICATES - 1, RISK) * errors, RARE / near)


def pooled(replicates: Floats, knots: list[Ints]) -> Floats:
    """Estimates (replicates, *grid) for an irregular model, with their noise averaged locally.

    Rare data sets single out one point of the grid, and each point sees too few of them. So atoms
    are averaged over less than a hat, where the prior is smooth. A midpoint rises above its atoms
    through data sets that miss them all, which depends only on the spacing: that is averaged too.
    """
    result = replicates.copy()
    for axis, tops in enumerate(knots, start=1):
        line = np.moveaxis(result, axis, -1)
        atoms, middles, index = line[..., ::2], line[..., 1::2], np.arange(tops[-1] + 1)
        rise = middles - (atoms[..., :-1] + atoms[..., 1:]) / 2
        widths = np.interp(index, tops[:-1] + np.diff(tops) / 2, np.diff(tops))
        half = np.min([widths - 1, index, index[::-1], 0 * index + ATOMS], axis=0).astype(int)
        sums = np.cumulative_sum(atoms, axis=-1, include_initial=True)
        atoms[:] = (sums[..., index + half + 1] - sums[..., index - half]) / (2 * half + 1)
        middles[:] = (atoms[..., :-1] + atoms[..., 1:]) / 2
        middles += scipy.ndimage.uniform_filter1d(rise, MIDPOINTS)
    return result


def between(values: Floats) -> Floats:
    """How far a smooth function may rise above its values on a grid, in the cells beside each."""
    rise, factor = np.zeros(values.shape), CURVATURE if values.ndim == 1 else RIDGE
    for axis in range(values.ndim):
        line = np.moveaxis(values, axis, -1)
        ends = [(0, 0)] * (values.ndim - 1) + [(1, 1)]
        bends = np.pad(np.maximum(-np.diff(line, 2), EPSILON), ends, mode="edge")
        bend, step = factor * np.maximum(bends[..., :-1], bends[..., 1:]), np.diff(line)
        # The top of a parabola through the cell's ends, above the higher end.
        top = np.maximum(bend / 2 - np.abs(step), 0) ** 2 / (2 * bend)
        before, after = np.pad(top * (step > 0), ends), np.pad(top * (step <= 0), ends)
        rise += np.moveaxis(np.maximum(before[..., :-1], after[..., 1:]), -1, axis)
    return rise
