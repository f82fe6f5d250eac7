"""A channel whose input is a point of the unit cube."""

import math
from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from channels.arrays import EPSILON, Floats, Ints
from channels.cube import Cube
from channels.few_parameters.cells import Cells, Embedding, net
from channels.few_parameters.layout import LEAST_TILED, TILE, audited, lay_out
from channels.few_parameters.tiled import Tile, Tiled
from channels.forms import Dense, Form
from channels.statistics.law import (
    FLOOR,
    LOG_RATIO,
    Fineness,
    Product,
    Statistic,
    blocks,
    in_blocks,
)
from channels.twins import has_twins

# Nodes on which a Newton system is formed are this many standard deviations apart.
COARSE = Fineness(0.85, 15.0)
# A mixture is summed in logarithms where it is under this many times what a row may lose.
SHALLOW = 1e4


class CubeChannel:
    """The law of a statistic of k observations, for every point of the cube.

    `truncation` and `rounding` bound, in nats, what dropped outcomes and float64 can do to a
    divergence. `embed` gives the features between which the statistic measures distance.
    """

    def __init__(
        self, statistic: Statistic, cube: Cube, embed: Embedding, cells: Cells, fineness: Fineness
    ) -> None:
        self.statistic, self.cube, self.embed, self.cells = statistic, cube, embed, cells
        self.route, self.fineness, self.distance = statistic.route, fineness, statistic.distance
        law = statistic.law(cube.backward(cells.probes[0]), fineness)
        seats = net(places := embed(cells.centres), self.distance, TILE)[0]
        self.law, self.runs, self.reach, lost = lay_out(law, cube, cells, seats, fineness.cut)
        self.truncation = LOG_RATIO * lost + law.dropped
        # Rounding a law's own place shifts a whole row, which no finer quadrature would notice.
        shifts = self.distance(places, places * (1 + 4 * EPSILON))
        self.rounding = 64 * EPSILON + self.unit * float(shifts.max())
        if not isinstance(law, Product):
            # A log probability is a sum of terms that cancel, and loses an ulp of the largest.
            coefficients = law.coefficients(cube.backward(cells.centres[audited(cells)]))
            self.rounding += 4 * EPSILON * law.magnitude(coefficients)

    def _reaching(self, points: Floats, group: int) -> list[tuple[Ints, slice]]:
        """For each run of outcomes, the points that reach it.

        Each `group` of points in a row reach what their first one does, so that differences
        between them are smooth.
        """
        if len(self.runs) == 1:
            return [(np.arange(len(points)), self.runs[0])]
        reach = self.reach.T[:, self.cells.locate(points[::group]).repeat(group)]
        return [(np.flatnonzero(own), run) for own, run in zip(reach, self.runs, strict=True)]

    def tiled(self, points: Floats, group: int = 1) -> Tiled:
        """The rows at these points, (n, d)."""
        coefficients = self.law.coefficients(self.cube.backward(points))
        tiles, totals = [], np.zeros(len(points))
        for rows, run in self._reaching(points, group):
            logs = self.law.logs(coefficients[rows], run)
            tiles.append(Tile(rows, run, np.exp(logs.clip(FLOOR, np.inf, out=logs), out=logs)))
            totals[rows] += logs.sum(axis=1)
        for rows, _, values in tiles:
            values *= 1 / totals[rows, None]
        return Tiled(tiles, (len(points), len(self.law)))

    def at(self, points: Floats) -> Form:
        """The finite channel with these inputs, (n, d)."""
        form = self.tiled(points)
        return Dense(form.tiles[0].values) if len(self.runs) == 1 else form

    def mixture(self, atoms: Floats, weights: Floats) -> Floats:
        """The law of the outcome under a prior."""
        if isinstance(self.law, Product):
            return self.law.mix(self.cube.backward(atoms), weights)
        parts = blocks(len(atoms), 1 + min(len(self.law), 4096) // 64)
        mixtures = (self.tiled(atoms[own]).mix(weights[own]) for own in parts)
        return sum(mixtures, np.zeros(len(self.law)))

    def divergence(self, log_mixture: Floats, group: int = 1) -> Callable[[Floats], Floats]:
        """Each point's divergence from a law on the outcomes."""
        law, cube = self.law, self.cube
        if isinstance(law, Product):
            separable = law.expectation(log_mixture)
            return lambda points: -separable(cube.backward(points)).sum(axis=1)
        ones = np.ones_like(log_mixture)

        def sums(coefficients: Floats, run: slice) -> Floats:
            logs = law.logs(coefficients, run)
            rows = np.exp(logs.clip(FLOOR, np.inf, out=logs))
            return np.array([rows @ ones[run], rows @ log_mixture[run] - np.vecdot(rows, logs)]).T

        def curve(points: Floats) -> Floats:
            coefficients, totals = (
                law.coefficients(cube.backward(points)),
                np.zeros((len(points), 2)),
            )
            for rows, run in self._reaching(points, group):
                if len(rows):
                    own = coefficients[rows]
                    totals[rows] += in_blocks(partial(sums, run=run), own, run.stop - run.start)
            return -totals[:, 1] / totals[:, 0] - np.log(totals[:, 0])

        return curve

    def redundancy(self, atoms: Floats, weights: Floats) -> Callable[[Floats], Floats]:
        """Each point's divergence from the prior's mixture, however far from its atoms."""
        atoms, weights = atoms[weights > 0], weights[weights > 0]
        logs = np.log(np.maximum(self.mixture(atoms, weights), math.exp(FLOOR)))
        whole = len(self.runs) == 1 or isinstance(self.law, Product)
        cut = FLOOR / 3 if whole else math.log(SHALLOW) - self.fineness.cut
        if len(shallow := np.flatnonzero(logs < cut)):
            coefficients = self.law.coefficients(self.cube.backward(atoms))

            def exactly(columns: Ints) -> Floats:
                terms = self.law.logs(coefficients, columns) + np.log(weights)[:, None]
                top = terms.max(axis=0)
                return top + np.log(np.exp(np.maximum(terms - top, FLOOR)).sum(axis=0))

            logs[shallow] = in_blocks(exactly, shallow, len(atoms))
        return self.divergence(logs)

    def refined(self) -> "CubeChannel | None":
        """The same channel on finer outcome nodes, or None if these are exact."""
        return None if self.law.exact else self._finer

    @cached_property
    def _finer(self) -> "CubeChannel":
        return CubeChannel(
            self.statistic, self.cube, self.embed, self.cells, self.fineness.refined()
        )

    @cached_property
    def coarse(self) -> "CubeChannel":
        """The same channel on nodes that suffice for a Newton system, if that saves much."""
        if len(self.law) < LEAST_TILED or self.route != "exact":
            return self
        coarse = CubeChannel(self.statistic, self.cube, self.embed, self.cells, COARSE)
        return coarse if 2 * len(coarse.law) < len(self.law) else self

    @cached_property
    def identifiable(self) -> bool:
        """Whether different points have different laws, but for a set of no volume."""
        return not has_twins(self.embed, self.cells.centres)

    @cached_property
    def scales(self) -> Floats:
        """In each cell, the step along each axis that moves the law by a standard deviation."""
        widths = self.cells.upper - self.cells.lower
        return widths / np.maximum(self.cells.lengths, 0.5)

    @cached_property
    def unit(self) -> float:
        """One standard deviation, or less where the whole range is only a few."""
        features = self.embed(self.cells.points(2)[0])
        far = features[self.distance(features[0], features).argmax()]
        return min(1.0, float(self.distance(far, features).max()) / 4)
