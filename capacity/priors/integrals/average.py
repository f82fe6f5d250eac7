"""Integrals over one parameter, for many values of the earlier ones at once.

A *state* is a row of numbers whose last is a log weight. Averaging it over a parameter gives the
weighted means of the others, and the log of the weight's integral. The first number is the share
of the weight that came from a divergent integral.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre

from capacity.priors.axis import Axis
from capacity.priors.integrals.frontier import reach
from capacity.priors.line import panels as pieces
from channels.arrays import Floats, Ints

ORDER = 16
NODES, WEIGHTS = legendre.leggauss(ORDER)
_TO_LEGENDRE = np.linalg.inv(legendre.legvander(NODES, ORDER - 1))
TO_LAST_TERMS = _TO_LEGENDRE[-2:]
TO_FINE = legendre.legvander(np.linspace(-1, 1, 41), ORDER - 1) @ _TO_LEGENDRE
# A log weight whose slope in u is within this of zero has a logarithmically divergent integral.
LEVEL = 1e-3
# A weight that stops falling this far below its value in the middle has met its rounding error.
FAINT, MIDDLE = 15, np.array([-1.1, 0.1, 1.3])
MAX_HALVINGS = 40
# An integrand that needs more panels than this at once is noise, which halving does not cure.
MOST_PANELS = 48
# The log of the number of rough integrals whose errors may add up.
SUMMED = 3
# An integral has no value if the model fails beside a point that carries this share of it.
LOST = 1e-6

State = Callable[[Floats], Floats]


class Span(NamedTuple):
    """Each row's `limits` (n, 2) in the axis's coordinate, and the `rates` at which they grow.

    With no limits, the integrand is smooth up to both ends of a bounded range.
    """

    axis: Axis
    limits: Floats | None = None
    rates: Floats | None = None


class Effort(NamedTuple):
    """The panels to start from, and the tolerance: of each integral, or of their weighted sum.

    A `slow` state is read only as far out as it bends.
    """

    panels: int
    tolerance: float
    log_weights: Floats | None = None
    slow: bool = False


def average(state: State, earlier: Floats, span: Span, effort: Effort) -> Floats:
    """The averaged state for each row of `earlier`, in the limit as the span's limits recede."""
    axis, n = span.axis, len(earlier)

    def at(rows: Ints, theta: Floats, log_slopes: Floats | float) -> Floats:
        points = np.column_stack([np.repeat(earlier[rows], theta.shape[1], axis=0), theta.ravel()])
        values = state(points).reshape(*theta.shape, -1)
        values[..., -1] += log_slopes
        return values

    if span.limits is None or span.rates is None:
        ends = np.tile([axis.lower, axis.upper], (n, 1))
        return _adapt(lambda rows, x: at(rows, x, 0), np.arange(n), ends, effort)

    def stretched(rows: Ints, u: Floats) -> Floats:
        return at(rows, axis.theta(u), axis.log_slope(u))

    def compressed(rows: Ints, v: Floats) -> Floats:
        # Tails are straight in u, so they need few nodes.
        values = stretched(rows, 2 * np.sinh(v))
        values[..., -1] += np.log(2 * np.cosh(v))
        return values

    limits = reach(stretched, span.limits, span.rates > 0) if effort.slow else span.limits
    lost = np.isnan(limits.sum(axis=1))
    limits = np.where(lost[:, None], [-1, 1], limits)
    inward = np.minimum(np.diff(limits) / 4, 1) * [1, -1]
    middle = np.clip(MIDDLE, limits[:, :1], limits[:, 1:])
    ends = stretched(np.arange(n), np.hstack([limits, limits + inward, middle]))
    edge, slopes = ends[:, :2], (ends[:, :2] - ends[:, 2:4]) / abs(inward)[..., None]
    # An end with no value has underflowed, and one that stays put has nothing beyond it.
    silent = ~np.isfinite(edge[..., -1] + slopes[..., -1]) | (span.rates == 0)
    faint = edge[..., -1] < np.fmax.reduce(ends[:, 4:, -1], axis=1, keepdims=True) - FAINT
    silent |= faint & (slopes[..., -1] >= -LEVEL)
    growth = np.where(silent, -np.inf, slopes[..., -1])
    level = abs(growth) <= LEVEL
    soars, creeps = growth.max(axis=1) > LEVEL, level.sum(axis=1) > 0
    # A divergent end that was not read all the way goes on straight, and a slight slope is noise.
    gaps = np.where(growth >= -LEVEL, abs(span.limits - limits), 0)
    slopes[(gaps > 0)[..., None] & (abs(slopes) <= LEVEL)] = 0
    edge = edge + np.where(gaps[..., None] > 0, slopes * gaps[..., None], 0)
    drifts = (level[..., None] & (abs(slopes[..., 1:-1]) > 1e-6)).sum(axis=(1, 2)) > 0

    # Beyond its limit an end is a straight line, whose mass and mean are known.
    beyond = edge - np.where(level[..., None], 0, slopes / growth[..., None])
    beyond[..., -1] = edge[..., -1] + np.log(np.where(level, span.rates, 1 / abs(growth)))
    counts = np.where(soars[:, None], growth > LEVEL, np.where(creeps[:, None], level, ~silent))
    beyond[~counts] = 0
    beyond[~counts, -1] = -np.inf

    body = np.zeros_like(edge[:, 0])
    body[:, -1] = -np.inf
    if len(rows := np.flatnonzero(~lost & ~soars & (~creeps | drifts))):
        ends = np.arcsinh(limits[rows] / 2)
        body[rows] = _adapt(compressed, rows, ends, effort._replace(panels=2 * effort.panels))
    diverges = soars | creeps
    parts = np.concatenate([beyond, body[:, None]], axis=1)
    parts[diverges, 2] = np.append(np.zeros(edge.shape[-1] - 1), -np.inf)
    total = _merge(parts.reshape(3 * n, -1), np.repeat(np.arange(n), 3), n)
    total[diverges, 0] = 1
    # Under a level weight a drifting mean grows with the limits. Its finite part recalls the body.
    shares = np.exp(beyond[..., -1] - total[:, -1:]) * span.rates
    drift = np.where(level[..., None], shares[..., None] * slopes[..., 1:-1], 0).sum(axis=1)
    unread = np.where(level, gaps * np.exp(edge[..., -1] - total[:, -1:]), 0).sum(axis=1)
    recalled = drift * (np.exp(body[:, -1] - total[:, -1]) + unread)[:, None] / 2
    total[:, 1:-1] -= np.where((drifts & ~soars)[:, None], recalled, 0)
    total[total[:, -1] == -np.inf, 1:-1] = np.nan
    total[lost] = np.nan
    return total


