"""How far towards each end a density can be computed."""

import math
from typing import NamedTuple

import numpy as np

from capacity.priors.line.reader import Reader, attempt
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
# A log density whose slope changes by less between rungs is a power law from there on.
STRAIGHT = 1e-3
# Otherwise the last usable point is sought by this many halvings, up to this noise.
FRONTIER_HALVINGS, FRONTIER_NOISE = 8, 1e-7
# Rungs this close to a line are on it. Further out, a model may stray by this much and return.
EXACT, GLITCH = 1e-13, 1e-5
# A slow model is read in fewer rungs at once, its frontier is sought more roughly, and it is left
# once its tail is straight and either noisy or past this u.
SLOW_RUNGS, SLOW_HALVINGS, SLOW_REACH = 2, 3, 20
# From there it is tried at these distances, for a bend that has moved it by FAR_BEND.
STRIDES, FAR_BEND = np.array([6.0, 14, 26, 44, 72, 110]), 0.05
# Past this u a density is in a tail. Inside it, what looks like noise may be a fine feature.
TAIL = 8


class Extent(NamedTuple):
    """Where one side's panels stop, and the noise there.

    From there the density may be `settled`, near a finite limit, or a power law of known `slope`.
    """

    stop: float
    noise: float = 0.0
    settled: bool = False
    slope: float | None = None


def survey(read: Reader, core: Floats, tolerance: float) -> tuple[list[Extent], float]:
    """The two extents, and the highest rung. On a bounded range they take in `core` in any case."""
    axis, reach = read.axis, read.axis.reach()
    walks = [_walk(read, -1, -reach[0])[:, ::-1], _walk(read, 1, reach[1])]
    u, values, noise = np.concatenate(walks, axis=1)
    usable = np.isfinite(noise)
    if not usable.any():
        return [Extent(end) for end in core], 0.0
    sizes = 1 + np.where(usable, abs(values), 0)
    allowed = sizes * max(CLEAN, tolerance / 10, 100 * np.quantile((noise / sizes)[usable], 0.1))
    bends = abs(np.diff(np.diff(values) / np.diff(u)))
    bends = np.where(u > 0, np.append([0, 0], bends), np.append(bends, [0, 0]))
    quiet = usable & (noise <= np.fmax(allowed, BENDING * np.minimum(bends, 1)))
    clean = np.flatnonzero(
        quiet & ~_beyond_noise(u, quiet) & ~_beyond_noise(-u[::-1], quiet[::-1])[::-1]
    )
    if not len(clean):
        return [Extent(end) for end in core], 0.0
    extents = []
    for side, end in ((-1, axis.lower), (1, axis.upper)):
        rungs = clean[::side]
        last = rungs[-1]
        beyond = np.arange(len(u))[last::side][1:]
        zero = beyond[values[beyond] == -np.inf]
        abrupt = values[last] > values[clean].max() - UNDERFLOW and abs(u[last]) < 16
        depth = 1 + values[clean].max() - values[last]
        moving = abs(values[rungs] - values[last]) > SETTLED * depth + 100 * EPSILON * sizes[last]
        calm = rungs[~np.maximum.accumulate(moving[::-1])[::-1] & (side * u[rungs] > TAIL)]
        settled = math.isfinite(end) and len(calm) > 2
        slope = None
        abrupt = abrupt and len(zero) and not usable[beyond].any() and noise[last] < CLEAN / 10
        if abrupt and _drops_cleanly(read, u[last], u[zero[0]]):
            stop, settled = u[zero[0]], False
        elif settled:
            last, stop = calm[0], u[calm[0]]
        else:
            far = rungs[side * u[rungs] > TAIL]
            slack = np.maximum(noise[far], tolerance / 10 if read.slow else 0)
            if len(straight := far[_on_one_line(u[far], values[far], slack) :]) > 3:
                slope = side * (values[last] - values[straight[0]]) / (u[last] - u[straight[0]])
                last = straight[0]
            stop = u[last]
        least = side * core[int(side > 0)] if axis.is_bounded else side * u[rungs[0]] + 0.5
        extents.append(Extent(side * max(side * stop, least), noise[last], settled, slope))
    return extents, u[clean][np.argmax(values[clean])]


def _drops_cleanly(read: Reader, inside: float, outside: float) -> bool:
    """Whether the density goes straight to zero between two values of u, and is never undefined."""
    for _ in range(FRONTIER_HALVINGS):
        middle = (inside + outside) / 2
        if np.isnan(value := read.at(read.axis.theta(np.array(middle)).item())):
            return False
        inside, outside = (middle, outside) if value > -np.inf else (inside, middle)
    return True


def _on_one_line(u: Floats, values: Floats, noise: Floats) -> int:
    """The first rung from which all lie on one line. Panels need not go where models are slow."""
    for first in range(len(u) - 1):
        shares = (u - u[first]) / (u[-1] - u[first])
        line = values[first] + (values[-1] - values[first]) * shares
        allowed = EXACT * (1 + abs(values)) + 2 * (noise + noise[first] + noise[-1] * shares)
        misses = abs(values - line)[first:]
        if (misses <= allowed[first:])[:4].all() and misses.max() < GLITCH:
            return first
    return len(u)


def _beyond_noise(u: Floats, quiet: Bools) -> Bools:
    """Which rungs lie past two noisy ones far out, where only rounding can look smooth again."""
    noisy = ~quiet & np.maximum.accumulate(quiet) & (u > TAIL - 2)
    return np.maximum.accumulate(noisy & np.append(False, noisy[:-1]))


