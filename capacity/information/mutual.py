"""Mutual information and redundancy under a given prior."""

from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from capacity.few_parameters import region_information, region_redundancy
from capacity.finite import one_blas_thread
from capacity.one_parameter.mixture import Mixture
from capacity.results.atoms import AtomicPrior
from capacity.results.estimate import with_errors
from capacity.results.solution import Solution
from capacity.sampled import sampled_information, sampled_redundancy
from channels.arguments import positive, read_seed, real_array, repeats
from channels.arrays import scalar_or_array
from channels.discretization import MOST_SURVEYED
from channels.model import Model, require_model
from channels.refusals import NoRoute

# A discrete distribution is listed between these quantiles, if that is at most so many values.
TAIL = 1e-15
MOST_ATOMS = 10**6


def mutual_information(
    model: Model, prior: Any, k: int = 1, *, tol: float | None = None, seed: int = 0
) -> float:
    """I(θ; Tᵏ) = ∫ KL(p(Tᵏ | θ) ‖ m) dπ(θ) in nats, where m is the mixture under the prior π.

    `prior` is one of ours, with a density or with atoms, or a frozen `scipy.stats` distribution.
    Where the channel must be sampled, the float returned has a `standard_error`: `tol` is the
    one to aim for.

    >>> import scipy.stats
    >>> from channels import Bernoulli
    >>> round(mutual_information(Bernoulli(), scipy.stats.uniform(), k=10), 8)
    0.85399735
    """
    prior, k, seed = prior_for(require_model(model), prior), repeats(k), read_seed(seed)
    tol = None if tol is None else positive("tol", tol)
    with one_blas_thread, np.errstate(all="ignore"), suppress(NoRoute):
        if model.space.dimension == 1:
            return Mixture.of(model, prior, k, np.empty(0)).information()
        if model.space.dimension <= MOST_SURVEYED:
            return region_information(model, prior, k)
    return with_errors(*np.array(sampled_information(model, prior, k, seed, tol)))


def redundancy(model: Model, prior: Any, theta: ArrayLike, k: int = 1, *, seed: int = 0) -> Any:
    """KL(p(Tᵏ | θ) ‖ m) in nats: what coding with the prior's mixture m costs if θ is true.

    Its mean under the prior is the mutual information, and its maximum is at least the capacity.
    Where the channel must be sampled, the result has a `standard_error`.
    """
    prior, k, seed = prior_for(require_model(model), prior), repeats(k), read_seed(seed)
    points, shape = model.space.points(theta)
    with one_blas_thread, np.errstate(all="ignore"), suppress(NoRoute):
        if model.space.dimension == 1:
            mixture = Mixture.of(model, prior, k, points[:, 0])
            return scalar_or_array(mixture.redundancy(points[:, 0]), shape)
        if model.space.dimension <= MOST_SURVEYED:
            return scalar_or_array(region_redundancy(model, prior, points, k), shape)
    values, errors = sampled_redundancy(model, prior, points, k, seed)
    return with_errors(values.reshape(shape), errors.reshape(shape))


def prior_for(model: Model, prior: Any) -> Any:
    """As `read_prior`; a model with finitely many parameter values also takes plain weights."""
    if not model.finite_inputs or hasattr(prior, "pmf"):
        return read_prior(prior)
    weights = real_array("prior", getattr(read_prior(prior), "weights", prior)).astype(np.float64)
    total = weights.sum()
    if weights.shape != (model.finite_inputs,) or weights.min() < 0 or not abs(total - 1) < 0.01:
        raise ValueError(
            f"prior must be {model.finite_inputs} weights that sum to 1, one for each row, but is "
            f"{prior!r}."
        )
    return AtomicPrior(np.arange(float(len(weights))), weights / total, resolved=True)


def read_prior(prior: Any) -> Any:
    """The prior, with a Solution or a discrete distribution as its atoms."""
    if isinstance(prior, Solution):
        return prior.prior
    if not hasattr(prior, "pmf") or not hasattr(prior, "ppf"):
        return prior
    listed = getattr(getattr(prior, "dist", prior), "xk", None)
    if listed is not None:
        atoms = listed + prior.support()[0] - listed[0]
    else:
        low, high = prior.ppf(TAIL), prior.isf(TAIL)
        if not high - low < MOST_ATOMS:
            raise ValueError(f"The prior has over {MOST_ATOMS:.0e} atoms. Give a continuous one.")
        atoms = np.arange(low, high + 1)
    weights = prior.pmf(atoms)
    return AtomicPrior(atoms.astype(np.float64), weights / weights.sum(), resolved=True)
