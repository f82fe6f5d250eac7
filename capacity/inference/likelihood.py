"""A caller's data, and their log likelihood."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy

from channels.arrays import Floats
from channels.model import Model
from channels.user import MeanModel

# Entries of a table of log probabilities computed at once, so that it stays in the cache.
BLOCK = 2**17
# More distinct numbers than this are worth replacing by a quadrature rule.
MANY = 1000
# That rule has this many Gauss nodes in each cell, and this many cells in the bulk of the data.
ORDER, CELLS = 8, 8


@dataclass(frozen=True, eq=False)
class Likelihood:
    """Σ_j counts[j] · log p(outcomes[j] | θ), as a function of points (n, d)."""

    model: Model
    outcomes: Floats
    counts: Floats

    @classmethod
    def of(cls, model: Model, data: Any) -> Self:
        x = _observations(model, data)
        if isinstance(model, MeanModel):
            # With normal noise the mean of the repeats is sufficient, so a constant is left out.
            return cls(model, x[:1] + (x - x[0]).mean(axis=0), np.array([float(len(x))]))
        outcomes, counts = np.unique(x, return_counts=True, axis=0 if model.event_shape else None)
        if not (legal := model.admits(outcomes[None])[0]).all():
            raise ValueError(
                f"data holds {outcomes[legal.argmin()].tolist()}, which is not an outcome of "
                f"{model!r}. Give the raw observations, with the repeats along axis 0."
            )
        return cls(model, outcomes, counts.astype(np.float64))

    def __call__(self, points: Floats) -> Floats:
        rows = max(1, BLOCK // self.outcomes.size)
        # NumPy sums in pairs, which keeps a million terms' rounding near that of one.
        sums = [
            (self.model.log_prob(self.outcomes[None], points[i : i + rows]) * self.counts).sum(1)
            for i in range(0, len(points), rows)
        ]
        return np.concatenate([np.empty(0), *sums])

    def stand_ins(self, point: Floats) -> list["Likelihood"]:
        """Quadrature rules for the sum over many continuous observations, the coarsest first.

        They hold only where log p(x | θ) is smooth in x, so the caller must check them.
        """
        model, n = self.model, len(self.outcomes)
        if n <= MANY or model.event_shape or model.breaks(point[None]) is None:
            return []
        # The extremes stand alone, since they decide a support and may be point masses.
        outer = 2 ** np.arange(int(math.log2(n / CELLS)) + 1)
        bulk = np.linspace(0, n, CELLS + 1).astype(int)
        cuts = np.unique(np.concatenate([outer, bulk, n - outer]))
        return [self._condensed(np.array([0, 1, n - 1, n]), 2), self._condensed(cuts, ORDER)]

    def _condensed(self, cuts: np.ndarray, order: int) -> "Likelihood":
        cells = itertools.pairwise(cuts)
        rules = [_gauss(self.outcomes[a:b], self.counts[a:b], order) for a, b in cells]
        return Likelihood(self.model, *map(np.concatenate, zip(*rules, strict=True)))


def _gauss(x: Floats, counts: Floats, order: int) -> tuple[Floats, Floats]:
    """The Gauss rule of weighted points, by the Lanczos recurrence."""
    if len(x) <= 2 * order:
        return x, counts
    centre, width = x[len(x) // 2], x[-1] - x[0]
    z, last, vector = (x - centre) / width, 0.0, np.sqrt(counts / counts.sum())
    diagonal, beside = np.zeros(order), np.zeros(order)
    for j in range(order):
        following = z * vector - beside[j - 1] * last
        diagonal[j] = following @ vector
        following -= diagonal[j] * vector
        beside[j] = np.linalg.norm(following)
        last, vector = vector, following / beside[j]
    nodes, vectors = scipy.linalg.eigh_tridiagonal(diagonal, beside[:-1])
    return np.clip(centre + width * nodes, x[0], x[-1]), counts.sum() * vectors[0] ** 2


def _observations(model: Model, data: Any) -> Floats:
    """The data as finite numbers, (k, *event_shape)."""
    if np.ma.is_masked(data):
        raise ValueError("data has masked entries. Drop the missing observations.")
    try:
        x = np.asarray(list(data) if isinstance(data, Iterator) else data)
        if data is None or x.dtype.kind not in "biufO" or any(map(_is_text, x.flat[:1])):
            raise TypeError
        x = x.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise TypeError(
            f"data must be numbers, in an array or a regular list, but is {data!r:.200}. "
            "Drop missing values, and give categories by their numbers."
        ) from error
    event = model.event_shape
    if x.shape == event or (x.ndim == 0 and math.prod(event) == 1):
        x = x.reshape(1, *event)
    elif x.ndim and x.shape[1:] != event:
        # A one-column table is that column.
        if [n for n in x.shape[1:] if n != 1] == [n for n in event if n != 1]:
            x = x.reshape(len(x), *event)
        elif x.shape == (*event, 1):
            x = x.reshape(1, *event)
    if not x.size:
        raise ValueError("data is empty. With no observations, the posterior is the prior.")
    if x.ndim == 0 or x.shape[1:] != event:
        wanted = ", ".join(["k", *map(str, event)]) + ("" if event else ",")
        raise ValueError(
            f"data has shape {x.shape}, but one outcome of this model has shape {event}. "
            f"Give k repeats along axis 0, in shape ({wanted})."
        )
    if not (finite := np.isfinite(x)).all():
        raise ValueError(
            f"data holds {x[~finite][0]} at observation {np.argwhere(~finite)[0, 0]}. "
            "Drop missing observations; for censored ones, use channels.censor."
        )
    return x


def _is_text(value: Any) -> bool:
    return isinstance(value, str | bytes)
