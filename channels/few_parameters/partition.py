"""Cutting the cube into cells, within each of which a model changes little and as foretold."""

import functools
from typing import Any, NamedTuple

import numpy as np

from channels.arrays import Bools, Floats, Ints
from channels.few_parameters.cells import SIDE, Cells, Distance, Embedding, Tree, spread
from channels.refusals import NoRoute, too_large
from channels.statistics.law import blocks

# A cell's probes are at most half a standard deviation apart.
LONGEST = 2.0
# However little the model changes, a cell spans at most this share of each axis.
WIDEST = 0.25
# The probes of a narrower cell are no longer distinct floats: a share of its place, or near zero of
# LEAST, so that a range may span that ratio.
NARROWEST, LEAST = 2.0**-50, 2.0**-150
MAX_CELLS = 40_000
# A cell with this share of its length in one step holds a jump.
SHEER = 0.95
# A witness shows something new if the probes' interpolant misses it by this many times what they
# show of its own error, and by more than UNSEEN standard deviations.
SURPRISE = 2.0
UNSEEN = 1e-7
# A feature is followed from cell to cell while it stands out by this many deviations.
FOLLOWED = 0.01
# The model is smooth in a cell if its Chebyshev series has fallen to TAIL deviations by DEGREE,
# and foretells the witnesses as well as that.
DEGREE, TAIL = 8, 1e-5
CHEBYSHEV = (1 + np.polynomial.chebyshev.chebpts2(DEGREE + 1)) / 2
# From values at the probes to the values there of the quadratic through every other probe.
EVEN = np.linspace(0, 1, SIDE)
QUADRATIC = np.vander(EVEN, 3) @ np.linalg.inv(np.vander(EVEN[::2])) @ np.eye(SIDE)[::2]


def partition(embed: Embedding, distance: Distance, witnesses: Floats) -> Cells:
    """Cells at most LONGEST along each axis, whose probes foretell the model at every witness.

    Where a witness shows a feature that the probes missed, more are placed around it, so that a
    ridge is followed along its length. A fainter feature could hide in the model's own curvature,
    so a cell that is not smooth is cut until its probes are denser than the witnesses. With no
    witnesses, the model is taken to be smooth.
    """
    given, dimension = witnesses.shape
    tree, fresh = Tree(dimension), np.array([0])
    for axis in np.arange(dimension).repeat(round(-np.log2(WIDEST))):
        fresh = tree.split(fresh, np.full(len(fresh), axis))
    seen, homes = embed(witnesses), tree.descend(witnesses)
    room = 2 * MAX_CELLS
    lengths, rough, marked = np.empty((room, dimension)), np.zeros(room, bool), np.zeros(room, bool)
    roots = np.arange(room)
    while len(fresh):
        lower, widths = tree.lower[fresh], tree.upper[fresh] - tree.lower[fresh]
        features = sample(embed, lower, widths, EVEN)
        lengths[fresh] = sides(features, distance)
        urgency = np.where(lengths[fresh] > LONGEST, lengths[fresh], 0)

        # Which cells are cut for what their probes must see, and not only for being rough.
        plain = np.zeros(len(fresh), bool) | urgency.any(axis=1)
        if given and len(short := np.flatnonzero(~plain)):
            (tested,) = np.nonzero(np.isin(homes, nodes := fresh[short]))
            cell = np.searchsorted(nodes, homes[tested])
            trial = Trial(lower[short], widths[short], cell, witnesses[tested], seen[tested])
            tails, rough[nodes] = trial.roughness(embed, distance)
            least = np.where(tested < given, UNSEEN, FOLLOWED)
            surprises = trial.surprises(embed, distance, features[short], least)
            plain[short] = surprises.any(axis=1)
            marked[nodes] |= plain[short]
            sparse = given * widths[short].prod(axis=1) > (SIDE - 1) ** dimension
            urgency[short] = surprises + tails * (rough[nodes] & sparse & ~plain[short])[:, None]

        urgency[widths <= NARROWEST * np.maximum(lower, LEAST)] = 0
        cut = urgency.any(axis=1)
        settled, parents = fresh[~cut & marked[fresh]], fresh[cut].repeat(2)
        fresh = tree.split(fresh[cut], urgency[cut].argmax(axis=1))
        if len(tree.axes) > room:
            longest = sides(features[cut], distance, np.max).max(axis=1)
            if np.mean(longest > SHEER * lengths[parents[::2]].max(axis=1)) > 0.5:
                raise NoRoute("its law jumps along a slanted line")
            raise too_large(f"its range needs more than {MAX_CELLS} cells, two deviations wide")
        marked[fresh], marked[settled] = marked[parents], False
        roots[fresh] = np.where(plain[cut].repeat(2), fresh, roots[parents])
        homes = tree.descend(witnesses, homes)
        if len(settled) and len(more := around(tree, settled)):
            witnesses, seen = np.vstack([witnesses, more]), np.vstack([seen, embed(more)])
            homes = np.append(homes, beside := tree.descend(more))
            fresh = np.union1d(fresh, beside)
    (leaves,) = np.nonzero(tree.axes < 0)
    lower, upper = tree.lower[leaves], tree.upper[leaves]
    return Cells(tree, leaves, lower, upper, lengths[leaves], rough[leaves], roots[leaves])


