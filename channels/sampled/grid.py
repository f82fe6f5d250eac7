"""A product grid over a model's range, on which neighbours are hard to tell apart."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from channels.arrays import Floats, Ints
from channels.calculus import irregularity, squared_hellinger
from channels.calculus.probes import once_per_model, spread
from channels.model import Model, Rule
from channels.one_parameter.channel import SPACING, subdivide
from channels.one_parameter.grid import hellinger_grid, trace
from channels.refusals import too_large
from channels.sampled.sampler import DEFAULT_TOL, reach_for
from channels.sampled.tiles import Layout, lay_out
from channels.sampled.turns import creases, through_turns
from channels.space import Space

# A grid of fewer points than this is made finer: a short range has atoms that matter more.
FEW, FINEST = 64, 0.1
# A smaller tolerance refines a grid only up to this many points.
AFFORDABLE = 4000
# With several parameters the spacing, in standard deviations, grows to this to stay affordable.
COARSEST = {2: 1.0, 3: 1.25}
LEAST_CELLS = 6
# Steps between probes that a quick count of cells leaves out.
JUMPS = 32
# Every row of a matrix gets a weight of its own, in a dense Newton system.
MOST_ROWS = 1500
# The most points, and the most steps across a block of them: one parameter, regular or not, then
# several. These leave about 4,000 blocks, all pairs of which are compared.
REGULAR, IRREGULAR, SEVERAL = (2**16, 16), (2**18, 64), (40_000, 4)


class Grid(NamedTuple):
    """The product of `axes`, and then the points where its lines cross `creases`.

    A prior has atoms only on those, and on every `stride`-th value of each axis.
    """

    axes: list[Floats]
    stride: int
    widest: int
    # Whether the points are a matrix's rows, with nothing between them.
    rows: bool = False
    # The crossings (m, d), and the number of the product's point that is nearest to each.
    creases: Floats = np.empty(0)
    nearest: Ints = np.empty(0, np.int64)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes))

    @property
    def size(self) -> int:
        """The number of points in the product."""
        return math.prod(self.shape)

    @property
    def theta(self) -> Floats:
        product = np.stack(np.meshgrid(*self.axes, indexing="ij"), axis=-1)
        return np.append(product, self.creases).reshape(-1, len(self.axes))

    def lay_out(self, model: Model, k: int, tol: float) -> Layout:
        places = np.indices(self.shape).reshape(len(self.axes), -1).T
        places = np.vstack([places, places[self.nearest]])
        return lay_out(model, k, self.theta, places, self.widest, reach_for(tol))


class Lines(Model):
    """One parameter of a model along several lines. Two values are as far apart as on any line."""

    def __init__(self, model: Model, axis: int, through: Floats) -> None:
        self.model, self.axis, self.through = model, axis, through
        space, self.event_shape = model.space, model.event_shape
        self.space = Space.of({space.names[axis]: (space.lower[axis], space.upper[axis])})

    def on(self, theta: Floats, line: int = 0) -> Floats:
        return np.where(np.arange(self.through.shape[1]) == self.axis, theta, self.through[line])

    def log_prob(self, x: Floats, theta: Floats) -> Floats:
        return self.model.log_prob(x, self.on(theta))

    def rule(self, theta: Floats) -> Rule:
        return self.model.rule(self.on(theta))

    def draw(self, theta: Floats, size: int, seed: int) -> Floats:
        return self.model.draw(self.on(theta), size, seed)

    def breaks(self, theta: Floats) -> Floats | None:
        return self.model.breaks(self.on(theta))

    def edges(self, theta: Floats) -> Floats | None:
        return self.model.edges(self.on(theta))

    def hellinger(self, a: Floats, b: Floats) -> Floats:
        lines = range(len(self.through))
        ends = (np.concatenate([self.on(end, line) for line in lines]) for end in (a, b))
        return squared_hellinger(self.model, *ends).reshape(len(lines), -1).max(axis=0)


@once_per_model
def lines(model: Model, through: tuple[tuple[float, ...], ...]) -> list[Lines]:
    """For each parameter, the lines through the middle, the corners and the caller's points."""
    space = model.space
    middle = spread(space, np.full((1, space.dimension), np.euler_gamma))
    ends = np.stack([space.lower, space.upper])
    # An end at zero or infinity may be degenerate. Then its own parameter is the one to blame.
    if not np.isfinite(ends).all() or not ends.all():
        alone = (Lines(model, axis, middle) for axis in range(space.dimension))
        ends = np.transpose([hellinger_grid(line, 1)[[0, -1]] for line in alone])
    points = np.vstack([middle, *itertools.product(*ends.T), *through])
    found = []
    for axis in range(space.dimension):
        distinct = np.unique(np.delete(points, axis, axis=1), axis=0, return_index=True)[1]
        found.append(Lines(model, axis, points[np.sort(distinct)]))
    return found


