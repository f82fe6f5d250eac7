"""A density over a region as atoms, fine enough that a channel cannot tell the two apart."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy

from capacity.priors import Prior
from capacity.priors.prior_density import PriorDensity
from channels.arrays import Floats
from channels.cube import Cube, lattice
from channels.few_parameters.cells import Cells
from channels.refusals import NoRoute
from channels.statistics.law import in_blocks
from channels.statistics.quadrature import gauss

# Gauss nodes along each axis of a box, in the order tried. A box is two deviations wide at most.
ORDERS = (4, 6, 9, 13)
# A box is cut up until the first two orders agree on its mass, to these shares of it and of all.
OWN, WHOLE = 1e-5, 3e-8
MOST_NODES = 3_000_000
MOST_CUTS = 30
# The power by which the density goes at a face is read from these distances.
APPROACH = 1e-4 * np.array([1.0, 2, 4])
# A density that vanishes faster than this power at a face is smooth enough there.
SMOOTH = 3.0
# A box is also cut up while it holds this share of some draws, so that no narrow peak is missed.
DRAWS, CROWDED = 256, 0.4
# The mass that a prior may seem to have outside the range.
OUTSIDE = 1e-5


def gauss_at_face(order: int, power: float, crowding: int) -> Floats:
    """Nodes t = s^crowding on [0, 1] and their weights, for an integrand that goes as t^power."""
    exponent = crowding * (power + 1) - 1
    nodes, weights = scipy.special.roots_jacobi(order, 0, exponent)
    roots = (nodes + 1) / 2
    weights *= crowding * roots ** (crowding - 1 - exponent) / 2 ** (exponent + 1)
    return np.stack([roots**crowding, weights])


class Density(NamedTuple):
    """A prior in the coordinates of the cube."""

    belief: PriorDensity
    cube: Cube

    def __call__(self, points: Floats) -> Floats:
        logs = in_blocks(self.belief.log_density, self.cube.backward(points), 4)
        # A node within rounding of a face may land on it, and has no mass to speak of.
        return np.nan_to_num(np.exp(logs) * self.cube.volume(points), nan=0, posinf=0)

    def powers(self) -> Floats:
        """The power of the distance by which the density goes at each face, (d, 2)."""
        dimension = self.cube.space.dimension
        points = np.tile(0.4 + 0.07 * np.arange(dimension), (dimension, 2, len(APPROACH), 1))
        for axis in range(dimension):
            points[axis, :, :, axis] = APPROACH, 1 - APPROACH
        slopes = np.diff(np.log2(self(points.reshape(-1, dimension))).reshape(dimension, 2, -1))
        powers = 2 * slopes[..., 0] - slopes[..., 1]
        return np.where((powers > -1) & (powers < SMOOTH), powers, 0)

    def rule(
        self, lower: Floats, upper: Floats, order: int, powers: Floats
    ) -> tuple[Floats, Floats]:
        """Each box's nodes (n, m, d) and their masses (n, m)."""
        count, dimension = lower.shape
        if count * order**dimension > MOST_NODES:
            raise NoRoute("the prior needs too many quadrature nodes")
        # A row's entropy goes as θ log θ at a face. The simplex's angles crowd there already.
        crowding = 1 if self.cube.space.simplex else 2
        index = np.indices([order] * dimension).reshape(dimension, -1)
        nodes, weights = np.empty((count, index.shape[1], dimension)), np.ones((count, 1))
        for axis, (low, high) in enumerate(zip(lower.T, upper.T, strict=True)):
            first, last = (gauss_at_face(order, power, crowding) for power in powers[axis])
            rules = np.stack([gauss(order, False), first, [1 - last[0], last[1]]])[
                :, :, index[axis]
            ]
            own = rules[(low == 0) + 2 * (high == 1)] * (high - low)[:, None, None]
            nodes[..., axis], weights = low[:, None] + own[:, 0], weights * own[:, 1]
        return nodes, weights * self(nodes.reshape(-1, dimension)).reshape(count, -1)


def cubatures(prior: Any, belief: PriorDensity, cells: Cells) -> Iterator[tuple[Floats, Floats]]:
    """Ever finer atoms, as θ, with their weights. `cells` are those of the belief's own space."""
    density = Density(belief, cube := Cube(belief.space))
    powers, drawn = density.powers(), cube.forward(draws(prior, belief))
    lower, upper, total = cells.lower, cells.upper, 0.0
    settled: list[list[Floats]] = []
    for _ in range(MOST_CUTS):
        rough, fine = (density.rule(lower, upper, order, powers) for order in ORDERS[:2])
        masses = fine[1].sum(axis=1)
        cut = np.abs(rough[1].sum(axis=1) - masses) > OWN * masses + WHOLE * (total + masses.sum())
        held = ((drawn >= lower[:, None]) & (drawn <= upper[:, None])).all(axis=2).sum(axis=1)
        cut |= held > CROWDED * DRAWS
        settled.append([each[~cut] for each in (lower, upper, *rough, *fine)])
        total += masses[~cut].sum()
        if not cut.any():
            break
        halves, corners = (upper - lower)[cut, None] / 2, lattice(2, lower.shape[1])
        lower, upper = (
            (lower[cut, None] + halves * (corners + side)).reshape(-1, corners.shape[1])
            for side in (0, 1)
        )
    else:
        raise NoRoute("the prior is too singular for a quadrature")
    own = isinstance(prior, Prior) and str(prior.space) == str(belief.space)
    if not own and not total > 1 - OUTSIDE:
        raise ValueError(
            f"The prior puts probability {1 - total:.3g} outside the model's range, "
            f"{belief.space}. Widen the range, or truncate the prior."
        )
    lower, upper, *known = (np.concatenate(field) for field in zip(*settled, strict=True))
    for number, order in enumerate(ORDERS):
        nodes, masses = known[2 * number : 2 * number + 2] or density.rule(
            lower, upper, order, powers
        )
        kept = masses > 0
        yield cube.backward(nodes[kept]), masses[kept] / masses.sum()


def draws(prior: Any, belief: PriorDensity) -> Floats:
    """Some θ from a SciPy prior. Ours follow the model's own scale, which the cells do too."""
    parts = prior if isinstance(prior, list | tuple) else [prior]
    if not all(hasattr(part, "rvs") for part in parts):
        return np.empty((0, belief.space.dimension))
    random = np.random.default_rng(0)
    drawn = np.column_stack([part.rvs(size=DRAWS, random_state=random) for part in parts])
    return drawn[:, : belief.space.dimension]
