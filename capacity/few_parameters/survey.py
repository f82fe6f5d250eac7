"""The largest value of a function over the whole cube, by branch and bound on quadratics."""

import functools
from typing import NamedTuple

import numpy as np

from capacity.exchange.problem import HUGE, ROUGH, Curve, Survey
from channels.arrays import EPSILON, TINY, Bools, Floats, Ints
from channels.cube import lattice
from channels.few_parameters.cells import SIDE, Cells
from channels.few_parameters.quadratic import Quadratics

# A parabola through three of five points is taken to miss by at most these many third and fourth
# differences. A cusp as sharp as a fourth root needs the first pair. A smooth function needs a
# third of the second pair, and an entropy's θ log θ at a face two thirds.
AT_CUSP, SMOOTH = (16.0, 7.0), (0.2, 0.2)
# The same for what a quadratic in several variables misses at the points themselves.
MIXED = 1.5
# A crest with a kink along it would need millions of boxes. Its height changes smoothly, so within
# half a cell it is followed only in this many, those that have come nearest to it.
CREST = 96
# After this many cuts along each axis the top of the crest is placed, and so few are enough.
PLACED, LAST = 22, 8
# Past this many cuts, the boxes left count in the bound as they are.
MOST_LEVELS = 200


class Boxes(NamedTuple):
    """Boxes, the function at three points along each axis, each axis's part of the error, whether
    the function may be rough there, and the quarter of a root cell that each lies in.
    """

    lower: Floats
    widths: Floats
    values: Floats
    errors: Floats
    rough: Bools
    origins: Ints

    def take(self, kept: Bools) -> "Boxes":
        return Boxes._make(field[kept] for field in self)


@functools.cache
def lines(dimension: int) -> Ints:
    """The points of a box by axis, by place along that axis, and by line: (d, 3, 3^(d − 1))."""
    index = np.arange(3**dimension).reshape([3] * dimension)
    return np.array([np.moveaxis(index, axis, 0).reshape(3, -1) for axis in range(dimension)])


def survey(
    curve: Curve, cells: Cells, floor: float, slack: float, share: float, rough: bool = False
) -> Survey:
    """The peaks that are more than `share` of the way from `floor` to the highest, and a bound.

    Peaks near the floor are measured to `slack`, and so is the highest if the share is 1. They come
    highest first. The curve is smooth wherever the model is, unless it is called `rough`.
    """
    points, index = cells.probes
    boxes = quarters(cells, np.minimum(curve(points), HUGE)[index], cells.rough | rough)
    found, highest, upper, dimension = [], floor, -np.inf, points.shape[1]
    for level in range(MOST_LEVELS + 1):
        highest = max(highest, boxes.values.max())
        worth = floor + share * (highest - floor)
        misses = MIXED * misfit(boxes.values, dimension)
        errors = boxes.errors + misses
        # A jump may come into view by cuts along one axis, and must then be cut along the others.
        lasting = boxes.rough[:, None] & (boxes.widths > 0)
        boxes = boxes._replace(errors=np.maximum(boxes.errors, lasting * misses))
        error = errors.sum(axis=1)
        tops, places = Quadratics.through(boxes.values, dimension).tops()
        wanted = np.maximum(slack, (1 - share) * ROUGH * (np.maximum(tops, worth) - floor))
        live = (error > wanted) & (tops + error > worth + slack) & (level < MOST_LEVELS)
        upper = max(upper, (tops + error)[~live].max(initial=-np.inf))
        peaks = np.column_stack([tops, boxes.lower + boxes.widths * (places + 1) / 2])
        found.append(peaks[(error <= wanted) & (tops + error > worth - slack)])
        if not live.any():
            break
        if np.count_nonzero(live) > (most := CREST if level < PLACED * dimension else LAST):
            live[live] = ranks(boxes.origins[live], boxes.values[live].max(axis=1)) < most
        boxes = halves(curve, boxes.take(live), errors[live].argmax(axis=1))
    peaks = np.vstack(found)
    peaks = peaks[np.argsort(-peaks[:, 0])]
    upper = max(upper, highest)
    return Survey(peaks[:, 1:].clip(0, 1), peaks[:, 0], float(upper) if upper < HUGE else np.inf)


