"""The call that made a model, kept to show the model and to rebuild it."""

import functools
import inspect
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NamedTuple, ParamSpec, cast

import numpy as np

from channels.model import Model

# A Fisher matrix for more parameters takes seconds at each point.
MAX_PARAMETERS = 1000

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
            model = build(*arguments, **options)
        vars(model)["recipe"] = recipe
        return model

    return recorded


def follow(recipe: Recipe) -> Model:
    return recipe.constructor(**recipe.arguments)
