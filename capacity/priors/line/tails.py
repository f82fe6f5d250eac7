"""How a log density goes on from the last point at which it can be computed."""

import math
from typing import NamedTuple

import numpy as np

from capacity.priors.line.panels import NODES, Piecewise, between, place
from capacity.priors.line.reader import Reader
from capacity.priors.line.survey import Extent
from channels.arrays import EPSILON, Floats

# A tail is not taken to fall faster than exp(−θ^STEEPEST).
STEEPEST = 10
# A log density whose slope is under this may be slowly nearing a limit.
SLOW = 0.2
# This far below its peak, in nats, a falling density is taken to go on falling.
FAR_DOWN = 3
# Exponents are not told apart more finely than this.
EXPONENT_RESOLUTION = 1e-7


class Tail(NamedTuple):
    """Δ beyond the last panel, the log density has gained slope·Δ + bend·(exp(rate·Δ) − 1).

    That is exact for θ^a exp(−c θ^r), and right to first order for a power times a power series.
    `error` is that of `slope`, and `secant` is the mean slope over the last panels.
    """

    slope: float = 0.0
    bend: float = 0.0
    rate: float = 0.0
    error: float = 0.0
    secant: float = 0.0

    def growth(self) -> float:
        """The limit of the log density's slope."""
        return math.copysign(math.inf, self.bend) if self.rate > 0 else self.slope

    def is_integrable(self, finite_end: bool) -> bool | None:
        """Whether the mass out there is finite; None where the slope is too unsure to tell."""
        borderline = 1 if finite_end else -1
        decay = borderline - self.growth()
        if decay > 10 * self.error + EXPONENT_RESOLUTION:
            return True if self.secant < borderline else None
        # An exponent that has settled on the borderline, as 1/θ has, diverges.
        sure = decay < -10 * self.error or self.error < 1e-4
        return False if sure and self.secant > borderline - 0.1 else None


def continuation(
    curve: Piecewise, read: Reader, side: int, extent: Extent, tolerance: float
) -> Tail:
    """The tail through four even points at the end of the curve."""
    widest = min(1.0, np.ptp(curve.edges) / 4)
    steps = widest / np.array([64, 16, 4, 1])
    rows = curve(extent.stop - side * np.outer(steps, np.arange(3.0, -1, -1)))
    if rows[0, -1] == -math.inf:
        return Tail(-math.inf, secant=-math.inf)
    if extent.settled:
        return _approach(rows[-1, 1:], widest)
    if extent.slope is not None:
        return Tail(float(extent.slope), error=extent.noise + tolerance, secant=float(extent.slope))
    noise = max(extent.noise, 16 * EPSILON * (1 + abs(rows[0]).max()))
    # The shortest step at which the curvature stands well clear of the noise is the most local.
    clear = ~(abs(np.diff(rows, 2)[:, 1]) < 100 * math.sqrt(noise))
    chosen = np.argmax(clear) if clear.any() else -1
    values, step = rows[chosen], steps[chosen]
    if not np.isfinite(values).all():
        return Tail(error=math.inf)
    inner, outer = np.diff(values, 2)
    slope, bend, rate, error = (values[3] - values[2]) / step, 0.0, 0.0, 4 * noise / step
    ratio = outer / inner if min(abs(inner), abs(outer)) > 30 * noise else 0.0
    # A slight curvature that grows outwards is likelier an error of the model's than a trend.
    trend = abs(outer) > 0.01 * step**2 and outer * slope > 0
    if 0 < ratio < 1 - 1e-6 or (trend and 1 + 1e-6 < ratio < math.exp(STEEPEST * step)):
        rate = math.log(ratio) / step
        # Exponential and normal tails are continued far, where a slight error in the power tells.
        if rate > 0.5 and abs(rate - round(rate)) < 0.02:
            rate = round(rate)
            ratio = math.exp(rate * step)
        bend = outer / (1 - 1 / ratio) ** 2
        slope -= bend * (1 - 1 / ratio) / step
        # The correction is as sure as its rate is far from zero, where it would be a logarithm.
        error += abs(bend * rate) * (1.0 if abs(rate) < 0.1 else min(abs(bend * rate), 1))
    else:
        error += abs(outer) / step**2
    secant, end = (
        (rows[-1, -1] - rows[-1, -2]) / widest,
        read.axis.upper if side > 0 else read.axis.lower,
    )
    if math.isfinite(end) and rate <= 0 and abs(slope) <= 3 * error + 1e3 * tolerance < 0.03:
        # The density has a limit at this end, which a slope of rounding size would deny it.
        slope = 0.0
    elif (
        math.isfinite(end)
        and abs(secant) < SLOW
        and 0 < (gap := read.at(end) - values[3]) / secant < math.inf
    ):
        # It is still on its way to the limit that the model gives.
        return Tail(bend=float(-gap), rate=float(-secant / gap))
    # Far down one side of a narrow peak, the secant would span the peak.
    u = place(between(curve.edges), NODES)
    height = values[3] + read.axis.log_slope(np.array(extent.stop))
    if rate > 0 and height < (curve(u) + read.axis.log_slope(u)).max() - FAR_DOWN:
        secant = (values[3] - values[2]) / step
    return Tail(float(slope), float(bend), float(rate), float(error + tolerance), float(secant))


def _approach(values: Floats, step: float) -> Tail:
    """The geometric approach to a limit that three even values show."""
    inner, outer = np.diff(values)
    if abs(outer) < 1e-13 or not 0 < outer / inner < 0.9:
        return Tail()
    rate = math.log(outer / inner) / step
    # A whole power, as a smooth density has, keeps the gradient right all the way to the end.
    rate = float(round(rate)) if abs(rate - round(rate)) < 0.01 else rate
    return Tail(bend=float(-outer / math.expm1(-rate * step)), rate=rate)
