"""What all models built from a user's functions share."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from channels.arrays import Floats, Ints
from channels.calculus.differences import differentiate
from channels.calculus.probes import once_per_model
from channels.calculus.stencils import columns_of
from channels.families import Bernoulli
from channels.model import Model, Reduction, WeightedScores
from channels.user.kinds.recipes import Recipe, follow

# The most nodes that one point's rule may have: a product of rules grows exponentially.
MAX_NODES = 2**22
# Entries of a table computed at once, so that its temporaries stay in the cache.
TABLE_BLOCK = 2**16


def root_weights(log_weights: Floats | None) -> Floats | None:
    """How much the error of each node's score matters to the Fisher information."""
    if log_weights is None:
        return None
    return np.exp((log_weights - log_weights.max(axis=1, keepdims=True)) / 2)


def in_blocks(table: Callable[[Floats, Floats], Floats], x: Floats, theta: Floats) -> Floats:
    """A table (n, m), filled block by block."""
    n, m = len(theta), x.shape[1]
    room = max(1, TABLE_BLOCK // max(1, int(np.prod(x.shape[2:]))))
    if n * m <= room:
        return table(x, theta) if n * m else np.empty((n, m))
    result, width = np.empty((n, m)), min(m, room)
    for top in range(0, n, room // width):
        rows = slice(top, top + room // width)
        for left in range(0, m, width):
            outcomes = x[rows if len(x) > 1 else slice(None), left : left + width]
            result[rows, left : left + width] = table(outcomes, theta[rows])
    return result


class UserModel(Model):
    """A model whose derivatives can be had along some axes only, since the others may be fixed."""

    recipe: Recipe | None = None

    def score_in(
        self, x: Floats, theta: Floats, axes: Sequence[int], log_weights: Floats | None = None
    ) -> Floats:
        def values(moved: Floats, rows: Ints, columns: Ints | None) -> Floats:
            return self.log_prob(columns_of(x[rows % len(x)], columns), moved)

        return differentiate(values, theta, self.space, axes, weights=root_weights(log_weights))

    def weighted_scores_in(self, theta: Floats, axes: Sequence[int]) -> WeightedScores:
        nodes, log_weights = self.rule(theta)
        return WeightedScores(self.score_in(nodes, theta, axes, log_weights), log_weights)

    @np.errstate(all="ignore")
    def score(self, x: Floats, theta: Floats) -> Floats:
        return self.score_in(x, theta, range(self.space.dimension))

    @np.errstate(all="ignore")
    def weighted_scores(self, theta: Floats) -> WeightedScores:
        return self.weighted_scores_in(theta, range(self.space.dimension))

    def recognize(self) -> Reduction | None:
        """The built-in family that the model's structure shows it to be."""
        return None

    @once_per_model
    def reduction(self) -> Reduction | None:
        if (known := self.recognize()) is not None:
            return known
        outcomes = self.finite_outcomes()
        if outcomes is None or len(outcomes) != 2:
            return None
        return Reduction(Bernoulli(), functools.partial(self.chance_of, outcomes[None, 1:]))

    @np.errstate(all="ignore")
    def chance_of(self, outcome: Floats, theta: Floats) -> Floats:
        return np.minimum(np.exp(self.log_prob(outcome, theta)), 1)

    def __reduce__(self) -> Any:
        return (follow, (self.recipe,)) if self.recipe else super().__reduce__()

    def __repr__(self) -> str:
        space = self.space
        shown = str(space) if space.dimension <= 4 else f"{space.dimension} parameters"
        if self.recipe is None:
            return f"{type(self).__name__}({shown})"
        (_, first), *rest = self.recipe.arguments.items()
        if isinstance(first, Model):
            plain = [f"{key}={value!r}" for key, value in rest if np.isscalar(value)]
            shown = ", ".join([repr(first), *(plain or [shown])])
        elif (name := getattr(first, "__name__", "<lambda>")) != "<lambda>":
            shown = f"{name}, {shown}"
        return f"{self.recipe.constructor.__name__}({shown})"
