"""Data sets of k observations under one θ, by quadrature or by sampling."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy

from channels.arrays import Floats
from channels.calculus import squared_hellinger
from channels.families.family import Family
from channels.families.law import STEP, Law
from channels.model import Model

SETS = 8192
# Stands for log 0 in sums, where 0 × ∞ would be NaN.
IMPOSSIBLE = -1e200
# Outcomes less likely than this are left out of a quadrature.
NEGLIGIBLE = 1e-16
# Numbers drawn for one θ. Long data sets of vectors are fewer, to fit.
DRAWS = 2**18
# Cells of outcomes widen by this much in the log of their probability from an edge.
CELL = 0.1
# Cells next to an edge start at this expected count, and end at that one.
FIRST_COUNT, LAST_COUNT = 1e-4, 1e5
# The observations nearest an edge decide the posterior, so they are quasi-random.
NEAREST = 16


class Datasets(NamedTuple):
    """Data sets with `weights`; `log_ratios(t)` is log p(set | t)/p(set | θ), (sets, len(t)).

    `controls`, (sets, c), have mean zero; it is None where the weights are a quadrature.
    """

    weights: Floats
    log_ratios: Callable[[Floats], Floats]
    controls: Floats | None = None


def sufficient(model: Model, theta: float, k: int) -> Datasets | None:
    """The values of a sufficient statistic, if the model is a built-in family that has one."""
    reduction = model.reduction()
    if not reduction or not isinstance(reduction.family, Family):
        return None
    family, to_family, repeats = reduction
    if family.space.dimension > 1:
        return None
    own = to_family(np.array([[theta]]))[:, 0]
    law = reduction.family.law(k * repeats, own.item())
    if not isinstance(law, Law):
        return None
    first, last = law.reach(own)
    lattice = law.lattice(first.item(), last.item(), STEP)
    deviance = law.deviance(lattice.statistic, own)
    weights = np.exp(lattice.log_weights - deviance)
    kept = weights > NEGLIGIBLE
    statistic, deviance = lattice.statistic[..., kept, None], deviance[kept, None]
    return Datasets(
        weights[kept] / weights[kept].sum(),
        lambda t: deviance - law.deviance(statistic, to_family(t[:, None])[:, 0]),
    )


def from_rule(model: Model, theta: float, k: int, step: float, seed: int) -> Datasets:
    """The model's quadrature nodes as its outcomes: each once for k=1, and otherwise sampled."""
    nodes, log_weights = model.rule(np.array([[theta]]))
    weights = np.exp(log_weights[0])
    kept = weights > NEGLIGIBLE
    weights, ratios = weights[kept] / weights[kept].sum(), _ratios(model, nodes[0, kept], theta)
    if k == 1:
        return Datasets(weights, ratios)
    counts = np.random.default_rng(seed).multinomial(k, weights, SETS).astype(float)
    # For large k, log ∫ is a quadratic in the score, whose moments the nodes give exactly.
    near = np.clip(theta + 1e-3 * np.array([-step, step]), model.space.lower, model.space.upper)
    score = np.diff(np.maximum(ratios(near), -10))[:, 0]
    score -= weights @ score
    score /= math.sqrt(k * weights @ score**2) or 1
    total = counts @ score
    controls = np.column_stack([total, total**2 - 1, total**3 - k * weights @ score**3])
    return _sampled(lambda t: counts @ ratios(t), controls)


