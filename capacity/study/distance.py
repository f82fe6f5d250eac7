"""Distances from a prior with atoms to its limit. Convergence is weak, so they compare CDFs."""

import numpy as np

from capacity.priors import Prior
from capacity.results.atoms import AtomicPrior


def distances(prior: AtomicPrior, limit: Prior) -> tuple[float, float]:
    """sup |F_k − F| and ∫ |F_k − F| dF, where F is the limit's CDF."""
    order = np.argsort(prior.atoms)
    # On the scale of F, the limit is the diagonal, and F_k is level between these knots.
    knots = np.concatenate([[0], limit.cdf(prior.atoms[order]), [1]])
    levels = np.append(0, np.cumsum(prior.weights[order]))
    before, after = knots[:-1] - levels, knots[1:] - levels
    area = (after * np.abs(after) - before * np.abs(before)).sum() / 2
    return float(np.abs([before, after]).max()), float(area)
