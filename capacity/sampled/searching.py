"""From a mean model with many parameters to a Solution, by a search with no guarantee."""

from collections.abc import Iterator

import numpy as np
import scipy

from capacity.finite import one_blas_thread
from capacity.progress import progress
from capacity.request import Request
from capacity.results.atoms import AtomicPrior
from capacity.results.solution import Solution
from capacity.sampled.bounds import upper_margins, widened
from capacity.sampled.conclusion import concluded
from capacity.sampled.particles import Particles, Surface, redundancy_and_slope
from capacity.sampled.redundancy import Resampled
from capacity.sampled.swarm import (
    EXPLORE,
    POLISH,
    Swarm,
    candidates,
    farthest,
    feasible,
    filled,
    improved,
    merged,
)
from channels.arrays import Floats
from channels.cube import Cube
from channels.model import Model
from channels.refusals import too_large
from channels.sampled.direct import redundancy_at
from channels.sampled.estimates import Estimate, information
from channels.sampled.likelihoods import whitened_means
from channels.sampled.sampler import Sampler
from channels.sampled.tiles import Tile

SEARCH_TOL = 0.01
# Atoms in the first round, and the most. Each round has twice as many as the last.
FIRST_ATOMS, MOST_ATOMS = 128, 4096
# A round has room enough if no more than this share of its atoms end up distinct and at work.
ROOMY = 0.75
# With the most atoms, a result is accepted if the last doubling gained less than this, in nats.
LAST_GAIN = 0.05
# The most entries in the Jacobians of one step: 1 GB.
MAX_SLOPES = 2**27
# If this many atoms can all be this far apart, in units of the noise, more would be needed.
APART = 4.0
# Atoms under this share of an even weight are left out of the result.
SLIGHT = 0.002
# In the hunt for the largest redundancy, points climb for some steps. The highest are measured
# roughly, and the highest of those well.
MOST_PROBES, ASCENT, CONTENDERS, ROUGH, FINALISTS = 2048, 40, 64, 2048, 4


def search(request: Request) -> Solution:
    """Maximize the information over the places and weights of atoms, for Gaussian noise.

    The estimate is the information of the returned prior, from fresh samples. `upper` is the
    largest redundancy that was found.
    """
    model, tol = request.model, request.tol or SEARCH_TOL
    generator, surface = np.random.default_rng(request.seed), Surface(request)
    require_mean(model)
    with one_blas_thread, np.errstate(under="ignore"):
        swarm, size = first_swarm(surface, generator)
        lowers, rounds = [0.0], request.max_iter or MOST_ATOMS.bit_length()
        for _ in progress(iter(range(rounds)), "Moving atoms"):
            swarm = improved(surface, swarm, size, EXPLORE, generator)
            atoms, weights = prior_of(surface, swarm)
            lowers.append(measured(request, atoms, weights, tol / 3, generator).value)
            gain = max(tol, LAST_GAIN * (size == MOST_ATOMS))
            settled = len(weights) <= ROOMY * size or lowers[-1] - lowers[-2] < gain
            if settled or size == MOST_ATOMS or len(lowers) > rounds:
                break
            size *= 2
        swarm = improved(surface, swarm, size, POLISH, generator)
        atoms, weights = prior_of(surface, swarm)
        found = measured(request, atoms, weights, tol, generator)
        highest, margin = largest_redundancy(surface, swarm, atoms, weights, generator)

    theta = Cube(model.space).reported(atoms.places)
    order = np.lexsort(theta.T[::-1])
    prior = AtomicPrior(theta[order], weights[order], resolved=False)
    remedy = "Lower k or narrow the ranges" if size == MOST_ATOMS else "Raise max_iter"
    return concluded(
        request,
        "search",
        found,
        widened(found, highest, highest + margin),
        prior,
        Resampled(model, request.k, prior),
        swarm.multipliers,
        tol,
        None if settled else f"more atoms than {len(weights)} would still gain. {remedy}",
        lowers[1:-1],
    )


