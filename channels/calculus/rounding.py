"""What a model's own rounding does to its Fisher information.

Next to 1 a probability has few digits left, and so has what remains when it is taken from 1. Models
pass such numbers through `shaken`. If any was coarse, the information is computed again with each
moved by its last digit, and the change is the error. A small hole is then bridged from both sides.
"""

from collections.abc import Callable
from contextvars import ContextVar

import numpy as np

from channels.arrays import EPSILON, Bools, Floats
from channels.calculus.factors import fisher_matrix, inverse_fisher
from channels.calculus.probes import KNOWN, extent, once_per_model, probes
from channels.model import Model

# Further from an end than this, a probability keeps eight digits.
CLOSE = 1e-8
# A value is bridged from the first relative error on, and is lost from the second.
BLURRED, LOST = 1e-9, 1e-7
# A probability that has rounded to 1 may hide this much information, times LOST, over the extent.
FAINT = 1e-9
# Information that is still this strong, so many halvings from where it is faint, was cut off.
ABRUPT, HALVINGS = 1e-5, 16
# A bridge rests on these multiples of each of its steps, which are shares of the extent.
OFFSETS = np.array([1.0, -1, 2, -2, 3, -3, 4, -4])
STEPS = np.euler_gamma * 0.06 * 0.4 ** np.arange(6)
# The weights that interpolate at zero from all offsets, and from the first six.
BRIDGES = np.array([[56, -28, 8, -1], [52.5, -21, 3.5, 0]]).repeat(2, axis=1) / 70
# The log of a float near 1e-16 keeps fewer bits of it than the float had.
BITS = 44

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


@np.errstate(all="ignore")
def checked_fisher(model: Model, points: Floats, *, inverse: bool) -> tuple[Floats, Bools]:
    """I or I⁻¹, (n, d, d), and the points where rounding has left it under about six digits."""
    matrices, errors, strengths = _read(model, inverse, points)
    errors = _relative(errors, matrices)
    faint = (strengths < FAINT) & np.isfinite(points).all(axis=1)
    if faint.any():
        faint[faint] = _blind(model, points[faint])
    if faint.any():
        faint[faint] = _fades(model, inverse, points[faint])
    errors[faint] = np.inf
    for step in STEPS if (errors > BLURRED).any() else ():
        nodes = points + OFFSETS[:, None, None] * step * _slant(model, points)
        room = ((nodes > model.space.lower) & (nodes < model.space.upper)).all(axis=(0, 2))
        if not len(rows := np.flatnonzero(room & (errors > BLURRED))):
            continue
        around, noise, piers = (
            each.reshape(len(OFFSETS), len(rows), *each.shape[1:])
            for each in _read(model, inverse, np.concatenate(list(nodes[:, rows])))
        )
        firm = (piers > FAINT).all(axis=0)
        fine, rough = np.tensordot(BRIDGES, around, 1)
        miss = np.abs(fine - rough) + np.tensordot(np.abs(BRIDGES[0]), noise, 1)
        # A zero stands if the bridge, which is well above zero on both sides, comes down to it.
        zero = firm & (strengths[rows] == 0)
        zero &= _relative(fine - matrices[rows], around.min(axis=0)) < 10 * BLURRED
        error = np.where(firm, _relative(miss, fine), np.inf)
        better = (error < errors[rows]) & ~zero
        matrices[rows[better]], errors[rows[better]] = fine[better], error[better]
        errors[rows[zero]] = 0
    return matrices, errors > LOST


@once_per_model
def _trials(model: Model) -> tuple[Trial, Trial]:
    return Trial(model, shake=False), Trial(model, shake=True)


def _read(model: Model, inverse: bool, points: Floats) -> tuple[Floats, Floats, Floats]:
    """The matrices, their errors, and the least information about a parameter over its extent."""
    (plain, shaking), measure = _trials(model), inverse_fisher if inverse else fisher_matrix
    matrices = plain(measure, points)
    again = shaking(measure, points) if plain.coarse else matrices
    each = np.diagonal(matrices, axis1=1, axis2=2) ** (-1.0 if inverse else 1.0)
    strengths = (each * extent(model.space, points) ** 2).min(axis=1)
    return matrices, np.where(again == matrices, 0, np.abs(again - matrices)), strengths


def _relative(errors: Floats, matrices: Floats) -> Floats:
    """The largest error of an entry, as a share of the diagonal entries that bound it."""
    roots = np.sqrt(np.diagonal(matrices, axis1=1, axis2=2))
    shares = np.where(errors == 0, 0, np.abs(errors) / roots[:, None] / roots[..., None])
    return np.nan_to_num(shares, nan=np.inf, posinf=np.inf).max(axis=(1, 2))


def _slant(model: Model, points: Floats) -> Floats:
    return extent(model.space, points) * np.linspace(1, np.euler_gamma, points.shape[1])


def _blind(model: Model, points: Floats) -> Bools:
    """Where a term is undefined or zero, as when a probability has stopped moving."""
    scores = model.weighted_scores(points).scores
    return ~(np.abs(scores).sum(axis=2) > 0).all(axis=1)


def _fades(model: Model, inverse: bool, points: Floats) -> Bools:
    """Which points with faint information have lost it to a probability at or next to 0 or 1."""
    space, inside = model.space, probes(model.space, 9)
    # A probability that gets there only at the very end of the range has a limit.
    inward = (points == space.lower) * 1.0 - (points == space.upper)
    far = points + STEPS[0] * inward * _slant(model, points)
    # The model may also be cut off, or underflow. What it does on the way there tells which.
    near = inside[[np.nan_to_num(_read(model, inverse, inside)[2]).argmax()]]
    for _ in range(HALVINGS):
        middle = np.sinh((np.arcsinh(near) + np.arcsinh(far)) / 2)
        strong = (_read(model, inverse, middle)[2] > FAINT)[:, None]
        near, far = np.where(strong, middle, near), np.where(strong, far, middle)
    matrices, errors, strengths = _read(model, inverse, near)
    return (strengths < ABRUPT) & (_relative(errors, matrices) > LOST)
