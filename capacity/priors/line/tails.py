"""How far towards each end a density can be computed, and how it goes on from there."""

import math
from typing import NamedTuple

import numpy as np

from capacity.priors.axis import Axis
from capacity.priors.line.panels import Piecewise
from capacity.priors.line.reader import Reader
from channels.arrays import EPSILON, Bools, Floats

# Distances in u at which the density is tried. They avoid round numbers, where kinks are put.
RUNGS = 0.137 + np.r_[0:4:0.5, 4:16, 16:40:2, np.geomspace(40, 1400, 14)]
RUNGS_AT_ONCE = 8
RUNG_RADIUS = 1e-3
# Up to this noise a log density is used; past it, the tail fitted further in is the more accurate.
CLEAN = 1e-9
# Past this noise it has no useful digits.
NOISIEST = 1e-4
# While the log density still bends, it is used until the noise is this share of the bend.
BENDING = 1e-4
# A log density that has fallen or risen this far will not turn round.
DEEPEST = 1e6
# A density that drops to zero from within this of its peak has really ended, not underflowed.
UNDERFLOW = 100
# A density this close to its value at a finite end has a first-order expansion good to 1e-12.
SETTLED = 1e-6
# A tail is not taken to fall faster than exp(−θ^STEEPEST).
STEEPEST = 10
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


class Extent(NamedTuple):
    """Where one side's panels stop, the noise there, and whether the density is near a limit."""

    stop: float
    noise: float = 0.0
    settled: bool = False


def survey(read: Reader, core: Floats, tolerance: float) -> list[Extent]:
    """The two extents. On a bounded range they take in `core`, whatever the noise there."""
    axis, reach = read.axis, read.axis.reach()
    walks = [_walk(read, -1, -reach[0])[:, ::-1], _walk(read, 1, reach[1])]
    u, values, noise = np.concatenate(walks, axis=1)
    usable = np.isfinite(noise)
    if not usable.any():
        return [Extent(end) for end in core]
    sizes = 1 + np.where(usable, abs(values), 0)
    allowed = sizes * max(CLEAN, tolerance / 10, 100 * np.quantile((noise / sizes)[usable], 0.1))
    bends = abs(np.diff(np.diff(values) / np.diff(u)))
    bends = np.where(u > 0, np.append([0, 0], bends), np.append(bends, [0, 0]))
    quiet = usable & (noise <= np.fmax(allowed, BENDING * np.minimum(bends, 1)))
    clean = np.flatnonzero(
        quiet & ~_beyond_noise(u, quiet) & ~_beyond_noise(-u[::-1], quiet[::-1])[::-1]
    )
    extents = []
    for side, end in ((-1, axis.lower), (1, axis.upper)):
        rungs = clean[::side]
        last = rungs[-1]
        beyond = values[last + 1 :] if side > 0 else values[:last]
        abrupt = values[last] > values[clean].max() - UNDERFLOW and abs(u[last]) < 16
        depth = 1 + values[clean].max() - values[last]
        moving = abs(values[rungs] - values[last]) > SETTLED * depth + 100 * EPSILON * sizes[last]
        calm = rungs[~np.maximum.accumulate(moving[::-1])[::-1] & (side * u[rungs] > 8)]
        settled = math.isfinite(end) and len(calm) > 2
        if len(beyond) and (beyond == -np.inf).all() and abrupt:
            stop, settled = u[last + side], False
        else:
            last = calm[0] if settled else last
            stop = u[last]
        least = side * core[int(side > 0)] if axis.is_bounded else side * u[rungs[0]] + 0.5
        extents.append(Extent(side * max(side * stop, least), noise[last], settled))
    return extents


def _beyond_noise(u: Floats, quiet: Bools) -> Bools:
    """Which rungs lie past two noisy ones far out, where only rounding can look smooth again."""
    noisy = ~quiet & np.maximum.accumulate(quiet) & (u > 6)
    return np.maximum.accumulate(noisy & np.append(False, noisy[:-1]))


