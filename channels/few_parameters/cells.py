"""Cells that tile the cube, and even nets of points."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np

from channels.arrays import Bools, Floats, Ints
from channels.cube import lattice

# From points of the cube to their features, and from two arrays of features to the distance
# between their laws, in standard deviations.
Embedding: TypeAlias = Callable[[Floats], Floats]
Distance: TypeAlias = Callable[[Floats, Floats], Floats]

# A cell is probed at this many points along each axis.
SIDE = 5
# A net compares this many points with each other at once.
BATCH = 64


@dataclass(frozen=True, eq=False)
class Cells:
    """The leaves of a binary tree of boxes. `lengths` are their sides, in standard deviations.

    In a `rough` cell the model may have a kink, a cusp or a jump. `roots` are the nodes that
    the leaves would be, had they not been cut for that.
    """

    tree: "Tree"
    leaves: Ints
    lower: Floats
    upper: Floats
    lengths: Floats
    rough: Bools
    roots: Ints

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


def net(features: Floats, distance: Distance, radius: float) -> tuple[Ints, Ints]:
    """Points taken in order, unless within `radius` of one taken; and which of them each joined."""
    left, heads = np.arange(len(features)), np.empty(len(features), dtype=np.int64)
    while len(left):
        batch, left = left[:BATCH], left[BATCH:]
        near = distance(features[batch, None], features[batch]) <= radius
        free = np.ones(len(batch), dtype=bool)
        np.fill_diagonal(near, False)
        for row in np.flatnonzero(near.any(axis=1)):
            if free[row]:
                heads[batch[near[row] & free]] = batch[row]
                free &= ~near[row]
        heads[batch[free]] = taken = batch[free]
        near = distance(features[left, None], features[taken]) <= radius
        heads[left] = taken[near.argmax(axis=1)]
        left = left[~near.any(axis=1)]
    return np.unique(heads, return_inverse=True)
