"""Which built-in family a standard distribution is, given which of its arguments vary.

Each recognizer takes the observations' arguments by name, each (n, count), and returns the family,
its parameters (n, d) and the number of repeats. What it assumes, it checks on those very points.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from channels.arguments import MAX_K
from channels.arrays import TINY, Floats
from channels.families import (
    Bernoulli,
    Binomial,
    Categorical,
    Exponential,
    Gamma,
    NegativeBinomial,
    Normal,
    Poisson,
    Uniform,
)
from channels.model import Model, Reduction
from channels.user.kinds.composition import Arguments

Columns = dict[str, Floats]
Found = tuple[Model, Floats, int] | None

POSITIVE, REAL = (0, np.inf), (-np.inf, np.inf)
# Values that are equal in exact arithmetic differ by this share after a few roundings.
ROUNDING = 2e-15


def close(a: Floats, b: Floats, size: Floats | None = None) -> bool:
    slack = ROUNDING * np.abs(b if size is None else size)
    return bool(((a == b) | (np.abs(a - b) <= slack) | np.isnan(a)).all())


def fixed(*columns: Floats) -> bool:
    """Whether the values do not depend on θ."""
    return all(close(column, column[:1]) for column in columns)


def alike(*columns: Floats) -> bool:
    """Whether the values are the same for all observations."""
    return all(close(column, column[:, :1]) for column in columns)


def proportional(column: Floats) -> bool:
    """Whether the observations' values keep their ratios, as for different exposures."""
    tiny = np.abs(column).min(axis=1, keepdims=True) < TINY
    return fixed(np.where(tiny, np.nan, column / column[:, :1]))


def successes(c: Columns) -> Found:
    p = c["p"] if "p" in c else 1 / (1 + np.exp(-c["logit"]))
    n = c["n"]
    if not (fixed(n, c["loc"]) and alike(p) and 1 <= n[0].sum() <= MAX_K):
        return None
    return Bernoulli() if n[0].sum() == 1 else Binomial(int(n[0].sum())), p[:, :1], 1


def failures(c: Columns) -> Found:
    r = c["n"]
    p = c["p"] if "p" in c else r / (r + c["mean"])
    if not (fixed(r, c["loc"]) and alike(p)):
        return None
    return NegativeBinomial(r[0].sum()), p[:, :1], 1


def events(c: Columns) -> Found:
    if not (fixed(c["loc"]) and proportional(c["mu"])):
        return None
    return Poisson(POSITIVE), c["mu"].sum(axis=1, keepdims=True), 1


def waits(
    shape: Callable[[Columns], Floats | float],
    power: Callable[[Columns], Floats | float],
    c: Columns,
) -> Found:
    """A scale family in which |x − loc|^power is a gamma variable of that shape."""
    scale = c["scale"]
    shapes, powers = (np.broadcast_to(read(c), scale.shape) for read in (shape, power))
    if fixed(c["loc"], shapes, powers) and alike(powers) and proportional(scale):
        total = shapes[0].sum()
        family = Exponential(POSITIVE) if total == 1 else Gamma(total, POSITIVE)
        # Relative to the first scale, so that a high power neither overflows nor underflows.
        unit = 1 if abs(powers[0, 0]) == 1 else scale[0, 0]
        return family, (scale[:, :1] / unit) ** -powers[0, 0], 1
    if "a" in c and fixed(c["loc"]) and alike(shapes, scale) and (powers == 1).all():
        return (
            Gamma(POSITIVE, POSITIVE),
            np.stack([shapes[:, 0], 1 / scale[:, 0]], 1),
            scale.shape[1],
        )
    return None


def normal(mean: Floats, sd: Floats) -> Found:
    count = mean.shape[1]
    if fixed(sd) and alike(mean):
        error = sd[0, 0] if alike(sd) else (sd[0] ** -2).mean() ** -0.5
        return Normal(REAL, error), mean[:, :1], count
    if fixed(mean) and proportional(sd):
        return Normal(mean[0, 0], POSITIVE), sd[:, :1], count
    if alike(mean, sd):
        return Normal(REAL, POSITIVE), np.stack([mean[:, 0], sd[:, 0]], axis=1), count
    return None


