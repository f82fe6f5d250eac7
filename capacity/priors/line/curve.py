"""The log density over a whole range: adaptive panels, and a tail beyond each end of them."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev

from capacity.priors.axis import Axis
from capacity.priors.line import panels as pieces
from capacity.priors.line.panels import DEGREE, NODES, TO_POWERS, Piecewise
from capacity.priors.line.reader import Reader
from capacity.priors.line.survey import survey
from capacity.priors.line.tails import Tail, continuation
from channels.arrays import Bools, Floats

# Even points that every panel must agree with, so a feature 1/1000 of the range wide is seen.
PROBES = 1024
# The error allowed in the log density, where its own noise is smaller.
TOLERANCE = 1e-12
# An error this small that halving does not cure is the model's own unevenness.
UNEVEN = 1e-8
# A log density is no more accurate than this share of its size.
ROUNDING = 1e-14
# A larger error is never put down to noise.
NOISIEST = 1e-3
# At a zero, a pole or a jump, halving stops at this width in u.
NARROWEST = 1e-13
# Rounding can turn a density into a staircase that halving would chase for ever. So with each
# PATIENCE panels spent, a panel may leave ten times more of the mass in doubt, up to MOST_DOUBT.
PATIENCE, MOST_DOUBT = 250, 1e-6
# Each zero or pole takes about 100 panels.
MAX_PANELS = 20_000
# A peak is not trusted in a panel whose values span more than this: their rounding blurs it.
PEAK_SPAN = 100


@dataclass(frozen=True, eq=False)
class LogCurve:
    """log π as a function of u. `errors` holds each panel's estimated error."""

    axis: Axis
    body: Piecewise
    tails: tuple[Tail, Tail]
    errors: Floats

    def __call__(self, u: Any, xp: Any = np) -> Any:
        first, last = self.body.edges[[0, -1]].tolist()
        inner = xp.where(u < first, first, xp.where(u > last, last, u))
        total = self.body(inner, xp)
        for tail, side in zip(self.tails, (-1, 1), strict=True):
            beyond = xp.where(side * (u - inner) > 0, side * (u - inner), 0)
            if math.isfinite(tail.slope):
                total = total + tail.slope * beyond
            if tail.bend:
                total = total + tail.bend * (xp.exp(tail.rate * beyond) - 1)
        return total

    def slope(self, u: Floats) -> Floats:
        """The derivative in u."""
        inner = np.clip(u, *self.body.edges[[0, -1]])
        slopes = self._derivative(inner)
        for tail, side in zip(self.tails, (-1, 1), strict=True):
            outer = tail.slope + tail.bend * tail.rate * np.exp(tail.rate * abs(u - inner))
            slopes = np.where(side * (u - inner) > 0, side * outer, slopes)
        return slopes

    @cached_property
    def _derivative(self) -> Piecewise:
        return self.body.derivative()

    @property
    def is_constant(self) -> bool:
        level = self.body.powers[0]
        return not (self.body.powers[1:].any() or np.ptp(level) or any(t.slope for t in self.tails))

    def in_u(self, u: Floats) -> Floats:
        """The log density of u itself."""
        return self(u) + self.axis.log_slope(u)


