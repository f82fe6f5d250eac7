"""What the calls that build priors require of a model."""

import numpy as np

from capacity.priors.coordinates import Frame
from capacity.priors.units import natural_axes
from channels.calculus import NotIdentifiable, NotRegular, irregularity, unidentified
from channels.calculus.identifiability import PROBES, flat_directions
from channels.model import Model, require_model

# A wide range about zero is also probed this much nearer to zero.
SHRINKING = 1e-3


def require_continuous(model: Model) -> None:
    """Refuse anything but a model with continuous parameters."""
    if require_model(model).finite_inputs is not None:
        raise ValueError(
            "This model's parameter takes finitely many values, so no prior on it has a density. "
            "Use capacity.solve(model, k); as k grows its weights become equal on distinct rows."
        )


def require_one_parameter(model: Model, call: str) -> None:
    if model.space.dimension > 1:
        raise ValueError(
            f"{call} is for one parameter, and this model has {model.space.dimension} "
            f"({', '.join(model.space.names)}). Fix the others, or marginalize them."
        )


def require_regular(model: Model, what: str) -> None:
    if reason := irregularity(model):
        remedy = "Use capacity.reference_prior(model), which needs no regularity."
        if model.space.dimension > 1:
            remedy = "With one free parameter, capacity.reference_prior needs no regularity."
        raise NotRegular(
            f"{what} needs Fisher information, and this model has none: {reason}. {remedy}"
        )


@np.errstate(all="ignore")
def require_identifiable(model: Model) -> None:
    if not (reason := unidentified(model)):
        return
    # The usual probes may lie where the model has levelled off: far from its scale, or from zero.
    space = model.space
    points = Frame.of(space, natural_axes(model)).box.probes(PROBES)
    shrunk = np.where((space.lower < 0) & (space.upper > 0), SHRINKING, 1) * points
    flat = (flat_directions(model, some).any(axis=1).mean() for some in (points, shrunk))
    # Rounding may hide a flat direction at a point or two, but not at most of them.
    if space.simplex or all(share > 0.5 for share in flat):
        raise NotIdentifiable(
            f"The Fisher information of {model!r} is singular, so it gives no prior: {reason}. "
            "Fix a parameter, reparameterize in what the data can tell, or narrow the ranges to "
            "where the law changes."
        )
