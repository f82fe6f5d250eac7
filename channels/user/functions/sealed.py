"""Numbers that can be computed with, but not read as floats.

NumPy only warns when it casts a complex number to a float, and a warning cannot be caught without
changing the filters of every thread. So a function is given complex numbers only after it has run
on sealed ones, for which such a cast is an error.
"""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np


def sealed(value: Any) -> Any:
    """The value, sealed if it consists of floats."""
    floats = isinstance(value, np.ndarray | np.generic) and value.dtype.kind == "f"
    return Sealed(value) if floats else value


def through(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """A call on the numbers inside any seals, whose result is sealed again."""
    if options.get("dtype") is not None:
        raise TypeError("a sealed number keeps its type")
    arguments, options = jax.tree.map(
        lambda each: each.value if isinstance(each, Sealed) else each, (arguments, options)
    )
    return jax.tree.map(sealed, function(*arguments, **options))


class Sealed(np.lib.mixins.NDArrayOperatorsMixin):
    """An array or a number, for NumPy's operators, functions and methods."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        entries = np.fromiter(map(Sealed, np.ravel(self.value)), object)
        return entries.reshape(np.shape(self.value)).astype(dtype or object)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        options.pop("out", None)
        return through(getattr(ufunc, method), *inputs, **options)

    def __array_function__(self, function: Any, _: Any, arguments: Any, options: Any) -> Any:
        # These write their argument into an array of floats.
        if function in (np.copyto, np.full_like, np.insert, np.place, np.put, np.fill_diagonal):
            return NotImplemented
        return through(function, *arguments, **options)

    def __getattr__(self, name: str) -> Any:
        # In an array of objects, NumPy computes exp(x) as x.exp().
        if isinstance(ufunc := getattr(np, name, None), np.ufunc):
            return lambda *others: ufunc(self, *others)
        if name.startswith("_") or name in ("astype", "item", "tolist"):
            raise AttributeError(name)
        found = getattr(self.value, name)
        return (lambda *a, **k: through(found, *a, **k)) if callable(found) else sealed(found)

    def __bool__(self) -> bool:
        return bool(self.value)

    def __len__(self) -> int:
        return len(self.value)

    def __getitem__(self, index: Any) -> Any:
        return sealed(self.value[index])

    def __setitem__(self, index: Any, value: Any) -> None:
        through(self.value.__setitem__, index, value)
