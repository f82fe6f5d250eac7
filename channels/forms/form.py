"""What a solver may ask of a finite channel, and the arithmetic that all forms share."""

from collections.abc import Callable
from typing import Any, Protocol, TypeAlias, runtime_checkable

import jax
import jax.numpy as jnp
import numpy as np

from channels.arrays import Floats

# A NumPy array, or a JAX array or tracer: code written against `namespace` takes either.
Array: TypeAlias = Any
Solver: TypeAlias = Callable[[Array], Array]

# The least normal float64. Below it a probability has lost its digits, and XLA flushes it to zero.
TINY = float(np.finfo(np.float64).tiny)
# Stands in for −log 0, so that a product with the matrix meets no 0·∞. Any real mass times this is
# past FINITE, while mass so small that its share of a mixture underflows adds nothing.
STARVED = 1e250
# No divergence from a mixture of normal floats exceeds −log TINY, which is 708.
FINITE = 1e3
# Axes are padded to a power of two, at least this one; a compilation costs more than the padding.
LEAST_BUCKET = 32
# Past this length the padding costs more, and four buckets share each octave.
FINE_BUCKETS = 1024


@runtime_checkable
class Form(Protocol):
    """A channel W with one row per input and one column per outcome. Rows sum to one."""

    @property
    def shape(self) -> tuple[int, int]: ...

    def mix(self, weights: Array) -> Array:
        """The law of the outcome, q = pW."""

    def divergence(self, mixture: Array) -> Array:
        """D_i = Σ_j W_ij log(W_ij / q_j) for every row; +∞ where q_j = 0 under a row's mass."""

    def newton(self, mixture: Array, diagonal: Array) -> Solver:
        """The map from b to x in (W diag(1/q) Wᵀ + diag(diagonal)) x = b; NaN if that is singular."""

    def toarray(self) -> Floats:
        """The matrix itself."""


def namespace(array: Array) -> Any:
    """The library that computes with this array."""
    return np if type(array) is np.ndarray or not isinstance(array, jax.Array) else jnp


def entropies(rows: Array) -> Array:
    """The entropy of each row."""
    xp = namespace(rows)
    return -xp.vecdot(rows, xp.log(xp.maximum(rows, TINY)))


def surprise(mixture: Array) -> Array:
    """−log q, with STARVED for an outcome that the mixture does not reach."""
    xp = namespace(mixture)
    return xp.where(mixture < TINY, STARVED, -xp.log(xp.maximum(mixture, TINY)))


def unstarved(divergence: Array) -> Array:
    """Divergences computed from `surprise`, with +∞ for the rows that met STARVED."""
    return namespace(divergence).where(divergence > FINITE, np.inf, divergence)


def inverse_root(mixture: Array) -> Array:
    """1/√q: the scale of the columns in the Newton system."""
    xp = namespace(mixture)
    return 1 / xp.sqrt(xp.maximum(mixture, TINY))


def bucket(size: int) -> int:
    """The length to which an axis is padded for compiled code, so that new shapes are rare."""
    if size <= LEAST_BUCKET:
        return LEAST_BUCKET
    step = 1 << ((size - 1).bit_length() - (1 if size <= FINE_BUCKETS else 3))
    return -(-size // step) * step
