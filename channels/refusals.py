"""Why a model has no deterministic channel."""

from channels.space import Space


class InfiniteCapacity(ValueError):
    """The data can tell apart unboundedly many values in the range."""

    @classmethod
    def towards(cls, space: Space, end: float) -> "InfiniteCapacity":
        name = space.names[0]
        return cls(
            f"The capacity is infinite on {space}: as {name} goes to {end:g}, the data tell ever "
            f"more of its values apart. Give {name} a bound short of {end:g}. For a prior on the "
            "whole range, use capacity.reference_prior(model)."
        )


class NoRoute(ValueError):
    """No deterministic route is practical, for the reason given: only sampling is left."""


def too_large(what: str) -> ValueError:
    return ValueError(
        f"The channel is too large: {what}. Lower k or narrow the range; the limit of large k "
        "is capacity.reference_prior(model)."
    )
