"""The set of parameter values of a model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from channels.arguments import number
from channels.arrays import EPSILON, Bools, Floats, frozen


def read_range(name: str, pair: Any) -> tuple[float, float]:
    """The two ends of one parameter's range."""
    if isinstance(pair, str | set | dict) or not np.iterable(pair) or len(ends := list(pair)) != 2:
        raise TypeError(f"The range of {name} must be a pair (low, high), but is {pair!r}.")
    low, high = (number(f"An end of the range of {name}", end) for end in ends)
    if low > high:
        raise ValueError(
            f"The range of {name}, ({low:g}, {high:g}), is reversed. Write ({high:g}, {low:g})."
        )
    if low == high:
        raise ValueError(
            f"The range of {name}, ({low:g}, {high:g}), is a single point. "
            "Widen it, or fix the parameter at that number."
        )
    return low, high


def by_name(names: Sequence[str], values: Any) -> Any:
    """A dict, Series or DataFrame labelled with these names, as an array in their order."""
    if hasattr(values, "keys") and set(values.keys()) == set(names):
        return np.stack(np.broadcast_arrays(*(values[name] for name in names)), axis=-1)
    return values


@dataclass(frozen=True, eq=False)
class Space:
    """A box of named parameters, ends included; if `simplex`, its part where they sum to ≤ 1."""

    names: tuple[str, ...]
    lower: Floats
    upper: Floats
    simplex: bool = False

    @classmethod
    def of(cls, ranges: Mapping[str, Any], *, simplex: bool = False) -> Self:
        """The space that a dict from names to (low, high) pairs declares."""
        if not isinstance(ranges, Mapping) or not ranges:
            raise TypeError(
                "ranges must be a dict from each parameter's name to its range, such as "
                f"{{'rate': (0, 20)}}, but is {ranges!r}."
            )
        lower, upper = zip(*(read_range(name, pair) for name, pair in ranges.items()), strict=True)
        return cls(tuple(ranges), frozen(lower), frozen(upper), simplex)

    @property
    def dimension(self) -> int:
        return len(self.names)

    def contains(self, points: Floats) -> Bools:
        """Which of the points, of shape (n, d), lie in the space."""
        inside = np.asarray(((points >= self.lower) & (points <= self.upper)).all(axis=-1))
        if self.simplex:
            return inside & (points.sum(axis=-1) <= 1 + self.dimension * EPSILON)
        return inside

    def points(self, theta: ArrayLike) -> tuple[Floats, tuple[int, ...]]:
        """A caller's θ as checked points of shape (n, d), and the shape that an answer takes."""
        try:
            named = by_name(self.names, theta)
            if np.iscomplexobj(named):
                raise TypeError("it is complex")
            array = np.asarray(named, dtype=np.float64)
        except (TypeError, ValueError) as error:
            raise TypeError(
                f"theta must be a real number, an array, or a dict of {', '.join(self.names)}, "
                f"but is {theta!r}."
            ) from error
        if self.dimension == 1 and named is theta:
            array = array[..., None]
        if array.shape[-1:] != (self.dimension,):
            raise ValueError(
                f"theta has shape {array.shape}, but its last axis must hold the "
                f"{self.dimension} parameters {', '.join(self.names)}."
            )
        points = array.reshape(-1, self.dimension)
        # A float32 program cannot write most ends exactly; its nearest number means the end.
        if getattr(theta, "dtype", None) == np.float32:
            with np.errstate(over="ignore"):
                for end in (self.lower, self.upper):
                    points = np.where(points == end.astype(np.float32), end, points)
        outside = ~self.contains(points)
        if outside.any():
            raise ValueError(
                f"theta ({self.describe(points[outside][0])}) is outside the model's range, "
                f"{self}. Choose a point inside, or widen the range."
            )
        return points, array.shape[:-1]

    def describe(self, point: ArrayLike) -> str:
        """One point, for a message."""
        values = np.ravel(point)
        return ", ".join(f"{n}={v:.10g}" for n, v in zip(self.names, values, strict=True))

    def __str__(self) -> str:
        ends = zip(self.names, self.lower, self.upper, strict=True)
        box = ", ".join(f"{name} in [{low:.15g}, {high:.15g}]" for name, low, high in ends)
        return box + (", summing to at most 1" if self.simplex else "")
