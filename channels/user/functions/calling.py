"""Calling a user's function: by position, in float64, and on trial in ways that may fail."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from channels.arrays import Floats
from channels.calculus.probes import probes
from channels.space import Space

# Points on which two ways must agree: a prime, so that no array of the user's has this length.
TRIAL_POINTS = 23
# Vector and scalar routines of one library differ in their last digits.
SAME = 1e-11
# What plain Python raises where NumPy would give NaN.
UNDEFINED = (ArithmeticError, ValueError)


@contextmanager
def user_code() -> Iterator[None]:
    with jax.enable_x64(True), np.errstate(all="ignore"):
        yield


def by_position(
    function: Any, space: Space, label: str, leading: int = 0, *, as_vector: bool = False
) -> Callable[..., Any]:
    """The function as one of `leading` arguments and then the parameters in their order."""
    if not callable(function):
        raise TypeError(
            f"{label} must be a function of {', '.join(space.names)}, such as a lambda, but is "
            f"{function!r}."
        )
    try:
        signature = inspect.signature(function)
    except ValueError:  # written in C
        return function
    try:
        signature.bind(*[0] * leading, **dict.fromkeys(space.names, 0))
    except TypeError as error:
        kinds = [parameter.kind for parameter in signature.parameters.values()]
        nameless = inspect.Parameter.POSITIONAL_ONLY in kinds[leading:]
        nameless |= inspect.Parameter.VAR_POSITIONAL in kinds
        if nameless or (as_vector and len(kinds) == space.dimension):
            return function
        if as_vector:
            return lambda *values: function(tracing_namespace(values[0]).stack(values))
        wanted = ", ".join(["x"] * leading + list(space.names))
        raise TypeError(
            f"{label} takes {signature}, but the ranges ask for a function of ({wanted}): {error}. "
            "Give the arguments and the ranges the same names."
        ) from None
    first = list(signature.parameters.values())[leading : leading + space.dimension]
    if tuple(each.name for each in first if each.kind is each.POSITIONAL_OR_KEYWORD) == space.names:
        return function
    return lambda *values: function(
        *values[:leading], **dict(zip(space.names, values[leading:], strict=True))
    )


def tracing_namespace(*values: Any) -> Any:
    """jax.numpy while JAX is tracing, and otherwise NumPy."""
    return jnp if any(isinstance(value, jax.core.Tracer) for value in values) else np


def attempt(way: Callable[[], Any]) -> Any:
    """The result of a call that the user's function may not support, or None if it does not."""
    try:
        with user_code():
            return way()
    except Exception:
        return None


def same(values: Any, reference: Floats) -> bool:
    """Whether a way gives what single calls give, wherever they give a number."""
    if values is None or values.shape != reference.shape or values.dtype != reference.dtype:
        return False
    size = np.nan_to_num(np.abs(reference), posinf=0)
    with np.errstate(all="ignore"):
        close = np.abs(values - reference) <= SAME * (size + SAME * size.max(axis=0))
    return bool((close | (values == reference) | np.isnan(reference)).all())


def trial_points(space: Space) -> Floats:
    """Probes, and the round values at which formulas tend to have a special case."""
    points = probes(space, TRIAL_POINTS)
    for row, special in enumerate(np.broadcast_arrays(space.lower, space.upper, 0, 1), start=1):
        usable = np.isfinite(special) & (space.lower <= special) & (special <= space.upper)
        points[-row] = np.where(usable & (not space.simplex), special, points[-row])
    return points


def uses_jax(call: Callable[[], Any]) -> bool:
    """Whether a call on plain numbers does any of its work in JAX."""
    traced = attempt(lambda: jax.make_jaxpr(lambda: (call(), None)[1])())
    return traced is None or bool(traced.eqns)
