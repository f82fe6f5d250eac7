"""Trials in which a model's coarse numbers move by their rounding error, to show its effect.

Next to 1 a probability has few digits left, and so has what remains when it is taken from 1, or
the slope of a function that has levelled off. Outside a trial nothing here changes a number.
"""

from collections.abc import Callable
from contextvars import ContextVar

import numpy as np

from channels.arrays import Floats
from channels.calculus.probes import KNOWN
from channels.model import Model

# A relative error below this is not worth a second computation.
BLURRED = 1e-9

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


def note_coarse() -> None:
    """Say that terms may cancel here, so that even small errors can matter."""
    if (trial := TRIAL.get()) is not None:
        trial.coarse = True


def shaken(values: Floats, coarse: Callable[[], object], errors: Callable[[], Floats]) -> Floats:
    """The values. A plain trial notes whether they are coarse, and its twin moves them.

    Each moves in the direction of its error's sign, by its own multiple of that error. Otherwise
    terms that cancel would go on cancelling.
    """
    if (trial := TRIAL.get()) is None:
        return values
    if not trial.shake:
        trial.coarse = trial.coarse or bool(coarse())
        return values
    multiples = 0.6 + np.arange(1, values[0].size + 1) * np.euler_gamma % 1
    moves = np.nan_to_num(errors(), posinf=0, neginf=0)
    return values + multiples.reshape(values.shape[1:]) * moves
