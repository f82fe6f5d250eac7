"""How a posterior behaves over the data sets that one true θ gives."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from capacity.finite import one_blas_thread
from capacity.inference.arguments import probabilities
from capacity.inference.frequentist.experiments import Experiments, Statistic, experiments
from capacity.inference.frequentist.posterior_batch import PosteriorBatch
from capacity.information.fisher import fisher_information
from capacity.priors.checks import require_continuous, require_one_parameter, require_regular
from capacity.priors.prior_density import PriorDensity
from capacity.results.estimate import with_errors
from channels.arrays import Floats, Ints, count, repeats
from channels.model import Model

# Sampled data sets give a coverage of 0.95 to a standard error of 0.002.
# A distance varies less from one to the next, and needs fewer.
SAMPLES, FEWER, MOST_SAMPLES = 10_000, 2000, 10**6
# The tolerance of each posterior: where data sets are exact, and where sampling error dominates.
EXACT, SAMPLED = 1e-9, 1e-3
# PosteriorBatch held at once, which bounds the memory.
BATCH = 2048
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

    def covers(below: Floats) -> Floats:
        return np.where((below >= low - TIE) & (below <= high + TIE), 1.0, 0.0)

    def at(value: float) -> tuple[float, float]:
        if not density.space.lower[0] < value < density.space.upper[0]:
            return float(high == 1 if value >= density.space.upper[0] else low == 0), 0.0
        data = experiments(model, value, k, samples, seed)
        if isinstance(data, Statistic):
            return _covered(density, value, data, [low, high], covers), 0.0
        family = _posteriors(density, value, data)
        return _expect(data, lambda rows: covers(family.below(data.log_likelihood, rows)))

    return _over(model, theta, at)


def distance_to_normal(
    model: Model, prior: Any, theta: ArrayLike, k: int, *, samples: int = FEWER, seed: int = 0
) -> Any:
    """E ½∫ |π(t | X) − N(t; θ̂, 1/(k I(θ)))| dt, where X is k observations at θ.

    θ̂ maximizes the likelihood over the range. By the Bernstein-von Mises theorem this expected
    total variation falls to zero, as 1/√k. `samples` and `standard_error` are as for `coverage`.
    """
    density, k, samples = _arguments("distance_to_normal", model, prior, k, samples)
    require_regular(model, "distance_to_normal")

    def at(value: float) -> tuple[float, float]:
        if not 0 < (information := fisher_information(model, value)) < math.inf:
            raise ValueError(
                f"The Fisher information at theta ({model.space.describe(value)}) is "
                f"{information:g}, so no normal law goes with it. Choose another point."
            )
        found: Any = experiments(model, value, k, samples, seed)
        data = found if isinstance(found, Experiments) else found.rule()
        family, sd = _posteriors(density, value, data), 1 / math.sqrt(k * information)
        return _expect(data, lambda rows: family.distances(data.log_likelihood, rows, sd))

    return _over(model, theta, at)


def _arguments(
    call: str, model: Model, prior: Any, k: Any, samples: Any
) -> tuple[PriorDensity, int, int]:
    require_continuous(model)
    require_one_parameter(model, call)
    if not 2 <= count("samples", samples) <= MOST_SAMPLES:
        raise ValueError(f"samples must be from 2 to {MOST_SAMPLES:.0e}, but is {samples!r}.")
    return PriorDensity.of(prior, model.space), repeats(k), int(samples)


def _over(model: Model, theta: ArrayLike, at: Callable[[float], tuple[float, float]]) -> Any:
    points, shape = model.space.points(theta)
    with one_blas_thread, np.errstate(all="ignore"):
        values, errors = np.reshape([at(value) for value in points[:, 0].tolist()], (-1, 2)).T
    return with_errors(np.clip(values, 0, 1).reshape(shape), errors.reshape(shape))


def _posteriors(density: PriorDensity, theta: float, data: Experiments) -> PosteriorBatch:
    row, tolerance = int(data.weights.argmax()), SAMPLED if data.sampled else EXACT
    return PosteriorBatch.about(density, theta, data.log_likelihood, row, tolerance)


def _expect(data: Experiments, function: Callable[[Ints], Floats]) -> tuple[float, float]:
    """The mean of a function of the data sets, and its standard error."""
    n = len(data.weights)
    values = np.concatenate(
        [function(rows) for rows in np.array_split(np.arange(n), -(-n // BATCH))]
    )
    # Where all the samples agree, one that did not would have moved the mean by 1/n.
    error = values.std(ddof=1) / math.sqrt(n) or 1 / n if data.sampled else 0.0
    return float(np.average(values, weights=data.weights)), float(error)


def _covered(
    density: PriorDensity,
    theta: float,
    statistic: Statistic,
    levels: list[float],
    covers: Callable[[Floats], Floats],
) -> float:
    """The probability of the stretches of a statistic between those where θ leaves the interval."""
    from scipy.optimize.elementwise import find_root

    places = statistic.places
    family = PosteriorBatch.about(density, theta, statistic.at(places), len(places) // 2, EXACT)

    def below(at: Floats) -> Floats:
        return family.below(statistic.at(at.ravel()), np.arange(at.size)).reshape(at.shape)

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
