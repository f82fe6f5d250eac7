"""Data sets at large k, where a density has moving edges: only the observations near them count."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import scipy

from capacity.priors.limit.datasets import CELL, QUICK, SETS, Datasets, node_ratios, sampled, tally
from channels.arrays import TINY, Floats
from channels.calculus import squared_hellinger
from channels.calculus.regularity import moves
from channels.model import Model

# Cells next to an edge start at this expected count, and end at that one.
FIRST_COUNT, LAST_COUNT = 1e-3, 1e5
# The observations nearest an edge decide the posterior, so they are quasi-random.
NEAREST = 16
# What the cells leave in the log density.
ERROR = 5e-4
# Each side that is sampled takes about 6 MB.
MOST_SIDES = 32


class Side(NamedTuple):
    """One side of a moving edge of one `part` of the outcome.

    `mass` lies within each of the distances exp(`logs`) of the edge, and `swept` within the
    distance that it moves over a step. Sides of one `kind` tell of θ in the same way.
    """

    kind: tuple[int, ...]
    part: Model
    edge: float
    direction: int
    logs: Floats
    mass: Floats
    swept: float

    @property
    def is_end(self) -> bool:
        """Whether the density is zero on the other side."""
        return len(self.kind) == 1

    def nodes(self, k: float) -> Floats:
        """An outcome in each cell; NaN for the cells that k observations do not reach."""
        cells = _cell_edges()
        middles = np.log((cells[:-1] + cells[1:]) / 2 / k)
        distances = np.interp(middles, np.log(self.mass), self.logs, right=np.nan)
        return self.edge + self.direction * np.exp(distances)


def has_edges(model: Model, theta: float) -> bool:
    """Whether the outcome is made of independent numbers, so that their edges can be followed."""
    point = np.array([[theta]])
    return all(not p.event_shape and p.breaks(point) is not None for p in independent_parts(model))


def moving_sides(model: Model, theta: float, step: float) -> list[Side]:
    """One side of each kind, with the mass of all that are of its kind."""
    kinds: dict[tuple[int, ...], list[Side]] = {}
    for number, part in enumerate(independent_parts(model)):
        for side in _sides(part, number, theta, step):
            kinds.setdefault(side.kind, []).append(side)
    merged = []
    for _, alike in sorted(kinds.items()):
        most = max(alike, key=lambda side: side.swept)
        merged.append(most._replace(mass=most.mass * sum(s.swept for s in alike) / most.swept))
    return merged


def arrivals(model: Model, theta: float, k: float, step: float, seed: int) -> Datasets:
    """The Poisson process of the observations next to the edges.

    The rest enter through Le Cam's form of the log likelihood ratio,
    Σ log r(x_i) − 2k·E[√r − 1] − 2k·H², in which they nearly cancel.
    """
    sides = moving_sides(model, theta, step)
    if not 0 < len(sides) <= MOST_SIDES:
        raise ValueError(
            f"At {model.space.describe(theta)} the density has {len(sides) // 2} moving jumps, and "
            f"f_k can follow from 1 to {MOST_SIDES // 2}. Use capacity.solve at a finite k."
        )
    nodes = np.array([side.nodes(k) for side in sides])
    reached = np.isfinite(nodes)
    counts = _poisson_counts(len(sides), seed)[:, reached.ravel()]
    means = np.broadcast_to(np.diff(_cell_edges()), nodes.shape)[reached]
    ratios = [
        node_ratios(s.part, x[np.isfinite(x)], theta) for s, x in zip(sides, nodes, strict=True)
    ]
    rooms = {-1: theta - model.space.lower[0], 1: model.space.upper[0] - theta}
    distances = [_distance(model, theta, step, side, room) for side, room in rooms.items()]

    def log_ratios(t: Floats) -> Floats:
        logs, distance = np.vstack([each(t) for each in ratios]), distances[int(t[0] > theta)]
        drift = 2 * (means @ np.expm1(logs / 2) + k * distance(abs(t - theta)))
        return counts @ logs.astype(QUICK) - drift.astype(QUICK)

    return sampled(log_ratios, np.empty((SETS, 0)))


def independent_parts(model: Model) -> list[Model]:
    """The observations of a design, or else the model itself."""
    return [part for each in model.components() or () for part in independent_parts(each)] or [
        model
    ]


def _sides(part: Model, number: int, theta: float, step: float) -> Iterator[Side]:
    point, space = np.array([[theta]]), part.space
    room = np.array([[theta - space.lower[0]], [space.upper[0] - theta]])
    shifts = np.minimum(step, room / 2) * [[-1], [1]]
    breaks = part.breaks(np.vstack([point, point + shifts]))
    assert breaks is not None
    travels, halves = (breaks[2] - breaks[1]) * step / np.ptp(shifts), np.diff(breaks[0]) / 2
    for i in np.flatnonzero(moves(breaks[1:2], breaks[2:])[0]).tolist():
        edge, travel = breaks[0, i], abs(travels[i])
        for direction, gap in ((-1, i - 1), (1, i)):
            nearest = max(4 * np.spacing(abs(edge)), 1e-12 * travel)
            if not 0 <= gap < len(halves) or not halves[gap] > nearest:
                continue
            logs = np.linspace(math.log(nearest), math.log(min(halves[gap], 1e12 * travel)), 1024)
            heights = np.exp(part.log_prob(edge + direction * np.exp(logs)[None], point)[0] + logs)
            mass = heights[0] + scipy.integrate.cumulative_simpson(heights, x=logs, initial=0)
            mass = np.maximum.accumulate(mass) + TINY
            swept = math.exp(np.interp(math.log(travel), logs, np.log(mass)))
            # An end of the support only bounds θ, from above or from below.
            is_end = i in (0, len(halves))
            kind = (int(direction * travels[i] > 0),) if is_end else (2, number, i, direction)
            if mass[-1] > 1e-290:
                yield Side(kind, part, edge, direction, logs, mass, swept)


def _distance(
    model: Model, theta: float, step: float, side: int, room: float
) -> Callable[[Floats], Floats]:
    """H² from θ to one side, which is nearly a power of the distance and so easily interpolated."""
    longest = min(1e4 * step, 0.999 * room)
    gaps = np.geomspace(1e-2 * min(step, longest), longest, 20)
    values = squared_hellinger(model, np.array([[theta]]), theta + side * gaps[:, None])
    logs = np.log(gaps), np.log(np.fmax(values, TINY))
    spline = scipy.interpolate.CubicSpline(*logs)

    def distance(gap: Floats) -> Floats:
        inner = np.clip(np.log(gap), logs[0][0], logs[0][-1])
        return np.exp(spline(inner) + spline(inner, 1) * (np.log(gap) - inner))

    return distance


def _cell_edges() -> Floats:
    """Expected counts from an edge, at the cells' ends."""
    return np.append(0, np.exp(np.arange(math.log(FIRST_COUNT), math.log(LAST_COUNT), CELL)))


@functools.lru_cache(maxsize=2)
def _poisson_counts(sides: int, seed: int) -> Floats:
    """Counts (SETS, sides × cells) of a unit-rate process on each side."""
    edges, random = _cell_edges(), np.random.default_rng(seed)
    uniforms = scipy.stats.qmc.Sobol(NEAREST * sides, rng=random).random(SETS)
    times = np.cumsum(-np.log1p(-uniforms).reshape(SETS, NEAREST, sides), axis=1)
    counts = np.hstack(
        [
            tally(np.searchsorted(edges, own, side="right") - 1, len(edges) - 1)
            + random.poisson(np.diff(np.maximum(edges, own[:, -1:])))
            for own in np.moveaxis(times, -1, 0)
        ]
    )
    # Far cells hold many observations each, so a slight error in their mean count would tell.
    means = np.tile(np.diff(edges), sides)
    return (counts + np.where(means > 10, means - counts.mean(axis=0), 0)).astype(QUICK)