def grid_for(model: Model, k: int, points: Floats, tol: float, space: Space | None = None) -> Grid:
    """A grid so fine that the best prior on it falls short of capacity by well under `tol`.

    Where edges move, the redundancy peaks between atoms, so the grid has those midpoints too.
    """
    if model.space.dimension > max(COARSEST) or model.space.simplex:
        raise too_large(f"a sampled one takes a box of up to three parameters, not {model.space}")
    if rows := model.finite_inputs:
        if rows > MOST_ROWS:
            raise too_large(f"it has {rows} rows, and a sampled matrix takes {MOST_ROWS}")
        return Grid([np.arange(float(rows))], 1, 1, rows=True)
    dimension, stride = model.space.dimension, 2 if irregularity(model) else 1
    if dimension > 1:
        (most, widest), axes = SEVERAL, several_axes(model, k, points, stride)
    else:
        most, widest = REGULAR if stride == 1 else IRREGULAR
        seen = tuple(points[:, 0])
        require_few(k, 2 * least_cells(model, k, seen, space or model.space), most)
        axis = hellinger_grid(model, k, seen, space=space)
        # Both the loss of information and an irregular model's steps go as the spacing squared.
        wanted = max(math.sqrt(tol / DEFAULT_TOL), (len(axis) / AFFORDABLE) ** (1 / stride))
        scale = max(min(wanted, (len(axis) / FEW) ** (1 / stride)), FINEST)
        if scale < 1:
            axis = hellinger_grid(model, k, seen, SPACING * scale, space)
        axes = [halved(through_turns(model, axis))]
    require_few(k, math.prod(map(len, axes)), most)
    grid = Grid(axes, stride, widest)
    if dimension == 1:
        return grid
    return Grid(axes, stride, widest, False, *creases(model, grid.theta.reshape(*grid.shape, -1)))


def least_cells(model: Model, k: int, points: tuple[float, ...], space: Space) -> float:
    """A quick low count of a grid's cells, without the longest steps, which may be jumps."""
    _, steps, exponent = trace(model, points, space.lower[0], space.upper[0])
    return float(((8 * k * np.sort(steps)[:-JUMPS] / SPACING**2) ** (1 / exponent)).sum())


def require_few(k: int, size: float, most: int) -> None:
    if size > most:
        raise too_large(f"k={k} needs {size:.3g} values of θ, and a sampled channel takes {most}")


def halved(axis: Floats) -> Floats:
    """Values and their midpoints, in turn. Across a jump a midpoint is one of the two sides."""
    return np.append(np.stack([axis[:-1], axis[:-1] + np.diff(axis) / 2], axis=1), axis[-1])


def several_axes(model: Model, k: int, points: Floats, stride: int) -> list[Floats]:
    fine = SPACING / 4
    found = lines(model, tuple(map(tuple, points)))
    seen = [tuple(column) for column in points.T]
    cells = np.array([least_cells(line, k, seen[line.axis], line.space) for line in found])
    require_few(k, np.maximum(cells / 8, LEAST_CELLS).prod(), SEVERAL[0])
    axes = [hellinger_grid(line, k, seen[line.axis], fine) for line in found]
    powers = np.array([2 if irregularity(line) else 1 for line in found])
    for spacing in np.linspace(SPACING / 2, COARSEST[len(axes)], 16):
        cells = np.array([len(axis) - 1 for axis in axes]) * (fine / spacing) ** powers
        cells = np.maximum(np.ceil(cells), LEAST_CELLS).astype(int)
        if math.prod(stride * cells + 1) <= AFFORDABLE * min(spacing / SPACING, 1) ** 3:
            break
    even = [
        np.interp(np.linspace(0, len(axis) - 1, count + 1), np.arange(len(axis)), axis)
        for axis, count in zip(axes, cells, strict=True)
    ]
    return [subdivide(through_turns(*pair), stride) for pair in zip(found, even, strict=True)]