def _adapt(
    read: Callable[[Ints, Floats], Floats], rows: Ints, ends: Floats, effort: Effort
) -> Floats:
    """Gauss's rule on panels that are halved until the last Legendre terms are negligible."""
    count, tolerance, log_weights, _ = effort
    n, edges = len(rows), pieces.place(ends, np.linspace(-1, 1, count + 1))
    panels = np.stack([edges[:, :-1], edges[:, 1:]], axis=-1).reshape(-1, 2)
    owners, lost = np.repeat(np.arange(n), count), np.full(n, -np.inf)
    total, largest = np.empty((0, 0)), -np.inf
    for halvings in range(MAX_HALVINGS + 1):
        values = read(rows[owners], pieces.place(panels, NODES))
        logs = values[..., -1] + np.log(np.diff(panels) / 2)
        failed = ~(logs < np.inf) | (logs > -np.inf) & ~np.isfinite(values[..., :-1]).all(axis=-1)
        logs[failed] = -np.inf
        values = np.where((logs > -np.inf)[..., None], values, 0)
        values[..., -1] = logs + np.log(WEIGHTS)
        parts = _merge(values.reshape(logs.size, -1), np.arange(logs.size) // ORDER, len(logs))
        if not halvings:
            total = np.tile(np.append(np.zeros(parts.shape[1] - 1), -np.inf), (n, 1))
        best = _merge(np.vstack([total, parts]), np.append(np.arange(n), owners), n)[owners]
        if log_weights is not None:
            offsets = log_weights[rows[owners]]
            largest = max(largest, (best[:, -1] + offsets).max())
            best[:, -1] = np.maximum(best[:, -1], largest - offsets - SUMMED)

        shares = np.exp(logs - best[:, -1:])[..., None]
        spreads = values - best[:, None]
        spreads[..., -1], spreads[..., 0] = 1, 0
        error = abs(TO_LAST_TERMS @ (shares * spreads)).max(axis=(1, 2))
        # The log weight is smooth even where a peak falls between the nodes, and so shows it.
        highest = (logs @ TO_FINE.T).max(axis=1)
        hidden = (highest > logs.max(axis=1) + 2) & (highest > best[:, -1] + np.log(tolerance))
        split = ((error > tolerance) | hidden) & (halvings < MAX_HALVINGS)
        split &= np.bincount(owners)[owners] <= MOST_PANELS
        beside = np.where(failed.any(axis=1), logs.max(axis=1), -np.inf)
        np.maximum.at(lost, owners[~split], beside[~split])
        total = _merge(
            np.vstack([total, parts[~split]]), np.append(np.arange(n), owners[~split]), n
        )
        panels, owners = pieces.halves(panels[split]), np.tile(owners[split], 2)
        if not len(panels):
            break
    total[lost > total[:, -1] + np.log(LOST)] = np.nan
    return total


def _merge(states: Floats, owners: Ints, n: int) -> Floats:
    """For each of n owners, the weighted mean of its states, with the log of their total weight."""
    top = np.full(n, -np.finfo(float).max)
    np.maximum.at(top, owners, states[:, -1])
    weights = np.exp(states[:, -1] - top[owners])
    totals = np.bincount(owners, weights, n)
    sums = [np.bincount(owners, weights * column, n) for column in states[:, :-1].T]
    return np.column_stack([*(sums / np.maximum(totals, 1)), top + np.log(totals)])
