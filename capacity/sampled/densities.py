"""The information and the redundancy of a density over several parameters, from its draws."""

import functools
import math
from typing import Any

import numpy as np
import scipy

from capacity.priors import Prior
from capacity.priors.prior_density import PriorDensity
from capacity.progress import progress
from capacity.sampled.tempering import divergence_from, tempered
from channels.arrays import Floats
from channels.model import Model
from channels.refusals import too_large
from channels.sampled.direct import log_ratios
from channels.sampled.likelihoods import IMPOSSIBLE, likelihood
from channels.sampled.randomness import Host
from channels.sampled.sampler import DEFAULT_TOL

# The standard error wanted where a density over several parameters is known by its draws.
# Past three parameters a draw of Jeffreys' prior takes a long Markov chain.
NESTED_TOL, MANY_TOL = 0.01, 0.02
# Draws of such a density: at first, and the most. All pairs of them are compared.
FIRST_DRAWS, MOST_DRAWS = 2**10, 2**15
# Nanoseconds that those pairs may take.
NESTED_WORK = 2e10
# Draws are dear, so each gets several data sets while they fit in this share of that work.
REPEATED, MOST_REPEATS = 0.03, 16
# If a data set's own θ holds more of its posterior than this, the draws are too few to correct.
# Above the second figure, the most draws will not bring it down that far.
MOST_OWN, HOPELESS = 0.1, 0.85
# A redundancy's independent runs, whose spread gives its error, and the draws in each: at
# first, and if those are too few.
RUNS, PER_RUN = 16, (512, 2048)
# The data sets for one redundancy: the fewest and the most, and the nanoseconds they may take.
FEWEST_SETS, MOST_SETS, SET_WORK = 2**8, 2**12, 3e8
# A larger correction for the finite number of draws is not trusted, in nats.
MOST_BIAS = 0.15
# Draws that are led far lag in all runs alike, by up to this share of a normal model's redundancy.
LAG = 0.003
# If no draw explains this share of the data sets, that is the prior's doing and not chance.
SURELY = 0.05


def draws(model: Model, prior: Any, size: int, generator: np.random.Generator) -> Floats:
    """From one distribution or a list of them. A Dirichlet's last share follows from the others."""
    columns = [
        part.sample(size, seed) if isinstance(part, Prior) else part.rvs(size, random_state=seed)
        for part in (prior if isinstance(prior, list | tuple) else [prior])
        for seed in [int(generator.integers(2**32))]
    ]
    found, space = np.column_stack(columns), model.space
    return space.points(found[:, : space.dimension] if space.simplex else found)[0]


def nested_information(
    model: Model, prior: Any, k: int, seed: Any, tol: float | None
) -> tuple[float, float]:
    """The information of n draws of the prior, with a few data sets from each, corrected for n.

    The mixture of the draws overrates a data set, since its own θ is among them. To first order
    that costs half of that θ's share of the posterior. Half of the correction joins the error.
    """
    tol = tol or (NESTED_TOL if model.space.dimension <= 3 else MANY_TOL)
    generator, size = np.random.default_rng(seed), FIRST_DRAWS
    atoms, random = np.empty((0, model.space.dimension)), Host(generator)
    while True:
        atoms = np.vstack([atoms, draws(model, prior, size - len(atoms), generator)])
        found = likelihood(model, k, atoms, tol)[0]
        room = NESTED_WORK / (size * found.cost)
        sources = np.arange(size).repeat(int(np.clip(REPEATED * room, 1, MOST_REPEATS)))
        values = log_ratios(found, size, sources, np.full((1, size), -np.log(size)), random)[:, 0]
        own = np.expm1(values) / size
        values = (values + own / 2).reshape(size, -1).mean(axis=1)
        error = math.hypot(values.std(ddof=1) / math.sqrt(size), own.mean() / 4)
        most = min(MOST_DRAWS, size * math.sqrt(room))
        if error <= tol or most < 1.25 * size or own.mean() > HOPELESS:
            break
        size = int(min(most, size * max(1.25, 1.2 * (error / tol) ** 2)))
    if own.mean() > MOST_OWN:
        raise too_large(f"the data tell apart most of the {size} draws that stand for the prior")
    return max(float(values.mean()), 0.0), error


def nested_redundancy(
    model: Model, prior: Any, points: Floats, k: int, seed: Any
) -> tuple[Floats, Floats]:
    """At each point, the redundancy under draws of the prior that are led there, and its error."""
    density, generator = PriorDensity.of(prior, model.space), np.random.default_rng(seed)
    start = functools.cache(lambda n: draws(model, prior, RUNS * n, generator).reshape(RUNS, n, -1))

    def log_prior(at: Floats) -> Floats:
        logs = np.full(len(at), -np.inf)
        if (inside := density.space.contains(at)).any():
            logs[inside] = density.log_density(at[inside])
        return logs

    def at(point: Floats) -> tuple[float, float]:
        divergence = divergence_from(model, k, point, int(generator.integers(2**32)))
        for n in PER_RUN:
            mixtures = tempered(start(n), log_prior, divergence, generator)
            if found := _under_runs(model, k, point, *mixtures, Host(generator)):
                return found
        raise ValueError(
            f"The redundancy at theta ({model.space.describe(point)}) cannot be estimated: "
            f"{RUNS * n} draws of the prior are too few to explain its data sets. Lower k, or "
            "choose a theta where the prior has more weight."
        )

    found = np.reshape([at(point) for point in progress(points, "Measuring redundancies")], (-1, 2))
    return found[:, 0], found[:, 1]


def _under_runs(
    model: Model, k: int, point: Floats, atoms: Floats, log_weights: Floats, random: Host
) -> tuple[float, float] | None:
    """The redundancy and its error, if the draws are enough.

    The log of a noisy mixture is too low. Leaving out each run in turn shows by how much.
    """
    theta = np.vstack([*atoms, point])
    found = likelihood(model, k, theta, DEFAULT_TOL)[0]
    sets = int(np.clip(SET_WORK / found.cost, FEWEST_SETS, MOST_SETS))
    ratios = log_ratios(found, len(theta), np.full(sets, len(theta) - 1), log_weights, random)
    pooled = np.log(RUNS) - scipy.special.logsumexp(-ratios, axis=1)
    if (impossible := pooled > -IMPOSSIBLE / 2).mean() > SURELY:
        return math.inf, 0.0
    rest = scipy.special.logsumexp(-ratios[:, None], axis=2, b=(1 - np.eye(RUNS)) / (RUNS - 1))
    without = -rest.mean(axis=0)
    bias = (RUNS - 1) * (without.mean() - pooled.mean())
    if impossible.any() or not bias < MOST_BIAS:
        return None
    variance = pooled.var(ddof=1) / sets + (RUNS - 1) * without.var() + (bias / 2) ** 2
    return max(pooled.mean() - bias, 0.0), math.sqrt(variance + (LAG * pooled.mean()) ** 2)
