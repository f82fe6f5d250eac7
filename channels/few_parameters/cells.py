"""Cutting the cube into cells, within each of which a model changes little and smoothly."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np

from channels.arrays import Floats, Ints
from channels.cube import lattice
from channels.refusals import too_large

# From points of the cube to their features, and from two arrays of features to the distance
# between their laws, in standard deviations.
Embedding: TypeAlias = Callable[[Floats], Floats]
Distance: TypeAlias = Callable[[Floats, Floats], Floats]

# A cell is probed at this many points along each axis, which are at most half a deviation apart.
SIDE = 5
LONGEST = 2.0
# However little the model changes, a cell spans at most this share of each axis.
WIDEST = 0.25
# The probes of a narrower cell are no longer distinct floats.
NARROWEST = 2.0**-50
MAX_CELLS = 40_000
# A witness shows something new if the probes' interpolant misses it by this many times what they
# show of its own error, and by more than UNSEEN standard deviations.
SURPRISE = 2.0
UNSEEN = 1e-7
# A feature is followed from cell to cell while it stands out by this many deviations.
FOLLOWED = 0.01
# Witnesses are interpolated this many at a time.
BATCH = 2048
# From values at the probes to the coefficients of their quartic, and to the values there of the
# quadratic through every other probe.
NODES = np.linspace(0, 1, SIDE)
QUARTIC = np.linalg.inv(np.vander(NODES))
COARSE = np.vander(NODES, 3) @ np.linalg.inv(np.vander(NODES[::2])) @ np.eye(SIDE)[::2]


@dataclass(frozen=True, eq=False)
class Cells:
    """The leaves of a binary tree of boxes. `lengths` are their sides, in standard deviations."""

    lower: Floats
    upper: Floats
    lengths: Floats
    tree: "Tree"
    leaves: Ints

    def __len__(self) -> int:
        return len(self.leaves)

    def locate(self, points: Floats) -> Ints:
        """The cell that each point lies in."""
        return np.searchsorted(self.leaves, self.tree.descend(points))

    def points(self, side: int) -> tuple[Floats, Ints]:
        """The distinct points of every cell's lattice, and which of them each cell has."""
        points = spread(self.lower, self.upper, side).reshape(-1, self.lower.shape[1])
        order = np.lexsort(points.T[::-1])
        fresh = np.append(True, np.diff(points[order], axis=0).any(axis=1))
        index = np.empty_like(order)
        index[order] = np.cumsum(fresh) - 1
        return points[order[fresh]], index.reshape(len(self), -1)

    @cached_property
    def probes(self) -> tuple[Floats, Ints]:
        return self.points(SIDE)

    @property
    def centres(self) -> Floats:
        return (self.lower + self.upper) / 2


def spread(lower: Floats, upper: Floats, side: int) -> Floats:
    """A lattice in each box, (n, side^d, d)."""
    return lower[:, None] + (upper - lower)[:, None] * lattice(side, lower.shape[1])


class Tree:
    """Node i is cut in half across `axes[i]`, into `children[i]` and the next; a leaf has −1."""

    def __init__(self, dimension: int) -> None:
        self.lower, self.upper = np.zeros((1, dimension)), np.ones((1, dimension))
        self.axes, self.children = np.array([-1]), np.array([-1])

    def split(self, nodes: Ints, axes: Ints) -> Ints:
        """Cut these leaves, and return the new ones."""
        new = len(self.axes) + np.arange(2 * len(nodes))
        self.axes[nodes], self.children[nodes] = axes, new[::2]
        lower, upper = self.lower[nodes].repeat(2, axis=0), self.upper[nodes].repeat(2, axis=0)
        middles = (self.lower[nodes, axes] + self.upper[nodes, axes]) / 2
        first = 2 * np.arange(len(nodes))
        upper[first, axes] = lower[first + 1, axes] = middles
        self.lower, self.upper = np.vstack([self.lower, lower]), np.vstack([self.upper, upper])
        self.axes, self.children = (
            np.append(array, np.full(len(new), -1)) for array in (self.axes, self.children)
        )
        return new

    def descend(self, points: Floats, nodes: Ints | None = None) -> Ints:
        """The leaf that each point lies in, starting from the root or from nodes that hold them."""
        nodes = np.zeros(len(points), dtype=np.int64) if nodes is None else nodes.copy()
        inner = np.arange(len(points))
        while len(inner := inner[self.axes[nodes[inner]] >= 0]):
            axes, first = self.axes[nodes[inner]], self.children[nodes[inner]]
            nodes[inner] = first + (points[inner, axes] > self.upper[first, axes])
        return nodes


