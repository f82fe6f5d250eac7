"""Jeffreys' prior."""

from functools import partial

from capacity.priors.checks import require_continuous, require_identifiable, require_regular
from capacity.priors.effort import QUADRATURE, fisher_cost
from capacity.priors.joint.prior import JointPrior
from capacity.priors.prior import Prior
from capacity.priors.scalar import ScalarPrior
from capacity.priors.units import natural_axes
from channels.calculus import log_root_det_fisher, log_root_det_fisher_and_gradient
from channels.calculus.probes import once_per_model, probes
from channels.model import Model

TITLE = "Jeffreys prior"


def jeffreys_prior(model: Model) -> Prior:
    """The density proportional to √det I(θ), where I is the Fisher information.

    For one parameter it is interpolated over the whole range, to about 1e-12 in its log. For
    several it is computed afresh at each point, with no grid. It refuses a model that is not
    regular, or whose parameters are not identifiable.

    >>> from channels import Poisson
    >>> round(float(jeffreys_prior(Poisson(rate=(1, 9))).ppf(0.5)), 9)
    4.0
    """
    require_continuous(model)
    require_regular(model, "Jeffreys' prior")
    return _jeffreys(model)


@once_per_model
def _jeffreys(model: Model) -> Prior:
    log_density, lines = partial(log_root_det_fisher, model), natural_axes(model)
    if model.space.dimension == 1:
        return ScalarPrior.of(
            model.space, log_density, TITLE, axis=lines[0], slow=fisher_cost(model) >= QUADRATURE
        )
    require_identifiable(model)
    is_quick = model.volume_and_gradient(probes(model.space, 1)) is not None
    gradient = partial(log_root_det_fisher_and_gradient, model) if is_quick else None
    return JointPrior.of(model.space, log_density, TITLE, gradient, model, lines)