def uniform(c: Columns) -> Found:
    low, high = c["loc"], c["loc"] + c["scale"]
    if not alike(low, high):
        return None
    if fixed(low):
        return Uniform(low[0, 0], (low[0, 0], np.inf)), high[:, :1], low.shape[1]
    size = np.abs(low) + c["scale"]
    if close(high, high[:1], size + size[:1]):
        return (
            Uniform((-np.inf, high[0, 0]), high[0, 0]),
            np.minimum(low[:, :1], high[0, 0]),
            low.shape[1],
        )
    return None


def cells(c: Columns) -> Found:
    n, *p = c.values()
    if not (fixed(n) and alike(*p) and len(p) > 1 and n[0].sum() >= 1):
        return None
    shares = np.stack([column[:, 0] for column in p], axis=1)
    shares /= shares.sum(axis=1, keepdims=True)
    return Bernoulli() if len(p) == 2 else Categorical(len(p)), shares[:, :-1], int(n[0].sum())


RECOGNIZERS: dict[str, Callable[[Columns], Found]] = {
    "binom": successes,
    "logit_binom": successes,
    "mean_nbinom": failures,
    "nbinom": failures,
    "poisson": events,
    "expon": partial(waits, lambda c: 1, lambda c: 1),
    "laplace": partial(waits, lambda c: 1, lambda c: 1),
    "gamma": partial(waits, lambda c: c["a"], lambda c: 1),
    "erlang": partial(waits, lambda c: c["a"], lambda c: 1),
    "invgamma": partial(waits, lambda c: c["a"], lambda c: -1),
    "chi2": partial(waits, lambda c: c["df"] / 2, lambda c: 1),
    "chi": partial(waits, lambda c: c["df"] / 2, lambda c: 2),
    "halfnorm": partial(waits, lambda c: 0.5, lambda c: 2),
    "rayleigh": partial(waits, lambda c: 1, lambda c: 2),
    "maxwell": partial(waits, lambda c: 1.5, lambda c: 2),
    "nakagami": partial(waits, lambda c: c["nu"], lambda c: 2),
    "weibull_min": partial(waits, lambda c: 1, lambda c: c["c"]),
    "norm": lambda c: normal(c["loc"], c["scale"]),
    "lognorm": lambda c: normal(np.log(c["scale"]), c["s"]) if fixed(c["loc"]) else None,
    "uniform": uniform,
    "categorical": cells,
    "multinomial": cells,
}


@np.errstate(all="ignore")
def recognize(name: str, arguments: Arguments) -> Reduction | None:
    """The family that the observations are throughout the survey of the range."""
    # Observations that do not depend on θ carry no information.
    informative = arguments.varies.any(axis=1)
    if name not in RECOGNIZERS or not informative.any():
        return None

    def read(values: Floats) -> Found:
        if not fixed(values[:, ~informative]):
            return None
        columns = np.moveaxis(values[:, informative], -1, 0)
        return RECOGNIZERS[name](dict(zip(arguments.target.names, columns, strict=True)))

    # The first row sets the constants, so it must be an ordinary one.
    ordinary = np.argsort(
        np.abs(np.log(np.abs(arguments.surveyed[:, arguments.varies]))).max(axis=1)
    )
    surveyed = arguments.surveyed[ordinary]
    if (found := read(surveyed)) is None:
        return None
    family, anchors = found[0], surveyed[:: max(1, len(surveyed) // 4)]
    if (confirmed := read(anchors)) is None or repr(confirmed[0]) != repr(family):
        anchors = surveyed

    @np.errstate(all="ignore")
    def to_family(theta: Floats) -> Floats:
        values = arguments(theta).reshape(len(theta), *anchors.shape[1:])
        again = read(np.concatenate([anchors, values]))
        if again is None or again[0].space.names != family.space.names:
            raise ValueError(
                f"The distribution is {family!r} but for a feature too narrow to find, within "
                f"{arguments.function.space}. Narrow the range around it."
            )
        return again[1][len(anchors) :]

    return Reduction(family, to_family, found[2])
