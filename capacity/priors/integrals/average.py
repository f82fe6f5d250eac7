"""Integrals over one parameter, for many values of the earlier ones at once.

A *state* is a row of numbers whose last is a log weight. Averaging it over a parameter gives the
weighted means of the others, and the log of the weight's integral. Its first two numbers are the
share of the weight that came from divergent integrals, and the error that they left unresolved.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre

from capacity.priors.axis import Axis
from capacity.priors.integrals.frontier import SIDES, Frontier, Route
from capacity.priors.line import panels as pieces
from channels.arrays import Bools, Floats, Ints

DIVERGED, DOUBT, MEANS, WEIGHT = 0, 1, slice(2, -1), -1
ORDER = 16
NODES, WEIGHTS = legendre.leggauss(ORDER)
_TO_LEGENDRE = np.linalg.inv(legendre.legvander(NODES, ORDER - 1))
TO_LAST_TERMS = _TO_LEGENDRE[-2:]
TO_FINE = legendre.legvander(np.linspace(-1, 1, 41), ORDER - 1) @ _TO_LEGENDRE
# A slope in u this near a half-integer is that power. At zero, an integral diverges as a logarithm.
LEVEL = 1e-3
# A row of little stake may be rough, but not past this, and as if this many such errors add up.
ROUGHEST, SUMMED = 1e-2, 3
# At a kink a function rises about this many times its last Legendre terms above their sum.
KINK = 8
# A rising end with more doubt than this is no straight line, and is not continued.
GUESS = 0.03
# A row whose stake is under this share of the error is not refined at all.
NO_STAKE = 1e-3
# Integrating smooths narrow peaks away, so in an integral none hides more nats down than this.
SHALLOW = 25
MAX_HALVINGS = 40
# An integrand that needs more panels than this at once is noise, which halving does not cure.
MOST_PANELS = 24
# So is an error under this that stays in both halves of a panel.
NOISE = 1e-3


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

    Gauss's rule is exact to twice the degree of those Legendre terms, so it is the far better.
    """

    error: float
    last_terms: float
    panels: int


class Rule(NamedTuple):
    """The `panels` to start from, each row's `last_terms`, and a `floor` for log weights."""

    panels: int
    last_terms: Floats
    floor: float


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
        return state(points, (stakes[rows, None] * shares * np.ones(theta.shape)).ravel()).reshape(
            *theta.shape, -1
        )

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
    if span.limits is None:
        return _adapt(plain, np.arange(n), np.tile([axis.lower, axis.upper], (n, 1)), rule)
    fixed = span.rates == 0
    stops, least = np.where(fixed, span.limits, axis.reach()), np.where(fixed, np.inf, span.least)
    route = Route(stops, span.near, least, slack * accuracy.error / 3, span.nested)
    _straighten(ends := Frontier(stretched, route), fixed)
    growth, drift = ends.slope[..., WEIGHT], ends.slope[..., MEANS].any(axis=2)
    steepest = growth.max(axis=1, keepdims=True)

    # A divergent end outweighs the body, unless it is level and a mean drifts along it.
    body = _nothing(n, ends.state.shape[-1])
    if len(rows := np.flatnonzero((steepest[:, 0] < 0) | ((growth == 0) & drift).any(axis=1))):
        body[rows] = _adapt(
            compressed, rows, np.arcsinh(ends.u[rows] / 2), rule._replace(panels=2 * rule.panels)
        )
    counts = np.where(steepest >= 0, growth >= steepest - LEVEL, growth > -np.inf)
    total = _with_tails(body, ends, counts, SIDES * (span.limits - ends.u), span.rates)
    total[:, DOUBT] += np.where(counts | (steepest < 0), ends.doubt, 0).sum(axis=1)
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
    slope[silent] = _nothing(1, slope.shape[-1])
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
    parts[np.column_stack([~counts, diverges])] = _nothing(1, body.shape[-1])
    total = _merge(parts.reshape(3 * n, -1), np.repeat(np.arange(n), 3), n)
    total[diverges, DIVERGED] = 1
    # Under a level weight a drifting mean grows with the limits. Its finite part recalls the body.
    shares = np.where(level, np.exp(edge[..., WEIGHT] - total[:, WEIGHT:]), 0)
    drift = ((shares * rates**2)[..., None] * ends.slope[..., MEANS]).sum(axis=1)
    inside = np.exp(body[:, WEIGHT] - total[:, WEIGHT]) + (shares * gaps).sum(axis=1)
    total[:, MEANS] -= np.where(drift != 0, drift * inside[:, None] / 2, 0)
    return total


