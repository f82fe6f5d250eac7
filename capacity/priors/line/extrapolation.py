"""A log density beyond the last point at which a model has digits.

Many forms are fitted, each on two stretches that end a little apart. The form whose two fits agree
best further out is taken, and their disagreement gives its error.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy
from numpy.polynomial import chebyshev

from capacity.priors.line.curve import LogCurve
from capacity.priors.line.reader import PEAKS
from channels.arrays import EPSILON, Floats

# Where a stretch is sampled, from its inner end to its outer one.
SAMPLES = (chebyshev.chebpts1(48) + 1) / 2
# The second stretch lies further in by this share of its length.
SHIFT = 0.2
# Stretches may also end this far in u before the last point.
RETREAT = 0.5
# The two fits share most of their data, so the true error is about this many times their gap.
SAFETY = 10
# A power law times a series: the stretches' lengths in u, the series' powers and their degrees.
LENGTHS, RATES, DEGREES = (2.0, 4.0), (1.0, 0.5), (1, 2, 4, 6, 8, 10, 12)
# A density that dies away: the powers of the distance from its peak, with 0 for the logarithm.
FADES = (1,), (0, 1), (1, 2), (0, 2), (0, 2, -2), (0, 2, -2, -4), (0, 1, 2), (0, 1, 2, -2, -4)
# It has died away once it is this many nats below its peak.
FADED = 3.0
# The shares of the way back to the peak over which those are fitted.
SHARES = (0.2, 0.45)
# Before a zero, stretches reach this many times as far from it as the last good point.
ZERO_SPAN = 10

# At values of u (n,), the terms (n, m) of a form. Its first has the coefficient 1.
Form = Callable[[Floats], Floats]


class Extrapolation(NamedTuple):
    """A form with the `coefficients` from the outer stretch.

    The columns of `changes` are how they change with the other stretch, and with the data's noise.
    """

    form: Form
    coefficients: Floats
    changes: Floats
    residual: float

    def __call__(self, u: Floats) -> Floats:
        return self.form(u) @ self.coefficients

    def error(self, u: Floats) -> Floats:
        return np.linalg.norm(self.form(u) @ self.changes, axis=1) + self.residual


def extrapolate(curve: LogCurve, inner: float, last: float, target: float) -> Extrapolation:
    """The best guess at u = `target`, from the curve between `inner` and `last`."""
    # The last values before a model fails may be the worst.
    earlier = last - np.clip((last - inner) / 4, -RETREAT, RETREAT)
    fits = list(_fades(curve, inner, last))
    if last not in curve.body.edges[[0, -1]]:
        fits += _zeros(curve, inner, last)
    if last in curve.body.edges[[0, -1]] or not fits:
        fits += [*_power_laws(curve, inner, last), *_power_laws(curve, inner, earlier)]
    errors = np.array([fit.error(np.array([target])).item() for fit in fits])
    return fits[np.argmin(np.nan_to_num(errors, nan=np.inf))]


def _power_laws(curve: LogCurve, inner: float, last: float) -> Iterator[Extrapolation]:
    side = np.sign(last - inner)
    for length in np.unique(np.minimum(LENGTHS, abs(last - inner) / (1 + SHIFT))):
        stretches = last - side * length * (1 - SAMPLES + np.array([[0], [SHIFT]]))
        for rate in side * np.array(RATES):
            series = partial(_series, last - side * length, rate)
            for degree in DEGREES:
                yield (free := _fit(curve, stretches, partial(series, degree, None)))
                # A whole or half power, as most models have, leaves a far better fit.
                power = np.round(2 * free.coefficients[1]) / 2
                yield _fit(curve, stretches, partial(series, degree, power))


def _series(centre: float, rate: float, degree: int, power: float | None, u: Floats) -> Floats:
    """Polynomials in a variable that is the distance to the end, but stays bounded inwards."""
    terms = chebyshev.chebvander(4 * scipy.special.expit(-rate * (u - centre)) - 1, degree)
    return np.column_stack([*([0 * u, u] if power is None else [power * u]), terms])


def _fades(curve: LogCurve, inner: float, last: float) -> Iterator[Extrapolation]:
    axis, u = curve.axis, np.linspace(inner, last, 512)
    heights = curve(u)
    # The peak nearest the edge is the last point that is no lower than the one before it.
    top = np.flatnonzero(np.diff(heights, prepend=-np.inf) >= 0)[-1]
    if heights[top] < heights[-1] + FADED:
        return
    around = np.sort(u[[max(top - 1, 0), top + 1]])
    found = scipy.optimize.minimize_scalar(lambda x: -curve(np.array([x]))[0], bounds=around)
    peak, edge = axis.theta(np.array([found.x, last]))

    def distance(u: Floats) -> Floats:
        return (axis.theta(u) - peak) / (edge - peak)

    def powers(exponents: tuple[int, ...], u: Floats) -> Floats:
        z = distance(u)
        return np.column_stack([0 * z, z**0, *(z**p if p else np.log(z) for p in exponents)])

    def exponential(rate: float, u: Floats) -> Floats:
        z = distance(u)
        return np.column_stack([0 * z, z**0, z, np.exp(rate * (z - 1))])

    for share in SHARES:
        z = 1 - share * (1 - SAMPLES + np.array([[0], [SHIFT]]))
        stretches = axis.stretch(peak + z * (edge - peak))
        for exponents in FADES:
            yield _fit(curve, stretches, partial(powers, exponents))
        bends = np.diff(curve(axis.stretch(peak + np.linspace(1 - share, 1, 4) * (edge - peak))), 2)
        yield _fit(curve, stretches, partial(exponential, 3 / share * np.log(bends[1] / bends[0])))


def _zeros(curve: LogCurve, inner: float, last: float) -> list[Extrapolation]:
    """A power of the distance to a zero just ahead, times a polynomial."""
    axis, u = curve.axis, last + (inner - last) * np.array([1e-3, 2e-3])
    # The reciprocal of such a log density's slope falls in a straight line to its zero.
    theta, lengths = axis.theta(u), np.exp(axis.log_slope(u)) / curve.slope(u)
    zero = theta[0] - lengths[0] * (theta[1] - theta[0]) / (lengths[1] - lengths[0])
    edge, far = axis.theta(np.array([last, inner])) - zero
    if not 0 < ZERO_SPAN * (1 + SHIFT) * edge / far < 1:
        return []
    stretches = axis.stretch(zero + edge * ZERO_SPAN ** (SAMPLES * (1 - SHIFT) + [[0], [SHIFT]]))

    def form(zero: float, powers: tuple[int, ...], u: Floats) -> Floats:
        z = (axis.theta(u) - zero) / edge
        return np.column_stack([0 * z, np.log(abs(z) + EPSILON), *(z**p for p in powers)])

    # A term in 1/z is a shift of the zero, so each fit places it better.
    for _ in range(3):
        _, power, shift, *_ = _fit(
            curve, stretches, partial(form, zero, (-1, 0, 1, 2, 3, 4))
        ).coefficients
        zero -= edge * shift / power
    return [_fit(curve, stretches, partial(form, zero, tuple(range(n)))) for n in (1, 3, 5)]


def _fit(curve: LogCurve, stretches: Floats, form: Form) -> Extrapolation:
    terms, values = np.array([form(u) for u in stretches]), curve(stretches)
    if not np.isfinite(terms.sum() + values.sum()):
        return Extrapolation(form, terms[0, 0] * np.nan, terms[0].T * np.nan, np.nan)
    inverses = np.linalg.pinv(terms[..., 1:])
    found = (inverses @ (values - terms[..., 0])[..., None])[..., 0]
    coefficients = np.pad(found, ((0, 0), (1, 0)), constant_values=1)
    residual = abs((terms @ coefficients[..., None])[..., 0] - values).max()
    # Among so many forms, two fits of noisy data agree by chance.
    noise = curve.errors[np.searchsorted(curve.body.edges[1:-1], stretches[0])]
    changes = np.column_stack([SAFETY * (found[0] - found[1]), PEAKS * inverses[0] * noise])
    return Extrapolation(
        form, coefficients[0], np.pad(changes, ((1, 0), (0, 0))), SAFETY * residual
    )