class Trial(NamedTuple):
    """Boxes, and witnesses: the `cell` that each is in, its place, and its features."""

    lower: Floats
    widths: Floats
    cell: Ints
    points: Floats
    seen: Floats

    @property
    def shares(self) -> Floats:
        return (self.points - self.lower[self.cell]) / self.widths[self.cell]

    def surprises(
        self, embed: Embedding, distance: Distance, features: Floats, least: Floats
    ) -> Floats:
        """By box and axis, how fast a feature that the probes missed by `least` fades along it."""
        (lower, widths, cell, points, seen), shares = self, self.shares
        missed = distance(foretell(series(features, EVEN), cell, shares), seen)
        doubt = distance(along_axes(QUADRATIC, features), features).reshape(len(lower), -1)
        fading = np.zeros_like(lower)
        if (new := missed - SURPRISE * doubt.max(axis=1)[cell] > least).any():
            cell, dimension = cell[new], lower.shape[1]
            probes = lower[cell] + widths[cell] * np.round(shares[new] * (SIDE - 1)) / (SIDE - 1)
            moved = np.where(np.eye(dimension), probes[:, None], points[new, None])
            changed = embed(moved.reshape(-1, dimension)).reshape(len(cell), dimension, -1)
            np.maximum.at(fading, cell, distance(changed, seen[new, None]))
        return fading

    def roughness(self, embed: Embedding, distance: Distance) -> tuple[Floats, Bools]:
        """By box and axis, what a smooth model would not explain; and whether that is too much."""
        (lower, widths, cell, _, seen), shares = self, self.shares
        tails, missed = np.empty_like(lower), np.zeros(len(lower))
        for part in blocks(len(lower), (DEGREE + 1) ** lower.shape[1]):
            terms = series(sample(embed, lower[part], widths[part], CHEBYSHEV), CHEBYSHEV)
            flat = terms.reshape(len(terms), -1, terms.shape[-1])
            sizes = distance(flat[:, :1] + flat, flat[:, :1]).reshape(terms.shape[:-1])
            for axis in range(lower.shape[1]):
                tails[part, axis] = sizes.take([-2, -1], 1 + axis).reshape(len(terms), -1).sum(1)
            own = (cell >= part.start) & (cell < part.stop)
            told = foretell(terms, cell[own] - part.start, shares[own])
            np.maximum.at(missed, cell[own], distance(told, seen[own]))
        tail = tails.sum(axis=1)
        rough = (missed > np.maximum(tail, UNSEEN)) | (tail > TAIL)
        # What only a witness shows has no axis, and is looked for along the widest.
        return np.where((missed > 10 * tail)[:, None], widths, tails), rough


def sample(embed: Embedding, lower: Floats, widths: Floats, nodes: Floats) -> Floats:
    """The features at these shares of each axis of each box, (n, m, …, m, p)."""
    dimension = lower.shape[1]
    shares = nodes[np.indices([len(nodes)] * dimension).reshape(dimension, -1).T]
    features = embed((lower[:, None] + widths[:, None] * shares).reshape(-1, dimension))
    return features.reshape(len(lower), *[len(nodes)] * dimension, -1)


def sides(features: Floats, distance: Distance, total: Any = np.sum) -> Floats:
    """For each cell and axis, the greatest `total` of the steps along a line of probes."""
    lines = (np.moveaxis(features, axis, 1) for axis in range(1, features.ndim - 1))
    totals = (total(distance(line[:, 1:], line[:, :-1]), axis=1) for line in lines)
    return np.stack([own.reshape(len(features), -1).max(axis=1) for own in totals], axis=1)


def along_axes(matrix: np.ndarray, features: Floats) -> Floats:
    for axis in range(1, features.ndim - 1):
        features = np.moveaxis(np.tensordot(matrix, features, (1, axis)), 0, axis)
    return features


def polynomials(shares: Floats, count: int) -> np.ndarray:
    return np.polynomial.chebyshev.chebvander(2 * shares - 1, count - 1)


def series(features: Floats, nodes: Floats) -> Floats:
    """The Chebyshev coefficients of features that were sampled at these nodes."""
    return along_axes(np.linalg.inv(polynomials(nodes, len(nodes))), features)


def foretell(terms: Floats, cell: Ints, shares: Floats) -> Floats:
    """The sums of the cells' series at points, which are at `shares` of their own `cell`."""
    told, order = np.empty((len(cell), terms.shape[-1])), np.argsort(cell, kind="stable")
    bases = polynomials(shares.T, terms.shape[1])
    for own in np.split(order, np.flatnonzero(np.diff(cell[order])) + 1) if len(cell) else []:
        basis = functools.reduce(
            lambda left, right: (left[..., None] * right[:, None]).reshape(len(left), -1),
            bases[:, own],
        )
        told[own] = basis @ terms[cell[own[0]]].reshape(basis.shape[1], -1)
    return told


def around(tree: Tree, nodes: Ints) -> Floats:
    """The probes on these cells' faces, nudged into any wider neighbour, which lacks them."""
    lower, upper = tree.lower[nodes], tree.upper[nodes]
    margin = (upper - lower) / 1024
    points = spread(lower - margin, upper + margin, SIDE).reshape(-1, lower.shape[1]).clip(0, 1)
    beside, own = tree.descend(points), (upper - lower).repeat(SIDE ** lower.shape[1], axis=0)
    return points[(tree.upper[beside] - tree.lower[beside] > own).any(axis=1)]
