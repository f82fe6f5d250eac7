"""Models given by a function that returns a distribution of scipy.stats or NumPyro."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np

from channels.arrays import Floats, Ints, frozen
from channels.calculus.hellinger import squared_hellinger
from channels.calculus.probes import once_per_model
from channels.model import Model, Reduction, WeightedScores
from channels.space import Space
from channels.user.distributions import reading, stand_ins
from channels.user.distributions.counts import COUNTS, CountLaw
from channels.user.distributions.recognition import recognize
from channels.user.distributions.scipy_law import CircularLaw, ScipyLaw
from channels.user.distributions.vectors import Dirichlet, Gaussian, Multinomial
from channels.user.formulas.density import MAX_LISTED, Density
from channels.user.formulas.mean import MeanModel
from channels.user.functions.closures import rebuilt
from channels.user.functions.function import (
    UNDEFINED,
    attempt,
    by_position,
    namespace,
    trial_points,
    user_code,
)
from channels.user.functions.vector import VectorFunction
from channels.user.kinds.composition import Arguments, Composed
from channels.user.kinds.design import Design, seeds
from channels.user.kinds.model import TABLE_BLOCK, UserModel
from channels.user.kinds.recipes import constructor

# How many of each argument's last axes belong to one observation.
VECTOR_RANKS = {
    "categorical": (0, 1),
    "multinomial": (0, 1),
    "dirichlet": (1,),
    "multivariate_normal": (1, 2),
}
# Distinct arguments on which a family is searched for kinks.
STUDIED = 6


class Observation(Composed):
    """One draw from a law whose arguments depend on θ."""

    def __init__(self, law: Model, arguments: Arguments, name: str = "") -> None:
        super().__init__(law, arguments)
        self.name = name

    def score_in(
        self, x: Floats, theta: Floats, axes: Sequence[int], log_weights: Floats | None = None
    ) -> Floats:
        # Other laws may not be able to move along one argument alone, as a covariance cannot.
        way = Composed if self.name in COUNTS else UserModel
        return way.score_in(self, x, theta, axes, log_weights)

    @once_per_model
    def finite_outcomes(self) -> Floats | None:
        points = self.arguments.surveyed[:, 0]
        if isinstance(self.inner, Multinomial):
            return self.inner.outcomes(points[0, 0])
        if not getattr(self.inner, "discrete", False) or self.inner.finite_outcomes() is not None:
            return self.inner.finite_outcomes()
        ends = self.inner.support(points)
        ends = ends[~np.isnan(ends).any(axis=1)]
        low, high = ends[0]
        return (
            frozen(np.arange(low, high + 1))
            if (ends == ends[0]).all() and high - low < MAX_LISTED
            else None
        )

    def recognize(self) -> Reduction | None:
        return recognize(self.name, self.arguments)


class Observations(Design):
    """A design whose observations share one law, and so are computed together."""

    def __init__(self, law: Model, arguments: Arguments, name: str, shape: tuple[int, ...]) -> None:
        super().__init__(
            [Observation(law, arguments.only(j), name) for j in range(arguments.count)], shape
        )
        self.law, self.arguments, self.name = law, arguments, name

    def each(self, theta: Floats) -> Floats:
        return self.arguments(theta).reshape(len(theta), len(self.parts), -1).swapaxes(0, 1)

    def log_prob(self, x: Floats, theta: Floats) -> Floats:
        if not len(theta) * x.shape[1]:
            return np.empty((len(theta), x.shape[1]))
        points, outcomes = self.each(theta), self.split(x)
        n, m, total = len(theta), x.shape[1], np.zeros((len(theta), x.shape[1]))
        size = max(1, TABLE_BLOCK // max(1, n * m))
        for start in range(0, len(points), size):
            at, own = points[start : start + size], outcomes[start : start + size]
            if len(at) > 1:
                own = np.broadcast_to(own, (len(at), n, *own.shape[2:]))
            logs = self.law.log_prob(own.reshape(-1, *own.shape[2:]), at.reshape(len(at) * n, -1))
            total += logs.reshape(len(at), n, m).sum(axis=0)
        return total

    def draw(self, theta: Floats, size: int, seed: int) -> Floats:
        pairs = zip(self.each(theta), seeds(seed, len(self.parts)), strict=True)
        return self.shaped(np.stack([self.law.draw(at, size, own) for at, own in pairs], axis=2))

    def weighted_scores_in(self, theta: Floats, axes: Sequence[int]) -> WeightedScores:
        scores, log_weights = self.arguments.weighted_scores(self.law, theta, axes)
        return WeightedScores(
            scores.reshape(len(theta), -1, len(axes)), log_weights.reshape(len(theta), -1)
        )

    def edges(self, theta: Floats) -> Floats | None:
        found = self.law.edges(self.arguments(theta))
        return None if found is None else found.reshape(len(theta), -1)

    def hellinger(self, a: Floats, b: Floats) -> Floats:
        each = squared_hellinger(self.law, self.arguments(a), self.arguments(b))
        return -np.expm1(np.log1p(-each).reshape(len(a), -1).sum(axis=1))

    def recognize(self) -> Reduction | None:
        return recognize(self.name, self.arguments)


def arguments_of(name: str, distribution: Any) -> list[Any]:
    found = reading.describe(distribution)
    if found is None or found.name != name:
        raise ValueError(f"the distribution is {name} elsewhere, but not here")
    return found.arguments


def layout(name: str, shapes: Sequence[tuple[int, ...]], least: tuple[int, ...]) -> Ints:
    """Where each observation's arguments lie among the flattened ones, (*shape, a)."""
    starts = np.cumsum([0, *map(math.prod, shapes)])
    blocks = [
        (start + np.arange(math.prod(shape))).reshape(*shape[: len(shape) - rank], -1)
        for start, shape, rank in zip(
            starts, shapes, VECTOR_RANKS.get(name, [0] * len(shapes)), strict=False
        )
    ]
    shape = np.broadcast_shapes(least, *(block.shape[:-1] for block in blocks))
    return np.concatenate([np.broadcast_to(b, (*shape, b.shape[-1])) for b in blocks], axis=-1)


