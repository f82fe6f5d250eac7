"""What a Fisher matrix costs, by the model's structure, so that no clock decides a result."""

import numpy as np

from channels.calculus.probes import once_per_model, probes
from channels.families.family import Family
from channels.model import Model
from channels.user import MeanModel, Reparameterized
from channels.user.distributions.scipy_law import Standardized
from channels.user.kinds.composition import Composed

# A matrix that is an integral over the outcome costs about this many that are short sums.
QUADRATURE = 64
# One of a function that must be called point by point costs about this many.
SINGLY = 16
# A short sum has up to this many scores.
SHORT = 1024


@once_per_model
@np.errstate(all="ignore")
def fisher_cost(model: Model) -> int:
    """Roughly the cost of one Fisher matrix, in units of a short sum's."""
    if _integrates(model):
        return QUADRATURE
    terms = 1 + model.weighted_scores(probes(model.space, 1)).scores.size // SHORT
    return max(terms, SINGLY if _is_called_singly(model) else 1)


def _is_called_singly(model: Model) -> bool:
    if not isinstance(model, Composed):
        return False
    return not model.arguments.function.vectorized or _is_called_singly(model.inner)


def _integrates(model: Model) -> bool:
    if isinstance(model, Reparameterized):
        return _integrates(model.base)
    if isinstance(model, Family | MeanModel) or model.reduction():
        return False
    if parts := model.components():
        return _integrates(parts[0]) or _integrates(parts[-1])
    if isinstance(model, Composed) and isinstance(model.inner, Standardized):
        # One quadrature serves every location and scale.
        names = np.array(model.inner.space.names)[model.arguments.varies.any(axis=0)]
        return not set(names) <= {"loc", "scale"} and model.finite_outcomes() is None
    return not model.event_shape and model.finite_outcomes() is None