def roughness(values: Floats, axis: int, rough: Bools) -> Floats:
    """For each row, the most by which parabolas along an axis of five points may miss."""
    thirds = np.diff(values, 3, axis)
    third, fourth = np.where(rough[:, None], AT_CUSP, SMOOTH).T.reshape(
        2, -1, *[1] * (values.ndim - 1)
    )
    terms = third * np.abs(thirds) + fourth * np.abs(np.diff(thirds, axis=axis))
    return terms.reshape(len(values), -1).max(axis=1)


def quarters(cells: Cells, values: Floats, rough: Bools) -> Boxes:
    """The cells, halved along every axis, from the values at their probes."""
    dimension = cells.lower.shape[1]
    shaped = values.reshape(-1, *[SIDE] * dimension)
    errors = np.column_stack([roughness(shaped, 1 + axis, rough) for axis in range(dimension)])
    corners, widths = lattice(2, dimension), (cells.upper - cells.lower) / 2
    own = 2 * (corners[:, None] + lattice(3, dimension)) @ SIDE ** np.arange(dimension)[::-1]
    lower = (cells.lower[:, None] + widths[:, None] * corners).reshape(-1, dimension)
    roots = cells.roots.repeat(len(corners))
    beyond = lower >= (cells.tree.lower[roots] + cells.tree.upper[roots]) / 2
    origins = len(corners) * roots + beyond @ 2 ** np.arange(dimension)
    return Boxes(
        lower,
        widths.repeat(len(corners), axis=0),
        values[:, own.astype(int)].reshape(-1, 3**dimension),
        errors.repeat(len(corners), axis=0),
        rough.repeat(len(corners), axis=0),
        origins,
    )


@functools.cache
def residuals(dimension: int) -> Floats:
    """From a box's values to what its quadratic misses at each point."""
    every, points = np.eye(3**dimension), 2 * lattice(3, dimension).T[..., None] - 1
    return every - Quadratics.through(every, dimension).at(points)


def misfit(values: Floats, dimension: int) -> Floats:
    """What each box's quadratic misses, shared out between its axes."""
    misses = residuals(dimension) @ values.T
    # It is put down to the axes along which it bends, or failing that changes.
    first, middle, last = misses[lines(dimension).swapaxes(0, 1)]
    blame = (np.abs(first + last - 2 * middle) + np.abs(last - first) / 8).max(axis=1)
    return (blame * (np.abs(misses).max(axis=0) / np.maximum(blame.sum(axis=0), TINY))).T


def ranks(origins: Ints, heights: Floats) -> Ints:
    """How many boxes of the same origin are higher than each."""
    order = np.lexsort((-heights, origins))
    return (np.arange(len(order)) - np.searchsorted(origins[order], origins[order]))[
        order.argsort()
    ]


def halves(curve: Curve, boxes: Boxes, axes: Ints) -> Boxes:
    """Each box cut in two across its axis, with the function at the points that this adds."""
    lower, widths, values, errors, rough, origins = boxes
    count, dimension = lower.shape
    rows, line = np.arange(count), lines(dimension)[axes]
    nodes = lattice(3, dimension)[line]
    points = lower[:, None, None] + widths[:, None, None] * (nodes[:, 1:] + nodes[:, :-1]) / 2
    along = np.empty((count, SIDE, line.shape[2]))
    along[:, ::2] = values[rows[:, None, None], line]
    along[:, 1::2] = np.minimum(curve(points.reshape(-1, dimension)), HUGE).reshape(count, 2, -1)
    # Across a jump, or a cusp too sharp for float64, a box ends up flat on its higher side.
    (thin,) = np.nonzero(widths[rows, axes] <= 4 * EPSILON * np.maximum(lower[rows, axes], EPSILON))
    if len(thin):
        side = along[thin].max(axis=2).argmax(axis=1)
        along[thin] = along[thin, side, None]
        lower[thin, axes[thin]] += widths[thin, axes[thin]] * side / (SIDE - 1)
        widths[thin, axes[thin]] = 0
        # A slanted jump still crosses what is left.
        errors[thin] += np.ptp(along[thin], axis=(1, 2))[:, None]
        errors[thin] *= widths[thin] > 0

    widths[rows, axes] /= 2
    errors[rows, axes] = roughness(along, 1, rough)
    second, others = lower.copy(), values.copy()
    second[rows, axes] += widths[rows, axes]
    values[rows[:, None, None], line] = along[:, :3]
    others[rows[:, None, None], line] = along[:, 2:]
    pairs = zip(boxes, (second, widths, others, errors, rough, origins), strict=True)
    return Boxes._make(map(np.concatenate, pairs))
