"""The reference prior."""

from dataclasses import replace

from capacity.priors.jeffreys import jeffreys_prior
from capacity.priors.prior import Prior
from channels.model import Model


def reference_prior(model: Model) -> Prior:
    """The limit, as k grows, of the prior that maximizes I(θ; Tᵏ)."""
    return replace(jeffreys_prior(model), title="Reference prior")
