"""What the built-in families share: parameters that are free or fixed."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np

from channels.arguments import number
from channels.arrays import Bools, Floats
from channels.families.law import EndLaw, Law
from channels.model import Model, Reduction
from channels.space import Space, read_range

# A number fixes a parameter, and a pair is its range.
Setting: TypeAlias = float | Sequence[float]


class Legal(NamedTuple):
    """The values that a parameter may take. An end that is not closed is only a range's limit."""

    low: float
    high: float
    closed: tuple[bool, bool] = (False, False)

    def check_range(self, name: str, pair: Any) -> None:
        low, high = read_range(name, pair)
        if low < self.low or high > self.high:
            raise ValueError(
                f"The range of {name}, ({low:g}, {high:g}), holds values that {name} cannot take. "
                f"Keep it within ({self.low:g}, {self.high:g})."
            )

    def check_value(self, name: str, given: Any) -> float:
        value = number(name, given)
        at_closed_end = value in np.compress(self.closed, (self.low, self.high))
        if not (self.low < value < self.high or at_closed_end):
            raise ValueError(
                f"{name} cannot be fixed at {value:g}. Give a number inside "
                f"({self.low:g}, {self.high:g})."
            )
        return value


REAL = Legal(-math.inf, math.inf)
POSITIVE = Legal(0, math.inf)
NONNEGATIVE = Legal(0, math.inf, (True, False))
PROBABILITY = Legal(0, 1, (True, True))


def uniforms(size: int, seed: int) -> Floats:
    """Random numbers strictly inside (0, 1), for an inverse CDF."""
    return np.maximum(np.random.default_rng(seed).random(size), 2.0**-54)


class Family(Model):
    """A standard model whose parameters, in the order of `legal`, are each free or fixed."""

    legal: ClassVar[Mapping[str, Legal]]

    def __init__(self, *constants: float, **settings: Setting) -> None:
        ranges = {
            name: value
            for name, value in settings.items()
            if np.iterable(value) and not isinstance(value, str)
        }
        for name, pair in ranges.items():
            self.legal[name].check_range(name, pair)
        self.constants = constants
        self.fixed = {
            name: self.legal[name].check_value(name, value)
            for name, value in settings.items()
            if name not in ranges
        }
        if not ranges:
            raise ValueError(
                f"{type(self).__name__} has no free parameter to put a prior on: numbers fix "
                f"{' and '.join(settings)}. Give a range as a pair (low, high)."
            )
        self.space = Space.of(ranges)

    def values(self, theta: Floats) -> list[Floats]:
        """Every parameter, free or fixed, as a column with one entry for each point."""
        free = dict(zip(self.space.names, theta.T[..., None], strict=True))
        return [
            free[name] if name in free else np.full((len(theta), 1), self.fixed[name])
            for name in self.legal
        ]

    def free(self, *scores: Floats) -> Floats:
        """From one score for each parameter, those of the free ones, along a last axis."""
        chosen = [s for name, s in zip(self.legal, scores, strict=True) if name not in self.fixed]
        return np.stack(np.broadcast_arrays(*chosen), axis=-1)

    def law(self, k: int, origin: float) -> Law | EndLaw | None:
        """For one free parameter, the law of a sufficient statistic of k observations, if known.

        Coordinates count from θ = `origin`, so that a narrow range far from zero keeps its digits.
        """
        return None

    def admits(self, x: Floats) -> Bools:
        """Which outcomes are of the right kind. `log_prob` interpolates between counts."""
        return np.isfinite(x)

    def reduction(self) -> Reduction:
        return Reduction(self, np.asarray)

    def __repr__(self) -> str:
        ends = zip(self.space.names, self.space.lower, self.space.upper, strict=True)
        shown = {name: f"({low:.15g}, {high:.15g})" for name, low, high in ends}
        shown |= {name: f"{value:.15g}" for name, value in self.fixed.items()}
        constants = [f"{value:.15g}" for value in self.constants]
        settings = [f"{name}={shown[name]}" for name in self.legal]
        return f"{type(self).__name__}({', '.join(constants + settings)})"
