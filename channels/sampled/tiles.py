"""Which θ the data can confuse, so that a data set needs its likelihood only within reach."""

from typing import NamedTuple

import numpy as np
import scipy

from channels.arrays import Floats, Ints
from channels.model import Model, Rule
from channels.sampled.nodes import normalized, shared

# Points are lumped into blocks, each with one landmark, until the blocks are about this few.
# All pairs of landmarks are compared, which limits their number.
LANDMARKS, MOST_LANDMARKS = 512, 4096
# Observations on which the landmarks' laws are compared: in all, for each, and their streams.
POOLED, EACH, STREAMS = 2048, 4, 32
# A tile is this share of the reach across. Smaller ones would spend their time on their tables.
TILE = 0.5


class Tile(NamedTuple):
    """Points that data sets are drawn at, and all points within their reach. Both increase."""

    sources: Ints
    window: Ints


class Layout(NamedTuple):
    """Tiles that hold each point once, and each point's block.

    `apart` is −log of the affinity of k observations between the blocks' landmarks. `crowding`
    is about how many points look like each point.
    """

    tiles: list[Tile]
    blocks: Ints
    apart: Floats
    crowding: Floats


def lay_out(model: Model, k: int, theta: Floats, places: Ints, widest: int, reach: float) -> Layout:
    """Tiles for points (n, d), whose `places` count steps along an even grid.

    A block is `widest` steps across at most. Points are within reach if their affinity is above
    exp(−reach), wherever they lie: a model may fold back on itself.
    """
    dimension = places.shape[1]
    side = min(widest, np.ceil((len(theta) / LANDMARKS) ** (1 / dimension)))
    cells, blocks, sizes = np.unique(
        places // side, axis=0, return_inverse=True, return_counts=True
    )
    members = np.argsort(blocks, kind="stable")
    apart = distances(model, k, theta[members[np.cumsum(sizes) - (sizes + 1) // 2]])
    # A block's neighbours join it, since the landmarks stand for points on either side of them.
    tree = scipy.spatial.KDTree(cells)
    pairs = tree.query_pairs(1, p=np.inf, output_type="ndarray")
    near = apart < reach
    across = np.ceil(TILE * np.median(near.sum(axis=1)) ** (1 / dimension))
    groups = np.unique(cells // across, axis=0, return_inverse=True)[1]
    tiles = []
    for group in range(groups.max() + 1):
        reached = near[groups == group].any(axis=0)
        reached[pairs[reached[pairs].any(axis=1)]] = True
        tiles.append(Tile(np.flatnonzero(groups[blocks] == group), np.flatnonzero(reached[blocks])))
    return Layout(tiles, blocks, apart, (np.exp(-2 * apart) @ sizes.astype(np.float64))[blocks])


@np.errstate(all="ignore")
def distances(model: Model, k: int, theta: Floats) -> Floats:
    """−k log ∫ √(p_a p_b) for every pair, roughly, from a few observations drawn at each point."""
    n = len(theta)
    streams, each = min(n, STREAMS), max(EACH, POOLED // n)
    nodes, log_measure = model.finite_outcomes(), np.zeros(1)
    if nodes is None or len(nodes) > n * each:
        draws = [model.draw(theta[stream::streams], each, stream) for stream in range(streams)]
        pooled = np.concatenate(draws).reshape(-1, *model.event_shape)
        nodes, log_measure = shared(model, Rule(pooled, np.zeros(len(pooled))), theta, theta)
    logs = np.nan_to_num(model.log_prob(nodes[None], theta) + log_measure, neginf=-np.inf)
    roots = np.nan_to_num(np.exp(normalized(logs) / 2))
    roots[roots < 1e-100] = 0
    apart = -k * np.log(np.minimum(roots @ roots.T, 1))
    np.fill_diagonal(apart, 0)
    return apart