def partition(embed: Embedding, distance: Distance, witnesses: Floats) -> Cells:
    """Cells at most LONGEST along each axis, whose probes foretell the model at every witness.

    Where a witness shows a feature that the probes missed, more are placed around it, so that a
    ridge is followed along its length.
    """
    dimension = witnesses.shape[1]
    tree = Tree(dimension)
    fresh = np.array([0])
    for axis in np.arange(dimension).repeat(round(-np.log2(WIDEST))):
        fresh = tree.split(fresh, np.full(len(fresh), axis))
    seen, homes = embed(witnesses), tree.descend(witnesses)
    lengths, given = np.empty((0, dimension)), len(witnesses)
    marked = np.zeros(len(tree.axes), dtype=bool)
    while len(fresh):
        if len(tree.axes) > 2 * MAX_CELLS:
            raise too_large(f"its range needs more than {MAX_CELLS} cells, two deviations wide")
        lower, upper = tree.lower[fresh], tree.upper[fresh]
        features = embed(spread(lower, upper, SIDE).reshape(-1, dimension))
        features = features.reshape(len(fresh), *[SIDE] * dimension, -1)
        lengths = np.pad(lengths, ((0, len(tree.axes) - len(lengths)), (0, 0)))
        lengths[fresh] = sides(features, distance)
        urgency = np.where(lengths[fresh] > LONGEST, lengths[fresh], 0)

        place = np.minimum(np.searchsorted(fresh, homes), len(fresh) - 1)
        (tested,) = np.nonzero((fresh[place] == homes) & (urgency.max(axis=1) == 0)[place])
        cell, widths = place[tested], upper - lower
        shares = (witnesses[tested] - lower[cell]) / widths[cell]
        least = np.where(tested < given, UNSEEN, FOLLOWED)
        new = surprise(features, cell, shares, seen[tested], distance) > least
        if new.any():
            tested, cell = tested[new], cell[new]
            nearest = lower[cell] + widths[cell] * np.round(shares[new] * (SIDE - 1)) / (SIDE - 1)
            moved = np.where(
                np.eye(dimension, dtype=bool), nearest[:, None], witnesses[tested, None]
            )
            changed = embed(moved.reshape(-1, dimension)).reshape(len(cell), dimension, -1)
            np.maximum.at(urgency, cell, distance(changed, seen[tested, None]))
            marked[fresh[cell]] = True

        urgency[widths <= NARROWEST] = 0
        cut = urgency.any(axis=1)
        settled = fresh[~cut & marked[fresh]]
        marked = np.append(marked, marked[fresh[cut]].repeat(2))
        fresh = tree.split(fresh[cut], urgency[cut].argmax(axis=1))
        homes = tree.descend(witnesses, homes)
        if len(more := around(tree, settled)):
            witnesses, seen = np.vstack([witnesses, more]), np.vstack([seen, embed(more)])
            homes = np.append(homes, beside := tree.descend(more))
            fresh = np.union1d(fresh, beside)
            marked[settled] = False
    (leaves,) = np.nonzero(tree.axes < 0)
    return Cells(tree.lower[leaves], tree.upper[leaves], lengths[leaves], tree, leaves)


def sides(features: Floats, distance: Distance) -> Floats:
    """The length of each cell's longest line of probes along each axis."""
    lines = (np.moveaxis(features, axis, 1) for axis in range(1, features.ndim - 1))
    totals = (distance(line[:, 1:], line[:, :-1]).sum(axis=1) for line in lines)
    return np.stack([total.reshape(len(features), -1).max(axis=1) for total in totals], axis=1)


def surprise(
    features: Floats, cell: Ints, shares: Floats, seen: Floats, distance: Distance
) -> Floats:
    """How much further than expected the probes' interpolant is from each witness in a cell."""
    rough = features
    for axis in range(1, features.ndim - 1):
        rough = np.moveaxis(np.tensordot(COARSE, rough, (1, axis)), 0, axis)
    doubt = distance(rough, features).reshape(len(features), -1).max(axis=1)
    missed = np.empty(len(cell))
    for top in range(0, len(cell), BATCH):
        part = slice(top, top + BATCH)
        told = features[cell[part]]
        for share in shares[part].T:
            told = (np.vander(share, SIDE) @ QUARTIC)[:, None] @ told.reshape(len(told), SIDE, -1)
        missed[part] = distance(told[:, 0], seen[part])
    return missed - SURPRISE * doubt[cell]


def around(tree: Tree, nodes: Ints) -> Floats:
    """The probes on these cells' faces, nudged into any wider neighbour, which lacks them."""
    lower, upper = tree.lower[nodes], tree.upper[nodes]
    margin = (upper - lower) / 1024
    points = spread(lower - margin, upper + margin, SIDE).reshape(-1, lower.shape[1]).clip(0, 1)
    beside, own = tree.descend(points), (upper - lower).repeat(SIDE ** lower.shape[1], axis=0)
    return points[(tree.upper[beside] - tree.lower[beside] > own).any(axis=1)]


def net(features: Floats, distance: Distance, radius: float) -> tuple[Ints, Ints]:
    """Points taken in order, unless within `radius` of one taken; and which of them each joined."""
    left, taken = np.arange(len(features)), list[int]()
    joined = np.empty_like(left)
    while len(left):
        near = distance(features[0], features) <= radius
        near[0] = True
        joined[left[near]] = len(taken)
        taken.append(left[0])
        left, features = left[~near], features[~near]
    return np.array(taken, dtype=np.int64), joined
