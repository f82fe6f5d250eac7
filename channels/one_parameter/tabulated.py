"""The types and quadrature routes, for a one-parameter model with no sufficient statistic."""

import math
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np
import scipy

from channels.arrays import EPSILON, Floats, Ints
from channels.forms import Dense
from channels.one_parameter.band import SHEAF, row_sums
from channels.one_parameter.channel import Channel, Curve, subdivide
from channels.one_parameter.sources import COARSE, FINE, Source, tally
from channels.one_parameter.table import LOG_RATIO, TableChannel
from channels.refusals import NoRoute
from channels.statistics.law import FLOOR, blocks
from channels.statistics.quadrature import ORDER, Letters, Panels

MOST_ORDER = 40
# So many θ at a time cut the panels of a mixture.
JOINING = 96
# Entries of a matrix with cut panels. Rounds up to this size take some 20 seconds in all.
MOST_CUT = 2.4e7
# Halvings of a cell in search of the best θ, and the gain in the last few that marks a pole.
BISECTIONS, STILL_GROWING = 36, 0.01
# Types are thinned where they are at least this many, and that leaves at most this share of them.
WORTH_THINNING, THINNER = 5000, 0.7
# A law that a spline through the grid foretells to this, in standard deviations, holds no surprise.
FORETOLD = 1e-10


def finer(order: int) -> int:
    return order + order // 2


class TallyChannel(TableChannel):
    """Outcomes are the types of k observations, over fixed letters."""

    thin = False

    def __init__(
        self, sources: list[Source], grid: Floats, probes: Floats, regular: bool, order: int = ORDER
    ) -> None:
        self.sources, self.scanned, self.regular, self.order = sources, probes, regular, order
        continuous = [source for source in sources if isinstance(source.alphabet, Panels)]
        self.route = "quadrature" if continuous else "types"
        growth = (order / ORDER) ** sum(source.repeats for source in continuous)
        room = min(growth, 4)
        super().__init__(tally(sources, grid[:, None], order, room, self.thin), grid, room)
        # A log probability is a sum of k terms, and loses an ulp of that.
        noise = EPSILON * sum(source.repeats for source in sources)
        self.rounding += 4 * noise
        sums = [np.exp(source.table(grid[:, None], order)).sum(axis=1) for source in sources]
        lost = sum(s.repeats * np.abs(own - 1).max() for s, own in zip(sources, sums, strict=True))
        self.truncation += LOG_RATIO * float(lost)

    @cached_property
    def probes(self) -> Floats:  # type: ignore[override]
        """A finer grid, and the scanned points where even that does not foretell the law."""
        knots, sources, order = subdivide(self.grid, 6), self.sources, self.order
        if len(self.scanned) * self.width < 2 * SHEAF or not self.regular:
            return self.scanned
        surprise = np.zeros(len(self.scanned))
        for source in sources:
            known, true = (np.exp(source.table(t[:, None], order)) for t in (knots, self.scanned))
            # Knots at a jump are one float apart, which only a low order survives.
            degree = 7 if np.diff(knots).min() > 1e-9 * np.ptp(knots) else 1
            foretold = scipy.interpolate.make_interp_spline(knots, known, degree)(self.scanned)
            surprise += math.sqrt(source.repeats) * np.abs(foretold - true).sum(axis=1)
        return np.union1d(knots[::2], self.scanned[~(surprise < FORETOLD)])

    def outcomes(self, theta: Floats) -> Floats:
        """For one observation its value, and otherwise the number of the type."""
        source, *others = self.sources
        if others or source.repeats > 1 or callable(source.alphabet):
            return np.arange(self.size, dtype=np.float64)
        return source.letters(theta[:, None], self.order).values[self.law.statistics[0]]

    def coarse(self) -> Channel:
        if self.size < WORTH_THINNING or sum(source.repeats for source in self.sources) == 1:
            return self
        sources = [own.thinned(self.grid, self.probes, finer(self.order)) for own in self.sources]
        with suppress(NoRoute):
            return ThinnedChannel(sources, self)
        return self

    def refined(self) -> "TallyChannel | None":
        if self.route == "types":
            return None
        return TallyChannel(self.sources, self.grid, self.scanned, self.regular, finer(self.order))


class ThinnedChannel(TallyChannel):
    """Thinned types over thinned letters, whose error the `whole` channel shows."""

    thin = True

    def __init__(self, sources: list[Source], whole: TallyChannel) -> None:
        super().__init__(sources, whole.grid, whole.scanned, whole.regular)
        if self.size > THINNER * whole.size:
            raise NoRoute("its types do not thin")
        self.whole, self.route, self.probes = whole, whole.route, whole.probes
        self.rounding, self.truncation = whole.rounding, max(self.truncation, whole.truncation)

    def refined(self) -> TallyChannel:
        return self.whole


class RowsChannel(TallyChannel):
    """The same for a model whose only parameter values are those of the grid."""

    def fit(self, starts: Ints, stops: Ints, size: int) -> None:
        """The rows are in no order, so each keeps every outcome."""
        super().fit(0 * starts, np.full_like(stops, size), size)

    def shtarkov(self) -> float:
        parts = (self.grid[part] for part in blocks(len(self.grid), self.width, SHEAF))
        best = np.max([self.windows(t, np.zeros(len(t), int)).max(axis=0) for t in parts], axis=0)
        return float(np.logaddexp.reduce(best))


