"""What a caller asks of a solver for a model, checked once."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from capacity.constraints import Constraint, read_constraints
from capacity.finite.matrix import RELATIVE_TOL
from capacity.pricing import listed_cost
from capacity.results.solution import Solution
from channels.arguments import count, positive, read_seed, repeats
from channels.arrays import Floats
from channels.model import Model

# Below this capacity, in nats, a channel is weak: its gap is then held to a share of its capacity.
WEAK = 0.01


@dataclass(frozen=True, eq=False)
class Request:
    """The arguments of `solve`. `points` is (n, d), and `start` solves a nearby problem."""

    model: Model
    k: int
    tol: float | None
    max_iter: int | None
    constraints: tuple[Constraint, ...]
    points: Floats
    seed: int
    start: Solution | None

    @classmethod
    def of(
        cls,
        model: Model,
        k: Any,
        tol: Any = None,
        max_iter: Any = None,
        constraints: Any = (),
        points: ArrayLike | None = None,
        seed: int = 0,
        start: Solution | None = None,
    ) -> Self:
        space, conditions = model.space, read_constraints(constraints)
        if model.finite_inputs:
            rows = np.arange(float(model.finite_inputs))[:, None]
            conditions = tuple(
                replace(c, g=by_row(listed_cost(c, space, rows))) for c in conditions
            )
        return cls(
            model,
            repeats(k),
            None if tol is None else positive("tol", tol),
            None if max_iter is None else count("max_iter", max_iter),
            tuple(c for c in conditions if c.b < np.inf),
            np.empty((0, space.dimension)) if points is None else space.points(points)[0],
            read_seed(seed),
            start if start is not None and start.model is model else None,
        )

    def gap(self, default: float, lower: float, rounding: float) -> float:
        """The gap to aim for, where `rounding` is the least that float64 allows."""
        if self.tol is not None:
            return self.tol
        return min(default, max(RELATIVE_TOL * lower, rounding)) if lower < WEAK else default


def by_row(values: Floats) -> Callable[[Any], Any]:
    return lambda row: values[np.round(row).astype(np.int64)]
