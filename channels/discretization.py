"""A model as an explicit finite channel."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from channels.arrays import Floats, count, frozen, repeats
from channels.forms import Form
from channels.model import Model
from channels.routes.channel import subdivide
from channels.routes.choice import find_route

# The most entries that `matrix` writes out: 2 GB.
MAX_ENTRIES = 2.5e8
MAX_POINTS = 10**6
# The default grid has at least this many cells, for a picture's sake.
LEAST_CELLS = 64


@dataclass(frozen=True, eq=False, repr=False)
class Discretized:
    """Row i of `matrix` is the law of k observations at θ = `inputs[i]`, over `outcomes`.

    Outcomes are values of a statistic: exact for small counts, and otherwise quadrature nodes, each
    with the probability that it stands for. `form` holds the same rows in the solvers' storage.
    """

    model: Model
    k: int
    route: str
    inputs: Floats
    outcomes: Floats
    form: Form
    # Row i of `matrix` is row `rows[i]` of `form`, which has each law once and in its own order.
    rows: Any

    @cached_property
    def matrix(self) -> Floats:
        shape = len(self.inputs), self.form.shape[1]
        if math.prod(shape) > MAX_ENTRIES:
            raise ValueError(
                f"The matrix is {shape[0]} × {shape[1]}, past the limit of {MAX_ENTRIES:.1e} "
                "entries. Pass this channel itself to a solver, or discretize on fewer points."
            )
        matrix = self.form.toarray()[self.rows]
        matrix.flags.writeable = False
        return matrix

    def __repr__(self) -> str:
        return (
            f"Discretized {self.model!r} at k={self.k}: {len(self.inputs)} inputs × "
            f"{self.form.shape[1]} outcomes, route {self.route!r}"
        )


def require_model(model: Any) -> Model:
    if not isinstance(model, Model):
        raise TypeError(
            f"model must be a model, but is {type(model).__name__}: {model!r:.60}. Build one with "
            "a family such as channels.Bernoulli(), channels.from_distribution or from_matrix."
        )
    return model


def discretize(model: Model, k: int = 1, points: Any = None) -> Discretized:
    """The channel W_ij = P(Tᵏ = t_j | θ_i) on finitely many θ.

    `points` is the θ values, or their number, which are then spread evenly in Fisher arc length.
    By default they are a quarter of the statistic's standard deviation apart.

    >>> from channels import Bernoulli
    >>> discretize(Bernoulli(), k=2, points=[0, 0.5, 1]).matrix.round(2)
    array([[1.  , 0.  , 0.  ],
           [0.25, 0.5 , 0.25],
           [0.  , 0.  , 1.  ]])
    """
    model, k = require_model(model), repeats(k)
    listed = points is not None and np.ndim(points) > 0
    theta = model.space.points(points)[0][:, 0] if listed else np.empty(0)
    size = len(theta) if listed else 2 if points is None else count("points", points)
    if not 1 <= size <= MAX_POINTS:
        raise ValueError(f"points gives {size} values of θ. Give from 1 to {MAX_POINTS:.0e}.")
    channel, chart = find_route(model, k, tuple(theta))
    if points is None:
        parts = max(2 if channel.regular else 1, math.ceil(LEAST_CELLS / len(channel.grid)))
        arcs = subdivide(channel.arc(channel.grid), parts)
    else:
        arcs = np.linspace(0, channel.arc(channel.grid[-1:])[0], size)
    if not listed:
        inner = channel.along(arcs[1:-1])
        theta = np.unique(chart.backward(np.append(channel.grid[[0, -1]][:size], inner)))
    inputs, rows = np.unique(chart.forward(theta), return_inverse=True)
    outcomes = frozen(channel.outcomes(inputs))
    return Discretized(model, k, channel.route, frozen(theta), outcomes, channel.at(inputs), rows)
