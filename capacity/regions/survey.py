"""The largest value of a function over the whole cube, by branch and bound on quadratics."""

import functools
from typing import NamedTuple

import numpy as np

from capacity.continuous.survey import HUGE, ROUGH, Survey
from channels.arrays import Floats, Ints
from channels.regions.cells import SIDE, Cells
from channels.regions.cube import lattice
from channels.regions.quadratic import Quadratics
from channels.routes.channel import Curve

# A parabola through three points is taken to miss by at most this share of the third difference.
# A smooth function needs a sixteenth, and a kink a quarter.
THIRD = 0.25
# The same for what a quadratic in several variables misses at the points themselves.
MIXED = 1.5
# A slope this many times the error keeps its sign throughout a box.
STEEP = 6.0
# Past these, the boxes left count in the bound as they are.
MOST_LEVELS = 150
MOST_BOXES = 200_000


class Boxes(NamedTuple):
    """Boxes, the function at three points along each axis, and each axis's part of the error."""

    lower: Floats
    widths: Floats
    values: Floats
    errors: Floats

    def take(self, kept: np.ndarray) -> "Boxes":
        return Boxes(*(field[kept] for field in self))


@functools.cache
def lines(dimension: int) -> Ints:
    """The points of a box by axis, by place along that axis, and by line: (d, 3, 3^(d − 1))."""
    index = np.arange(3**dimension).reshape([3] * dimension)
    return np.array([np.moveaxis(index, axis, 0).reshape(3, -1) for axis in range(dimension)])


def survey(curve: Curve, cells: Cells, floor: float, slack: float, share: float) -> Survey:
    """The peaks that are more than `share` of the way from `floor` to the highest, and a bound.

    Peaks near the floor are measured to `slack`, and so is the highest if the share is 1.
    """
    points, index = cells.probes
    dimension = points.shape[1]
    boxes = quarters(cells, np.minimum(curve(points), HUGE)[index])
    found, highest, upper = [], floor, -np.inf
    for level in range(MOST_LEVELS + 1):
        highest = max(highest, boxes.values.max())
        worth = floor + share * (highest - floor)
        boxes, fit, errors = flattened(boxes)
        error = errors.sum(axis=1)
        # Most boxes fall so far short that a cruder bound than the quadratic's top dismisses them.
        rim = boxes.values.max(axis=1) + np.abs(fit.bends).sum(axis=(1, 2)) / 8 + 2 * error
        near = rim > worth - slack
        upper = max(upper, rim[~near].max(initial=-np.inf))
        boxes, errors, error = boxes.take(near), errors[near], error[near]
        tops, places = Quadratics(*(field[near] for field in fit)).tops()
        wanted = np.maximum(slack, (1 - share) * ROUGH * (np.maximum(tops, worth) - floor))
        live = (error > wanted) & (tops + error > worth + slack)
        live &= level < MOST_LEVELS and live.sum() < MOST_BOXES
        upper = max(upper, (tops + error)[~live].max(initial=-np.inf))
        peak = ~live & (error <= wanted)
        found.append(np.column_stack([tops, boxes.lower + boxes.widths * (places + 1) / 2])[peak])
        if not live.any():
            break
        boxes = halves(curve, boxes.take(live), errors[live].argmax(axis=1))
    peaks = np.vstack([np.empty((0, 1 + dimension)), *found])
    peaks = peaks[np.argsort(-peaks[:, 0])]
    upper = max(upper, highest)
    return Survey(peaks[:, 1:].clip(0, 1), peaks[:, 0], float(upper) if upper < HUGE else np.inf)


def quarters(cells: Cells, values: Floats) -> Boxes:
    """The cells, halved along every axis, from the values at their probes."""
    dimension = cells.lower.shape[1]
    shaped = values.reshape(-1, *[SIDE] * dimension)
    thirds = [
        np.abs(np.diff(shaped, 3, 1 + axis)).reshape(len(shaped), -1) for axis in range(dimension)
    ]
    errors = THIRD * np.column_stack([third.max(axis=1) for third in thirds])
    corners, widths = lattice(2, dimension), (cells.upper - cells.lower) / 2
    own = 2 * (corners[:, None] + lattice(3, dimension)) @ SIDE ** np.arange(dimension)[::-1]
    return Boxes(
        (cells.lower[:, None] + widths[:, None] * corners).reshape(-1, dimension),
        widths.repeat(len(corners), axis=0),
        values[:, own.astype(int)].reshape(-1, 3**dimension),
        errors.repeat(len(corners), axis=0),
    )


def flattened(boxes: Boxes) -> tuple[Boxes, Quadratics, Floats]:
    """Each box cut down to the face that it rises to, its quadratic, and its errors by axis."""
    lower, widths, values, errors = boxes
    dimension = lower.shape[1]
    nodes = 2 * lattice(3, dimension)[None] - 1
    misfit = np.abs(values - Quadratics.through(values, dimension).at(nodes)).max(axis=1)
    for axis, line in enumerate(lines(dimension)):
        first, middle, last = values.T[line]
        slopes = np.vstack([4 * middle - 3 * first - last, 3 * last + first - 4 * middle]) / 2
        margin = STEEP * errors[:, axis] + MIXED * misfit
        rising, falling = slopes.min(axis=0) > margin, slopes.max(axis=0) < -margin
        (steep,) = np.nonzero(rising | falling)
        face = np.where(rising, last, first).T[steep]
        values[steep[:, None, None], line] = face[:, None]
        lower[rising, axis] += widths[rising, axis]
        widths[steep, axis] = errors[steep, axis] = 0
    fit = Quadratics.through(values, dimension)
    residuals = (values - fit.at(nodes)).T
    # What is missed is put down to the axes along which it bends, or failing that changes.
    first, middle, last = np.moveaxis(residuals[lines(dimension)], 1, 0)
    blame = (np.abs(first + last - 2 * middle) + np.abs(last - first) / 8).max(axis=1)
    blame *= np.abs(residuals).max(axis=0) / np.maximum(blame.sum(axis=0), 1e-300)
    return boxes, fit, errors + MIXED * blame.T


def halves(curve: Curve, boxes: Boxes, axes: Ints) -> Boxes:
    """Each box cut in two across its axis, with the function at the points that this adds."""
    lower, widths, values, errors = boxes
    count, dimension = lower.shape
    rows, line = np.arange(count), lines(dimension)[axes]
    nodes = lattice(3, dimension)[line]
    points = lower[:, None, None] + widths[:, None, None] * (nodes[:, 1:] + nodes[:, :-1]) / 2
    along = np.empty((count, SIDE, line.shape[2]))
    along[:, ::2] = values[rows[:, None, None], line]
    along[:, 1::2] = np.minimum(curve(points.reshape(-1, dimension)), HUGE).reshape(count, 2, -1)
    widths[rows, axes] /= 2
    errors[rows, axes] = THIRD * np.abs(np.diff(along, 3, axis=1)).max(axis=(1, 2))
    second, others = lower.copy(), values.copy()
    second[rows, axes] += widths[rows, axes]
    values[rows[:, None, None], line], others[rows[:, None, None], line] = (
        along[:, :3],
        along[:, 2:],
    )
    pairs = (lower, second), (widths, widths), (values, others), (errors, errors)
    return Boxes(*map(np.vstack, pairs))
