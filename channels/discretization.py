"""A model as an explicit finite channel."""

import math
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from channels.arguments import count, read_seed, repeats
from channels.arrays import Floats, Ints, frozen
from channels.few_parameters import find_region
from channels.forms import Banded, Form
from channels.model import Model, require_model
from channels.one_parameter.channel import Channel, subdivide
from channels.one_parameter.choice import find_route
from channels.one_parameter.grid import hellinger_grid
from channels.refusals import InfiniteCapacity, NoRoute
from channels.sampled import sampled_channel
from channels.space import Space
from channels.statistics.law import FLOOR
from channels.user import MatrixModel

# The most entries that `matrix` writes out: 2 GB.
MAX_ENTRIES = 2.5e8
# With more parameters than this, no grid covers a range.
MOST_SURVEYED = 3
MAX_POINTS = 10**6
# The default grid has at least this many cells, for a picture's sake.
LEAST_CELLS = 64


@dataclass(frozen=True, eq=False, repr=False)
class Discretized:
    """Row i of `matrix` is the law of k observations at θ = `inputs[i]`, over `outcomes`.

    Outcomes are values of a statistic: exact for small counts, and otherwise quadrature nodes, each
    with the probability that it stands for. Types and sampled data sets are only numbered.
    `form` holds the same rows in the solvers' storage.
    """

    model: Model
    k: int
    route: str
    inputs: Floats
    outcomes: Floats
    form: Form
    # Row i of `matrix` is row `rows[i]` of `form`, which has each law once and in its own order.
    rows: Ints

    @cached_property
    def matrix(self) -> Floats:
        shape = len(self.inputs), self.form.shape[1]
        if math.prod(shape) > MAX_ENTRIES:
            raise ValueError(
                f"The matrix is {shape[0]} × {shape[1]}, past the limit of {MAX_ENTRIES:.1e} "
                "entries. Pass this channel itself to a solver, or discretize on fewer points."
            )
        matrix = self.form.toarray()[self.rows]
        if isinstance(self.form, Banded) and self.route != "matrix":
            # The solvers raise what is less to this floor, impossible outcomes too.
            matrix[matrix < 2 * math.exp(FLOOR)] = 0
        matrix.flags.writeable = False
        return matrix

    def __repr__(self) -> str:
        return (
            f"Discretized {self.model!r} at k={self.k}: {len(self.inputs)} inputs × "
            f"{self.form.shape[1]} outcomes, route {self.route!r}"
        )


def discretize(model: Model, k: int = 1, points: Any = None, *, seed: int = 0) -> Discretized:
    """The channel W_ij = P(Tᵏ = t_j | θ_i) on finitely many θ.

    `points` is the θ values, or their number, which are then spread evenly in Fisher arc length.
    By default they are a quarter of the statistic's standard deviation apart.

    >>> from channels import Bernoulli
    >>> discretize(Bernoulli(), k=2, points=[0, 0.5, 1]).matrix.round(2)
    array([[1.  , 0.  , 0.  ],
           [0.25, 0.5 , 0.25],
           [0.  , 0.  , 1.  ]])
    """
    model, k, seed = require_model(model), repeats(k), read_seed(seed)
    space, size, theta = model.space, None, None
    if points is not None and np.ndim(points) == 0:
        size = count("points", points)
    elif points is not None:
        theta = space.points(points)[0]
    if not 1 <= (asked := size or 1 if theta is None else len(theta)) <= MAX_POINTS:
        raise ValueError(
            f"points gives {asked} values of θ. Give from 1 to the limit, {MAX_POINTS:.0e}."
        )
    if size and (space.dimension > 1 or model.finite_inputs):
        raise ValueError(f"points={size} is a number of points along a range. Give the θ values.")
    if space.dimension > 1:
        return discretize_region(model, k, theta, seed)
    return discretize_line(model, k, None if theta is None else theta[:, 0], size, seed)


def discretize_line(
    model: Model, k: int, theta: Floats | None, size: int | None, seed: int
) -> Discretized:
    if isinstance(model, MatrixModel) and theta is None:
        theta = frozen(np.arange(model.form.shape[0]))
        if k == 1:
            columns = frozen(np.arange(model.form.shape[1]))
            return Discretized(model, k, "matrix", theta, columns, model.form, theta.astype(int))
    try:
        channel, chart = find_route(model, k, () if theta is None else tuple(theta))
    except NoRoute:
        if theta is None:
            grid = hellinger_grid(model, k)
            theta = np.interp(
                np.linspace(0, 1, size or len(grid)), np.linspace(0, 1, len(grid)), grid
            )
        return sampled(model, k, theta, seed)
    except InfiniteCapacity:
        if theta is None or not np.ptp(theta) > 0:
            raise
        hull = Space.of({model.space.names[0]: (theta.min(), theta.max())})
        channel, chart = find_route(model, k, tuple(theta), space=hull)
    if theta is None:
        theta = np.unique(chart.backward(spaced(channel, size)))
    inputs, rows = np.unique(chart.forward(theta), return_inverse=True)
    outcomes = frozen(channel.outcomes(inputs))
    return Discretized(model, k, channel.route, frozen(theta), outcomes, channel.at(inputs), rows)


def spaced(channel: Channel, size: int | None) -> Floats:
    """Inputs even in arc length, and by default twice as fine as the solver's own grid."""
    arcs = channel.arc(channel.grid)
    if size is None:
        arcs = subdivide(arcs, max(2 if channel.smooth else 1, math.ceil(LEAST_CELLS / len(arcs))))
    else:
        arcs = np.linspace(0, arcs[-1], size)
    return np.append(channel.grid[[0, -1]][:size], channel.along(arcs[1:-1]))


def discretize_region(model: Model, k: int, theta: Floats | None, seed: int) -> Discretized:
    if model.space.dimension <= MOST_SURVEYED:
        with suppress(NoRoute):
            region = find_region(model, k, theta)
            theta = frozen(region.grid(side=3) if theta is None else theta)
            form, rows = region.at(theta), np.arange(len(theta))
            return Discretized(model, k, region.route, theta, frozen(region.outcomes), form, rows)
    if theta is None:
        raise ValueError(f"{model!r} has no default grid at k={k}. Give its θ values as points=.")
    return sampled(model, k, theta, seed)


def sampled(model: Model, k: int, theta: Floats, seed: int) -> Discretized:
    form = sampled_channel(model, k, theta, seed)
    numbers, rows = frozen(np.arange(form.shape[1])), np.arange(len(theta))
    return Discretized(model, k, "sampled", frozen(theta), numbers, form, rows)
