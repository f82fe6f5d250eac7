"""What all models built from a user's functions share."""

import functools
import inspect
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple, ParamSpec, cast

import numpy as np

from channels.arrays import Floats, Ints
from channels.calculus.differences import differentiate
from channels.calculus.probes import once_per_model
from channels.calculus.stencils import columns_of
from channels.families import Bernoulli
from channels.model import Model, Reduction, WeightedScores

# A Fisher matrix for more parameters takes seconds at each point.
MAX_PARAMETERS = 1000
# The most nodes that one point's rule may have: a product of rules grows exponentially.
MAX_NODES = 2**22
# Entries of a table computed at once, so that its temporaries stay in the cache.
TABLE_BLOCK = 2**16

Arguments = ParamSpec("Arguments")


class Recipe(NamedTuple):
    """A call of a constructor, from which a model is shown and, after pickling, rebuilt."""

    constructor: Callable[..., Model]
    arguments: dict[str, Any]


# While this is set, constructors return their recipe and do no work.
ONLY_RECIPES: ContextVar[bool] = ContextVar("ONLY_RECIPES", default=False)


def constructor(build: Callable[Arguments, Model]) -> Callable[Arguments, Model]:
    """Make a public function record its call on the model that it returns."""
    signature = inspect.signature(build)

    @functools.wraps(build)
    def recorded(*arguments: Arguments.args, **options: Arguments.kwargs) -> Model:
        recipe = Recipe(recorded, signature.bind(*arguments, **options).arguments)
        if ONLY_RECIPES.get():
            return cast(Model, recipe)
        if isinstance(ranges := recipe.arguments.get("ranges"), dict):
            recipe.arguments["ranges"] = dict(ranges)
            if len(ranges) > MAX_PARAMETERS:
                raise ValueError(
                    f"ranges has {len(ranges)} parameters, past the limit of {MAX_PARAMETERS}. "
                    "Fix some of them."
                )
        with np.errstate(all="ignore"):
            model = cast(UserModel, build(*arguments, **options))
        model.recipe = recipe
        return model

    return recorded


def follow(recipe: Recipe) -> Model:
    return recipe.constructor(**recipe.arguments)


def require_model(model: Any, name: str = "model") -> Model:
    if not isinstance(model, Model):
        raise TypeError(
            f"{name} must be a model, such as channels.Bernoulli() or the result of "
            f"channels.from_distribution, but is {model!r}."
        )
    return model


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
        """The score's components along `axes`, as exact as the outcomes' weights call for."""

        def values(moved: Floats, rows: Ints, columns: Ints | None) -> Floats:
            return self.log_prob(columns_of(x[rows % len(x)], columns), moved)

        return differentiate(values, theta, self.space, axes, weights=root_weights(log_weights))

    def weighted_scores_in(self, theta: Floats, axes: Sequence[int]) -> WeightedScores:
        nodes, log_weights = self.rule(theta)
        return WeightedScores(self.score_in(nodes, theta, axes, log_weights), log_weights)

    def pulled_back(self, theta: Floats, axes: Sequence[int], jacobian: Floats) -> WeightedScores:
        """The information about other parameters, from the Jacobian (n, len(axes), d) of these."""
        scores, log_weights = self.weighted_scores_in(theta, axes)
        return WeightedScores(scores @ jacobian, log_weights)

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


def score_in(
    model: Model, x: Floats, theta: Floats, axes: Sequence[int], log_weights: Floats | None = None
) -> Floats:
    """`UserModel.score_in` for any model."""
    if isinstance(model, UserModel):
        return model.score_in(x, theta, axes, log_weights)
    return model.score(x, theta)[..., list(axes)]


def weighted_scores_in(model: Model, theta: Floats, axes: Sequence[int]) -> WeightedScores:
    """`UserModel.weighted_scores_in` for any model."""
    if isinstance(model, UserModel):
        return model.weighted_scores_in(theta, axes)
    scores, log_weights = model.weighted_scores(theta)
    return WeightedScores(scores[..., list(axes)], log_weights)


def pulled_back(
    model: Model, theta: Floats, axes: Sequence[int], jacobian: Floats
) -> WeightedScores:
    """`UserModel.pulled_back` for any model."""
    if isinstance(model, UserModel):
        return model.pulled_back(theta, axes, jacobian)
    scores, log_weights = weighted_scores_in(model, theta, axes)
    return WeightedScores(scores @ jacobian, log_weights)
