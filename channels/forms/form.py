"""What a solver may ask of a finite channel, and the arithmetic that all forms share."""

from collections.abc import Callable
from typing import Any, Protocol, TypeAlias, runtime_checkable

import numpy as np

from channels.arrays import TINY, Bools, Floats, Ints
from channels.backends import Array, dots, least, namespace

Solver: TypeAlias = Callable[[Array], Array]
# A Newton system at one mixture, which gives a solver for whatever is added to its diagonal.
System: TypeAlias = Callable[[Array], Solver]

# Stands in for −log 0, so that a product with the matrix meets no 0·∞. Any real mass times this is
# past FINITE, while mass so small that its share of a mixture underflows adds nothing.
STARVED = 1e250
# No divergence from a mixture of normal floats exceeds −log TINY, which is 708.
FINITE = 1e3
# The numbers in a temporary array that stays in the processor's cache.
CACHED = 1 << 14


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
        """The map from b to x in (W diag(1/q) Wᵀ + diag(diagonal)) x = b; NaN if singular.

        A form that can assemble the first term apart also has `system(mixture)`, a `System`.
        """

    def toarray(self) -> Floats:
        """The matrix itself."""


@runtime_checkable
class Stored(Form, Protocol):
    """A form that holds its entries, so that a solver can work on some of its rows."""

    def expect(self, values: Array) -> Array:
        """Each row's mean of a function of the outcome, W v. `values` is (M,) or (M, r)."""

    def take(self, rows: Ints) -> "Stored":
        """The channel with only these inputs, which are in increasing order."""


def entropies(rows: Array) -> Array:
    """The entropy of each row."""
    xp = namespace(rows)
    if xp is np and rows.size > 2 * CACHED and len(rows) > 1:
        step = max(1, CACHED // rows.shape[1])
        return np.concatenate([entropies(rows[i : i + step]) for i in range(0, len(rows), step)])
    # Adding TINY keeps the logarithm finite, several times sooner than a maximum would.
    return -dots(rows, xp.log(rows + TINY))


def surprise(mixture: Array) -> Array:
    """−log q, with STARVED for an outcome that the mixture does not reach."""
    xp = namespace(mixture)
    return xp.where(mixture < TINY, STARVED, -xp.log(xp.maximum(mixture, TINY)))


def unstarved(divergence: Array) -> Array:
    """Divergences computed from `surprise`, with +∞ for the rows that met STARVED."""
    return namespace(divergence).where(divergence > FINITE, np.inf, divergence)


def divergences(expect: Callable[[Array], Array], row_entropies: Array, mixture: Array) -> Array:
    """Each row's cross-entropy with the mixture, less its own entropy."""
    if type(mixture) is np.ndarray and least(mixture) >= TINY:
        return expect(-np.log(mixture)) - row_entropies
    return unstarved(expect(surprise(mixture)) - row_entropies)


def inverse_root(mixture: Array) -> Array:
    """1/√q: the scale of the columns in the Newton system."""
    xp = namespace(mixture)
    return 1 / xp.sqrt(xp.maximum(mixture, TINY))


def reaching(form: Any, outcomes: Bools) -> Bools:
    """Which rows have mass on any of these outcomes."""
    if hasattr(getattr(form, "whole", form), "expect"):
        return form.expect(outcomes.astype(np.float64)) > 0
    return np.isinf(form.divergence(np.where(outcomes, 0.0, 1.0)))
