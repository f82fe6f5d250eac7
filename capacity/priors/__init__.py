"""Priors with a density: Jeffreys' prior, the reference prior and the reference function."""

from capacity.priors.jeffreys import jeffreys_prior
from capacity.priors.joint.prior import JointPrior
from capacity.priors.limit.function import reference_function
from capacity.priors.prior import Prior
from capacity.priors.reference import reference_prior
from capacity.priors.scalar import ScalarPrior

__all__ = [
    "JointPrior",
    "Prior",
    "ScalarPrior",
    "jeffreys_prior",
    "reference_function",
    "reference_prior",
]
