"""What the calls that build priors require of a model."""

from capacity.priors.coordinates import Frame
from capacity.priors.units import natural_axes
from channels.calculus import NotIdentifiable, NotRegular, irregularity, unidentified
from channels.calculus.identifiability import PROBES, flat_directions
from channels.model import Model, require_model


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


def require_identifiable(model: Model) -> None:
    points = Frame.of(model.space, natural_axes(model)).box.probes(PROBES)
    # The usual probes may lie far from the model's scale, where it has levelled off.
    if (reason := unidentified(model)) and (
        model.space.simplex or flat_directions(model, points).any(axis=1).all()
    ):
        raise NotIdentifiable(
            f"The Fisher information of {model!r} is singular, so it gives no prior: {reason}. "
            "Fix a parameter, or reparameterize in what the data can tell."
        )
