"""What every prior with a density offers."""

import html
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from channels.arrays import Floats
from channels.space import Space

# A repr names no more parameters than this.
MOST_SHOWN = 6


@dataclass(frozen=True, eq=False, repr=False)
class Prior(ABC):
    """A density over a model's parameters, normalized where that is possible.

    `proper` is true, false, or None where the numbers cannot tell. `error` estimates the error
    that the method leaves in the log density, where the prior has its mass. `notes` say what else
    a reader of the result should know.
    """

    space: Space
    title: str
    notes: tuple[str, ...]

    @property
    @abstractmethod
    def proper(self) -> bool | None:
        """Whether the density has a finite integral."""

    @property
    def normalized(self) -> bool:
        """Whether `logpdf` integrates to one. In many dimensions a proper prior's may not."""
        return bool(self.proper)

    @property
    @abstractmethod
    def log_normalizer(self) -> float:
        """The log of the unnormalized density's integral: inf if improper, NaN if unknown."""

    @property
    @abstractmethod
    def error(self) -> float:
        """The estimated error of the log density."""

    @abstractmethod
    def log_density(self, points: Floats) -> Floats:
        """`logpdf` for float64 points (n, d)."""

    @abstractmethod
    def log_density_and_gradient(self, points: Floats) -> tuple[Floats, Floats]:
        """`log_density`, and its gradient (n, d), which is zero outside the range."""

    @abstractmethod
    def sample(self, n: int, seed: Any = 0) -> Floats:
        """n independent draws: (n,) for one parameter, and otherwise (n, d)."""

    @abstractmethod
    def _traced(self, theta: jax.Array) -> jax.Array:
        """`logpdf` as JAX operations, in theta's precision."""

    def logpdf(self, theta: ArrayLike) -> Any:
        """The log density, −∞ outside the range; unnormalized unless the prior is proper.

        JAX input gives JAX output of the same precision, under `jit`, `grad` and `vmap` too.
        Anything else gives NumPy float64. Several parameters lie along the last axis.
        """
        leaves = jax.tree.leaves(theta) if isinstance(theta, list | tuple) else [theta]
        if any(isinstance(leaf, jax.Array) for leaf in leaves):
            array = jnp.asarray(theta)
            self._require_shape(array.shape)
            return self._traced(array.astype(jnp.result_type(array, 1.0, jnp.float32)))
        points = as_floats("theta", theta)
        self._require_shape(points.shape)
        shape = points.shape if self.space.dimension == 1 else points.shape[:-1]
        points = points.reshape(-1, self.space.dimension)
        values = self.log_density(points)
        if (lost := np.isnan(values) & ~np.isnan(points).any(axis=1)).any():
            raise ValueError(
                f"The density cannot be computed at {self.space.describe(points[lost][0])}: the "
                "model has lost its digits there. Keep to less extreme values, or "
                "write the model with log probabilities."
            )
        return values.reshape(shape)[()]

    def pdf(self, theta: ArrayLike) -> Any:
        """The exponential of `logpdf`."""
        logs = self.logpdf(theta)
        with np.errstate(over="ignore", under="ignore"):
            return jnp.exp(logs) if isinstance(logs, jax.Array) else np.exp(logs)

    def cdf(self, theta: ArrayLike) -> Any:
        """P(θ ≤ theta), for one parameter."""
        raise self._needs_one_parameter("cdf")

    def ppf(self, q: ArrayLike) -> Any:
        """The quantiles, for one parameter."""
        raise self._needs_one_parameter("ppf")

    def to_scipy(self) -> Any:
        """This prior as a SciPy distribution."""
        from capacity import adapters

        return adapters.to_scipy(self)

    def to_numpyro(self) -> Any:
        """This prior as a NumPyro distribution, with its support."""
        from capacity import adapters

        return adapters.to_numpyro(self)

    def to_pymc(self, name: str, **options: Any) -> Any:
        """This prior as a variable of the PyMC model being built. It takes `shape` and `dims`."""
        from capacity import adapters

        return adapters.to_pymc(self, name, **options)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_compiled"}

    def _require_shape(self, shape: tuple[int, ...]) -> None:
        if self.space.dimension > 1 and shape[-1:] != (self.space.dimension,):
            raise ValueError(
                f"theta has shape {shape}, but its last axis must hold the "
                f"{self.space.dimension} parameters {', '.join(self.space.names)}."
            )

    def _require_proper(self, call: str) -> None:
        if not self.proper:
            state = "may be improper" if self.proper is None else "is improper"
            raise ValueError(
                f"{call} needs a proper prior, and this one {state} on {_briefly(self.space)}. "
                f"{' '.join(self.notes)} Narrow the range, or use logpdf, which needs no integral."
            )

    def _needs_one_parameter(self, call: str) -> ValueError:
        return ValueError(
            f"{call} is for one parameter, and this prior has {self.space.dimension} "
            f"({', '.join(self.space.names)}). Take it from sample(n) instead."
        )

    def _summary(self) -> list[str]:
        """The lines of the repr, below its heading."""
        states = {True: "proper", False: "improper", None: "not known to be proper"}
        return [states[self.proper] + ("" if self.proper else ": logpdf is unnormalized")]

    def __repr__(self) -> str:
        lines = [f"{self.title} on {_briefly(self.space)}", *self._summary(), *self.notes]
        return "\n  ".join(lines)

    def _repr_html_(self) -> str:
        heading, *lines = html.escape(repr(self)).split("\n  ")
        return f"<div><strong>{heading}</strong><br>{'<br>'.join(lines)}</div>"


def _briefly(space: Space) -> str:
    """The ranges, or for many parameters the first few and the last."""
    if space.dimension <= MOST_SHOWN:
        return str(space)
    first, last = (
        Space(space.names[part], space.lower[part], space.upper[part], simplex)
        for part, simplex in ((slice(3), False), (slice(-1, None), space.simplex))
    )
    return f"{first}, …, {last} ({space.dimension} parameters)"


def as_floats(name: str, value: Any) -> Floats:
    """A caller's real numbers as a float64 array."""
    try:
        array = np.asarray(value)
        if value is None or array.dtype.kind in "cSU":
            raise TypeError
        return array.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must be a number or an array, but is {value!r}.") from error