def _walk(read: Reader, side: int, reach: float) -> Floats:
    """Rows u, value and noise, outwards from the pivot until the density is lost for good."""
    # A range of many decades may have features near an end's own scale.
    own = abs(read.axis.limits(0)[int(side > 0)])
    rungs = np.append(RUNGS, np.arange(max(own - 8, 41), own + 32, 2))
    rungs = side * np.append(np.unique(rungs[rungs < reach - 0.5]), reach - 2 * RUNG_RADIUS)
    found = np.empty((3, 0))
    for start in range(0, len(rungs), RUNGS_AT_ONCE):
        found = np.hstack([found, _attempt(read, rungs[start : start + RUNGS_AT_ONCE])])
        _, values, noise = found
        noise = noise / (1 + np.nan_to_num(abs(values), posinf=0))
        good = noise < NOISIEST
        sunk = values < np.maximum.accumulate(np.where(good, values, -np.inf)) - DEEPEST
        soared = (values > np.fmax(values[0], 0) + DEEPEST) & (abs(found[0]) > 8)
        # What looks smooth again beyond a stretch of noise is an artefact of rounding.
        lost = np.convolve(~good, np.ones(3))[: len(good)] == 3
        lost[1:] |= ~good[1:] & good[:-1] & (noise[:-1] > 10 * max(CLEAN, 100 * noise.min()))
        endless = math.isinf(read.axis.upper if side > 0 else read.axis.lower)
        gone = good & ((sunk & (endless or _steepening(values) & (abs(found[0]) > 8))) | soared)
        stops = np.flatnonzero(gone | (lost & np.maximum.accumulate(good)))
        if len(stops):
            return found[:, : stops[0] + 1]
    return found


def _steepening(values: Floats) -> Bools:
    """Whether each step falls much further than the one before, as exp(−1/θ) does towards 0."""
    steps = np.diff(values, prepend=[np.nan, np.nan])
    return steps[1:] < 1.5 * np.minimum(steps[:-1], -DEEPEST / 10)


def _attempt(read: Reader, rungs: Floats) -> Floats:
    """The rungs with their values and noise. A model may well fail at 1e-200."""
    try:
        return np.array([rungs, *read.noise(rungs, np.full(len(rungs), RUNG_RADIUS))])
    except (ValueError, ArithmeticError):
        if len(rungs) == 1:
            return np.array([rungs, [np.nan], [np.inf]])
        return np.hstack([_attempt(read, rung) for rung in rungs[:, None]])


def continuation(curve: Piecewise, axis: Axis, side: int, extent: Extent, tolerance: float) -> Tail:
    """The tail through four even points at the end of the curve."""
    widest = min(1.0, np.ptp(curve.edges) / 4)
    steps = widest / np.array([64, 16, 4, 1])
    rows = curve(extent.stop - side * np.outer(steps, np.arange(3.0, -1, -1)))
    if rows[0, -1] == -math.inf:
        return Tail(-math.inf, secant=-math.inf)
    if extent.settled:
        return _approach(rows[-1, 1:], widest)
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
        bend, rate = outer / (1 - 1 / ratio) ** 2, math.log(ratio) / step
        slope -= bend * (1 - 1 / ratio) / step
        # The correction is as sure as its rate is far from zero, where it would be a logarithm.
        error += abs(bend * rate) * (1.0 if abs(rate) < 0.1 else min(abs(bend * rate), 1))
    else:
        error += abs(outer) / step**2
    finite_end = math.isfinite(axis.upper if side > 0 else axis.lower)
    if finite_end and rate <= 0 and abs(slope) <= 3 * error + 1e3 * tolerance < 0.03:
        # The density has a limit at this end, which a slope of rounding size would deny it.
        slope = 0.0
    secant = (rows[-1, -1] - rows[-1, -2]) / widest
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
