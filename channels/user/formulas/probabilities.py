"""Models given by a list of probabilities."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from channels.arrays import Floats, frozen
from channels.calculus.noise import shaken_near_ends
from channels.model import Model, WeightedScores
from channels.space import Space
from channels.user.functions.vector import VectorFunction
from channels.user.kinds.recipes import constructor
from channels.user.kinds.univariate import Univariate

# A probability that cancels to zero may come out this far below it.
ROUNDING = 1e-14


def look_up(table: Floats, x: Floats, missing: float) -> Floats:
    """Each point's row of a table, at outcomes that are column numbers."""
    known = (x == np.round(x)) & (x >= 0) & (x < table.shape[1])
    found = table[np.arange(len(table))[:, None], np.where(known, x, 0).astype(np.int64)]
    if not known.all():
        found[np.broadcast_to(~known, found.shape[:2])] = missing
    return found


class Probabilities(Univariate):
    """Outcomes 0, 1, …, m − 1 with the probabilities that a function gives."""

    discrete = True
    label = "The list of probabilities"

    def __init__(self, function: VectorFunction) -> None:
        self.space, self.function = function.space, function
        self.listed = frozen(np.arange(function.size))
        self.never = np.zeros(function.size, dtype=bool)

    def checked(self) -> "Probabilities":
        points, values = self.function.survey()
        self.probabilities(points)
        self.never = (values == 0).all(axis=0)
        return self

    @np.errstate(all="ignore")
    def probabilities(self, theta: Floats) -> Floats:
        values = self.function(theta)
        if (negative := (values < -ROUNDING).any(axis=1)).any():
            fault = f"gives a negative probability, {values[negative][0].min():.4g},"
            raise self.function.complain(theta[negative][0], fault=fault)
        totals = values.sum(axis=1)
        self.require_normalized(theta, np.log(totals))
        return np.maximum(values, 0) / totals[:, None]

    def unnormalized(self, point: Floats, total: float) -> ValueError:
        return ValueError(
            f"The probabilities sum to {total:.7g}, not 1, at {self.space.describe(point)}. "
            "Return one for every outcome, the last included."
        )

    def support(self, theta: Floats) -> Floats:
        return np.tile([0.0, self.function.size - 1], (len(theta), 1))

    @np.errstate(all="ignore")
    def log_prob(self, x: Floats, theta: Floats) -> Floats:
        return look_up(np.log(self.probabilities(theta)), x, -np.inf)

    def weighted_scores_in(self, theta: Floats, axes: Sequence[int]) -> WeightedScores:
        """Σ ∇p ∇pᵀ / p, with the division left to the weights, where it cannot overflow."""
        p = self.probabilities(theta)
        p = shaken_near_ends(self.function.raw, theta, self.space, p, p)
        slopes = self.function.slopes(theta, axes, weights=np.where(p > 0, p**-0.5, 0))
        slopes[(p == 0) & ~self.never] = np.nan
        return WeightedScores(slopes, np.where(p > 0, -np.log(p), -np.inf))

    def score_in(
        self, x: Floats, theta: Floats, axes: Sequence[int], log_weights: Floats | None = None
    ) -> Floats:
        slopes, log_inverses = self.weighted_scores_in(theta, axes)
        return look_up(slopes * np.exp(log_inverses)[..., None], x, 0)


@constructor
def from_probabilities(probabilities: Callable[..., Any], ranges: Mapping[str, Any]) -> Model:
    """The model with outcomes 0, 1, …, m − 1 and P(j | θ) = probabilities(**θ)[j].

    >>> from_probabilities(lambda p: [p * p, 2 * p * (1 - p), (1 - p) ** 2], {"p": (0, 1)})
    from_probabilities(p in [0, 1])
    """
    return Probabilities(VectorFunction(probabilities, Space.of(ranges), "probabilities")).checked()
