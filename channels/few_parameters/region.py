"""From a model with two or three parameters to the channel of its k observations."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from channels.arrays import EPSILON, Floats
from channels.cube import Cube, lattice, scan
from channels.families import Family
from channels.few_parameters.cells import Embedding
from channels.few_parameters.channel import CubeChannel
from channels.few_parameters.partition import LONGEST, partition
from channels.few_parameters.shtarkov import shtarkov
from channels.forms import Form
from channels.model import Model
from channels.refusals import InfiniteCapacity, NoRoute
from channels.space import Space
from channels.statistics.choice import find_statistic
from channels.statistics.law import NEVER, Fineness, Statistic, in_blocks

# The gap to which a model is solved by default, by its number of parameters.
TOLERANCES = {2: 1e-6, 3: 1e-3}
# The part of a tolerance that the quadrature over outcomes aims to stay within.
QUADRATURE_SHARE = 0.05
# A model is first looked at in 2^SCAN points, or in as few as 2^LEAST_SCAN if its law is long.
SCAN, LEAST_SCAN, SCAN_ENTRIES = 14, 11, 2**22
# The least of those are spread again, over this many powers of ten towards each face.
DECADES = 15
# Longer features are projected at random onto this many, which keeps distances to a quarter or so.
MOST_FEATURES = 16
# An infinite end has no limit if the law still moves this far between 1/APPROACH and infinity.
APPROACH, UNSETTLED = 1e-9, 1e-3


@dataclass(frozen=True, eq=False)
class Region:
    """A channel over a box or a simplex. Its own methods take θ, (n, d), in any order."""

    channel: CubeChannel

    @property
    def route(self) -> str:
        return self.channel.route

    @property
    def outcomes(self) -> Floats:
        """The value of the statistic that each column stands for."""
        return self.channel.law.outcomes()

    def grid(self, side: int = 5) -> Floats:
        """Distinct θ, `side` along each axis of every cell: at most half a deviation apart."""
        return np.unique(self.channel.cube.reported(self.channel.cells.points(side)[0]), axis=0)

    def at(self, theta: Floats) -> Form:
        """The finite channel with these inputs."""
        return self.channel.at(self.channel.cube.forward(theta))

    def redundancy(self, atoms: Floats, weights: Floats) -> Callable[[Floats], Floats]:
        """θ ↦ the divergence of its row from the prior's mixture."""
        forward = self.channel.cube.forward
        curve = self.channel.redundancy(forward(atoms), weights)
        return lambda theta: unending(curve(forward(theta)))

    def shtarkov(self) -> float:
        """The minimax pointwise regret, log ∫ max_θ p(t | θ) dt."""
        return self.channel.statistic.shtarkov() or shtarkov(self.channel)


def find_region(
    model: Model,
    k: int,
    points: Floats | None = None,
    tol: float | None = None,
    space: Space | None = None,
) -> Region:
    """The channel on outcome nodes that suit `tol`, with the model looked at near `points` too.

    It covers the model's range, or a `space` within it. It raises NoRoute where only sampling is
    left, and InfiniteCapacity where that is so.
    """
    space = space or model.space
    cube, dimension = Cube(space), space.dimension
    if dimension not in TOLERANCES:
        raise NoRoute(f"it has {dimension} parameters, and a region has two or three")
    inner = scan(dimension, 10)[:1024]
    corners = lattice(3, dimension).clip(1e-3 * np.isinf(space.lower), 1)
    corners = corners.clip(0, 1 - 1e-3 * np.isinf(space.upper))
    statistic = find_statistic(model, k, cube.backward(np.vstack([corners, inner])))
    width = statistic.features(cube.backward(inner[:1])).shape[1]
    embed = embedding(statistic, cube, width)
    if not statistic.finite:
        require_limits(statistic, cube, embed)
    # The built-in families have no narrow features to look for.
    witnesses = inner[:0]
    if not isinstance(model, Family):
        witnesses = scan(dimension, int(np.clip(math.log2(SCAN_ENTRIES / width), LEAST_SCAN, SCAN)))
        given = witnesses[:0] if points is None else cube.forward(points)
        witnesses = np.vstack([witnesses, near_faces(scan(dimension, LEAST_SCAN)), given])
    cells = partition(embed, statistic.distance, witnesses)
    if cells.lengths.max() > LONGEST:
        where = space.describe(cube.backward(cells.centres[cells.lengths.max(1).argmax()]))
        raise NoRoute(f"its law jumps at {where}")
    accuracy = QUADRATURE_SHARE * min(tol or 1, TOLERANCES[dimension] if tol is None else 1e-2)
    return Region(CubeChannel(statistic, cube, embed, cells, Fineness.of(accuracy)))


def near_faces(points: Floats) -> Floats:
    """Even points, with the outer thirds of each axis spread over the decades towards its ends."""
    depths = np.minimum(points, 1 - points)
    distances = 10 ** (-DECADES * (1 - 3 * depths)) / 3
    return np.where(depths < 1 / 3, np.where(points < 0.5, distances, 1 - distances), points)


def unending(divergences: Floats) -> Floats:
    """With +∞ where a row has mass on an outcome that the mixture never gives."""
    return np.where(divergences > -NEVER * EPSILON**1.25, np.inf, divergences)


def embedding(statistic: Statistic, cube: Cube, width: int) -> Embedding:
    """The statistic's features at points of the cube, shortened if they are many."""
    shorten = np.eye(min(width, MOST_FEATURES))
    if width > MOST_FEATURES:
        shorten = np.random.default_rng(0).normal(size=(width, MOST_FEATURES)) / MOST_FEATURES**0.5

    @np.errstate(all="ignore")
    def features(points: Floats) -> Floats:
        found = statistic.features(cube.backward(points))
        if not np.isfinite(found).all():
            point = points[np.argmin(np.isfinite(found).all(axis=1))]
            raise InfiniteCapacity(
                f"The capacity is infinite on {cube.space}: towards "
                f"{cube.space.describe(cube.reported(point))} the data tell ever more apart. "
                "Narrow the range. For a prior on the whole range, use capacity.reference_prior."
            )
        return found @ shorten

    return lambda points: in_blocks(features, points, 1 + width // 16)


def require_limits(statistic: Statistic, cube: Cube, embed: Embedding) -> None:
    """Refuse a range with an infinite end towards which the law never settles."""
    space = cube.space
    for side, ends in enumerate((space.lower, space.upper)):
        for axis in np.flatnonzero(np.isinf(ends)):
            at, near = scan(space.dimension, 6)[None, :64].repeat(2, axis=0)
            at[:, axis], near[:, axis] = side, abs(side - APPROACH)
            if statistic.distance(embed(at), embed(near)).max() > UNSETTLED:
                raise InfiniteCapacity.towards(
                    Space.of({space.names[axis]: (space.lower[axis], space.upper[axis])}),
                    ends[axis],
                )
