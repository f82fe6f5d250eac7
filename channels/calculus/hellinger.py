"""The Hellinger distance between a model's laws at two points."""

import numpy as np

from channels.arrays import Bools, Floats, Ints
from channels.calculus.quadrature import Quadrature
from channels.calculus.quadrature.line import TINY, Line
from channels.model import Model

# This share of the two densities is added to the integrand that the panels adapt to. It drowns
# the rounding error of their difference.
LOG_PEDESTAL = np.log(1e-12)
# Laws further apart than this may put their mass in separate places.
APART = 0.05
# This much weight on the float next to an end stands for mass that floats cannot reach.
LOG_PILED = np.log(1e-9)
# Panels that miss this share of the mass have not found both laws.
ESCAPED = 1e-3
# Pairs integrated at once.
PAIRS = 512


@np.errstate(all="ignore")
def squared_hellinger(model: Model, a: Floats, b: Floats) -> Floats:
    """H² = ½ ∫ (√p(x|a) − √p(x|b))² dx, (n,). It lies in [0, 1]; for a small step it is I h²/8."""
    a, b = np.broadcast_arrays(a, b)
    if len(a) > PAIRS:
        blocks = np.array_split(np.stack([a, b]), -(-len(a) // PAIRS), axis=1)
        return np.concatenate([squared_hellinger(model, *block) for block in blocks])
    if (known := model.hellinger(a, b)) is not None:
        return known

    def logs(x: Floats, rows: Ints | slice) -> tuple[Floats, Floats]:
        """log (√p − √q)², in a form that keeps its digits where p ≈ q, and log(p + q)."""
        first, second = model.log_prob(x, a[rows]), model.log_prob(x, b[rows])
        larger = np.maximum(first, second)
        gap = np.nan_to_num(-np.abs(first - second), neginf=-np.inf)
        return larger + 2 * np.log(-np.expm1(gap / 2)), larger + np.log1p(np.exp(gap))

    def by_rules(rows: Ints | slice) -> tuple[Floats, bool]:
        """The distance as expectations under both laws, and whether nodes pile up on an end."""
        total, piled = np.zeros(len(a[rows])), False
        for at, breaks in ((a, first), (b, second)):
            nodes, log_weights = model.rule(at[rows])
            shares = np.exp(np.subtract(*logs(nodes, rows)) + log_weights)
            total += np.nan_to_num(shares).sum(axis=1) / 2
            for end in () if breaks is None else breaks[rows].T[[0, -1], :, None]:
                on_end = np.abs(nodes - end) <= np.maximum(np.spacing(np.abs(end)), TINY)
                piled |= bool((on_end & (nodes != end) & (log_weights > LOG_PILED)).any())
        return np.minimum(total, 1), piled

    first, second = model.breaks(a), model.breaks(b)
    if first is None or second is None:
        return by_rules(slice(None))[0]
    if np.array_equal(first, second):
        total, piled = by_rules(slice(None))
        if total.max() < APART and not piled:
            return total

    # What lies between a break and its moved twin falls between the nodes of either rule.
    def integrand(x: Floats, rows: Ints | slice) -> Floats:
        difference, both = logs(x, rows)
        return np.logaddexp(difference, both + LOG_PEDESTAL)

    def integrals(thorough: Bools | bool) -> Floats:
        """H², and the mean of the two laws' masses that the panels have found, (2, n)."""
        breaks = np.sort(np.hstack([first, second]), axis=1)
        found = Quadrature(integrand, breaks, thorough=thorough)
        nodes, log_weights = found.body
        difference, both = pair = np.array(logs(nodes, slice(None)))
        shares = np.exp(pair - np.logaddexp(difference, both + LOG_PEDESTAL) + log_weights)
        sums = np.nan_to_num(shares, posinf=0).sum(axis=2) + _slivers(model, a, b, found)
        if (masses := model.point_masses()) is not None:
            return (sums + np.exp(logs(masses[None], slice(None))).sum(axis=2)) / 2
        return np.where((log_weights == -np.inf).all(axis=1), np.nan, sums / 2)

    total, mass = integrals(False)
    if (total > APART).any():
        total, mass = integrals(total > APART)
    # Laws that are decades apart escape one set of panels, but each has a rule of its own.
    if len(rows := np.flatnonzero(np.abs(mass - 1) > ESCAPED)):
        try:
            apart = by_rules(rows)[0]
        except ValueError:
            apart = np.full(len(rows), np.nan)
        total[rows] = np.where(apart < APART, total[rows], apart)
    return np.minimum(total, 1)


def of_independent(each: Floats, count: int) -> Floats:
    """The squared distances of `count` experiments, from those of all their independent parts."""
    return -np.expm1(np.log1p(-each).reshape(count, -1).sum(axis=1))


def _slivers(model: Model, a: Floats, b: Floats, found: Quadrature) -> Floats:
    """∫ (√p − √q)² and ∫ (p + q) past the last panels, (2, n), where p and q are powers."""
    line, tails = found.pieces, found.tails
    if not isinstance(line, Line) or not len(tails.piece):
        return np.zeros((2, len(a)))
    rows = line.owner[tails.piece]
    log_distances = np.log(abs(tails.nodes.T - line.end[tails.piece]))
    logs = np.array([model.log_prob(tails.nodes, at[rows]).T + log_distances for at in (a, b)])
    powers = (logs[:, 0] - logs[:, 1]) / tails.log_ratio
    # A pole that moves by a few floats looks unbounded from outside the margin.
    p, q = np.where(powers > 0, np.exp(logs[:, 0]) / powers, 0)
    unlike = np.nan_to_num(np.subtract(*np.sqrt(powers)) ** 2 / powers.sum(axis=0))
    squares = (np.sqrt(p) - np.sqrt(q)) ** 2 + 2 * np.sqrt(p * q) * unlike
    return np.array([np.bincount(rows, each, len(a)) for each in (squares, p + q)])
