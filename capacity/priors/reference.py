"""The reference prior."""

from dataclasses import replace

from capacity.priors.jeffreys import jeffreys_prior
from capacity.priors.limit.prior import limit_prior
from capacity.priors.prior import Prior
from channels.calculus import irregularity
from channels.model import Model


def reference_prior(model: Model, *, method: str = "auto", seed: int = 0) -> Prior:
    """The limit, as k grows, of the prior that maximizes I(θ; Tᵏ)."""
    if method == "limit" or irregularity(model):
        return limit_prior(model, seed)
    return replace(jeffreys_prior(model), title="Reference prior")
