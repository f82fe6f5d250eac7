"""What the calls that build priors require of a model."""

from channels.calculus import NotRegular, irregularity
from channels.model import Model


def require_model(model: object) -> None:
    """Refuse anything but a model with continuous parameters."""
    if not isinstance(model, Model):
        raise TypeError(
            f"model must be a model, such as channels.Bernoulli(), but is a {type(model).__name__}."
            " For a matrix, capacity.solve gives the prior."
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
    pass
