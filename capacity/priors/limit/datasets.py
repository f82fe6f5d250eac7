"""Data sets of k observations under one θ, by quadrature or by sampling."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from channels.arrays import Floats
from channels.families.family import Family
from channels.families.law import STEP, Law
from channels.model import Model

SETS = 8192
# Stands for log 0 in sums, where 0 × ∞ would be NaN.
IMPOSSIBLE = -1e30
# Sums over a few hundred observations keep far more digits in float32 than sampling leaves.
QUICK = np.float32
# Outcomes less likely than this are left out of a quadrature.
NEGLIGIBLE = 1e-16
# Numbers drawn for one θ. Long data sets of vectors are fewer, to fit.
DRAWS = 2**18
# Cells of outcomes widen by this much in the log of their probability from an edge.
CELL = 0.1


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
    weights, ratios = weights[kept] / weights[kept].sum(), node_ratios(model, nodes[0, kept], theta)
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
    return sampled(lambda t: counts @ ratios(t), controls)


def drawn(model: Model, theta: float, k: int, seed: int) -> Datasets:
    """The model's own draws, with the same random numbers for every θ."""
    if model.event_shape:
        sets = int(np.clip(DRAWS / (k * math.prod(model.event_shape)), 256, SETS))
        ratios = node_ratios(model, model.draw(np.array([[theta]]), sets * k, seed)[0], theta)
        return sampled(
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
    counts = tally(cells, len(cuts) - 1)
    ratios = node_ratios(model, ranked[(cuts[:-1] + cuts[1:]) // 2], theta)
    return sampled(lambda t: counts @ ratios(t).astype(QUICK), np.empty((SETS, 0)))


def tally(cells: Any, size: int) -> Floats:
    """How often each row names each cell."""
    flat = (cells + size * np.arange(len(cells))[:, None]).ravel()
    return np.bincount(flat, minlength=size * len(cells)).reshape(-1, size).astype(QUICK)


def node_ratios(model: Model, nodes: Floats, theta: float) -> Callable[[Floats], Floats]:
    """From values t to log p(node | t)/p(node | θ), (nodes, len(t))."""
    own = model.log_prob(nodes[None], np.array([[theta]]))

    def ratios(t: Floats) -> Floats:
        logs = (model.log_prob(nodes[None], t[:, None]) - own).T
        return np.nan_to_num(logs, nan=0, posinf=0, neginf=IMPOSSIBLE)

    return ratios


def sampled(log_ratios: Callable[[Floats], Floats], controls: Floats) -> Datasets:
    """Data sets of equal weight, one for each row of `controls`."""
    return Datasets(np.full(len(controls), 1 / len(controls)), log_ratios, controls)
