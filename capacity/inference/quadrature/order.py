"""A posterior's integral in one order of its parameters, which gives a marginal and draws."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import numpy as np

from capacity.inference.quadrature.nested import BATCH, Nest, given
from capacity.inference.quadrature.panels import ROUGH, Integrals
from capacity.inference.search.climbing import Peaks
from capacity.inference.search.ripples import TooRough
from capacity.inference.stretching import Stretching
from capacity.priors.line.reader import LogDensity
from channels.arrays import Floats


@dataclass(frozen=True, eq=False)
class Order:
    """The `integral` of exp(`height`), a function of θ, with one parameter outermost."""

    stretch: Stretching
    height: LogDensity
    peaks: Peaks
    integral: Integrals

    @classmethod
    def of(cls, stretch: Stretching, height: LogDensity, peaks: Peaks) -> Self:
        integral = Nest.of(stretch, height, peaks).integrals(peaks.in_one_row())[0]
        return cls(stretch, height, peaks, integral)

    @property
    def log_total(self) -> float:
        return float(self.integral.log_totals[0])

    def quantiles(self, levels: Floats) -> Floats:
        """The θ whose conditional CDFs, in turn, are `levels` (n, d), but for any on a cliff."""
        nest, rows = Nest.of(self.stretch, self.height, self.peaks), np.zeros(len(levels), int)
        u = nest.drawn_from(self.integral, self.peaks.in_one_row(), rows, levels).u
        return self.stretch.points(u[np.isfinite(u).all(axis=1)])

    def log_marginal(self, points: Floats) -> Floats:
        """The log density of the outermost parameter at points (n, 1); NaN if it cannot be had."""
        stretch, peaks = self.stretch, self.peaks
        if len(stretch.axes) == 1:
            return self.height(points) - self.log_total
        nest, axis = Nest(stretch.pull(self.height), -np.inf, stretch.mirrored), stretch.axes[0]
        u, logs = axis.stretch(points[:, 0]), np.full(len(points), np.nan)
        with suppress(TooRough):
            for rows in np.array_split(np.arange(len(u)), -(-len(u) * len(peaks.u) // BATCH)):
                found = nest.integrals(given(peaks.in_one_row().pick(0 * rows), u[rows]))[0]
                logs[rows] = np.where(found.errors < ROUGH, found.log_totals, np.nan)
        return logs - axis.log_slope(u) - self.log_total