def standard(function: Any, space: Space, name: str, least: tuple[int, ...]) -> Model:
    """The model of a standard distribution, which needs only its arguments from the function."""
    flat = VectorFunction(function, space, "distribution", partial(arguments_of, name))
    index, width = layout(name, flat.shapes, least), (flat.shapes[-1] or (0,))[-1]
    law: Multinomial | Dirichlet | Gaussian | CountLaw | ScipyLaw
    if name in ("categorical", "multinomial"):
        law = Multinomial(width, single=name == "categorical")
    elif name in VECTOR_RANKS:
        law = Dirichlet(width) if name == "dirichlet" else Gaussian(width)
    elif name in COUNTS:
        law = CountLaw(name)
    else:
        law = CircularLaw(name) if name == "vonmises" else ScipyLaw(name)
    shape, arguments = (
        index.shape[:-1],
        Arguments(flat, law.space, index.reshape(-1, index.shape[-1])),
    )
    values = arguments.surveyed.reshape(-1, law.space.dimension)
    # An argument that has underflowed to zero, or overflowed, is a limit rather than a mistake.
    extreme = ((arguments.surveyed == 0) | np.isinf(arguments.surveyed)) & arguments.varies
    legal = law.legal(values)
    for row in np.flatnonzero(~legal & ~(extreme.any(axis=2).ravel() & (legal.mean() > 0.9)))[:1]:
        shown = law.space.describe(values[row])
        raise flat.complain(
            arguments.points[row // arguments.count], fault=f"gives the illegal {name}({shown})"
        )
    if isinstance(law, ScipyLaw):
        law.study(values[legal][:: -(-legal.sum() // STUDIED)])
    elif isinstance(law, Multinomial) and arguments.varies[:, 0].any():
        raise ValueError("The number of trials of a multinomial must not depend on the parameters.")

    # Normal noise that does not depend on θ is the same as from_mean, which has quicker routes.
    if name == "norm" and len(shape) == 1 and shape[0] > 1 and not arguments.varies[:, 1].any():
        noise = arguments.surveyed[0, :, 1]
    elif name == "multivariate_normal" and not shape and not arguments.varies[0, width:].any():
        noise = arguments.surveyed[0, 0, width:].reshape(width, width)
    else:
        return (
            Observations(law, arguments, name, shape)
            if shape
            else Observation(law, arguments, name)
        )

    def means(distribution: Any) -> Any:
        mean = arguments_of(name, distribution)[0]
        return mean + np.zeros(len(noise))

    return MeanModel(VectorFunction(function, space, "distribution", means), noise)


def opaque(function: Callable[..., Any], space: Space, shape: tuple[int, ...]) -> Model:
    """The model of any other distribution, through its own log density."""
    count, d = math.prod(shape), space.dimension

    def pick(values: Any, point: Any) -> Any:
        """Of values for all observations, those of the one whose number follows θ in `point`."""
        if not shape:
            return values
        xp = namespace(values, *point)
        leading = np.shape(values)[: -len(shape)]
        flat = xp.broadcast_to(values, leading + shape).reshape(*leading, count)
        return flat[..., xp.minimum(point[d], count - 1).astype(int)]

    def log_prob(x: Any, *point: Any) -> Any:
        x = namespace(x).reshape(x, np.shape(x) + (1,) * len(shape)) if shape else x
        return pick(reading.log_density(function(*point[:d]), x), point)

    def outcomes(*point: Any) -> Any:
        found = reading.outcomes_of(function(*point[:d]))
        return type(found)(pick(found.low, point), pick(found.high, point)) if shape else found

    label = "The distribution's density"
    if not shape:
        return Density(log_prob, space, outcomes, label).checked()
    numbered = Space(
        (*space.names, "observation"), np.r_[space.lower, 0], np.r_[space.upper, count]
    )
    law = Density(log_prob, numbered, outcomes, label).checked()
    numbers = VectorFunction(lambda *point: [*point, np.arange(count) + 0.5], space, "distribution")
    index = np.c_[np.tile(np.arange(d), (count, 1)), d + np.arange(count)]
    return Observations(law, Arguments(numbers, numbered, index), "", shape)


@constructor
def from_distribution(distribution: Callable[..., Any], ranges: Mapping[str, Any]) -> Model:
    """The model x ~ distribution(**θ), for a distribution of scipy.stats or NumPyro.

    `ranges` maps each parameter's name to (low, high). A distribution with array arguments is a
    design of independent observations.

    >>> from_distribution(lambda s: scipy.stats.poisson(s + 3), {"s": (0, 20)})
    from_distribution(s in [0, 20])
    """
    space = Space.of(ranges)
    points, owned = trial_points(space), rebuilt(distribution)
    function = by_position(owned, space, "distribution")
    quick, linked = (
        by_position(rebuilt(owned, replace), space, "distribution")
        for replace in (stand_ins.unfrozen, stand_ins.with_logits)
    )

    def look(function: Callable[..., Any], point: Any) -> tuple[str | None, tuple[int, ...]]:
        found = function(*point)
        described = reading.describe(found)
        return (
            (described.name, reading.unwrapped(found)[1])
            if described
            else (None, reading.batch_shape(found))
        )

    # Under a trace NumPyro runs nothing, where a plain call would compile every operation.
    seen: list[tuple[str | None, tuple[int, ...]]] = []
    attempt(lambda: jax.eval_shape(lambda *point: seen.append(look(function, point)), *points[0]))
    if not seen:
        try:
            with user_code():
                seen.append(look(function, points[0]))
        except UNDEFINED as error:
            raise ValueError(
                f"distribution raises {error!r} at {space.describe(points[0])}, which is inside "
                "the range. Correct the function, or narrow the range to where it holds."
            ) from error
        function = quick if attempt(partial(look, quick, points[0])) == seen[0] else function
        seen += filter(None, (attempt(partial(look, function, point)) for point in points))
        logistic = "logit_binom", seen[0][1]
        if all(attempt(partial(look, linked, point)) == logistic for point in points):
            function, seen = linked, [logistic]
    name, shape = seen[0]
    if name is not None and len(set(seen)) == 1:
        return standard(function, space, name, shape)
    with user_code():
        return opaque(
            function, space, shape if name is None else reading.batch_shape(function(*points[0]))
        )
