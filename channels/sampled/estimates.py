"""Information and redundancy under a given prior, from fresh data sets."""

import math
from typing import NamedTuple

import numpy as np

from channels.arrays import Floats, Ints
from channels.sampled.form import Block, Tiled, ratios
from channels.sampled.kernels import REPLICATES, divergences, gains, total
from channels.sampled.sampler import Sampler, most_work

# The first look at an information takes this many data sets, which makes its mean normal.
FIRST, LEAST = 2**13, 2**10
# Nanoseconds that a first look may take before it is cut short.
FIRST_WORK = 2e9
# The next look aims at this share of the wanted error, so that a third is seldom needed.
AIM = 0.85
# The regression takes this share of a pass's data sets again.
REGRESSION_SHARE = 0.25
# The most likelihood ratios that the regression holds: 250 MB.
MAX_HELD = 2**25


class Estimate(NamedTuple):
    """A mean over `size` independent data sets, in nats."""

    value: float
    standard_error: float
    size: int


def information(sampler: Sampler, weights: Floats) -> Estimate:
    """I(θ; Tᵏ) as the mean of KL(posterior ‖ prior), to the sampler's tolerance if work allows."""
    masses, sums, size = sampler.masses(weights), np.zeros(2), 0
    more = int(np.clip(FIRST_WORK / sampler.cost, LEAST, FIRST))
    while True:
        generator = np.random.default_rng(sampler.seeds.spawn(1)[0])
        sizes = generator.multinomial(more, masses / masses.sum())
        for rows, *job in sampler.visits(weights, sizes, "Measuring the information"):
            sums += total(gains, *job, (weights[rows],), more * sampler.cost)  # type: ignore[call-arg, arg-type]
        size += more
        mean = sums[0] / size
        variance = max(sums[1] / size - mean**2, 0)
        error = math.sqrt(variance / (size - 1))
        needed = variance / (AIM * sampler.tol) ** 2
        if error <= sampler.tol or needed * sampler.cost > most_work():
            return Estimate(max(float(mean), 0.0), error, size)
        more = math.ceil(needed) - size


def redundancies(
    sampler: Sampler, weights: Floats, shares: Floats, controls: Ints, size: float
) -> Floats:
    """Independent unbiased estimates (REPLICATES, n) of KL(p(Tᵏ | θ) ‖ q) at every θ.

    The mixture q has these weights, and about `size` data sets come from θ in proportion to
    `shares`, which are positive. Each data set serves all θ within reach through r = p/m. The sums
    of r at the `controls` have mean one, and what they miss it by predicts most of the error. The
    coefficients of that prediction come from data sets of their own, so that it adds no bias.
    """
    n = len(weights)
    sizes, expected = sampler.allot(shares, size / REPLICATES)
    within = np.median([np.isin(tile.window, controls).sum() for tile in sampler.tiles])
    wanted = min(REGRESSION_SHARE * size, MAX_HELD / max(within, 1))
    repeats = math.ceil(wanted / sizes.sum())
    sums, blocks, crossed = np.zeros((2, REPLICATES, n)), [], []
    for visit in sampler.visits(shares, REPLICATES * sizes, "Bounding the redundancy"):
        rows, *job = visit
        vectors = expected[rows], weights[rows]
        sums[..., rows] += total(divergences, *job, vectors, size * sampler.cost)  # type: ignore[call-arg, arg-type]
        own = visit._replace(size=visit.size // REPLICATES * repeats, seed=visit.seed.spawn(1)[0])
        logs, values = ratios(own, expected)
        log_mixture = np.log(np.maximum(values @ weights[rows], np.finfo(float).tiny))[:, None]
        chosen = np.isin(rows, controls)
        blocks.append(block := Block(np.searchsorted(controls, rows[chosen]), values[:, chosen].T))
        crossed.append((rows, block.values @ (values * (logs - log_mixture))))
    masses, estimates = sums
    misses = Tiled(blocks, np.zeros(len(controls))).regression()((1 - masses[:, controls]).T).T
    for block, (rows, products) in zip(blocks, crossed, strict=True):
        estimates[:, rows] += misses[:, block.rows] @ products
    return estimates
