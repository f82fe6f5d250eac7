"""The posteriors of many data sets at once, on panels that start alike about the true θ."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy
from numpy.polynomial import chebyshev

from capacity.inference.frequentist.experiments import LogLikelihood
from capacity.inference.quadrature.panels import FINE, ROUGH, Accuracy, Integrals, integrate
from capacity.inference.search.climbing import summits_above
from capacity.inference.search.ripples import TooRough, grid_summits, resolved_line
from capacity.inference.stretching import Stretching
from capacity.priors.line import panels as pieces
from capacity.priors.line.panels import NODES, TO_CHEBYSHEV
from capacity.priors.line.reader import LogDensity, attempt
from capacity.priors.prior_density import PriorDensity
from channels.arrays import Floats, Ints

# Distances in u at which the likelihood is tried, to find where it has fallen by FALL.
STEPS, FALL = np.geomspace(1e-40, 100, 141), 30.0
# Panels widen by this factor up to this u, so that a broad second mode is seen wherever it lies.
GROWTH, BROAD = 6.0, 8.0
# A peak this far down for one data set is five standard deviations from mattering for another,
# where it lies within these many of its own widths.
DEEPEST, NEARBY = 90.0, np.array([-10.0, 10.0])
# Ripples are followed on this many points, and with this many panels beyond the usual for each set.
MOST_POINTS, MOST_PANELS, USUAL_PANELS = 2**17, 4e6, 100
# Panels that are started at once, which bounds the memory.
BATCH = 2**15
WORST_ERROR = 1e-2
# Each zoom places a maximum 16 times more exactly. Rounding leaves no more than eight digits.
ZOOMS, ZOOM = 6, np.linspace(-1, 1, 33)


@dataclass(frozen=True, eq=False)
class PosteriorBatch:
    """`edges` are in u, whose origin is θ, or the range's middle where θ is on an end."""

    density: PriorDensity
    stretch: Stretching
    edges: Floats
    tolerance: float

    @classmethod
    def about(
        cls, density: PriorDensity, theta: float, typical: LogLikelihood, row: int, tolerance: float
    ) -> Self:
        """Panels that suit the data set `row`, and so the others."""

        def likelihood(points: Floats) -> Floats:
            return attempt(lambda at: typical(np.full(len(at), row), at), points)

        def width(stretch: Stretching) -> float:
            steps = np.clip(np.append(-STEPS, STEPS)[:, None], *stretch.reach)
            points = stretch.points(np.vstack([[0.0], steps]))
            logs = likelihood(points)
            fallen = ~(abs(logs[1:] - logs[0]) < FALL).reshape(2, -1)
            # On one side there may be a cliff, or no fall at all.
            reached = np.where(fallen.any(axis=1), STEPS[fallen.argmax(axis=1)], np.nan)
            return float(np.nan_to_num(np.fmax(*reached), nan=1.0))

        stretch = Stretching.of(density.space, 0, np.array([theta]))
        if stretch.axes[0].is_line:
            stretch = Stretching.of(density.space, 0, np.array([theta]), [np.sinh(width(stretch))])
        line, first = stretch.axes[0], min(width(stretch), BROAD / 2)
        steps = first * GROWTH ** np.arange(np.log(BROAD / first) / np.log(GROWTH))
        even = line.even(4) if line.is_bounded else [-BROAD, BROAD]
        others = _other_peaks(stretch, likelihood, density.log_density, first)
        return cls(density, stretch, np.unique([0, *steps, *-steps, *even, *others]), tolerance)

    def in_parts(self, sets: int) -> list[Ints]:
        """The numbers of the data sets, as many at a time as memory allows."""
        if (panels := sets * len(self.edges)) > MOST_PANELS + sets * USUAL_PANELS:
            raise TooRough
        return np.array_split(np.arange(sets), min(-(-panels // BATCH), sets))

    def below(self, log_likelihood: LogLikelihood, rows: Ints, theta: Floats) -> Floats:
        """Each posterior's probability below each of the increasing θ."""
        return self._posteriors(log_likelihood, rows).cdf(self.stretch.axes[0].stretch(theta))

    def distances(self, log_likelihood: LogLikelihood, rows: Ints, sd: float) -> Floats:
        """Each posterior's total variation from the normal law about the likelihood's maximum."""
        integrals, line = self._posteriors(log_likelihood, rows), self.stretch.axes[0]
        panels, centres = integrals.panels, self._maxima(log_likelihood, rows)
        u = pieces.place(panels.ends, FINE)
        scores = (line.theta(u) - centres[panels.rows, None]) / sd
        excess = integrals.cells() - np.nan_to_num(np.diff(scipy.special.ndtr(scores)))
        normal = np.exp(line.log_slope(u) - scores**2 / 2) / (sd * np.sqrt(2 * np.pi))
        gaps = np.nan_to_num(
            np.exp(panels.fine_logs() - integrals.log_totals[panels.rows, None]) - normal
        )
        # Where the densities cross within a cell, its smaller triangle cancelled part of the other.
        left, right = abs(gaps[:, :-1]), abs(gaps[:, 1:])
        triangles = np.minimum(left, right) ** 2 / (left + right) * np.diff(u) / 2
        gained = np.maximum(excess, 0) + np.where(gaps[:, :-1] * gaps[:, 1:] < 0, triangles, 0)
        return np.minimum(np.bincount(panels.rows, gained.sum(axis=1), len(rows)), 1)

    def _maxima(self, log_likelihood: LogLikelihood, rows: Ints) -> Floats:
        """The θ of greatest likelihood for each data set, from the panels' interpolants."""
        integrals = self._integrals(
            log_likelihood, rows, lambda points: np.zeros(len(points)), False
        )
        panels, fine = integrals.panels, np.nan_to_num(integrals.panels.fine_logs(), nan=-np.inf)
        order = np.lexsort((-fine.max(axis=1), panels.rows))
        # The maximum may lie just over the best panel's edge, so the runner-up is searched too.
        firsts = np.searchsorted(panels.rows[order], np.arange(len(rows)))
        chosen = order[np.append(firsts, firsts + 1)]
        best, x = panels.pick(chosen), FINE[fine[chosen].argmax(axis=1)]
        smooth, heights = best.roughness < ROUGH, fine[chosen].max(axis=1)
        coefficients = ((best.logs - heights[:, None])[smooth] @ TO_CHEBYSHEV).T[..., None]
        for zoom in range(ZOOMS):
            near = np.clip(x[smooth, None] + ZOOM * FINE[33] / 16**zoom, -1, 1)
            values = chebyshev.chebval(near, coefficients, tensor=False)
            x[smooth] = near[np.arange(len(near)), values.argmax(axis=1)]
        heights[smooth] += values.max(axis=1)
        u = pieces.place(best.ends, x[:, None]).reshape(2, -1)
        return self.stretch.axes[0].theta(
            np.where(np.diff(heights.reshape(2, -1).T)[:, 0] > 0, u[1], u[0])
        )

    def _posteriors(self, log_likelihood: LogLikelihood, rows: Ints) -> Integrals:
        integrals = self._integrals(log_likelihood, rows, self.density.log_density, True)
        if not (np.isfinite(integrals.log_totals) & (integrals.errors < WORST_ERROR)).all():
            raise ValueError(
                "Some of the data sets that can occur have a posterior that is improper, or that "
                f"cannot be normalized, on {self.density.space}. Raise k, bound the range, or use "
                "a proper prior that allows every such data set."
            )
        return integrals

    def _integrals(
        self, log_likelihood: LogLikelihood, rows: Ints, prior: LogDensity, volume: bool
    ) -> Integrals:
        def height(columns: Floats) -> Floats:
            theta, index = np.unique(columns[:, 1], return_inverse=True)
            logs = log_likelihood(rows[columns[:, 0].astype(np.int64)], columns[:, 1:])
            return logs + prior(theta[:, None])[index]

        pulled = self.stretch.pull(lambda columns: attempt(height, columns), volume)

        def read(own: Ints, u: Floats) -> tuple[Floats, Floats]:
            logs = pulled(np.column_stack([np.repeat(own, len(NODES)), u.ravel()]))
            return logs.reshape(u.shape), np.zeros(u.shape)

        # A likelihood need not fall off, so it is searched as far as it can be computed.
        edges = self.edges if volume else np.append(self.edges, self.stretch.reach)
        accuracy = Accuracy(self.tolerance, closed=not volume)
        return integrate(read, np.tile(edges, (len(rows), 1)), accuracy)


def _other_peaks(
    stretch: Stretching, likelihood: LogDensity, prior: LogDensity, near: float
) -> Floats:
    """Edges about the narrow peaks of one posterior that are not `near` the origin."""
    height, origin = stretch.pull(lambda at: likelihood(at) + attempt(prior, at)), np.zeros(1)
    weights, hints = stretch.pull(prior), np.empty(0)
    u, values = resolved_line(stretch, height, weights, origin, 0, MOST_POINTS, hints)
    u, steps, _, hopes = grid_summits(origin, [0], [u], values)
    floor = max(values.max(), height(origin[None])[0]) - DEEPEST
    if not (chosen := (hopes > floor) & (abs(u) > near + steps)[:, 0]).any():
        return np.empty(0)
    peaks = summits_above(height, u[chosen], steps[chosen])
    edges = peaks.u + peaks.root[:, 0] * NEARBY
    return np.clip(edges[peaks.heights > floor].ravel(), *stretch.reach[:, 0])