def _adapt(read: Callable[[Ints, Floats], Floats], rows: Ints, ends: Floats, rule: Rule) -> Floats:
    """Gauss's rule on panels that are halved until the last Legendre terms are negligible."""
    count, last_terms, floor = rule
    n, edges = len(rows), pieces.place(ends, np.linspace(-1, 1, count + 1))
    panels = np.stack([edges[:, :-1], edges[:, 1:]], axis=-1).reshape(-1, 2)
    owners, unresolved = np.repeat(np.arange(n), count), np.full(n, -np.inf)
    total, inherited = np.empty((0, 0)), np.empty(0)
    for halvings in range(MAX_HALVINGS + 1):
        values = read(rows[owners], pieces.place(panels, NODES))
        logs = values[..., WEIGHT] + np.log(np.diff(panels) / 2)
        failed = ~(logs < np.inf) | (logs > -np.inf) & ~np.isfinite(values[..., :-1]).all(axis=-1)
        logs[failed] = -np.inf
        values = np.where((logs > -np.inf)[..., None], values, 0)
        values[..., WEIGHT] = logs + np.log(WEIGHTS)
        parts = _merge(values.reshape(logs.size, -1), np.arange(logs.size) // ORDER, len(logs))
        total = total if halvings else _nothing(n, parts.shape[1])
        best = _merge(np.vstack([total, parts]), np.append(np.arange(n), owners), n)[owners]

        shares, allowed = np.exp(logs - best[:, WEIGHT:]), last_terms[rows[owners]]
        spreads = values - best[:, None]
        spreads[..., WEIGHT] = 1
        error = abs(TO_LAST_TERMS @ (shares[..., None] * spreads[..., 2:])).max(axis=(1, 2))
        hidden = _may_hide_a_peak(np.maximum(logs - best[:, WEIGHT:], floor), allowed)
        rough = error > allowed
        split = rough | hidden
        if halvings > 1:
            stalled = (error > inherited / 8) & (error < NOISE)
            split &= ~np.tile(stalled.reshape(2, -1).all(axis=0), 2)
        split &= (np.bincount(owners)[owners] <= MOST_PANELS) & (halvings < MAX_HALVINGS)
        # Where the model fails, it may hide as much weight as it shows at the next node.
        beside = (failed[:, 1:] * shares[:, :-1] + failed[:, :-1] * shares[:, 1:]).max(axis=1)
        left = np.log(
            np.where(rough, error, 0)
            + np.where(hidden, allowed, 0)
            + 2 * beside * failed.mean(axis=1)
        )
        np.logaddexp.at(unresolved, owners[~split], (left + best[:, WEIGHT])[~split])
        total = _merge(
            np.vstack([total, parts[~split]]), np.append(np.arange(n), owners[~split]), n
        )
        panels, owners = pieces.halves(panels[split]), np.tile(owners[split], 2)
        inherited = np.tile(error[split], 2)
        if not len(panels):
            break
    total[:, DOUBT] += np.nan_to_num(np.exp(unresolved - total[:, WEIGHT]))
    return total


def _may_hide_a_peak(logs: Floats, allowed: Floats) -> Bools:
    """Whether each panel may hold weight between its nodes, as the log weight shows."""
    known = np.where(logs > -np.inf, logs, np.nan)
    logs = np.fmax(known, np.fmin.reduce(known, axis=1, keepdims=True))
    highest = (logs @ TO_FINE.T).max(axis=1) + KINK * abs(logs @ TO_LAST_TERMS.T).max(axis=1)
    return highest > np.maximum(logs.max(axis=1) + 2, np.log(allowed))


def _nothing(n: int, width: int) -> Floats:
    """States of no weight."""
    return np.tile(np.append(np.zeros(width - 1), -np.inf), (n, 1))


def _merge(states: Floats, owners: Ints, n: int) -> Floats:
    """For each of n owners, the weighted mean of its states, with the log of their total weight."""
    top = np.full(n, -np.finfo(float).max)
    np.maximum.at(top, owners, states[:, -1])
    weights = np.exp(states[:, -1] - top[owners])
    totals = np.bincount(owners, weights, n)
    sums = [np.bincount(owners, weights * column, n) for column in states[:, :-1].T]
    return np.column_stack([*(sums / np.maximum(totals, 1)), top + np.log(totals)])
