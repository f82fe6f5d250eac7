"""The standard laws of counts, as models whose parameters are all of their arguments.

SciPy's log probabilities are differences of log factorials, which cancel at large counts or sizes.
These are in the saddle-point form, and their scores need no differences.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import scipy

from channels.arrays import Bools, Floats
from channels.families import saddle
from channels.model import WeightedScores
from channels.space import Space
from channels.user.kinds.model import in_blocks
from channels.user.kinds.univariate import Univariate

REAL, POSITIVE, PROBABILITY = (-np.inf, np.inf), (0, np.inf), (0, 1)
# Past these log odds a probability may underflow, and its logarithm is linear in them.
STEEP = 600.0


class Formulas(NamedTuple):
    """A law of counts from zero up. Each function takes its arguments, after any count x."""

    ranges: dict[str, tuple[float, float]]
    # The largest count; NaN where the arguments are illegal.
    last: Callable[..., Floats]
    log_mass: Callable[..., Floats]
    # One for each argument, or None for an argument that is a whole number.
    scores: Callable[..., list[Floats | None]]
    # The last argument's score is linear in x, so this is log(slope² · variance of x).
    log_information: Callable[..., Floats]


def trials(n: Floats, _: Floats) -> Floats:
    return np.where((n >= 0) & (n == np.floor(n)), n, np.nan)


def unbounded(legal: Bools) -> Floats:
    return np.where(legal, np.inf, np.nan)


def per(count: Floats, chance: Floats) -> Floats:
    """A term of a score. Events that did not occur add none, even if they cannot."""
    return np.where(count == 0, 0, count / chance)


def successes(x: Floats, n: Floats, p: Floats, q: Floats) -> Floats:
    """The binomial law. With q = 1 − p given apart, neither tail rounds to certainty."""
    if (n == 1).all():
        return np.where(x > 0, np.log(p), np.log(q))
    deviance = saddle.deviance(x, n * p) + saddle.deviance(n - x, n * q)
    return saddle.log_peak(x) + saddle.log_peak(n - x) - saddle.log_peak(n) - deviance


def logit_successes(x: Floats, n: Floats, logit: Floats) -> Floats:
    gentle = np.clip(logit, -STEEP, STEEP)
    logs = successes(x, n, scipy.special.expit(gentle), scipy.special.expit(-gentle))
    unlikely = np.where(logit < 0, x, n - x)
    return logs - np.where(unlikely > 0, unlikely * np.abs(logit - gentle), 0)


def failures(x: Floats, n: Floats, p: Floats, q: Floats) -> Floats:
    return saddle.failures_peak(x, n) - saddle.failures_deviance(x, n, p, q)


def size_score(x: Floats, n: Floats, p: Floats, q: Floats) -> Floats:
    """The negative binomial's score for n at a fixed mean, which is of order 1/n²."""
    digammas = x / (2 * n * (n + x)) + saddle.digamma_rest(n + x) - saddle.digamma_rest(n)
    return digammas - saddle.deviance(n, (x + n) * p, n * q - x * p) / n


def chances(n: Floats, mean: Floats) -> tuple[Floats, Floats]:
    """Of a success and of a failure, in a negative binomial with this mean."""
    return 1 / (1 + mean / n), 1 / (1 + n / mean)


COUNTS = {
    "poisson": Formulas(
        {"mu": POSITIVE},
        lambda mu: unbounded(mu >= 0),
        lambda x, mu: saddle.log_peak(x) - saddle.deviance(x, mu),
        lambda x, mu: [per(x, mu) - 1],
        lambda mu: -np.log(mu),
    ),
    "binom": Formulas(
        {"n": REAL, "p": PROBABILITY},
        trials,
        lambda x, n, p: successes(x, n, p, 1 - p),
        lambda x, n, p: [None, per(x, p) - per(n - x, 1 - p)],
        lambda n, p: np.log(n) - np.log(p) - np.log1p(-p),
    ),
    "logit_binom": Formulas(
        {"n": REAL, "logit": REAL},
        trials,
        logit_successes,
        lambda x, n, z: [None, x * scipy.special.expit(-z) - (n - x) * scipy.special.expit(z)],
        lambda n, z: np.log(n) + scipy.special.log_expit(z) + scipy.special.log_expit(-z),
    ),
    "nbinom": Formulas(
        {"n": POSITIVE, "p": PROBABILITY},
        lambda n, p: unbounded((n > 0) & (p > 0)),
        lambda x, n, p: failures(x, n, p, 1 - p),
        lambda x, n, p: [size_score(x, n, p, 1 - p) + x * p / n - (1 - p), n / p - per(x, 1 - p)],
        lambda n, p: np.log(n) - 2 * np.log(p) - np.log1p(-p),
    ),
    "mean_nbinom": Formulas(
        {"n": POSITIVE, "mean": POSITIVE},
        lambda n, mean: unbounded((n > 0) & (mean < np.inf)),
        lambda x, n, mean: failures(x, n, *chances(n, mean)),
        lambda x, n, mean: [
            size_score(x, n, *chances(n, mean)),
            (per(x, mean) - 1) / (1 + mean / n),
        ],
        lambda n, mean: -np.log(mean) - np.log1p(mean / n),
    ),
}


class CountLaw(Univariate):
    """One of `COUNTS`, shifted by a further argument, `loc`."""

    discrete = True

    def __init__(self, name: str) -> None:
        self.name, self.label = name, f"The law {name}"
        self.space = Space.of(self.formulas.ranges | {"loc": REAL})

    @property
    def formulas(self) -> Formulas:
        return COUNTS[self.name]

    @np.errstate(all="ignore")
    def support(self, theta: Floats) -> Floats:
        *arguments, loc = theta.T
        last = self.formulas.last(*arguments)
        return np.stack([np.where(np.isnan(last), np.nan, loc), loc + last], axis=1)

    @np.errstate(all="ignore")
    def log_prob(self, x: Floats, theta: Floats) -> Floats:
        def table(x: Floats, theta: Floats) -> Floats:
            # What depends only on arguments that all points share is computed once.
            *others, last, loc = theta.T[..., None]
            *others, loc = (each[:1] if np.ptp(each) == 0 else each for each in (*others, loc))
            x = x - loc
            possible = (x >= 0) & (x <= self.formulas.last(*others, last)) & (x == np.floor(x))
            logs = np.fmax(self.formulas.log_mass(x, *others, last), -np.inf)
            return np.where(possible, logs, -np.inf)

        return in_blocks(table, x, theta)

    def score_in(
        self, x: Floats, theta: Floats, axes: Sequence[int], log_weights: Floats | None = None
    ) -> Floats:
        *arguments, loc = theta.T[..., None]
        known = [*self.formulas.scores(x - loc, *arguments), None]
        scores = [score for axis in axes if (score := known[axis]) is not None]
        if len(scores) < len(axes):
            return super().score_in(x, theta, axes, log_weights)
        return np.stack(scores, axis=-1)

    def weighted_scores_in(self, theta: Floats, axes: Sequence[int]) -> WeightedScores:
        if list(axes) != [self.space.dimension - 2]:
            return super().weighted_scores_in(theta, axes)
        logs = self.formulas.log_information(*theta.T[:-1, :, None])
        # A sure count that is about to spread has its information only as a limit.
        sure = ~(logs < np.inf)
        return WeightedScores(np.where(sure, np.nan, 1)[..., None], np.where(sure, -np.inf, logs))
