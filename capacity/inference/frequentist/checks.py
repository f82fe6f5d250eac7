"""How a posterior behaves over the data sets that one true θ gives."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from capacity.finite import one_blas_thread
from capacity.inference.arguments import probabilities
from capacity.inference.frequentist.experiments import (
    Experiments,
    Statistic,
    experiments,
    shared_counts,
)
from capacity.inference.frequentist.posterior_batch import PosteriorBatch
from capacity.inference.search.ripples import TooRough
from capacity.information.fisher import fisher_information
from capacity.priors.checks import require_continuous, require_one_parameter, require_regular
from capacity.priors.prior_density import PriorDensity
from capacity.results.estimate import with_errors
from channels.arguments import count, read_seed, repeats
from channels.arrays import Floats, Ints
from channels.model import Model

# Sampled data sets give a coverage of 0.95 to a standard error of 0.002.
# A distance varies less from one to the next, and needs fewer.
SAMPLES, FEWER, MOST_SAMPLES = 10_000, 2000, 10**6
# The tolerance of each posterior: where data sets are exact, and where sampling error dominates.
EXACT, SAMPLED = 1e-9, 1e-3
# Values of θ that may share data sets, which bounds the memory.
TOGETHER = 256
# An interval includes its ends, so a probability this close to the level counts as on it.
TIE = 1e-10


def coverage(
    model: Model,
    prior: Any,
    theta: ArrayLike,
    k: int = 1,
    level: float = 0.95,
    side: str = "two-sided",
    *,
    samples: int = SAMPLES,
    seed: int = 0,
) -> Any:
    """P(θ ∈ posterior(model, prior, X).interval(level, side)), where X is k observations at θ.

    It is exact where a sufficient statistic's law is known or the data sets can be listed.
    Otherwise `samples` of them are drawn, and the result's `standard_error` is not zero.

    >>> from capacity import reference_prior
    >>> from channels import Poisson
    >>> model = Poisson(rate=(0, math.inf), background=3)
    >>> coverage(model, reference_prior(model), [5, 10], side="upper").round(4)
    array([0.9576, 0.946 ])
    """
    low, high = probabilities(level, side)
    density, k, samples = _arguments("coverage", model, prior, k, samples)
    seed = read_seed(seed)

    def covers(below: Floats) -> Floats:
        return np.where((below >= low - TIE) & (below <= high + TIE), 1.0, 0.0)

    def at(values: Floats) -> Floats:
        """The coverage and its error (2, n) at increasing θ, which share data sets if they can."""
        data: Any = shared_counts(model, values, k) if len(values) <= TOGETHER else None
        if data is None and len(values) > 1:
            return np.hstack([at(half) for half in np.array_split(values, 2)])
        data = data or experiments(model, values.item(), k, samples, seed)
        if isinstance(data, Statistic):
            return np.array([[_covered(density, values, data, [low, high], covers)], [0]])
        batch = _batch(density, values, data)
        return _expect(
            data, batch, lambda rows: covers(batch.below(data.log_likelihood, rows, values))
        )

    def anywhere(values: Floats) -> Floats:
        (lower,), (upper,) = density.space.lower, density.space.upper
        found = np.array([np.where(values >= upper, high == 1, low == 0), np.zeros(len(values))])
        if (inside := (values > lower) & (values < upper)).any():
            found[:, inside] = at(values[inside])
        return found

    return _over(model, theta, anywhere)


def distance_to_normal(
    model: Model, prior: Any, theta: ArrayLike, k: int, *, samples: int = FEWER, seed: int = 0
) -> Any:
    """E ½∫ |π(t | X) − N(t; θ̂, 1/(k I(θ)))| dt, where X is k observations at θ.

    θ̂ maximizes the likelihood over the range. By the Bernstein-von Mises theorem this expected
    total variation falls to zero, as 1/√k. `samples` and `standard_error` are as for `coverage`.
    """
    density, k, samples = _arguments("distance_to_normal", model, prior, k, samples)
    seed = read_seed(seed)
    require_regular(model, "distance_to_normal")

    def at(value: float) -> Floats:
        if not 0 < (information := fisher_information(model, value)) < math.inf:
            raise ValueError(
                f"The Fisher information at theta ({model.space.describe(value)}) is "
                f"{information:g}, so no normal law goes with it. Choose another point."
            )
        found: Any = experiments(model, value, k, samples, seed)
        data = found if isinstance(found, Experiments) else found.rule()
        batch, sd = _batch(density, np.array([value]), data), 1 / math.sqrt(k * information)
        return _expect(data, batch, lambda rows: batch.distances(data.log_likelihood, rows, sd))

    return _over(model, theta, lambda values: np.hstack([np.empty((2, 0)), *map(at, values)]))


def _arguments(
    call: str, model: Model, prior: Any, k: Any, samples: Any
) -> tuple[PriorDensity, int, int]:
    require_continuous(model)
    require_one_parameter(model, call)
    if not 2 <= count("samples", samples) <= MOST_SAMPLES:
        raise ValueError(f"samples must be from 2 to {MOST_SAMPLES:.0e}, but is {samples!r}.")
    return PriorDensity.of(prior, model.space), repeats(k), int(samples)


def _over(model: Model, theta: ArrayLike, at: Callable[[Floats], Floats]) -> Any:
    """A function of increasing, distinct θ, with its errors, in the caller's order and shape."""
    points, shape = model.space.points(theta)
    distinct, index = np.unique(points[:, 0], return_inverse=True)
    try:
        with one_blas_thread, np.errstate(all="ignore"):
            values, errors = at(distinct)[:, index]
    except TooRough:
        raise ValueError(
            f"The posteriors on {model.space} have too many peaks to integrate for every data set. "
            "Narrow the range, or lower samples."
        ) from None
    return with_errors(np.clip(values, 0, 1).reshape(shape), errors.reshape(shape))


