"""JAX functions whose derivatives keep their digits where the values level off.

JAX takes the slope of the logistic function s as s(1 − s), and those of tanh and expm1 likewise
from their values. Asked for its highest accuracy, it uses forms that do not cancel.
"""

from collections.abc import Callable
from typing import Any

import jax
from jax.extend import core

LEVELLING = ("logistic", "tanh", "expm1")


def with_exact_slopes(function: Callable[..., Any]) -> Callable[..., Any]:
    """The same function of arrays, with one array as its result, for JAX to differentiate."""

    def exact(*arguments: Any) -> Any:
        program = _accurate(jax.make_jaxpr(function)(*arguments))
        return core.jaxpr_as_fun(program)(*arguments)[0]

    return exact


def _accurate(part: Any) -> Any:
    """A traced program, or a parameter of one of its operations, which may hold further ones."""
    if type(part) is tuple:
        return tuple(map(_accurate, part))
    if isinstance(part, core.Jaxpr):
        return part.replace(eqns=[each.replace(params=_parameters(each)) for each in part.eqns])
    if isinstance(part, core.ClosedJaxpr):
        return part.replace(jaxpr=_accurate(part.jaxpr))
    return part


def _parameters(operation: Any) -> dict[str, Any]:
    if operation.primitive.name in LEVELLING:
        return {"accuracy": jax.lax.AccuracyMode.HIGHEST}
    return {name: _accurate(value) for name, value in operation.params.items()}
