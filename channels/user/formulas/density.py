"""Models given by a log density."""

import numbers
from collections.abc import Callable, Mapping, Sequence, Sized
from typing import Any, cast

import numpy as np

from channels.arrays import Floats, frozen
from channels.calculus.probes import probes
from channels.calculus.quadrature import log_sum
from channels.model import Model
from channels.space import Space
from channels.user.formulas.outcomes import Integers, Interval
from channels.user.functions.calling import by_position, trial_points, user_code
from channels.user.functions.closures import rebuilt
from channels.user.functions.log_density import LogDensity
from channels.user.functions.vector import VectorFunction
from channels.user.kinds.model import in_blocks, root_weights
from channels.user.kinds.recipes import constructor
from channels.user.kinds.univariate import MISSING, Univariate, listed_counts

# Points whose whole law is checked, and points that are only looked at for NaN.
CHECKED, SCANNED = 9, 512
# Totals that agree this well miss one by a rounded constant, which is then taken out.
CONSTANT = 1e-10
# Where within its support, or how far from its end, a function is tried.
TRIAL_SHARES = np.array([0.03, 0.21, 0.43, 0.62, 0.94])


class Density(Univariate):
    """A log density, with its outcomes given as for `from_log_prob`."""

    def __init__(self, function: Any, space: Space, outcomes: Any, label: str = "log_prob") -> None:
        self.space, self.name, self.offset = space, label, 0.0
        self.label = f"exp({label})" if label == "log_prob" else label
        self.ends: Callable[[Floats], Floats]
        points = trial_points(space)
        if isinstance(outcomes, type):
            raise TypeError(
                f"outcomes is a class. Call it with two ends: {outcomes.__name__}(a, b)."
            )
        if callable(outcomes):
            with user_code():
                example = by_position(outcomes, space, "outcomes")(*points[0])
            if isinstance(example, Interval | Integers):
                self.ends = VectorFunction(
                    outcomes, space, "outcomes", lambda found: (found.low, found.high)
                )
                ends = self.ends.survey()[1]
                outcomes = type(example)(*ends[0]) if (ends == ends[0]).all() else example
            else:
                values = VectorFunction(outcomes, space, "outcomes").survey()[1]
                if (values != values[0]).any():
                    raise ValueError(
                        "outcomes returns a list of values that move with the parameters, so one "
                        "observation would reveal them. List every possible value once instead."
                    )
                outcomes = values[0]
            fixed = outcomes is not example
        else:
            fixed = True
        self.discrete = not isinstance(outcomes, Interval)
        if isinstance(outcomes, Interval | Integers):
            self.consecutive = self.discrete
            if fixed:
                self.fix_ends(float(outcomes.low), float(outcomes.high))
            samples = self.trial_outcomes(points)
        else:
            function = self.list_outcomes(function, outcomes)
            assert self.listed is not None
            samples = np.tile(
                self.listed[(TRIAL_SHARES * len(self.listed)).astype(int)], (len(points), 1)
            )
        whole = self.discrete and bool((samples == np.round(samples)).all())
        if self.listed is not None:
            whole = bool((self.listed == np.round(self.listed)).all())
        self.function = LogDensity(function, space, label, samples, whole=whole)

    def fix_ends(self, low: float, high: float) -> None:
        self.ends = lambda theta: np.tile([low, high], (len(theta), 1))
        if self.discrete:
            self.listed = listed_counts(np.array([[np.ceil(low), np.floor(high)]]))

    def list_outcomes(self, function: Any, outcomes: Any) -> Any:
        """Keep a list of values. Those that are not numbers go by their position in it."""
        if (
            isinstance(outcomes, str | Mapping)
            or not isinstance(outcomes, Sized)
            or not len(outcomes)
        ):
            raise TypeError(
                "outcomes must be Interval(a, b), Integers(a, b), a list of values, or a function "
                f"of the parameters that returns one of them, but is {outcomes!r}."
            )
        values = (
            np.asarray(outcomes).tolist()
            if hasattr(outcomes, "shape")
            else list(cast(Any, outcomes))
        )
        numeric = all(isinstance(value, numbers.Real) for value in values)
        listed = (
            np.unique(np.array(values, dtype=np.float64)) if numeric else np.arange(len(values))
        )
        if len(listed) < len(values) or not np.isfinite(listed).all():
            raise ValueError(
                f"outcomes must list finite values, each once, but is {outcomes!r}. For all the "
                "numbers between two ends, write Interval(a, b) or Integers(a, b)."
            )
        self.fix_ends(listed[0], listed[-1])
        self.listed = frozen(listed)
        if numeric:
            return function
        named = by_position(rebuilt(function), self.space, self.name, leading=1)
        return lambda x, *point: named(values[x], *point)

    def trial_outcomes(self, points: Floats) -> Floats:
        low, high = self.support(points).T[..., None]
        if not (low <= high).all():
            where = self.space.describe(points[(low > high).argmax()])
            raise ValueError(f"The ends of outcomes are reversed at {where}. Swap them.")
        span = np.minimum(high - low, 9)
        start = np.where(np.isfinite(low), low, np.minimum(high - span, -span / 2))
        samples = start + span * TRIAL_SHARES
        return np.clip(np.round(samples), low, high) if self.discrete else samples

    def support(self, theta: Floats) -> Floats:
        ends = self.ends(theta)
        return np.stack([np.ceil(ends[:, 0]), np.floor(ends[:, 1])], 1) if self.discrete else ends

    def possible(self, x: Floats, theta: Floats) -> tuple[Floats, Any]:
        """Outcomes that the function may be asked about, and which of them stand in for others."""
        ends = self.ends(theta[:1] if not isinstance(self.ends, VectorFunction) else theta)
        if self.listed is not None and not self.consecutive:
            nearest = self.listed[np.minimum(np.searchsorted(self.listed, x), len(self.listed) - 1)]
        elif self.discrete:
            nearest = np.clip(np.round(x), np.ceil(ends[:, :1]), np.floor(ends[:, 1:]))
        else:
            nearest = x if np.isinf(ends).all() else np.clip(x, ends[:, :1], ends[:, 1:])
        return nearest, False if nearest is x else nearest != x

    @np.errstate(all="ignore")
    def log_prob(self, x: Floats, theta: Floats) -> Floats:
        def table(x: Floats, theta: Floats) -> Floats:
            nearest, outside = self.possible(x, theta)
            # NaN from overflow in a far tail stands for zero. Anywhere else it fails the checks.
            values = np.fmax(self.function(theta, nearest), -np.inf)
            if self.offset:
                values -= self.offset
            return values if outside is False else np.where(outside, -np.inf, values)

        return in_blocks(table, x, theta)

    def score_in(
        self, x: Floats, theta: Floats, axes: Sequence[int], log_weights: Floats | None = None
    ) -> Floats:
        nearest, outside = self.possible(x, theta)
        scores = self.function.slopes(theta, axes, nearest, weights=root_weights(log_weights))
        return np.where(outside[..., None], 0, scores) if np.any(outside) else scores

    def unnormalized(self, point: Floats, total: float) -> ValueError:
        x = self.listed[None] if self.listed is not None else self.trial_outcomes(point[None])
        failed = np.isnan(self.function(point[None], x))
        if failed.any():
            return self.function.complain(point, x[failed][0])
        error = super().unnormalized(point, total)
        if self.listed is not None and len(self.listed) == 2 and not self.consecutive:
            return ValueError(
                f"{error} For all outcomes between two ends, use Interval or Integers."
            )
        return error

    def checked(self) -> "Density":
        """The model, once its law is seen to be a probability distribution across the range."""
        points = probes(self.space, CHECKED)
        if self.summed:
            (nodes, log_weights), error = self.enumerated(points), np.zeros(CHECKED)
        else:
            quadrature = self.integrate(points)[0]
            self.learn_kinks(points, quadrature.breaks)
            (nodes, log_weights), error = quadrature.rule, quadrature.error
        log_totals = log_sum(log_weights)
        self.require_normalized(points, log_totals, error)
        self.slack = max(100 * np.ptp(log_totals), MISSING)
        if np.ptp(log_totals) < CONSTANT < abs(log_totals[0]):
            self.offset = float(log_totals.mean())

        typical = nodes[np.arange(CHECKED), log_weights.argmax(axis=1)][None]
        scanned = probes(self.space, SCANNED if self.function.vectorized else SCANNED // 8)
        nearest, outside = self.possible(typical, scanned)
        failed = np.isnan(self.function.raw(scanned, nearest)) & ~np.asarray(outside)
        if failed.any():
            self.rule(
                scanned[np.argsort(-failed.sum(axis=1))[: min(CHECKED, failed.any(axis=1).sum())]]
            )
        return self


@constructor
def from_log_prob(log_prob: Callable[..., Any], ranges: Mapping[str, Any], outcomes: Any) -> Model:
    """The model with log density, or log probability, log p(x | θ) = log_prob(x, **θ).

    `ranges` maps each parameter's name to (low, high). `outcomes` is `Interval(a, b)`,
    `Integers(a, b)`, a list of values, or a function of the parameters that returns one of them.
    The function takes one outcome, and must include its normalizing constant.

    >>> from_log_prob(lambda x, mu: -abs(x - mu) - math.log(2), {"mu": (-3, 3)}, Interval())
    from_log_prob(mu in [-3, 3])
    """
    return Density(log_prob, Space.of(ranges), outcomes).checked()