class FullRank(Dense):
    """Rows with breaks of their own lie in no small subspace, so a solver need not look for one."""


class CutChannel(Channel):
    """One observation whose density has moving edges or kinks: panels are cut at every input's."""

    route = "quadrature"
    smooth = False

    def __init__(
        self, panels: Panels, grid: Floats, probes: Floats, regular: bool, order: int = ORDER
    ) -> None:
        self.panels, self.order = panels, order
        self.grid, self.probes, self.regular = grid, probes, regular
        # Each input brings nodes of its own to every row.
        bare = replace(panels, edges=panels.edges[:1])
        nodes = len(bare.letters(grid[:, None], order).values) / len(grid)
        self.most_inputs = math.isqrt(int(MOST_CUT / max(nodes, 1)))
        if 2 * len(grid) > self.most_inputs and order == ORDER:
            raise NoRoute("its moving edges need too many quadrature nodes")
        self.truncation = LOG_RATIO * float(
            np.abs(self._rows(grid, self._letters(grid)).sum(axis=1) - 1).max()
        )

    @property
    def noise(self) -> float:
        return 100 * (FINE if self.regular else COARSE)

    def steadied(self) -> "CutChannel":
        """On enough nodes that a divergence hardly depends on which other inputs cut the panels."""
        channel, weights = self, np.full(len(self.grid), 1 / len(self.grid))
        values = self.redundancy(self.grid, weights)(self.grid)
        while channel.order < MOST_ORDER:
            refined = channel.refined()
            previous, values = values, refined.redundancy(self.grid, weights)(self.grid)
            if np.abs(values - previous).max() < self.noise:
                break
            channel = refined
        return channel

    def _letters(self, theta: Floats) -> Letters:
        return self.panels.letters(theta[:, None], self.order)

    def _rows(self, theta: Floats, letters: Letters) -> Floats:
        logs = letters.log_masses(self.panels.model, theta[:, None])
        return np.exp(logs, out=np.zeros_like(logs), where=logs > 2 * FLOOR)

    def at(self, theta: Floats) -> Dense:
        rows = self._rows(theta, self._letters(theta))
        return FullRank(rows / row_sums(rows, theta)[:, None])

    def outcomes(self, theta: Floats) -> Floats:
        return self._letters(theta).values

    def redundancy(self, atoms: Floats, weights: Floats) -> Curve:
        """A few θ at a time cut the atoms' panels, and only there is the mixture taken again."""
        known = self._letters(atoms)
        mixture, shares = np.zeros(len(known.values)), np.empty(len(atoms))
        for part in blocks(len(atoms), len(mixture), SHEAF):
            rows = self._rows(atoms[part], known)
            shares[part] = weights[part] / row_sums(rows, atoms[part])
            mixture += shares[part] @ rows

        def piece(theta: Floats) -> Floats:
            letters = self._letters(np.union1d(atoms, theta))
            # A node is a known one if both its place and its weight are.
            keys = (np.column_stack(own).view(complex)[:, 0] for own in (letters, known))
            _, old, index = np.intersect1d(next(keys), next(keys), return_indices=True)
            cut = np.empty(len(letters.values))
            cut[old], new = mixture[index], np.delete(np.arange(len(cut)), old)
            for part in blocks(len(new), len(atoms), SHEAF):
                cut[new[part]] = shares @ self._rows(
                    atoms, Letters(*(a[new[part]] for a in letters))
                )
            rows = self._rows(theta, letters)
            return Dense(rows / row_sums(rows, theta)[:, None]).divergence(cut)

        return lambda theta: np.concatenate(
            [theta[:0], *(piece(theta[part]) for part in blocks(len(theta), 1, JOINING))]
        )

    def shtarkov(self) -> float:
        """Each outcome's best θ may lie on a kink or an edge, so it is found by bisection."""
        theta, model = subdivide(np.union1d(self.grid, self.probes), 2), self.panels.model
        values, log_measure = self.panels.letters(theta[:, None], ORDER)
        parts = (values[None, part] for part in blocks(len(values), len(theta), SHEAF))
        index = np.concatenate([model.log_prob(x, theta[:, None]).argmax(axis=0) for x in parts])
        near = theta[np.clip(index + np.array([[-1], [0], [1]]), 0, len(theta) - 1)]
        best, totals = model.log_prob(values[:, None], near[1, :, None])[:, 0], []
        for _ in range(BISECTIONS):
            halves = (near[:2] + near[1:]) / 2
            left, right = (model.log_prob(values[:, None], own[:, None])[:, 0] for own in halves)
            # A tie goes to the centre, which is first.
            choice = np.argmax([best, left, right], axis=0)
            five = np.insert(near, [1, 2], halves, axis=0)
            near = np.take_along_axis(five, np.array([1, 0, 2])[choice] + np.c_[:3], axis=0)
            best = np.max([best, left, right], axis=0)
            totals.append(np.logaddexp.reduce(best + log_measure))
        # Towards a pole that moves, the likelihood grows without end.
        return float(totals[-1]) if totals[-1] < totals[-8] + STILL_GROWING else math.inf

    def refined(self) -> "CutChannel":
        return CutChannel(self.panels, self.grid, self.probes, self.regular, finer(self.order))
