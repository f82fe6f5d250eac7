"""Choosing the statistic of k observations, for a model with two or three parameters."""

import math
from collections.abc import Callable
from itertools import takewhile

import numpy as np

from channels.arrays import Floats
from channels.families import Binomial, Categorical, Family, Normal
from channels.families.law import Law as LineLaw
from channels.model import Model
from channels.refusals import NoRoute
from channels.statistics.counts import Counts, OneFamily, Simplex
from channels.statistics.gaussian import MeanAndSpread, Means
from channels.statistics.law import MAX_OUTCOMES, Independent, Statistic
from channels.statistics.letters import lettered
from channels.user import MeanModel, Reparameterized


def find_statistic(model: Model, k: int, pilots: Floats) -> Statistic:
    """The smallest statistic known to be sufficient. `pilots` are θ values all over the range."""
    if means := whitened(model):
        return Means(lambda theta: math.sqrt(k) * means(theta))
    if found := of_family(model, k, pilots):
        return found
    parts = model.components() or [model]
    if len(parts) == 1:
        return lettered(model, k, pilots)
    if len(parts) > math.log2(MAX_OUTCOMES):
        raise NoRoute(f"it has {len(parts)} independent parts")
    statistics = [find_statistic(part, k, pilots) for part in parts]
    if any(isinstance(part, MeanAndSpread) for part in statistics):
        raise NoRoute("it has several normal observations whose mean and spread both vary")
    return Independent(statistics)


def whitened(model: Model) -> Callable[[Floats], Floats] | None:
    """If the model is a mean with fixed normal noise, that mean in units of the noise."""
    if isinstance(model, MeanModel):
        return model.whitened
    reduction = model.reduction()
    if reduction and isinstance(family := reduction.family, Normal) and "sd" in family.fixed:
        scale = math.sqrt(reduction.repeats) / family.fixed["sd"]
        return lambda theta: scale * reduction.to_family(theta)
    if isinstance(model, Reparameterized) and (inner := whitened(model.base)):
        return lambda theta: inner(model.to_old(theta))
    parts = model.components() or []
    if len(parts) > 1 and len(found := list(takewhile(bool, map(whitened, parts)))) == len(parts):
        return lambda theta: np.hstack([part(theta) for part in found if part])
    return None


def of_family(model: Model, k: int, pilots: Floats) -> Statistic | None:
    """The statistic of the built-in family that the model is, if that has one."""
    reduction = model.reduction()
    if reduction is None or not isinstance(family := reduction.family, Family):
        return None
    inner, k = reduction.to_family, k * reduction.repeats
    if isinstance(family, Categorical | Binomial):
        size, trials = (family.m, k) if isinstance(family, Categorical) else (2, k * family.n)

        @np.errstate(divide="ignore")
        def logs(theta: Floats) -> Floats:
            chances = inner(theta)
            return np.log(np.column_stack([chances, np.maximum(1 - chances.sum(axis=1), 0)]))

        return (Simplex if family is model else Counts)(logs, size, trials, "exact")
    if family.space.dimension == 2:
        return MeanAndSpread(inner, k) if isinstance(family, Normal) else None
    law = family.law(k, float(np.median(inner(pilots))))
    return OneFamily(law, lambda theta: inner(theta)[:, 0]) if isinstance(law, LineLaw) else None