def trace(read: Reader, name: str, probes: int = PROBES, tolerance: float = TOLERANCE) -> LogCurve:
    """Interpolate a log density wherever it can be computed, and continue it to both ends."""
    for _ in range(2):
        axis = read.axis
        extents, highest = survey(
            read, np.clip(axis.even(PROBES)[[0, -1]], *axis.reach()), tolerance
        )
        low, high = (extent.stop for extent in extents)
        if low < 0 < high:
            break
        # The density has no value at the pivot, so its mass lies far from there.
        read = replace(read, axis=replace(axis, pivot=axis.theta(np.array([highest])).item()))
    read = replace(read, axis=axis)
    # An unbounded range has no thousandth, and gets only a rough look between the nodes.
    checks = axis.even(probes if axis.is_bounded else -(-probes // 4))
    checks = checks[(checks > low) & (checks < high)]
    body, errors = refine(read, name, pieces.doubling(low, high), read(checks), tolerance)
    left, right = (
        continuation(body, read, s, e, tolerance) for s, e in zip((-1, 1), extents, strict=True)
    )
    return LogCurve(axis, body, (left, right), errors)


def refine(
    read: Reader, name: str, edges: Floats, checks: tuple[Floats, Floats], tolerance: float
) -> tuple[Piecewise, Floats]:
    """Halve panels until each is resolved, or is as good as the density's noise allows."""
    panels, inherited = pieces.between(edges), np.full(len(edges) - 1, np.inf)
    kept: list[tuple[Floats, Floats, Floats]] = []
    peak, count = -np.inf, 0
    while len(panels):
        count += len(panels)
        if count > MAX_PANELS:
            raise ValueError(
                f"The density is too rough to resolve near {name}="
                f"{read.axis.theta(np.median(panels, keepdims=True)).item():.6g}. Narrow the range "
                "to where the model is smooth and computed to full precision."
            )
        u, values = read(pieces.place(panels, NODES))
        width = np.diff(panels)[:, 0]
        _require_values(read.axis, name, u, values, width)
        coefficients, error = _interpolate(panels, u, values)
        error = np.maximum(error, _misfit(panels, coefficients, *checks) / 10)

        known = np.where(np.isfinite(values), values, np.nan)
        top, bottom = np.fmax.reduce(known, axis=1), np.fmin.reduce(known, axis=1)
        masses = np.fmax.reduce(known + read.axis.log_slope(u), axis=1, initial=-np.inf)
        masses += np.log(width)
        peak = max(peak, masses.max())
        good = error <= tolerance + ROUNDING * np.nan_to_num(np.maximum(top, -bottom))
        stalled = ~good & (error >= inherited / 16)
        good |= stalled & (error < UNEVEN) & ((error > inherited / 2) | (width < 1e-3))
        if (doubtful := stalled & ~good & (error < NOISIEST)).any():
            centres = pieces.place(panels[doubtful], np.array([0.137]))[:, 0]
            good[doubtful] = error[doubtful] <= 2 * read.noise(centres, 1e-3 * width[doubtful])[1]
        steep = top - bottom > np.maximum(PEAK_SPAN, 1e-3 * abs(top))
        good &= ~(steep & (_peaked(coefficients) | (masses > peak - PEAK_SPAN)))

        doubt = np.minimum(error, 1) * np.exp(masses - peak)
        allowance = min(tolerance * 10 ** (count / PATIENCE - 3), MOST_DOUBT)
        hopeless = stalled & (doubt < allowance) & ((width < 1e-6) | (count > 2 * PATIENCE))
        hopeless = ~good & (hopeless | _too_narrow(read.axis, panels))
        # What cannot be resolved gets a constant, which at least does not oscillate.
        if (flat := hopeless & (error > 0.1)).any():
            coefficients[flat], error[flat] = 0, 1.0
            coefficients[flat, 0] = np.nan_to_num((top + bottom)[flat] / 2, nan=-np.inf)
        done = good | hopeless
        kept.append((panels[done], coefficients[done], error[done]))
        panels, inherited = pieces.halves(panels[~done]), np.tile(error[~done], 2)
    panels, coefficients, errors = map(np.concatenate, zip(*kept, strict=True))
    order = np.argsort(panels[:, 0])
    powers = coefficients[order, 1:] @ TO_POWERS[1:]
    powers[:, 0] += coefficients[order, 0]
    return Piecewise(np.append(panels[order, 0], edges[-1]), powers.T.copy()), errors[order]


def _interpolate(panels: Floats, u: Floats, values: Floats) -> tuple[Floats, Floats]:
    """Each panel's Chebyshev coefficients and their error: infinite where a value is missing."""
    finite, empty = np.isfinite(values), (values == -np.inf).all(axis=1)
    coefficients, error = pieces.fit(pieces.local(panels, u), np.where(finite, values, 0), DEGREE)
    error = np.where(finite.all(axis=1), np.maximum(error, pieces.roughness(coefficients)), np.inf)
    coefficients[empty, 0], error[empty] = -np.inf, 0
    return coefficients, error


def _too_narrow(axis: Axis, panels: Floats) -> Bools:
    """Whether rounding, of θ or of u, leaves too little of each panel to halve."""
    theta = axis.theta(panels)
    return (np.ptp(theta, axis=1) < 4 * np.spacing(abs(theta).max(axis=1))) | (
        np.ptp(panels, axis=1) < NARROWEST * np.maximum(abs(panels).max(axis=1), 1e-3)
    )


def _require_values(axis: Axis, name: str, u: Floats, values: Floats, width: Floats) -> None:
    """Refuse a density that is undefined over a stretch, rather than at a point."""
    undefined = ~(values < np.inf).any(axis=1) & (width > 1e-4)
    if undefined.any():
        theta = axis.theta(u[undefined][0])
        raise ValueError(
            f"The log density is {values[undefined][0, 0]} from {name}={theta[0]:.10g} to "
            f"{theta[-1]:.10g}. Narrow the range to where the model can be computed."
        )


def _misfit(panels: Floats, coefficients: Floats, u: Floats, values: Floats) -> Floats:
    """Each panel's largest disagreement with the probes inside it."""
    order = np.argsort(panels[:, 0])
    index = order[np.searchsorted(panels[order, 0], u, side="right") - 1]
    inside = (panels[index, 0] <= u) & (u <= panels[index, 1]) & np.isfinite(values)
    index, u, values = index[inside], u[inside], values[inside]
    x = pieces.local(panels[index], u[:, None])[:, 0]
    worst = np.zeros(len(panels))
    np.maximum.at(worst, index, abs(chebyshev.chebval(x, coefficients[index].T, False) - values))
    return worst


def _peaked(coefficients: Floats) -> Bools:
    """Whether each panel's polynomial rises and then falls."""
    slopes = chebyshev.chebval(NODES, chebyshev.chebder(coefficients.T))
    return (np.maximum.accumulate(slopes > 0, axis=1) & (slopes < 0)).sum(axis=1) > 0