def require_mean(model: Model) -> None:
    middle = Cube(model.space).backward(np.full((1, model.space.dimension), np.euler_gamma))
    if whitened_means(model, middle) is None:
        raise ValueError(
            f"{model!r} has {model.space.dimension} parameters. Past three, solve takes only a "
            "mean under fixed Gaussian noise, as from_mean builds. Fix some parameters, or use "
            "jeffreys_prior or reference_prior, which take any number."
        )


def first_swarm(surface: Surface, generator: np.random.Generator) -> tuple[Swarm, int]:
    """Atoms spread as far apart as can be, and enough of them that some are confused."""
    pool = candidates(surface, np.empty(0), 2 * FIRST_ATOMS, generator)
    size, priced = FIRST_ATOMS, bool(surface.request.constraints)
    while True:
        if size * pool.places.shape[1] * pool.means.shape[1] > MAX_SLOPES or size > MOST_ATOMS:
            raise too_large(f"the data tell more than {size // 2} of its predictions apart")
        pool = candidates(surface, np.empty(0), 4 * size, generator)
        n = len(pool.places)
        picked, gap = farthest(pool.means, np.full(n, np.inf), size, np.zeros(n))
        if gap < APART or priced:
            break
        size *= 2
    atoms = surface.at(np.vstack([*extremes(surface, pool), pool.places[picked]])[:size])
    log_weights, tilt = feasible(surface, atoms, np.zeros(size), np.zeros(pool.spending.shape[1]))
    return Swarm(atoms, log_weights, tilt), size


def extremes(surface: Surface, pool: Particles) -> Iterator[Floats]:
    """The places where each cost is least and greatest, which decide if a budget can be met."""
    for index, values in enumerate(pool.spending.T):
        for sign in np.array([1, -1]) / (np.ptp(values) or 1):
            yield scipy.optimize.minimize(
                lambda at, index, sign: sign * surface.at(at[None]).spending[0, index],
                pool.places[(sign * values).argmin()],
                args=(index, sign),
                bounds=scipy.optimize.Bounds(0, 1),
            ).x


def prior_of(surface: Surface, swarm: Swarm) -> tuple[Particles, Floats]:
    atoms, log_weights = merged(swarm, SLIGHT)
    return atoms, np.exp(feasible(surface, atoms, log_weights, 0 * swarm.multipliers)[0])


def measured(
    request: Request, atoms: Particles, weights: Floats, tol: float, generator: np.random.Generator
) -> Estimate:
    theta = Cube(request.model.space).backward(atoms.places)
    tiles = [Tile(everything := np.arange(len(theta)), everything)]
    return information(Sampler(request.model, request.k, theta, tiles, tol, generator), weights)


def largest_redundancy(
    surface: Surface,
    swarm: Swarm,
    atoms: Particles,
    weights: Floats,
    generator: np.random.Generator,
) -> tuple[float, float]:
    """The highest that points climb, from the atoms and the gaps, less charges; and its margin."""
    request, size, prices = surface.request, len(swarm.log_weights), swarm.multipliers
    probes = filled(surface, swarm, 2 * size, generator).atoms
    probes = probes.take(generator.permutation(2 * size)[:MOST_PROBES])
    # Weightless copies keep the number of compiled shapes small.
    means = atoms.means.take(np.arange(size), axis=0, mode="clip")
    log_weights = np.append(np.log(weights), np.full(size - len(weights), -np.inf))
    heights = np.zeros(len(probes.places))
    for length in np.geomspace(*POLISH.lengths, ASCENT):
        values, slopes = redundancy_and_slope(
            probes.means, means, log_weights, POLISH.pairs, generator
        )
        heights += (values - probes.spending @ prices) / length
        probes = surface.climb(probes, length * slopes, length * prices)
    probes, cube = probes.take(np.argsort(-heights)[:CONTENDERS]), Cube(request.model.space)
    theta, charges = cube.backward(probes.places), probes.spending @ prices
    prior = request.model, request.k, cube.backward(atoms.places), weights
    best = np.argsort(charges - redundancy_at(*prior, theta, generator, ROUGH)[0])[:FINALISTS]
    values, errors = redundancy_at(*prior, theta[best], generator)
    top = (values - charges[best]).argmax()
    return float((values - charges[best])[top]), float(upper_margins(errors, np.inf)[top])
