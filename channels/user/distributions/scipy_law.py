"""A family of scipy.stats, as a model whose parameters are all of its arguments."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
import scipy

from channels.arrays import Floats
from channels.calculus.terms import condense
from channels.calculus.trials import TRIAL
from channels.families import Gamma, Normal
from channels.model import Rule, WeightedScores
from channels.space import Space
from channels.user.distributions.reading import argument_names
from channels.user.kinds.model import in_blocks
from channels.user.kinds.univariate import Univariate

Result = TypeVar("Result")

# In a smaller table SciPy's checks of its arguments cost nothing that matters.
LARGE = 2**14

# Families of (shape, loc, scale) that are a built-in one while loc stays, whose scores are exact
# at any shape: it, its parameters at shape 0 and scale 1, and their slopes in the three arguments.
GAMMA, NORMAL = Gamma((0, np.inf), (0, np.inf)), Normal((-np.inf, np.inf), (0, np.inf))
BUILT_IN = {
    "gamma": (GAMMA, [0, 1], np.array([[1, 0, 0], [0, 0, -1.0]])),
    "invgamma": (GAMMA, [0, 1], np.array([[1, 0, 0], [0, 0, 1.0]])),
    "lognorm": (NORMAL, [0, 0], np.array([[0, 0, 1], [1, 0, 0.0]])),
}


@functools.cache
def random_variable(name: str) -> Any:
    """The family as one of SciPy's random variables, whose checks can be turned off."""
    try:
        return scipy.stats.make_distribution(getattr(scipy.stats, name))
    except NotImplementedError:
        return None


class Standardized(Univariate):
    """The family, computed on as it stands."""

    def __init__(self, name: str) -> None:
        self.family = getattr(scipy.stats, name)
        self.name, names = name, argument_names(self.family)
        self.discrete, self.label = "scale" not in names, f"scipy.stats.{name}"
        self.shapes = names.index("loc")
        ranges = dict.fromkeys(names, (-np.inf, np.inf))
        self.space = Space.of(ranges | ({} if self.discrete else {"scale": (0, np.inf)}))

    @np.errstate(all="ignore")
    def log_prob(self, x: Floats, theta: Floats) -> Floats:
        method = self.family.logpmf if self.discrete else self.family.logpdf

        def table(x: Floats, theta: Floats) -> Floats:
            try:
                if (
                    x.shape[1] * len(theta) > LARGE
                    and (logs := self.unchecked(x, theta)) is not None
                ):
                    return logs
                return np.fmax(method(x, *theta.T[..., None]), -np.inf)
            except IndexError:
                # Some families take only arguments of one shape.
                flat = (each.ravel() for each in np.broadcast_arrays(x, *theta.T[..., None]))
                return np.fmax(method(*flat), -np.inf).reshape(len(theta), -1)
            except OverflowError:
                # Boost gives up on a whole array for one outcome far in a tail.
                if len(theta) * x.shape[1] == 1:
                    return np.full((1, 1), -np.inf)
                if len(theta) > 1:
                    rows = zip(np.broadcast_to(x, (len(theta), x.shape[1])), theta, strict=True)
                    return np.vstack([table(row[None], point[None]) for row, point in rows])
                return np.hstack([table(half, theta) for half in np.array_split(x, 2, axis=1)])

        return in_blocks(table, x, theta)

    def standardized(self, theta: Floats) -> Floats:
        """The points at location 0 and scale 1."""
        points = theta.copy()
        points[:, self.shapes], points[:, self.shapes + 1 :] = 0, 1
        return points

    @np.errstate(all="ignore")
    def placed(self, standard: Floats, theta: Floats) -> Floats:
        """Outcomes at location 0 and scale 1, moved to the points' own."""
        return theta[:, self.shapes, None] + (1 if self.discrete else theta[:, -1:]) * standard

    def expected_breaks(self, theta: Floats) -> Floats:
        return self.placed(super().expected_breaks(self.standardized(theta)), theta)

    def unchecked(self, x: Floats, theta: Floats) -> Floats | None:
        """For one legal shape, the density that `logpdf` wraps in checks of four times its cost."""
        if self.discrete or (theta[:, :-2] != theta[0, :-2]).any() or not (theta[:, -1] > 0).all():
            return None
        shapes, scale = theta[0, :-2], theta[:, -1:]
        z = (x - theta[:, -2:-1]) / scale
        low, high = self.family.support(*shapes)
        if not low < z.min() <= z.max() < high or (kind := random_variable(self.name)) is None:
            return None
        named = dict(zip(self.space.names, shapes, strict=False))
        logs = kind(**named, validation_policy="skip_all").logpdf(z.ravel())
        return np.fmax(logs.reshape(z.shape) - np.log(scale), -np.inf)

    @np.errstate(all="ignore")
    def support(self, theta: Floats) -> Floats:
        return np.stack(np.broadcast_arrays(*self.family.support(*theta.T)), axis=1).astype(float)


