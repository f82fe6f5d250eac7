"""Jeffreys' prior."""

from functools import partial

from capacity.priors.checks import require_model
from capacity.priors.prior import Prior
from capacity.priors.scalar import ScalarPrior
from channels.calculus import NotRegular, irregularity, log_root_det_fisher
from channels.calculus.probes import once_per_model
from channels.model import Model


def jeffreys_prior(model: Model) -> Prior:
    """The density proportional to √det I(θ), where I is the Fisher information."""
    require_model(model)
    if reason := irregularity(model):
        raise NotRegular(
            f"Jeffreys' prior needs Fisher information, and this model has none: {reason}. "
            "Use capacity.reference_prior(model), which needs no regularity."
        )
    return _jeffreys(model)


@once_per_model
def _jeffreys(model: Model) -> Prior:
    return ScalarPrior.of(model.space, partial(log_root_det_fisher, model), "Jeffreys prior")
