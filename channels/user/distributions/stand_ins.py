"""Stand-ins for parts of SciPy, which `closures.rebuilt` puts into a copy of a user's function.

Freezing a distribution takes SciPy 0.3 ms, mostly for a docstring, and only its arguments are
wanted. A probability from `expit` or `ndtr` rounds to 1 long before its log odds lose a digit.
"""

import types
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy

MODULES = ("scipy", "scipy.special", "scipy.stats")


def is_standard(family: Any) -> bool:
    """Whether this is one of scipy.stats' own families, which only numbers parameterize."""
    if not isinstance(family, scipy.stats.rv_continuous | scipy.stats.rv_discrete):
        return False
    name = vars(family)["name"]
    return type(getattr(scipy.stats, name, None)) is type(family) and name != "poisson_binom"


class Unfrozen:
    """What freezing a family would give."""

    def __init__(self, dist: Any, args: tuple[Any, ...], kwds: dict[str, Any]) -> None:
        self.dist, self.args, self.kwds = dist, args, kwds

    def __getattr__(self, name: str) -> Any:
        if name in ("logpdf", "logpmf", "support") and hasattr(self.dist, name):
            return lambda *x: getattr(self.dist, name)(*x, *self.args, **self.kwds)
        if name in ("batch_shape", "components"):
            raise AttributeError(name)
        return getattr(self.dist(*self.args, **self.kwds), name)


class UnfrozenMultinomial(NamedTuple):
    """SciPy's own would warn of the sums when it is tried on many points at once."""

    n: Any
    p: Any


class Chance(np.ndarray):
    """Probabilities that know their log odds. What is computed from them does not."""

    origin: tuple[Any, Any] | None = None

    @classmethod
    def of(cls, probabilities: Any, logits: Any) -> "Chance":
        chance = np.array(probabilities).view(cls)
        chance.origin = probabilities, logits
        return chance


def logits_of(p: Any) -> Any:
    """The log odds of probabilities that are still as a link function gave them; else None."""
    origin = p.origin if isinstance(p, Chance) else None
    return origin[1] if origin and np.array_equal(p, origin[0], equal_nan=True) else None


def expit(z: Any) -> Chance:
    return Chance.of(scipy.special.expit(z), np.array(z))


def ndtr(x: Any, loc: Any = 0, scale: Any = 1) -> Chance:
    z = np.where(np.greater(scale, 0), np.subtract(x, loc) / scale, np.nan)
    tail = scipy.special.log_ndtr(-np.abs(z))
    return Chance.of(scipy.special.ndtr(z), np.sign(z) * (np.log1p(-np.exp(tail)) - tail))


class StandIn:
    """One of `MODULES` or a family, whose attributes are replaced in turn."""

    def __init__(self, original: Any, replace: Callable[[Any], Any]) -> None:
        self.original, self.replace = original, replace

    def __getattr__(self, name: str) -> Any:
        return self.replace(getattr(self.original, name))

    def __call__(self, *args: Any, **kwds: Any) -> Unfrozen:
        return Unfrozen(self.original, args, kwds)


def unfrozen(value: Any, replace: Callable[[Any], Any] | None = None) -> Any:
    """The replacement under which calling a family freezes nothing."""
    if isinstance(value, types.ModuleType):
        return StandIn(value, replace or unfrozen) if value.__name__ in MODULES else value
    if not type(value).__module__.startswith("scipy.stats"):
        return value
    if value is scipy.stats.multinomial:
        return UnfrozenMultinomial
    return StandIn(value, replace or unfrozen) if is_standard(value) else value


def with_logits(value: Any) -> Any:
    """The same, with link functions that keep their log odds."""
    if value is scipy.special.expit:
        return expit
    normal = isinstance(value, types.MethodType) and value == scipy.stats.norm.cdf
    return ndtr if normal or value is scipy.special.ndtr else unfrozen(value, with_logits)