class ScipyLaw(Standardized):
    """Integrals are done at location 0 and scale 1, once for each distinct shape."""

    def __init__(self, name: str, standard: type[Standardized] = Standardized) -> None:
        super().__init__(name)
        self.standard = standard(name)
        self.latest: dict[Any, tuple[Any, Any]] = {}

    def study(self, theta: Floats) -> None:
        """Learn from the arguments that a model will use whether the density has kinks."""
        if not self.discrete:
            points = np.unique(self.standardized(theta), axis=0)
            self.standard.learn_kinks(points, self.standard.integrate(points)[0].breaks)
            self.kinked = self.standard.kinked

    def shared(
        self, key: Any, compute: Callable[[Floats], Result], theta: Floats
    ) -> tuple[Result, Any]:
        """A result for each distinct standard point, and the index of each point's."""
        points = self.standardized(theta)
        if not (points == points[0]).all():
            points, index = np.unique(points, axis=0, return_inverse=True)
            return compute(points), index
        # What a trial has noted or moved holds for that trial alone.
        trial = TRIAL.get()
        key, label = (key, trial and trial.shake), (points[0].tobytes(), trial)
        if (known := self.latest.get(key)) is None or known[0] != label:
            known = self.latest[key] = label, compute(points[:1])
        return known[1], np.zeros(len(theta), dtype=np.int64)

    def rule(self, theta: Floats) -> Rule:
        (nodes, log_weights), index = self.shared("rule", self.standard.rule, theta)
        return Rule(self.placed(nodes[index], theta), log_weights[index])

    def quantiles(self, theta: Floats, levels: Floats) -> Floats:
        points, index = np.unique(self.standardized(theta), axis=0, return_inverse=True)
        return self.placed(self.standard.quantiles(points, levels)[index], theta)

    @np.errstate(all="ignore")
    def find_breaks(self, points: Floats) -> Floats:
        return self.standard.all_breaks(points)

    def breaks(self, theta: Floats) -> Floats | None:
        if not self.kinked or not len(theta):
            return None if self.discrete else self.support(theta)
        breaks, index = self.shared("breaks", self.find_breaks, theta)
        return self.placed(breaks[index], theta)

    def weighted_scores_in(self, theta: Floats, axes: Sequence[int]) -> WeightedScores:
        def compute(points: Floats) -> WeightedScores:
            if self.name in BUILT_IN and self.shapes not in axes:
                family, origin, jacobian = BUILT_IN[self.name]
                at = origin + points[:, :1] * jacobian[:, 0]
                return condense(family.pulled_back(at, (0, 1), jacobian[None, :, list(axes)]))
            return condense(self.standard.weighted_scores_in(points, axes))

        (scores, log_weights), index = self.shared(tuple(axes), compute, theta)
        scaled = (np.array(axes) >= self.shapes) & (not self.discrete)
        return WeightedScores(
            scores[index] / np.where(scaled, theta[:, -1:], 1)[:, None], log_weights[index]
        )


class OnCircle(Standardized):
    """A density that repeats along the line. Outcomes are taken in the turn around zero."""

    def support(self, theta: Floats) -> Floats:
        legal = ~np.isnan(super().support(theta))
        return np.where(legal, np.pi * theta[:, -1:] * [-1, 1], np.nan)

    def placed(self, standard: Floats, theta: Floats) -> Floats:
        half = np.pi * theta[:, -1:]
        return (super().placed(standard, theta) + half) % (2 * half) - half

    def expected_breaks(self, theta: Floats) -> Floats:
        return self.support(theta)


class CircularLaw(OnCircle, ScipyLaw):
    """Integrals are done with the peak at zero, where the ends of the turn do not split it."""

    def __init__(self, name: str) -> None:
        super().__init__(name, OnCircle)
