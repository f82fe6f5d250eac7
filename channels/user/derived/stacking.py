"""A model for each value of a covariate, as one model with the covariate among its parameters."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from channels.arrays import Floats, Ints
from channels.calculus.hellinger import squared_hellinger
from channels.calculus.probes import probes
from channels.calculus.terms import condense
from channels.model import Model, Rule, WeightedScores, require_model
from channels.space import Space
from channels.user.functions.calling import by_position, same, tracing_namespace, user_code
from channels.user.functions.closures import rebuilt
from channels.user.kinds.model import UserModel
from channels.user.kinds.recipes import ONLY_RECIPES, Recipe
from channels.user.kinds.univariate import joined, widened

# The constructors' arguments that are functions of θ, and how many arguments come before θ.
FUNCTIONS = {
    "distribution": 0,
    "log_prob": 1,
    "mean": 0,
    "outcomes": 0,
    "probabilities": 0,
    "to_old": 0,
}
# Models kept for values of the covariate.
KEPT = 16384


class Stacked(UserModel):
    """The user's function is called for each distinct value, and each model asked in turn."""

    def __init__(self, make: Callable[[Any], Model], values: Floats, *, vector: bool) -> None:
        self.make, self.vector = rebuilt(make), vector
        self.model_at = functools.lru_cache(KEPT)(self.build)
        self.example = self.call(values[len(values) // 2])
        old, self.event_shape = self.example.space, self.example.event_shape
        self.d, self.values = old.dimension, values
        self.ranges = dict(zip(old.names, zip(old.lower, old.upper, strict=True), strict=True))
        for j, column in enumerate(values.T):
            self.ranges[f"covariate[{j}]"] = column.min(), np.nextafter(column.max(), np.inf)
        self.space = Space.of(self.ranges)

    def covariate(self, values: Any) -> Any:
        return tracing_namespace(*values).stack(list(values)) if self.vector else values[0]

    def call(self, values: Any) -> Model:
        try:
            with user_code():
                model = self.make(covariate := self.covariate(values))
        except (IndexError, AttributeError) as error:
            raise TypeError(
                f"The function raises {error!r} for the covariate {covariate!r}. A value comes as "
                "a float, and a table's row as an array: index with int(a), or by column number."
            ) from error
        return require_model(model, "What the function returns")

    def build(self, *values: float) -> Model:
        model = self.call(values)
        if (str(model.space), model.event_shape) != (str(self.example.space), self.event_shape):
            raise ValueError(
                "Every value of the covariate must give the same parameters, ranges and shape of "
                f"outcome, but one gives {self.example!r} and another {model!r}."
            )
        return model

    def gathered(
        self,
        theta: Floats,
        ask: Callable[[Model, Floats, Ints], Any],
        join: Callable[[list[Any]], Any] = np.concatenate,
    ) -> Any:
        """What each value's model says of its own rows, joined in the order of the points."""
        values, index = np.unique(theta[:, self.d :], axis=0, return_inverse=True)
        order = np.argsort(index, kind="stable")
        groups = zip(values, np.split(order, np.cumsum(np.bincount(index))[:-1]), strict=True)
        answers = [
            ask(self.model_at(*value), theta[rows, : self.d], rows) for value, rows in groups
        ]
        if answers[0] is None:
            return None
        return jax.tree.map(lambda field: field[np.argsort(order)], join(answers))

    def log_prob(self, x: Floats, theta: Floats) -> Floats:
        return self.gathered(theta, lambda model, at, rows: model.log_prob(x[rows % len(x)], at))

    def score_in(
        self, x: Floats, theta: Floats, axes: Sequence[int], log_weights: Floats | None = None
    ) -> Floats:
        return self.gathered(theta, lambda model, at, i: model.score_in(x[i % len(x)], at, axes))

    def rule(self, theta: Floats) -> Rule:
        return Rule(*self.gathered(theta, lambda model, at, _: model.rule(at), joined))

    def draw(self, theta: Floats, size: int, seed: int) -> Floats:
        return self.gathered(theta, lambda model, at, _: model.draw(at, size, seed))

    def weighted_scores_in(self, theta: Floats, axes: Sequence[int]) -> WeightedScores:
        def ask(model: Model, at: Floats, _: Ints) -> WeightedScores:
            return condense(model.weighted_scores_in(at, axes))

        return WeightedScores(*self.gathered(theta, ask, joined))

    def hellinger(self, a: Floats, b: Floats) -> Floats:
        return self.gathered(a, lambda model, at, i: squared_hellinger(model, at, b[i, : self.d]))

    def edges(self, theta: Floats) -> Floats | None:
        return self.gathered(theta, lambda model, at, _: model.edges(at), widened)

    def lifted(self, checks: Floats) -> Model | None:
        """One model for all values, which is far quicker, where it agrees with those built singly.

        The user's function then runs on arrays of covariates, with constructors that do no work.
        """

        def recipe_at(values: Sequence[Any]) -> Recipe:
            token = ONLY_RECIPES.set(True)
            try:
                return make(self.covariate(values))  # type: ignore[return-value]
            finally:
                ONLY_RECIPES.reset(token)

        make, points = self.make, probes(self.example.space, 3)
        singly = [self.model_at(*value) for value in checks]
        try:
            joint = self.lift(self.example, recipe_at)
        except (AttributeError, KeyError, TypeError, ValueError):
            return None
        for value, model in zip(checks, singly, strict=True):
            x = np.concatenate([each.draw(points, 8, 0) for each in (model, self.example)], axis=1)
            at = np.hstack([points, np.tile(value, (len(points), 1))])
            if not same(np.exp(joint.log_prob(x, at)), np.exp(model.log_prob(x, points))):
                return None
        return joint

    def lift(self, example: Any, recipe_at: Callable[[Sequence[Any]], Recipe]) -> Model:
        build, arguments = example.recipe.constructor, dict(example.recipe.arguments)
        if "ranges" not in arguments:
            inner = self.lift(arguments["model"], lambda a: recipe_at(a).arguments["model"])
            return build(**arguments | {"model": inner})
        space = example.space

        def joint(key: str, leading: int) -> Callable[..., Any]:
            def function(*values: Any) -> Any:
                end = leading + space.dimension
                own = recipe_at(values[end:]).arguments[key]
                return (
                    by_position(own, space, key, leading)(*values[:end]) if callable(own) else own
                )

            return function

        for key in FUNCTIONS.keys() & arguments.keys():
            if callable(arguments[key]) or hasattr(arguments[key], "low"):
                arguments[key] = joint(key, FUNCTIONS[key])
        own = dict(zip(space.names, zip(space.lower, space.upper, strict=True), strict=True))
        return build(**arguments | {"ranges": own | dict(list(self.ranges.items())[self.d :])})
