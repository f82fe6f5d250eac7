"""Information and redundancy under a given prior, from fresh data sets."""

import math
from typing import NamedTuple

import numpy as np

from channels.arrays import Floats, Ints
from channels.forms.algebra import full_solver
from channels.sampled.form import ratios, ridge
from channels.sampled.kernels import divergences, gains, total
from channels.sampled.sampler import Sampler, most_work

# The first look at an information takes this many data sets, which makes its mean normal.
FIRST, LEAST = 2**13, 2**10
# Nanoseconds that a first look may take before it is cut short.
FIRST_WORK = 2e9
# The next look aims at this share of the wanted error, so that a third is seldom needed.
AIM = 0.85
# The regression takes this share of a pass's data sets again, in these nanoseconds at most.
REGRESSION_SHARE, REGRESSION_WORK = 0.25, 2e9
# Independent groups of data sets, whose spread gives the error of a redundancy.
REPLICATES = 64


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
        for job in sampler.jobs(weights, sizes, "Measuring the information"):
            sums += total(gains, job, (weights,), more * sampler.cost)[0]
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
    sizes, expected = sampler.allot(shares, size / REPLICATES)
    repeats = math.ceil(min(REGRESSION_SHARE * size, REGRESSION_WORK / sampler.cost) / sizes.sum())
    sums, system = np.zeros((REPLICATES, 2, len(weights))), np.zeros((len(controls),) * 2)
    crossed = []
    for job in sampler.jobs(shares, sizes, "Bounding the redundancy"):
        rows, work = job.rows, size * sampler.cost
        sums[..., rows] += total(divergences, job, (expected, weights), work, REPLICATES)
        chosen = np.flatnonzero(np.isin(rows, controls))
        own, products = np.searchsorted(controls, rows[chosen]), np.zeros((len(chosen), len(rows)))
        squares = np.zeros((len(chosen),) * 2)
        for logs, r in ratios(
            job._replace(size=job.size * repeats, seed=job.seed.spawn(1)[0]), expected
        ):
            columns = r[:, chosen]
            squares += columns.T @ columns
            products += columns.T @ (r * (logs - np.log(r @ weights[rows])[:, None]))
        system[np.ix_(own, own)] += squares
        crossed.append((own, rows, products))
    masses, estimates = sums.swapaxes(0, 1)
    system += np.diag(ridge(np.diag(system)))
    misses = full_solver(system)((1 - masses[:, controls]).T).T
    for own, rows, products in crossed:
        estimates[:, rows] += misses[:, own] @ products
    return estimates
