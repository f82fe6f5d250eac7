"""The Hellinger distance between a model's laws at two points."""

import numpy as np

from channels.arrays import Bools, Floats, Ints
from channels.calculus.quadrature import Quadrature
from channels.model import Model

# This share of the two densities is added to the integrand that the panels adapt to. It drowns
# the rounding error of their difference.
LOG_PEDESTAL = np.log(1e-12)
# Laws further apart than this may put their mass in separate places.
APART = 0.05
# Pairs integrated at once.
PAIRS = 512


@np.errstate(all="ignore")
def squared_hellinger(model: Model, a: Floats, b: Floats) -> Floats:
    """H² = ½ ∫ (√p(x|a) − √p(x|b))² dx, (n,). It lies in [0, 1]; for a small step it is I h²/8."""
    a, b = np.broadcast_arrays(a, b)
    if len(a) > PAIRS:
        blocks = (slice(start, start + PAIRS) for start in range(0, len(a), PAIRS))
        return np.concatenate([squared_hellinger(model, a[block], b[block]) for block in blocks])
    if (known := model.hellinger(a, b)) is not None:
        return known

    def logs(x: Floats, rows: Ints | slice) -> tuple[Floats, Floats]:
        """log (√p − √q)², in a form that keeps its digits where p ≈ q, and log(p + q)."""
        first, second = model.log_prob(x, a[rows]), model.log_prob(x, b[rows])
        larger = np.maximum(first, second)
        gap = np.nan_to_num(-np.abs(first - second), neginf=-np.inf)
        return larger + 2 * np.log(-np.expm1(gap / 2)), larger + np.log1p(np.exp(gap))

    first, second = model.breaks(a), model.breaks(b)
    if first is None or second is None or np.array_equal(first, second):
        total = np.zeros(len(a))
        for nodes, log_weights in (model.rule(a), model.rule(b)):
            shares = np.exp(np.subtract(*logs(nodes, slice(None))) + log_weights)
            total += np.nan_to_num(shares).sum(axis=1) / 2
        if first is None or second is None or total.max() < APART:
            return np.minimum(total, 1)

    # What lies between a break and its moved twin falls between the nodes of either rule.
    def integrand(x: Floats, rows: Ints | slice) -> Floats:
        difference, both = logs(x, rows)
        return np.logaddexp(difference, both + LOG_PEDESTAL)

    def integral(thorough: Bools | bool) -> Floats:
        breaks = np.sort(np.hstack([first, second]), axis=1)
        nodes, log_weights = Quadrature(integrand, breaks, thorough=thorough).rule
        shares = np.exp(logs(nodes, slice(None))[0] - integrand(nodes, slice(None)) + log_weights)
        # A pole that moves by a few floats looks unbounded from outside the margin.
        empty = (log_weights == -np.inf).all(axis=1) & (model.point_masses() is None)
        return np.where(empty, np.nan, np.nan_to_num(shares, posinf=0).sum(axis=1) / 2)

    if ((total := integral(False)) > APART).any():
        total = integral(total > APART)
    if (masses := model.point_masses()) is not None:
        total += np.exp(logs(masses[None], slice(None))[0]).sum(axis=1) / 2
    return np.minimum(total, 1)
