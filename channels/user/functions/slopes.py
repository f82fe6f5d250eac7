"""Derivatives of JAX functions, which keep their digits where the values level off.

JAX takes the slope of the logistic function s as s(1 − s), and those of tanh and expm1 likewise
from their values. Asked for its highest accuracy, it uses forms that do not cancel.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
from jax.extend import core

from channels.user.functions.calling import attempt

LEVELLING = ("logistic", "tanh", "expm1")


def jacobian(function: Callable[..., Any], point: Any, *others: Any, reverse: bool = False) -> Any:
    """The derivatives of an array in a vector, under a trace; NaN if JAX has none.

    Some functions can be differentiated in one direction only, as solvers of ODEs in reverse.
    """
    program = _accurate(jax.make_jaxpr(function)(point, *others))

    def exact(at: Any) -> Any:
        return core.jaxpr_as_fun(program)(at, *others)[0]

    for mode in (jax.jacrev, jax.jacfwd) if reverse else (jax.jacfwd, jax.jacrev):
        if (found := attempt(partial(mode(exact), point))) is not None:
            return found
    return exact(point)[..., None] * point * np.nan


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