def _batch(density: PriorDensity, theta: Floats, data: Experiments) -> PosteriorBatch:
    """Panels for the likeliest data set of the middle θ."""
    middle, tolerance = len(theta) // 2, SAMPLED if data.sampled else EXACT
    row = int(data.weights.reshape(-1, len(theta))[:, middle].argmax())
    return PosteriorBatch.about(density, theta[middle], data.log_likelihood, row, tolerance)


def _expect(data: Experiments, batch: PosteriorBatch, function: Callable[[Ints], Floats]) -> Floats:
    """For each θ, the mean of a function of the data sets and its standard error, (2, n)."""
    n = len(data.weights)
    values = np.concatenate([function(rows) for rows in batch.in_parts(n)]).reshape(n, -1)
    means = np.average(values, axis=0, weights=data.weights.reshape(n, -1))
    # Where all the samples agree, one that did not would have moved the mean by 1/n.
    error = values.std(ddof=1) / math.sqrt(n) or 1 / n if data.sampled else 0.0
    return np.array([means, np.full(len(means), error)])


def _covered(
    density: PriorDensity,
    theta: Floats,
    statistic: Statistic,
    levels: list[float],
    covers: Callable[[Floats], Floats],
) -> float:
    """The probability of the stretches of a statistic between those where θ leaves the interval."""
    from scipy.optimize.elementwise import find_root

    places = statistic.places
    batch = PosteriorBatch.about(density, theta[0], statistic.at(places), len(places) // 2, EXACT)

    def below(at: Floats) -> Floats:
        return batch.below(statistic.at(at.ravel()), np.arange(at.size), theta).reshape(at.shape)

    inner = np.array([level for level in levels if 0 < level < 1])
    which, index = np.nonzero(np.diff(below(places) > inner[:, None]))
    cuts = places[[0, -1]]
    if len(index):
        roots = find_root(
            lambda at, level: below(at) - level,
            (places[index], places[index + 1]),
            args=(inner[which],),
            tolerances={"xatol": 1e-10, "xrtol": 1e-15},
        )
        cuts = np.union1d(cuts, roots.x)
    pairs = zip(covers(below((cuts[:-1] + cuts[1:]) / 2)), itertools.pairwise(cuts), strict=True)
    return sum(statistic.probability(*ends) for covered, ends in pairs if covered)
