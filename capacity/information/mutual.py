"""Mutual information and redundancy under a given prior."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from capacity.finite import one_blas_thread
from capacity.information.mixture import Mixture
from capacity.results.atoms import AtomicPrior
from capacity.results.solution import Solution
from channels.arrays import repeats, scalar_or_array
from channels.discretization import require_model
from channels.model import Model

# A discrete distribution is listed between these quantiles, if that is at most so many values.
TAIL = 1e-15
MOST_ATOMS = 10**6


def mutual_information(model: Model, prior: Any, k: int = 1) -> float:
    """I(θ; Tᵏ) = ∫ KL(p(Tᵏ | θ) ‖ m) dπ(θ) in nats, where m is the mixture under the prior π.

    `prior` is one of ours, with a density or with atoms, or a frozen `scipy.stats` distribution.

    >>> import scipy.stats
    >>> from channels import Bernoulli
    >>> round(mutual_information(Bernoulli(), scipy.stats.uniform(), k=10), 9)
    0.853997346
    """
    model, prior, k = require_model(model), read_prior(prior), repeats(k)
    with one_blas_thread:
        return Mixture.of(model, prior, k, np.empty(0)).information()


def redundancy(model: Model, prior: Any, theta: ArrayLike, k: int = 1) -> Any:
    """KL(p(Tᵏ | θ) ‖ m) in nats: what coding with the prior's mixture m costs if θ is true.

    Its mean under the prior is the mutual information, and its maximum is at least the capacity.
    """
    model, prior, k = require_model(model), read_prior(prior), repeats(k)
    points, shape = model.space.points(theta)
    with one_blas_thread:
        values = Mixture.of(model, prior, k, points[:, 0]).redundancy(points[:, 0])
    return scalar_or_array(values, shape)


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