def drawn(model: Model, theta: float, k: int, seed: int) -> Datasets:
    """The model's own draws, with the same random numbers for every θ."""
    if model.event_shape:
        sets = int(np.clip(DRAWS / (k * math.prod(model.event_shape)), 256, SETS))
        ratios = _ratios(model, model.draw(np.array([[theta]]), sets * k, seed)[0], theta)
        return _sampled(
            lambda t: np.hstack([ratios(one).reshape(sets, k, 1).sum(1) for one in t[:, None]]),
            np.empty((sets, 0)),
        )
    # Draws of nearly one rank share a node; cells are finest at the edges of the density.
    draws = model.draw(np.array([[theta]]), SETS * k, seed)[0]
    ranked, breaks = np.sort(draws), model.breaks(np.array([[theta]]))
    edges = np.searchsorted(ranked, [-np.inf, np.inf] if breaks is None else breaks[0])
    offsets = np.exp(np.arange(0, math.log(len(draws) / 20), CELL))
    cuts = np.append(edges[:, None] + np.r_[-offsets, offsets], np.linspace(0, len(draws), 200))
    cuts = np.unique(np.clip(cuts, 0, len(draws)).astype(int))
    cells = np.searchsorted(ranked[cuts[1:-1]], draws, side="right").reshape(SETS, k)
    counts = _tally(cells, len(cuts) - 1)
    ratios = _ratios(model, ranked[(cuts[:-1] + cuts[1:]) // 2], theta)
    return _sampled(lambda t: counts @ ratios(t), np.empty((SETS, 0)))


def arrivals(model: Model, theta: float, k: float, step: float, seed: int) -> Datasets:
    """For large k, the Poisson process of the observations next to the density's moving edges.

    The rest enter through Le Cam's form of the log likelihood ratio,
    Σ log r(x_i) − 2k·E[√r − 1] − 2k·H², in which they nearly cancel.
    """
    point = np.array([[theta]])
    room = np.array([[theta - model.space.lower[0]], [model.space.upper[0] - theta]])
    breaks = model.breaks(np.vstack([point, point + np.minimum(step, room / 2) * [[-1], [1]]]))
    assert breaks is not None
    moves = np.nan_to_num(abs(breaks[2] - breaks[1]))
    halves = np.pad(np.diff(breaks[0]) / 2, 1)
    sides = [
        _nodes_beside(model, point, k, breaks[0, i], side, moves[i], halves[i + (side > 0)])
        for i in np.flatnonzero(moves)
        for side in (-1, 1)
    ]
    nodes = np.concatenate([np.empty(0), *sides])
    real = np.isfinite(nodes)
    lively = real.reshape(len(sides), len(_cell_edges()) - 1).any(axis=1)
    used = real.reshape(len(sides), -1)[lively].ravel()
    counts = _poisson_counts(int(lively.sum()), seed)[:, used]
    means = np.tile(np.diff(_cell_edges()), lively.sum())[used]
    ratios = _ratios(model, nodes[real], theta)

    def log_ratios(t: Floats) -> Floats:
        logs = ratios(t)
        distance = squared_hellinger(model, np.full((len(t), 1), theta), t[:, None])
        return counts @ logs - 2 * (means @ np.expm1(logs / 2) + k * distance)

    return _sampled(log_ratios, np.empty((SETS, 0)))


def _nodes_beside(
    model: Model, point: Floats, k: float, edge: float, side: int, move: float, room: float
) -> Floats:
    """An outcome in each cell on one side of an edge; NaN for cells that have no room."""
    cells = _cell_edges()
    nearest, farthest = max(4 * np.spacing(abs(edge)), 1e-12 * move), min(room, 1e12 * move)
    if not farthest > nearest:
        return np.full(len(cells) - 1, np.nan)
    logs = np.linspace(math.log(nearest), math.log(farthest), 1024)
    heights = np.exp(model.log_prob(edge + side * np.exp(logs)[None], point)[0] + logs)
    expected = k * scipy.integrate.cumulative_simpson(heights, x=logs, initial=0)
    expected = np.maximum.accumulate(expected + k * heights[0]) + np.finfo(float).tiny
    middles = np.log(cells[:-1] + cells[1:]) - math.log(2)
    return edge + side * np.exp(np.interp(middles, np.log(expected), logs, right=np.nan))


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
            _tally(np.searchsorted(edges, own, side="right") - 1, len(edges) - 1)
            + random.poisson(np.diff(np.maximum(edges, own[:, -1:])))
            for own in np.moveaxis(times, -1, 0)
        ]
    )
    # Far cells hold many observations each, so a slight error in their mean count would tell.
    means = np.tile(np.diff(edges), sides)
    return counts + np.where(means > 10, means - counts.mean(axis=0), 0)


def _tally(cells: Any, size: int) -> Floats:
    """How often each row names each cell."""
    flat = (cells + size * np.arange(len(cells))[:, None]).ravel()
    return np.bincount(flat, minlength=size * len(cells)).reshape(-1, size).astype(float)


def _ratios(model: Model, nodes: Floats, theta: float) -> Callable[[Floats], Floats]:
    """From values t to log p(node | t)/p(node | θ), (nodes, len(t))."""
    own = model.log_prob(nodes[None], np.array([[theta]]))

    def ratios(t: Floats) -> Floats:
        logs = (model.log_prob(nodes[None], t[:, None]) - own).T
        return np.nan_to_num(logs, nan=0, posinf=0, neginf=IMPOSSIBLE)

    return ratios


def _sampled(log_ratios: Callable[[Floats], Floats], controls: Floats) -> Datasets:
    return Datasets(np.full(len(controls), 1 / len(controls)), log_ratios, controls)
