"""A user's function, rebuilt around other objects than those that it closes over.

JAX remembers each NumPy array at the precision at which it first met it. An array that a float32
program has traced comes back rounded inside a float64 trace, or breaks it, and the reverse breaks
the user's program. So the functions that we call hold float64 copies of their arrays, which also
keeps a model from changing when the user's arrays do.
"""

import copy
import functools
import types
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

# How many functions and containers deep the search goes.
DEPTH = 8
# Longer containers hold data, not arrays.
LONGEST = 1000
LIBRARIES = frozenset(
    {
        "builtins",
        "capacity",
        "channels",
        "functools",
        "jax",
        "jaxlib",
        "numpy",
        "numpyro",
        "pandas",
        "scipy",
    }
)


def own_array(value: Any) -> Any:
    """A float64 copy of an array of floats, and a plain copy of any other array."""
    if isinstance(value, jax.Array) and not isinstance(value, jax.core.Tracer):
        if value.dtype == np.float32:
            with jax.enable_x64(True):
                return jax.device_put(np.array(value, dtype=np.float64))
    elif type(value) is np.ndarray or isinstance(value, np.float32):
        return value.astype(np.float64) if value.dtype.kind == "f" else value.copy()
    return value


def rebuilt(value: Any, replace: Callable[[Any], Any] = own_array, depth: int = DEPTH) -> Any:
    """`value` with `replace` applied to all that it refers to. What is unaffected is not copied."""

    def inner(item: Any) -> Any:
        return rebuilt(item, replace, depth - 1)

    if (replaced := replace(value)) is not value or depth == 0:
        return replaced
    if type(value) in (list, tuple, dict) and len(value) <= LONGEST:
        old = list(value.values() if isinstance(value, dict) else value)
        new = [inner(item) for item in old]
        if all(a is b for a, b in zip(old, new, strict=True)):
            return value
        return dict(zip(value, new, strict=True)) if isinstance(value, dict) else type(value)(new)
    if isinstance(value, functools.partial):
        return functools.partial(inner(value.func), *inner(value.args), **inner(value.keywords))
    if isinstance(value, types.MethodType):
        return types.MethodType(inner(value.__func__), inner(value.__self__))
    if isinstance(value, jax.stages.Wrapped) and hasattr(value, "__wrapped__"):
        # A jitted function would keep our traces, and with them its arrays, in its cache.
        plain = inner(value.__wrapped__)
        return value if plain is value.__wrapped__ else plain
    if isinstance(value, types.FunctionType):
        return value if _from_library(value) else _function(value, inner)
    if not isinstance(value, type | types.ModuleType) and not _from_library(type(value)):
        state = getattr(value, "__dict__", None)
        if state is not None and (changed := inner(state)) is not state:
            value = copy.copy(value)
            vars(value).update(changed)
    return value


def names_used(code: types.CodeType) -> set[str]:
    """The global names and attributes that some code, or code defined in it, mentions."""
    nested = (names_used(item) for item in code.co_consts if isinstance(item, types.CodeType))
    return set(code.co_names).union(*nested)


def _from_library(value: Any) -> bool:
    """Our own local functions are not: they close over the user's."""
    library = (value.__module__ or "").partition(".")[0]
    return library in LIBRARIES and not (library == "channels" and "<locals>" in value.__qualname__)


def _function(old: types.FunctionType, inner: Callable[[Any], Any]) -> types.FunctionType:
    used = {name: old.__globals__[name] for name in names_used(old.__code__) & set(old.__globals__)}
    changed = {name: new for name, item in used.items() if (new := inner(item)) is not item}
    cells = tuple(_cell(cell, inner) for cell in old.__closure__ or ())
    defaults, keywords = inner(old.__defaults__), inner(old.__kwdefaults__)
    same_cells = all(a is b for a, b in zip(cells, old.__closure__ or (), strict=True))
    if (
        not changed
        and same_cells
        and defaults is old.__defaults__
        and keywords is old.__kwdefaults__
    ):
        return old
    namespace = old.__globals__ | changed if changed else old.__globals__
    new = types.FunctionType(old.__code__, namespace, old.__name__, defaults, cells)
    new.__kwdefaults__ = keywords
    vars(new).update(vars(old))
    return new


def _cell(cell: types.CellType, inner: Callable[[Any], Any]) -> types.CellType:
    try:
        contents = cell.cell_contents
    except ValueError:  # a variable that is not yet assigned
        return cell
    return cell if (new := inner(contents)) is contents else types.CellType(new)
