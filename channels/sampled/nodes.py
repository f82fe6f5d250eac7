"""One observation as a finite outcome: a quadrature that a set of nearby θ share."""

from typing import NamedTuple

import numpy as np

from channels.arrays import Floats
from channels.calculus import squared_hellinger
from channels.calculus.quadrature import log_sum
from channels.calculus.regularity import has_moving_edges
from channels.model import Model, Rule

# The most nodes, and the most outcomes that are simply listed.
MAX_NODES, LISTED = 2**15, 2**12
# Rules are pooled until every law has its mass, to within this and this share of 1/k.
LOST_MASS, LOST_OBSERVATIONS, LEAST_LOST_MASS = 1e-4, 0.1, 1e-7
# The most rules that are pooled, and the laws on which that is tried before all are tabulated.
MOST_ANCHORS, TRIED = 64, 96
# Whole tables that are tried for a small enough error.
ATTEMPTS = 4
# A node that this share of all data sets would not reach is dropped.
UNREACHED = 1e-7
# The two-point Gauss rule on [0, 1]. A cell under this share of a rule's own takes its middle.
SLIVER = 0.25
GAUSS = 0.5 + np.array([-0.5, 0.5]) / np.sqrt(3)
# Pairs of laws whose distance is checked, and the least distance k·H² that counts in full.
PAIRS, NEAR = 6, 1 / 32


class Table(NamedTuple):
    """Log probabilities (n, m) of the nodes, and the relative error of the laws' distances."""

    logs: Floats
    error: float


@np.errstate(all="ignore")
def tabulate(model: Model, k: int, theta: Floats, most: int, wanted: float) -> Table | None:
    """The laws at θ on the `most` shared nodes, with the `wanted` error if that can be had.

    The rule of the law that is served worst joins the pool, until none is served badly.
    """
    listed = model.finite_outcomes()
    if listed is not None and len(listed) <= min(most, LISTED):
        return Table(normalized(model.log_prob(listed[None], theta)), 0.0)
    if has_moving_edges(model) and model.breaks(theta[:1]) is None:
        return None
    allowed = max(min(LOST_MASS, LOST_OBSERVATIONS / k), LEAST_LOST_MASS)
    tried = np.unique(np.linspace(0, len(theta) - 1, TRIED).astype(int))
    anchors, rules = [len(theta) // 2], []
    tables: list[Table] = []
    while len(anchors) <= MOST_ANCHORS and len(tables) < ATTEMPTS:
        try:
            rules.append(own_rule(model, theta[anchors[-1:]], UNREACHED / k))
        except ValueError:  # too many dimensions; a law that is at fault fails again when drawn
            break
        pooled = Rule(*map(np.concatenate, zip(*rules, strict=True)))
        nodes, log_measure = shared(model, pooled, theta[anchors], theta)
        if len(nodes) > most:
            break
        for rows in tried, np.arange(len(theta)):
            logs = model.log_prob(nodes[None], theta[rows]) + log_measure
            laws = np.exp(logs)
            totals = laws.sum(axis=1, keepdims=True)
            lost = np.nan_to_num(np.abs(np.log(totals[:, 0])), nan=np.inf, posinf=np.inf)
            if lost.max() > allowed:
                break
        else:
            logs -= np.log(totals)
            laws /= totals
            tables.append(Table(logs, distortion(model, k, theta, np.sqrt(laws, out=laws))))
            if tables[-1].error <= wanted:
                break
        if (worst := int(rows[lost.argmax()])) in anchors:
            break
        anchors.append(worst)
    return min(tables, key=lambda table: table.error, default=None)


def own_rule(model: Model, point: Floats, negligible: float) -> Rule:
    """One law's rule, without the lightest nodes."""
    (nodes,), (log_weights,) = model.rule(point)
    order = np.argsort(log_weights)
    kept = np.sort(order[np.cumsum(np.exp(log_weights[order])) > negligible])
    return Rule(nodes[kept], log_weights[kept])


def shared(model: Model, pooled: Rule, anchors: Floats, theta: Floats) -> tuple[Floats, Floats]:
    """Nodes for all θ and the log of the measure that each stands for, from the anchors' rules.

    The pooled rules integrate against the sum of the anchors' laws. No rule can be reused across
    an edge that moves, so there its nodes only join the edges of all θ in cutting the line.
    """
    breaks = model.breaks(theta) if has_moving_edges(model) else None
    if breaks is None:
        log_total = log_sum(model.log_prob(pooled.nodes[None], anchors).T)
        usable = np.isfinite(log_total)
        return pooled.nodes[usable], (pooled.log_weights - log_total)[usable]
    cuts = np.union1d(pooled.nodes, breaks[np.isfinite(breaks)])
    widths = np.diff(cuts)
    gaps = np.diff(own := np.unique(pooled.nodes), prepend=-np.inf, append=np.inf)
    wide = widths > SLIVER * gaps[np.searchsorted(own, cuts[1:])]
    pairs = cuts[:-1][wide, None] + widths[wide, None] * GAUSS
    nodes = np.append(pairs, (cuts[:-1] + widths / 2)[~wide])
    log_measure = np.log(np.append(widths[wide].repeat(2) / 2, widths[~wide]))
    masses = model.point_masses()
    masses = np.empty(0) if masses is None else masses
    # In a sliver between neighbouring floats the nodes round onto the cuts.
    inside = ~np.isin(nodes, cuts)
    return np.append(nodes[inside], masses), np.append(log_measure[inside], np.zeros(len(masses)))


def normalized(logs: Floats) -> Floats:
    return logs - log_sum(logs)[:, None]


def distortion(model: Model, k: int, theta: Floats, roots: Floats) -> float:
    """How far the nodes stretch or shrink the distances between laws that data can confuse."""
    first = np.linspace(0, len(theta) - 1, PAIRS).astype(int)
    apart = k * (1 - roots[first] @ roots.T)
    second = np.abs(apart - np.resize([NEAR, 1], PAIRS)[:, None]).argmin(axis=1)
    found = k * ((roots[first] - roots[second]) ** 2).sum(axis=1) / 2
    true = k * squared_hellinger(model, theta[first], theta[second])
    return float(np.nan_to_num(np.abs(found - true) / np.maximum(true, NEAR)).max())
