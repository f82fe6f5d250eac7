"""A grid of θ for any one-parameter model, even in how well the data tell its points apart."""

import math
from typing import NamedTuple

import numpy as np

from channels.arrays import Floats
from channels.calculus import irregularity, squared_hellinger
from channels.calculus.probes import once_per_model
from channels.model import Model
from channels.one_parameter.channel import LEAST_CELLS, SPACING
from channels.one_parameter.chart import PROBES, even_probes, scan
from channels.refusals import InfiniteCapacity, too_large
from channels.space import Space

# Laws this close in −log affinity are the same to rounding: the model has reached its limit.
SETTLED = 1e-26
# If the last step that can be taken towards an end is still this long, there is no limit.
UNSETTLED = 1e-9
# A law that still moves this far in the last decade before an end, or in each of ENDLESS decades on
# the way to infinity, has no limit there.
APART = 0.1
ENDLESS = 8
# Disjoint laws count as this far apart.
FARTHEST = 30.0
# So many draws, whose median log likelihood ratio is past PLAIN, show laws to be all but disjoint.
DRAWS = 9
PLAIN = 10.0
# A fourth difference of the log speed above this is a feature, and not the error of a distance.
ROUGH = 1e-5
SPARSE = 16
MOST_POINTS = 200_000
# Enough to take any cell down to neighbouring floats, given geometric halving across decades.
MOST_HALVINGS = 80


class Path(NamedTuple):
    """Increasing θ, and the Bhattacharyya distance, −log affinity, from each to the next.

    Distances go as the step to the power `exponent`, which is 2 for a regular model.
    """

    theta: Floats
    distances: Floats
    exponent: float

    def landmarks(self) -> Floats:
        """A sparse sample of the points, and all of them where the path's speed is not smooth."""
        with np.errstate(all="ignore"):
            speeds = np.log(self.distances) / self.exponent - np.log(np.diff(self.theta))
            rough = ~(np.abs(np.diff(speeds, 4)) < ROUGH)
        near = np.convolve(rough, np.ones(len(self.theta) - len(rough) + 1)) > 0
        return self.theta[near | (np.arange(len(near)) % SPARSE == 0)]


def distances(model: Model, a: Floats, b: Floats) -> Floats:
    squared = squared_hellinger(model, a[:, None], b[:, None])
    return -np.log1p(-np.minimum(squared, -math.expm1(-FARTHEST)))


@once_per_model
def trace(model: Model, points: tuple[float, ...], low: float, high: float) -> Path:
    """The model at every probe of a range, out to where it has settled at each end."""
    space = Space.of({model.space.names[0]: (low, high)})
    theta, even = scan(space, np.array(points)), even_probes(space)
    first, last = np.searchsorted(theta, even[[0, -1]])
    inner = theta[first : last + 1]
    below, down = outward(model, space, theta[first::-1], low, points)
    above, up = outward(model, space, theta[last:], high, points)
    steps = distances(model, inner[:-1], inner[1:])
    if np.isnan(steps).any():
        raise ValueError(
            f"The model's law at {space.describe(inner[np.isnan(steps).argmax()])} cannot be "
            "integrated in float64. Narrow the range, or rescale the outcome."
        )
    exponent = 2.0
    if irregularity(model):
        pairs = np.flatnonzero(steps[:-1] > 0)[:: PROBES // 32]
        doubled = distances(model, inner[pairs], inner[pairs + 2])
        exponent = float(np.clip(np.median(np.log2(doubled / steps[pairs])), 0.5, 2))
    path = np.concatenate([below[::-1], inner, above])
    return Path(path, np.concatenate([down[::-1], steps, up]), exponent)


def outward(
    model: Model, space: Space, theta: Floats, end: float, points: tuple[float, ...]
) -> tuple[Floats, Floats]:
    """Of the probes that lead from theta[0] to an end, those needed, and the steps to them."""
    kept = [theta[0]]
    steps: list[float] = []
    for probe in theta[1:]:
        done = len(steps) > 1 and max(steps[-2:]) < SETTLED
        if done and probe != end and probe not in points:
            continue
        if probe == end and steps and steps[-1] > APART:
            break
        if math.isnan(step := attempt_step(model, kept[-1], probe)):
            break
        kept.append(probe)
        steps.append(step)
        if math.isinf(end) and len(steps) >= ENDLESS and min(steps[-ENDLESS:]) > APART:
            break
    if kept[-1] != end and not (steps and steps[-1] < UNSETTLED):
        raise InfiniteCapacity.towards(space, end)
    return np.array(kept[1:]), np.array(steps)


@np.errstate(all="ignore")
def attempt_step(model: Model, last: float, probe: float) -> float:
    """The distance, or NaN: far out a formula may overflow, and a degenerate end has no law."""
    try:
        theta = np.array([[probe], [last]])
        own, other = model.log_prob(model.draw(theta[:1], DRAWS, 0), theta)
        if not np.isfinite(own).all():
            return math.nan
        # Laws many decades apart defeat a quadrature, and a few draws tell them apart.
        if not np.median(own - other) < PLAIN:
            return FARTHEST
        return float(distances(model, *theta)[0])
    except ValueError:
        return math.nan


def hellinger_grid(
    model: Model,
    k: int,
    points: tuple[float, ...] = (),
    spacing: float = SPACING,
    space: Space | None = None,
) -> Floats:
    """Increasing, finite θ whose neighbours are `spacing` standard deviations apart at this k.

    Its ends are the range's, or where the model has settled short of them. Both sides of any jump
    are in it. For a model that is not regular, neighbours overlap as much as such normal laws do.
    """
    space = space or model.space
    theta, steps, exponent = trace(model, points, space.lower[0], space.upper[0])
    for _ in range(MOST_HALVINGS + 1):
        cells = (8 * k * steps / spacing**2) ** (1 / exponent)
        left, right = theta[:-1], theta[1:]
        with np.errstate(all="ignore"):
            decades = (right / left > 4) | (left / right > 4)
            roots = np.sign(left) * np.sqrt(np.abs(left)) * np.sqrt(np.abs(right))
        middles = np.where(decades & (left != 0) & (right != 0), roots, left + (right - left) / 2)
        wide = np.flatnonzero((cells > 1) & (left < middles) & (middles < right))
        if not len(wide):
            break
        if max(len(theta) + len(wide), cells[steps < APART].sum()) > MOST_POINTS:
            raise too_large(f"k={k} observations tell over {MOST_POINTS:.0e} values of θ apart")
        halves = distances(model, np.tile(middles[wide], 2), np.append(left[wide], right[wide]))
        halves = np.nan_to_num(halves, nan=FARTHEST)
        steps = np.insert(steps, wide + 1, halves[len(wide) :])
        steps[wide + np.arange(len(wide))] = halves[: len(wide)]
        theta = np.insert(theta, wide + 1, middles[wide])
    jumps = np.flatnonzero((8 * k * steps / spacing**2) > 1)
    arcs = np.append(0, np.cumsum(np.minimum((8 * k * steps / spacing**2) ** (1 / exponent), 1)))
    if not arcs[-1]:
        return np.linspace(theta[0], theta[-1], LEAST_CELLS + 1)
    count = max(LEAST_CELLS, 2 * math.ceil(arcs[-1] / 2))
    even = np.interp(np.linspace(0, arcs[-1], count + 1)[1:-1], arcs, theta)
    return np.unique(np.concatenate([theta[[0, -1]], even, theta[jumps], theta[jumps + 1]]))
