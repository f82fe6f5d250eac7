"""A log density read along an axis, with the size of its rounding noise."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from capacity.priors.axis import Axis
from capacity.priors.line.panels import fit
from channels.arrays import Floats

LogDensity = Callable[[Floats], Floats]

# Points so close together that a cubic through them leaves only noise. They are uneven, since
# even steps can all round alike.
CLUSTER = np.array([-1.0, -0.67, -0.29, 0.0, 0.37, 0.73, 1.0])
# A cluster spans at least this many floating-point steps each way, or its points would merge.
FEWEST_STEPS = 12
# The largest of these few residuals is about this many times smaller than the noise's peaks.
PEAKS = 4


@dataclass(frozen=True)
class Reader:
    """Evaluates `log_density`, a function of points (n, 1), at values of the axis's coordinate."""

    axis: Axis
    log_density: LogDensity
    slow: bool = False

    def __call__(self, u: Floats) -> tuple[Floats, Floats]:
        """Where each point really lies once θ is rounded, and the log density there."""
        theta = self.axis.theta(u)
        values = np.asarray(self.log_density(theta.reshape(-1, 1)), dtype=np.float64)
        return self.axis.stretch(theta), values.reshape(u.shape)

    def at(self, theta: float) -> float:
        """The log density at one θ; NaN if it has none there."""
        try:
            return float(self.log_density(np.array([[theta]]))[0])
        except (ValueError, ArithmeticError):
            return np.nan

    def noise(self, centres: Floats, radii: Floats) -> tuple[Floats, Floats]:
        """The log density at each centre, and its noise there: infinite where it has no value."""
        grain = np.spacing(abs(self.axis.theta(centres))) / np.exp(self.axis.log_slope(centres))
        radii = np.maximum(radii, FEWEST_STEPS * grain)
        u, values = self(centres[:, None] + radii[:, None] * CLUSTER)
        finite = np.isfinite(values.sum(axis=1))
        x = (u - u[:, 3:4]) / np.maximum(np.ptp(u, axis=1), radii)[:, None]
        _, residual = fit(2 * x, np.where(finite[:, None], values, 0), 3)
        return values[:, 3], np.where(finite, PEAKS * residual, np.inf)


def attempt(function: LogDensity, points: Floats) -> Floats:
    """The values, with NaN where the model refuses: at 1e-200, say, which may not matter."""
    try:
        return function(points)
    except (ValueError, ArithmeticError):
        if len(points) == 1:
            return np.array([np.nan])
        first, second = (attempt(function, half) for half in np.array_split(points, 2))
    # A half that failed all over does not know the shape of a value.
    shape = max(first.shape[1:], second.shape[1:])
    return np.concatenate([np.broadcast_to(x.T, (*shape, len(x))).T for x in (first, second)])
