"""A grid as fine as a log posterior's ripples, on which no peak can lie between the points.

A frequency or a phase has a peak as narrow as the ripples around it, and no slope leads there from
afar. A signal of unknown place in noise is alike. Points that are too far apart to follow ripples
rise and fall at random, and that shows where more are needed.
"""

import math

import numpy as np
import scipy

from capacity.inference.search.climbing import DEPTH, known
from capacity.inference.stretching import Stretching
from capacity.priors.line.reader import LogDensity
from channels.arrays import Bools, Floats

# The first points on a line: this many spread evenly, and as many over ±SPAN in u, and this many
# of the data's own values.
FIRST, SPAN, HINTS = 256, 12.0, 512
# Steps are measured in √(2·depth), in which the data's noise is 1. Smaller ones than this, or than
# this share of the whole, hide no peak and may be rounding.
FAINT, FAINT_SHARE = 0.03, 1e-5
# Random values turn at two points in three. Over this many points, a share above CROWDED is taken
# for that: it is 3.5 standard deviations lower.
WINDOW, CROWDED = 33, 0.4
# An axis with no more turns than this has too few peaks for a scattered search to miss one.
FEW_TURNS = 4
# Ripples are left alone where they hold this share of their prior probability. That is also the
# chance that the true θ lies there.
UNSEEN = 3e-5
# The most points, and the most terms of the log likelihood: about half a minute's work.
MOST_POINTS, MOST_TERMS = 2**23, 2e9
# Summits that are climbed however low they look, since their other parameters are yet to be fitted.
HOPEFUL = 128
# Points evaluated at once, which bounds the memory.
BATCH = 2**16


class TooRough(Exception):
    """The density needs more evaluations than are affordable."""


def summits_of_ripples(
    stretch: Stretching, height: LogDensity, prior: LogDensity, peaks: Floats, outcomes: Floats
) -> tuple[Floats, Floats]:
    """Coordinates (m, d) from which every high peak can be climbed, and the grid's steps there.

    The grid spans the rippled axes. The others take their values from the `peaks`, the best first.
    """
    d, most = peaks.shape[1], min(MOST_POINTS, MOST_TERMS / outcomes.size)
    # A narrow line among single observations has its peak on some of them.
    hints = outcomes[:: -(-len(outcomes) // HINTS)] if outcomes.ndim == 1 else np.empty(0)
    lines = {j: resolved_line(stretch, height, prior, peaks[0], j, most, hints) for j in range(d)}
    lines = {j: line for j, line in lines.items() if _turns(line[1]).sum() > FEW_TURNS}
    if not lines:
        return np.empty((0, d)), np.empty((0, d))
    nodes = [_thinned(*line) if len(lines) > 1 else line[0] for line in lines.values()]
    shape, rippled = tuple(map(len, nodes)), list(lines)
    if len(lines) > 1 and math.prod(shape) > most:
        raise TooRough
    found: list[tuple[Floats, ...]] = []
    for peak in peaks[: 1 if len(lines) == d else max(int(most // math.prod(shape)), 1)]:
        if len(lines) == 1 and not found:
            values = lines[rippled[0]][1]
        else:
            grid = np.stack(np.meshgrid(*nodes, indexing="ij"), axis=-1).reshape(-1, len(lines))
            values = _section(height, peak, rippled, grid).reshape(shape)
        found.append(grid_summits(peak, rippled, nodes, values))
    u, steps, values, hopes = map(np.concatenate, zip(*found, strict=True))
    # A level stretch is all summits, and no peak.
    chosen = (hopes > max(values.max(), height(peaks[:1])[0]) - DEPTH) & (hopes > values + 1e-6)
    chosen[np.argsort(-values)[:HOPEFUL]] = True
    return u[chosen], steps[chosen]


def grid_summits(
    through: Floats, axes: list[int], nodes: list[Floats], values: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    """The local maxima of a section: coordinates, steps, heights, and how high they may rise."""
    index = np.nonzero((values == scipy.ndimage.maximum_filter(values, 3)) & np.isfinite(values))
    u = np.tile(through, (len(index[0]), 1))
    steps = np.full(u.shape, np.inf)
    for j, own, at in zip(axes, nodes, index, strict=True):
        u[:, j], steps[:, j] = own[at], np.gradient(own)[at]
    # A summit can rise above the highest value near it by as much as they fall beside that.
    hopes = 2 * values[index] - scipy.ndimage.minimum_filter(values, 3)[index]
    return u, steps, values[index], hopes


def resolved_line(
    stretch: Stretching,
    height: LogDensity,
    prior: LogDensity,
    through: Floats,
    j: int,
    most: float,
    hints: Floats,
) -> tuple[Floats, Floats]:
    """Values of coordinate j that follow every ripple along it, and the heights there."""
    random, rippled = np.random.default_rng(0), -np.inf

    def inside(low: Floats, high: Floats) -> Floats:
        # Even steps could fall in time with a ripple, and see a slow wave.
        return low + (high - low) * random.uniform(0.35, 0.65, len(low))

    axis = stretch.axes[j]
    even, wide = axis.even(FIRST), np.linspace(-SPAN, SPAN, FIRST)
    hinted = axis.stretch(hints[(hints > axis.lower) & (hints < axis.upper)])
    u = np.unique(np.clip(np.r_[inside(even[:-1], even[1:]), wide, hinted], *stretch.reach[:, j]))
    values = _section(height, through, [j], u[:, None])
    while True:
        crowded = scipy.ndimage.uniform_filter1d(1.0 * _turns(values), WINDOW) > CROWDED
        cells = np.flatnonzero(scipy.ndimage.maximum_filter1d(crowded, WINDOW)[:-1])
        if not len(cells):
            return u, values
        new = inside(u[cells], u[cells + 1])
        masses = _section(prior, through, [j], new[:, None]) + np.log(u[cells + 1] - u[cells])
        rippled, order = max(rippled, scipy.special.logsumexp(masses)), np.argsort(masses)
        kept = np.sort(order[np.cumsum(np.exp(masses[order] - rippled)) > UNSEEN])
        if not len(kept):
            return u, values
        if len(u) + len(kept) > most:
            raise TooRough
        values = np.insert(values, cells[kept] + 1, _section(height, through, [j], new[kept, None]))
        u = np.insert(u, cells[kept] + 1, new[kept])


def _section(height: LogDensity, through: Floats, axes: list[int], places: Floats) -> Floats:
    """The heights with the coordinates `axes` at these places, and the others as in `through`."""
    values = []
    for part in np.array_split(places, -(-len(places) // BATCH)):
        u = np.tile(through, (len(part), 1))
        u[:, axes] = part
        values.append(known(height(u)))
    return np.concatenate(values)


def _turns(values: Floats) -> Bools:
    """Where a line of heights changes between rising and falling. Faint steps count for neither."""
    depths = np.sqrt(2 * (values.max() - values) + 1)
    steps = np.diff(depths)
    plain = np.flatnonzero(np.isfinite(steps) & (abs(steps) > FAINT + FAINT_SHARE * depths[1:]))
    turns = np.zeros(len(values), bool)
    turns[plain[1:][np.diff(steps[plain] > 0)]] = True
    return turns


def _thinned(u: Floats, values: Floats) -> Floats:
    """A line's ends and turns, and a point between each two."""
    marks = np.r_[0, np.flatnonzero(_turns(values)), len(u) - 1]
    return u[np.union1d(marks, (marks[:-1] + marks[1:]) // 2)]
