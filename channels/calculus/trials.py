"""Trials in which a model's coarse numbers move by their rounding error, to show its effect.

Next to 1 a probability has few digits left, and so has what remains when it is taken from 1, or
the difference of two values that have levelled off. Outside a trial nothing here changes a number.
"""

from collections.abc import Callable
from contextvars import ContextVar

import numpy as np

from channels.arrays import EPSILON, Floats
from channels.calculus.probes import KNOWN
from channels.model import Model

# Further from an end than this, a probability keeps eight digits.
CLOSE = 1e-8
# A relative error below this is not worth a second computation.
BLURRED = 1e-9
# The log of a float near 1e-16 keeps fewer bits of it than the float had.
BITS = 44
# Values that change by less than this share over the plausible scale have levelled off.
LEVEL = 1e-6
# A stencil's estimate of its own error is a bound, about this many times the error.
CAUTION = 20

Measure = Callable[[Model, Floats], Floats]


class Trial:
    """A twin of a model, which keeps its own fits at the ends, and whether it has been coarse."""

    def __init__(self, model: Model, *, shake: bool) -> None:
        self.model, self.shake, self.coarse = object.__new__(type(model)), shake, False
        vars(self.model).update(vars(model), **{KNOWN: {}})

    def __call__(self, measure: Measure, points: Floats) -> Floats:
        token = TRIAL.set(self)
        try:
            return measure(self.model, points)
        finally:
            TRIAL.reset(token)


TRIAL: ContextVar[Trial | None] = ContextVar("TRIAL", default=None)


def shaken(
    values: Floats, theta: Floats, lower: Floats | float = 0.0, upper: Floats | float = np.inf
) -> Floats:
    """The values, row by row of `theta`. In a trial, those near an end move by a last digit."""
    if (trial := TRIAL.get()) is None:
        return values
    gaps = np.where(values - lower < upper - values, values - lower, values - upper)
    if not (close := np.abs(gaps) < CLOSE).any():
        return values
    mantissas, exponents = np.frexp(gaps[close])
    digits = np.round(np.ldexp(mantissas, BITS)).astype(np.int64)
    grain = np.minimum(np.ldexp((digits & -digits).astype(float), exponents - BITS), EPSILON / 2)
    # A parameter that is passed on as it came, or taken from 1, is exact.
    own = theta[np.nonzero(close.reshape(len(theta), -1))[0]]
    grain[(values[close][:, None] == np.hstack([own, 1 - own])).any(axis=1)] = 0
    trial.coarse |= bool((grain >= BLURRED * np.abs(gaps[close])).any())
    moves = np.zeros(values.shape)
    moves[close] = np.copysign(grain, gaps[close])
    return values + moves * trial.shake


def shaken_slopes(slopes: Floats, errors: Floats, values: Floats, scales: Floats) -> Floats:
    """Differences (n, k). In a trial, they move by their errors where all values are level."""
    if (trial := TRIAL.get()) is None:
        return slopes
    level = (np.abs(slopes) * scales[:, None] <= LEVEL * np.abs(values)).all(axis=1, keepdims=True)
    moves = np.where(level & np.isfinite(errors) & (np.abs(slopes) > 0), errors / CAUTION, 0)
    trial.coarse |= bool(moves.any())
    return slopes + np.copysign(moves, slopes) * trial.shake
