"""The scale at which a model changes, so that no prior depends on a parameter's units.

Far below that scale and far above it, the information is a power of the parameter, or has died
away. So the scale is where the information bends, as a function of the log of the parameter.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from capacity.priors.axis import Axis
from capacity.priors.coordinates import Box, Terms, axes
from capacity.priors.line.panels import NODES, TO_CHEBYSHEV, roughness
from capacity.priors.line.reader import LogDensity, attempt
from channels.arrays import Floats
from channels.calculus import fisher_factor, irregularity, squared_hellinger
from channels.calculus.probes import once_per_model
from channels.model import Model
from channels.space import Space

# Rungs are this far apart in the log of the parameter, and this many are read at once on a side.
STEP, RUNGS = 2.0, 4
# Scales are sought from 1e-60 to 1e60, which spans physics in any usual units.
FARTHEST = 140.0
# A change of slope between these is a bend. A larger one lies far down an exponential.
SLIGHT, SHARP = 0.01, 30.0
# Within this of the usual scale, in the log, the usual axis serves.
USUAL = 5.0
# A smaller change than this is none.
STRAIGHT = 1e-6
# A bend is the model's own if a polynomial follows it this closely.
SMOOTH = 1e-6
# The log of the information about an e-folding, past which a power law is read somewhere else.
EXTREME = 12.0
# With more parameters, only those of extreme information are searched.
FEW = 6
# One parameter's scale may show only once another's is found.
SWEEPS = 3
# The step over which a model with no Fisher information is compared, as a share of the parameter.
HELLINGER_STEP = 1e-3


@once_per_model
def natural_axes(model: Model) -> tuple[Axis, ...]:
    """An axis for each parameter, with its pivot at the model's own scale."""
    profile = partial(_resolution if irregularity(model) else _information, model)
    return axes_of(model.space, profile, axes(model.space))


@np.errstate(all="ignore")
def axes_of(space: Space, profile: Terms, usual: Sequence[Axis]) -> tuple[Axis, ...]:
    """Axes at the bends of `profile`, which gives a log density for each parameter, (n, d)."""
    lines = list(usual)

    def along(j: int, anchor: Floats, theta: Floats) -> Floats:
        points = np.tile(anchor, (len(theta), 1))
        points[:, j] = theta[:, 0]
        return attempt(lambda some: profile(some)[:, j], points)

    unmoved = [] if space.simplex else list(range(len(lines)))
    for _ in range(SWEEPS):
        box, before = Box.along(space.names, lines), len(unmoved)
        anchor = box.probes(1)[0]
        is_tame = np.zeros(len(lines), bool)
        if len(lines) > FEW:
            is_tame |= abs(attempt(profile, anchor[None])[0] + np.log(box.units)) < EXTREME
        for j in [j for j in unmoved if not is_tame[j]]:
            if (line := _rescaled(lines[j], partial(along, j, anchor))) != lines[j]:
                lines[j], anchor[j] = line, line.theta(np.array(0.37))
                unmoved.remove(j)
        if len(unmoved) == before:
            break
    return tuple(lines)


def _rescaled(line: Axis, profile: LogDensity) -> Axis:
    """The axis moved to the profile's scale, which is measured from zero or the nearer end."""
    origin = min(max(0.0, line.lower), line.upper)
    side = 1 if line.upper - origin >= origin - line.lower else -1
    straddles = line.lower < 0 < line.upper
    if straddles and line.is_bounded:
        return line
    usual = math.log(abs(line.pivot - origin) or line.unit)
    least = max(-FARTHEST, math.log(1e8 * np.spacing(abs(origin))))
    most = min(max(FARTHEST, usual), math.log(max(line.upper - origin, origin - line.lower)))

    def read(logs: Floats) -> Floats:
        return profile(origin + side * np.exp(logs)[:, None])

    found = _scale(read, usual - 0.137, least, most)
    if abs(found - usual) < USUAL or (straddles and not line.is_line and found < usual):
        return line
    if line.is_line:
        return Axis.of(line.lower, line.upper, scale=math.exp(found))
    return Axis.of(line.lower, line.upper, origin + side * math.exp(found))


def _scale(read: Callable[[Floats], Floats], usual: float, least: float, most: float) -> float:
    """The log of the bend nearest to `usual`. With none, a place where the information is tame."""
    logs, values = np.array([usual]), read(np.array([usual]))
    going, unreal = [-1, 1], set()
    while going:
        for side in going:
            more = logs[-(side > 0)] + side * STEP * np.arange(
                1, (RUNGS if len(logs) > 3 else 2) + 1
            )
            more = more[more < most] if side > 0 else more[more > least]
            if len(more):
                order = np.argsort(logs := np.append(logs, more))
                logs, values = logs[order], np.append(values, read(more))[order]
        bends = np.diff(values, 2) / STEP
        for index in np.argsort(abs(np.log(abs(bends)))):
            if SLIGHT < abs(bends[index]) < SHARP and (centre := logs[index + 1]) not in unreal:
                is_usual = abs(centre - usual) < USUAL and values[index + 1] + centre > -EXTREME
                if is_usual or _is_real(read, centre, bends, index):
                    return usual if is_usual else _sharpest(read, centre)
                # Its tail may lie among the rungs to come.
                if 3 <= index < len(bends) - 3:
                    unreal.add(centre)
        # Past a straight stretch, a model that fails is slow, and does not recover.
        straight = logs[1:-1][abs(bends) < STRAIGHT]
        failed = np.append(logs[~np.isfinite(values)], list(unreal))
        going = [
            side
            for side, end, limit in ((-1, logs[0], least), (1, logs[-1], most))
            if side * (limit - end) > STEP and not (side * (failed[:, None] - straight) > 0).any()
        ]
    extremes = np.nan_to_num(abs(values + logs), nan=np.inf, posinf=np.inf)
    if extremes[logs == usual] < EXTREME or extremes.min() == np.inf:
        return usual
    return float(logs[np.argmin(extremes + abs(logs - usual) / 100)])


def _sharpest(read: Callable[[Floats], Floats], centre: float) -> float:
    """The middle of a bend, of which the walk may have met only the beginning."""
    logs = centre + STEP * np.arange(-3, 4)
    return float(logs[1 + np.nanargmin(abs(np.log(abs(np.diff(read(logs), 2)) / STEP)))])


def _is_real(read: Callable[[Floats], Floats], centre: float, bends: Floats, index: int) -> bool:
    """Whether a bend is smooth and dies away evenly on one side, unlike an error of rounding."""
    sides = bends[index + 1 : index + 4], bends[max(index - 3, 0) : index][::-1]
    ratios = (side[1:] / side[:-1] for side in sides if len(side) == 3)
    if not any(((ratio > 0) & (ratio < 0.7)).all() for ratio in ratios):
        return False
    return bool(roughness(read(centre + NODES)[None] @ TO_CHEBYSHEV) < SMOOTH)


def _information(model: Model, points: Floats) -> Floats:
    return np.log(np.hypot.reduce(abs(fisher_factor(model, points)), axis=1))


def _resolution(model: Model, points: Floats) -> Floats:
    """log H²/h, which is a power law wherever the prior of a model that is not regular is one."""
    room = np.minimum(points - model.space.lower, model.space.upper - points)
    steps = HELLINGER_STEP * np.minimum(room, abs(points))
    distances = squared_hellinger(model, points, points + steps)[:, None]
    return np.where(distances < 0.1, np.log(distances / steps), np.nan)
