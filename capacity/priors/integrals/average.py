"""Integrals over one parameter, for many values of the earlier ones at once."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from capacity.priors.axis import Axis
from capacity.priors.integrals.frontier import SIDES, Frontier, Route
from capacity.priors.integrals.gauss import Rule, adapt
from capacity.priors.integrals.states import DIVERGED, DOUBT, MEANS, WEIGHT, merge, weightless
from channels.arrays import Bools, Floats, Ints

# A slope in u this near a half-integer is that power. At zero, an integral diverges as a logarithm.
LEVEL = 1e-3
# A row of little stake may be rough, but not past this, and as if this many such errors add up.
ROUGHEST, SUMMED = 1e-2, 3
# A rising end with more doubt than this is no straight line, and is not continued.
GUESS = 0.03
# A row whose stake is under this share of the error is not refined at all.
NO_STAKE = 1e-3
# Integrating smooths narrow peaks away, so in an integral none hides more nats down than this.
SHALLOW = 25


class Span(NamedTuple):
    """Each row's `limits` (n, 2) in the axis's coordinate, and the `rates` at which they recede.

    With no limits, the state is smooth up to both ends of a bounded range. The other fields are
    those of a `Route`.
    """

    axis: Axis
    limits: Floats | None = None
    rates: Floats = np.ones(2)
    near: Floats = np.zeros(1)
    least: Floats = np.zeros(2)
    nested: bool = False


class Accuracy(NamedTuple):
    """The `error` sought, the size of a panel's `last_terms` that gives it, and the first panels.

    Gauss's rule is exact to twice the degree of those Legendre terms, so its error is far smaller.
    """

    error: float
    last_terms: float
    panels: int


def average(
    state: Callable[[Floats, Floats], Floats],
    earlier: Floats,
    stakes: Floats,
    span: Span,
    accuracy: Accuracy,
) -> Floats:
    """The averaged state for each row of `earlier`, in the limit as the span's limits recede.

    A row's `stakes` is the share of an outer integral that it may carry. `state` is told its own.
    """
    axis, n = span.axis, len(earlier)
    slack = np.clip(1 / (SUMMED * stakes), 1, ROUGHEST / accuracy.error)

    def plain(rows: Ints, theta: Floats, shares: Floats | float = 1.0) -> Floats:
        points = np.column_stack([np.repeat(earlier[rows], theta.shape[1], axis=0), theta.ravel()])
        own = np.broadcast_to(stakes[rows, None] * shares, theta.shape)
        return state(points, own.ravel()).reshape(*theta.shape, -1)

    def logarithmic(rows: Ints, logs: Floats) -> Floats:
        values = plain(rows, np.exp(logs))
        values[..., WEIGHT] += logs
        return values

    def stretched(rows: Ints, u: Floats, shares: Floats | float) -> Floats:
        values = plain(rows, axis.theta(u), shares)
        values[..., WEIGHT] += axis.log_slope(u)
        return values

    def compressed(rows: Ints, v: Floats) -> Floats:
        # Tails are straight in u, so they need few nodes.
        u = 2 * np.sinh(v)
        values = stretched(rows, u, ends.shares(rows, u) if span.nested else 1.0)
        values[..., WEIGHT] += np.log(2 * np.cosh(v))
        return values

    last_terms = np.where(stakes < NO_STAKE * accuracy.error, np.inf, accuracy.last_terms)
    rule = Rule(accuracy.panels, last_terms * np.sqrt(slack), -SHALLOW if span.nested else -np.inf)
    if span.limits is None and 0 < 4 * axis.lower < axis.upper:
        # A positive parameter that spans such a range is a scale, and smoother in its log.
        return adapt(logarithmic, np.arange(n), np.log([[axis.lower, axis.upper]] * n), rule)
    if span.limits is None:
        return adapt(plain, np.arange(n), np.tile([axis.lower, axis.upper], (n, 1)), rule)
    fixed = span.rates == 0
    stops, least = np.where(fixed, span.limits, axis.reach()), np.where(fixed, np.inf, span.least)
    route = Route(stops, span.near, least, slack * accuracy.error / 3, span.nested)
    _straighten(ends := Frontier(stretched, route), fixed)
    growth, drift = ends.slope[..., WEIGHT], ends.slope[..., MEANS].any(axis=2)
    steepest = growth.max(axis=1, keepdims=True)

    # A divergent end outweighs the body, unless it is level and a mean drifts along it.
    body = weightless(n, ends.state.shape[-1])
    if len(rows := np.flatnonzero((steepest[:, 0] < 0) | ((growth == 0) & drift).any(axis=1))):
        body[rows] = adapt(
            compressed, rows, np.arcsinh(ends.u[rows] / 2), rule._replace(panels=2 * rule.panels)
        )
    counts = np.where(steepest >= 0, growth >= steepest - LEVEL, growth > -np.inf)
    total = _with_tails(body, ends, counts, SIDES * (span.limits - ends.u), span.rates)
    # Beside a divergent end, only one that was falling is sure to be outweighed.
    matters = (steepest < 0) | (ends.mass == 1)
    total[:, DOUBT] += np.where(matters, ends.doubt, 0).sum(axis=1)
    total[total[:, WEIGHT] == -np.inf, MEANS] = np.nan
    return total


def _straighten(ends: Frontier, fixed: Bools) -> None:
    """Make whole powers exact. An end with nothing beyond it gets a growth of −∞."""
    slope, halves = ends.slope, np.round(2 * ends.slope) / 2
    whole = abs(slope - halves) < np.where(halves, LEVEL / 10, LEVEL)
    slope[whole], slope[..., : DOUBT + 1] = halves[whole], 0
    valued = np.isfinite(ends.state).all(axis=2)
    silent = fixed | ~valued | ~np.isfinite(slope).all(axis=2)
    silent |= (slope[..., WEIGHT] >= 0) & ((ends.doubt > GUESS) | ends.faint)
    slope[silent] = weightless(1, slope.shape[-1])
    ends.doubt[~valued | fixed & (ends.u == ends.route.stops)] = 0


def _with_tails(body: Floats, ends: Frontier, counts: Bools, gaps: Floats, rates: Floats) -> Floats:
    """Add the straight lines beyond the ends that count, whose mass and means are known.

    A divergent line is taken up to its limit, which is `gaps` further out. A level one's mass grows
    as its rate times the log of the box's size, and that common factor is left out.
    """
    n, growth = len(body), ends.slope[..., WEIGHT]
    level, diverges = counts & (growth == 0), (counts & (growth >= 0)).any(axis=1)
    edge = ends.state + ends.slope * np.where(growth >= 0, gaps, 0)[..., None]
    beyond = edge - np.where(level[..., None], 0, ends.slope / growth[..., None])
    beyond[..., WEIGHT] = edge[..., WEIGHT] + np.log(np.where(level, rates, 1 / abs(growth)))
    parts = np.concatenate([beyond, body[:, None]], axis=1)
    parts[np.column_stack([~counts, diverges])] = weightless(1, body.shape[-1])
    total = merge(parts.reshape(3 * n, -1), np.repeat(np.arange(n), 3), n)
    total[diverges, DIVERGED] = 1
    # Under a level weight a drifting mean grows with the limits. Its finite part recalls the body.
    shares = np.where(level, np.exp(edge[..., WEIGHT] - total[:, WEIGHT:]), 0)
    drift = ((shares * rates**2)[..., None] * ends.slope[..., MEANS]).sum(axis=1)
    inside = np.exp(body[:, WEIGHT] - total[:, WEIGHT]) + (shares * gaps).sum(axis=1)
    total[:, MEANS] -= np.where(drift != 0, drift * inside[:, None] / 2, 0)
    return total
