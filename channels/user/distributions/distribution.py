"""Models given by a function that returns a distribution of scipy.stats or NumPyro."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
import scipy

from channels.arrays import Ints
from channels.model import Model
from channels.space import Space
from channels.user.distributions import reading, stand_ins
from channels.user.distributions.counts import COUNTS, CountLaw
from channels.user.distributions.observations import Observation, Observations
from channels.user.distributions.scipy_law import CircularLaw, ScipyLaw
from channels.user.distributions.vectors import Dirichlet, Gaussian, Multinomial
from channels.user.formulas.density import Density
from channels.user.formulas.mean import MeanModel
from channels.user.functions.calling import (
    UNDEFINED,
    attempt,
    by_position,
    tracing_namespace,
    trial_points,
    user_code,
)
from channels.user.functions.closures import rebuilt
from channels.user.functions.vector import VectorFunction
from channels.user.kinds.composition import Arguments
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


def arguments_of(name: str, distribution: Any) -> list[Any]:
    found = reading.describe(distribution)
    if found and (name, found.name) == ("logit_binom", "binom"):
        n, p, loc = found.arguments
        return [n, scipy.special.logit(p), loc]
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
    shape = index.shape[:-1]
    arguments = Arguments(flat, law.space, index.reshape(-1, index.shape[-1]))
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
    elif shape:
        return Observations(law, arguments, name, shape)
    else:
        return Observation(law, arguments, name)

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
        xp = tracing_namespace(values, *point)
        leading = np.shape(values)[: -len(shape)]
        flat = xp.broadcast_to(values, leading + shape).reshape(*leading, count)
        return flat[..., xp.minimum(point[d], count - 1).astype(int)]

    def log_prob(x: Any, *point: Any) -> Any:
        x = tracing_namespace(x).reshape(x, np.shape(x) + (1,) * len(shape)) if shape else x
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
        """The name of the distribution, if it is a standard one, and its least shape."""
        if described := reading.describe(found := function(*point)):
            return described.name, reading.unwrapped(found)[1]
        return None, reading.batch_shape(found)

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