def _walk(read: Reader, side: int, reach: float) -> Floats:
    """Rows u, value and noise, outwards from the pivot until the density is lost for good."""
    # A range of many decades may have features near an end's own scale.
    own = abs(read.axis.limits(0)[int(side > 0)])
    rungs = np.append(RUNGS, np.arange(max(own - 8, 41), own + 32, 2))
    rungs = side * np.append(np.unique(rungs[rungs < reach - 0.5]), reach - 2 * RUNG_RADIUS)
    found, bend = np.empty((3, 0)), 0.0
    while (done := found.shape[1]) < len(rungs):
        batch = rungs[done : done + (SLOW_RUNGS if read.slow else RUNGS_AT_ONCE)]
        if (more := _attempt(read, batch, RUNG_RADIUS)) is None:
            # Close to where a model fails it is often very slow, and a straight tail needs no more.
            if _is_straight(found):
                break
            more = np.hstack([_rung(read, rung, RUNG_RADIUS) for rung in batch])
        found = np.hstack([found, more])
        if len(stops := np.flatnonzero(_is_last(read, side, found))):
            return _with_frontier(read, found[:, : stops[0] + 1])
        # The cost of some models grows without bound as θ does.
        spent = abs(batch[-1]) > (TAIL if _relative_noise(found)[-1] > CLEAN else own + SLOW_REACH)
        if read.slow and spent and _is_straight(found) and abs(batch[-1]) > bend:
            bend = _next_bend(read, found, reach)
        if bend == np.inf:
            break
    return found


def _next_bend(read: Reader, found: Floats, reach: float) -> float:
    """The distance of the first long stride that leaves the line, or ∞ if the model fails first."""
    (before, last), (low, high) = found[:2, -2:]
    if _relative_noise(found)[-1] > CLEAN:
        return np.inf

    def misses(strides: Floats) -> Floats:
        u = last + np.copysign(strides, last)
        values = attempt(read.log_density, read.axis.theta(u)[:, None])
        return values - high - (high - low) * (u - last) / (last - before)

    for stride in STRIDES[abs(last) + STRIDES < reach]:
        if np.isnan(miss := misses(np.array([stride])).item()):
            break
        if abs(miss) > FAR_BEND:
            # A true bend sets in steadily, where the errors of a quadrature come and go.
            way = np.sign(miss) * misses(np.arange(1.0, stride))
            return abs(last) + stride if (np.diff(way) > -GLITCH / 100).all() else np.inf
    return np.inf


def _is_last(read: Reader, side: int, found: Floats) -> Bools:
    """The rungs past which there is nothing to learn."""
    u, values, noise = found[0], found[1], _relative_noise(found)
    good, far = noise < NOISIEST, abs(u) > TAIL
    sunk = values < np.maximum.accumulate(np.where(good, values, -np.inf)) - DEEPEST
    if math.isfinite(read.axis.upper if side > 0 else read.axis.lower):
        # Here only a fall that keeps steepening, as that of exp(−1/θ) does, is final.
        steps = np.diff(values, prepend=[np.nan, np.nan])
        sunk &= far & (steps[1:] < 1.5 * np.minimum(steps[:-1], -DEEPEST / 10))
    soared = far & (values > np.fmax(values[0], 0) + DEEPEST)
    # What looks smooth again beyond a stretch of noise is an artefact of rounding.
    lost = np.convolve(~good, np.ones(3))[: len(good)] == 3
    lost[1:] |= ~good[1:] & good[:-1] & (noise[:-1] > 10 * max(CLEAN, 100 * noise.min()))
    lost &= np.maximum.accumulate(good) & (far | (not read.axis.is_bounded))
    return lost | good & (sunk | soared)


def _with_frontier(read: Reader, found: Floats) -> Floats:
    """Add rungs up to where the noise begins, if the density still bends or rises there."""
    quiet = np.flatnonzero(_relative_noise(found) < FRONTIER_NOISE)
    count = quiet[-1] + 1 if len(quiet) else 0
    if not 0 < count < found.shape[1] or _is_straight(found[:, :count]):
        return found
    for _ in range(SLOW_HALVINGS if read.slow else FRONTIER_HALVINGS):
        ends = found[0, count - 1 : count + 1]
        middle = _rung(read, ends.mean(), min(RUNG_RADIUS, np.ptp(ends) / 100))
        found = np.hstack([found[:, :count], middle, found[:, count:]])
        count += int(_relative_noise(middle).item() < FRONTIER_NOISE)
    return found


def _relative_noise(found: Floats) -> Floats:
    return found[2] / (1 + np.nan_to_num(abs(found[1]), posinf=0))


def _is_straight(found: Floats) -> bool:
    slopes = np.diff(found[1, -3:]) / np.diff(found[0, -3:])
    return len(slopes) == 2 and bool(abs(slopes[1] - slopes[0]) < STRAIGHT)


def _attempt(read: Reader, rungs: Floats, radius: float) -> Floats | None:
    """The rungs with their values and noise; None if the model fails, as it may at 1e-200."""
    try:
        return np.array([rungs, *read.noise(rungs, np.full(len(rungs), radius))])
    except (ValueError, ArithmeticError):
        return None


def _rung(read: Reader, u: float, radius: float) -> Floats:
    found = _attempt(read, np.array([u]), radius)
    return np.array([[u], [np.nan], [np.inf]]) if found is None else found
