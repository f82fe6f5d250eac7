"""A model in new coordinates."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from channels.arrays import Floats
from channels.model import Model, Reduction, require_model
from channels.space import Space, by_name
from channels.user.functions.vector import VectorFunction
from channels.user.kinds.composition import Arguments, Composed
from channels.user.kinds.recipes import constructor


class Reparameterized(Composed):
    """`base` in new coordinates."""

    @property
    def base(self) -> Model:
        return self.inner

    def to_old(self, theta: Floats) -> Floats:
        """The old coordinates (n, d′) of new points (n, d)."""
        return self.arguments(theta)

    def components(self) -> list[Model] | None:
        parts = self.inner.components()
        return None if parts is None else [Composed(part, self.arguments) for part in parts]

    def recognize(self) -> Reduction | None:
        if (old := self.inner.reduction()) is None:
            return None
        return old._replace(to_family=lambda theta: old.to_family(self.to_old(theta)))


def in_order(names: Sequence[str], result: Any) -> Any:
    """Old parameters that came by name, as a list."""
    if not isinstance(result, Mapping):
        return by_name(names, result)
    if set(result) != set(names):
        raise TypeError(
            f"to_old returns {', '.join(map(str, result))}, but the model's parameters are "
            f"{', '.join(names)}."
        )
    return [result[name] for name in names]


@constructor
def reparameterize(model: Model, to_old: Callable[..., Any], ranges: Mapping[str, Any]) -> Model:
    """The model p(x | to_old(φ)), in new parameters φ with the given ranges.

    `to_old` takes the new parameters by name. It returns the old ones as a dict, or in their order,
    and must stay within their ranges.

    >>> reparameterize(Exponential(rate=(0.5, 8)), lambda tau: 1 / tau, {"tau": (0.125, 2)})
    reparameterize(Exponential(rate=(0.5, 8)), tau in [0.125, 2])
    """
    old = require_model(model).space
    if model.finite_inputs is not None:
        raise ValueError(f"{model!r} has only row numbers as parameters. Reorder its rows instead.")
    function = VectorFunction(to_old, Space.of(ranges), "to_old", partial(in_order, old.names))
    if function.size != old.dimension:
        raise ValueError(
            f"to_old returns {function.size} values, but the model has {old.dimension} parameters: "
            f"{', '.join(old.names)}."
        )
    return Reparameterized(model, Arguments(function, old, np.arange(old.dimension)[None]))
