"""Log ratios of one θ's likelihood to a mixture's, against every atom however far away."""

import math
from typing import Any

import numpy as np

from channels.arrays import Floats, Ints
from channels.calculus.quadrature import log_sum
from channels.model import Model
from channels.sampled.kernels import HOST_BATCH, LEAST_BATCH
from channels.sampled.likelihoods import IMPOSSIBLE, Likelihood, likelihood
from channels.sampled.randomness import Host
from channels.sampled.sampler import DEFAULT_TOL, require_affordable

# Data sets for each point: wanted and the fewest, and the nanoseconds that all points may take.
WANTED, LEAST, WORK = 2**16, 2**8, 2e9
# Points that share one table with the atoms.
POINTS = 256


def log_ratios(
    found: Likelihood, n: int, sources: Ints, log_weights: Floats, random: Host
) -> Floats:
    """log p(x | source)/q(x), (sources, mixtures), for a data set from each source.

    Each row of `log_weights` is a mixture q of the next few of the n θ, from the first on.
    """
    require_affordable(len(sources), found.cost)
    step, parts = max(HOST_BATCH // found.width, LEAST_BATCH), []
    distinct, chosen = np.unique(sources, return_inverse=True)
    found = found.aimed(distinct, np.arange(n))
    for top in range(0, len(sources), step):
        logs, own = found.draw(chosen[top : top + step], random), sources[top : top + step]
        terms = logs[:, : log_weights.size].reshape(-1, *log_weights.shape) + log_weights
        mixtures = log_sum(terms.reshape(-1, terms.shape[2])).reshape(len(own), -1)
        parts.append(logs[np.arange(len(own)), own, None] - mixtures)
    return np.concatenate(parts)


@np.errstate(under="ignore", over="ignore")
def redundancy_at(
    model: Model,
    k: int,
    atoms: Floats,
    weights: Floats,
    points: Floats,
    seed: Any,
    most: int = WANTED,
) -> tuple[Floats, Floats]:
    """KL(p(Tᵏ | θ) ‖ the atoms' mixture) at each point, and its standard error."""
    random, parts = Host(seed), []
    for top in range(0, len(points), POINTS):
        theta = np.vstack([atoms, points[top : top + POINTS]])
        found = likelihood(model, k, theta, DEFAULT_TOL)[0]
        size = int(np.clip(WORK / found.cost / len(points), LEAST, most))
        sources = np.arange(len(atoms), len(theta)).repeat(size)
        values = log_ratios(found, len(theta), sources, np.log(weights)[None], random)
        values = values.reshape(-1, size)
        means, errors = values.mean(axis=1), values.std(axis=1, ddof=1) / math.sqrt(size)
        impossible = values.max(axis=1) > -IMPOSSIBLE / 2
        parts.append([np.where(impossible, np.inf, means), np.where(impossible, 0, errors)])
    means, errors = np.hstack([np.empty((2, 0)), *parts])
    return np.maximum(means, 0), errors
