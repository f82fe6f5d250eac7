"""A spline through a function that is costly, and perhaps sampled."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy

from capacity.priors.axis import Axis
from channels.arrays import Floats

# A spline is not asked to pass closer to a sampled value than this many standard errors.
SIGMAS = 4
MAX_HALVINGS = 12


@dataclass(frozen=True, eq=False)
class Table:
    """A spline in an axis's coordinate, with its interpolation and its sampling error."""

    axis: Axis
    spline: Any
    u: Floats
    values: Floats
    misfit: float
    standard_error: float

    @classmethod
    def of(
        cls,
        axis: Axis,
        batches: Callable[[float], Floats],
        knots: Floats,
        tolerance: float,
        most: int,
    ) -> Self:
        """Halve between `knots` until the spline predicts the function, or has `most` knots.

        `batches` gives, for each θ, a row of independent estimates.
        """

        def read(u: Floats) -> tuple[Floats, Floats]:
            theta = axis.theta(u)
            found = np.array([batches(point) for point in theta.tolist()])
            finite = np.isfinite(found).all(axis=1)
            return axis.stretch(theta)[finite], found[finite]

        u, rows = read(np.unique(np.clip(knots, *axis.reach())))
        if len(u) < 3:
            raise ValueError(
                "The prior cannot be computed in the middle of the range. Narrow the range to "
                "where the model has finite values."
            )
        middles, misfit = (u[:-1] + u[1:]) / 2, 0.0
        for _ in range(MAX_HALVINGS):
            spline, noise = _through(u, rows, tolerance), _standard_error(u, rows)
            new_u, new_rows = read(middles)
            gaps = abs(spline(new_u) - new_rows.mean(axis=1))
            misfit, order = gaps.max(initial=0), np.argsort(np.append(u, new_u))
            u, rows = np.append(u, new_u)[order], np.vstack([rows, new_rows])[order]
            rough = np.isin(u, new_u[gaps > tolerance + SIGMAS * noise])
            middles = ((u[:-1] + u[1:]) / 2)[rough[:-1] | rough[1:]]
            if not 0 < len(middles) <= most - len(u):
                break
        spline = _through(u, rows, tolerance)
        # The last halving cut a cubic's error by 16, or by 4 next to a kink.
        return cls(axis, spline, u, rows.mean(axis=1), misfit / 4, _standard_error(u, rows))

    def __call__(self, points: Floats, slopes: tuple[float, float] = (0.0, 0.0)) -> Floats:
        """The spline, continued beyond its knots with these slopes."""
        u = self.axis.stretch(points[:, 0])
        inner = np.clip(u, self.u[0], self.u[-1])
        return self.spline(inner) + (u - inner) * np.where(u < inner, *slopes)

    def end_slopes(self) -> tuple[float, float]:
        """The slope over each end's last knots, or the half-integer power within its error."""
        rises, runs = (x[[2, -1]] - x[[0, -3]] for x in (self.values, self.u))
        slopes, nearest = rises / runs, np.round(2 * rises / runs) / 2
        error = max(10 * (self.misfit + self.standard_error), 1e-3)
        first, last = np.where(abs(slopes - nearest) < error, nearest, slopes)
        return float(first), float(last)


def _through(u: Floats, rows: Floats, tolerance: float) -> Any:
    """A high degree pays only for exact values."""
    degree = 7 if tolerance < 1e-5 and len(u) > 15 else min(3, len(u) - 1)
    return scipy.interpolate.make_interp_spline(u, rows.mean(axis=1), degree)


def _standard_error(u: Floats, rows: Floats) -> float:
    """That of a typical value less the central one. The error that all share moves no ratio."""
    differences = rows - rows[np.argmin(abs(u))]
    return float(np.sqrt(differences.var(axis=1, ddof=1).mean() / rows.shape[1]))
