"""The integral of a proper density: its CDF, quantiles and quadrature."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.polynomial import legendre, polynomial

from capacity.priors.line import panels as pieces
from capacity.priors.line.curve import LogCurve
from capacity.priors.line.panels import NODES, TO_CHEBYSHEV, TO_POWERS, Piecewise, horner
from channels.arrays import TINY, Floats

# exp(−745) is the smallest float, so nothing deeper shows in a CDF.
DEPTH = 745
# The log density varies by no more than this in a panel, so small masses keep their digits.
SPAN = 3.0
TOLERANCE = 1e-14
MAX_HALVINGS = 50
# With more panels than this at once, what halving chases is rounding.
MOST_PANELS = 50_000
# A quantile starts from a table with this many entries for each panel.
TABLE = np.linspace(-1, 1, 33)
MAX_NEWTON_STEPS = 40
GAUSS_NODES, GAUSS_WEIGHTS = legendre.leggauss(12)


@dataclass(frozen=True, eq=False)
class Mass:
    """The probability `within` a panel up to u, and that `below` and `above` each edge."""

    within: Piecewise
    below: Floats
    above: Floats
    log_total: float

    @classmethod
    def of(cls, curve: LogCurve) -> Self:
        panels, values = _cover(curve)
        peak = values.max()
        powers = np.exp(values - peak) @ TO_CHEBYSHEV @ TO_POWERS
        integrals = polynomial.polyint(powers.T, lbnd=-1) * np.diff(panels)[:, 0] / 2
        masses = np.maximum(integrals.sum(axis=0), 0)
        total = masses.sum()
        below = np.append(0, np.cumsum(masses / total))
        above = np.append(np.cumsum(masses[::-1] / total)[::-1], 0)
        within = Piecewise(np.append(panels[:, 0], panels[-1, 1]), integrals / total)
        return cls(within, below, above, float(peak + np.log(total)))

    def cdf(self, u: Floats) -> Floats:
        edges = self.within.edges
        u = np.clip(u, edges[0], edges[-1])
        index = np.searchsorted(edges[1:-1], u, side="right")
        return np.clip(self.below[index] + self.within(u), self.below[index], 1)

    def quantile(self, q: Floats) -> Floats:
        """u where the CDF is q. Upper quantiles are counted from above, to keep their digits."""
        last = len(self.below) - 2
        upward = np.searchsorted(self.below, q, side="left") - 1
        downward = last + 1 - np.searchsorted(self.above[::-1], 1 - q, side="left")
        index = np.clip(np.where(q > 0.5, downward, upward), 0, last)
        target = np.where(q > 0.5, self.above[index] - (1 - q), q - self.below[index])

        table = horner(self.within.powers[:, :, None], TABLE)
        masses = np.maximum(table[:, -1], TINY)
        shares = np.maximum.accumulate(np.clip(table / masses[:, None], 0, 1), axis=1)
        # Adding twice the panel's number joins the tables into one that rises throughout.
        joined = (shares + 2 * np.arange(last + 1)[:, None]).ravel()
        wanted = np.clip(target / masses[index], 0, 1) + 2 * index
        x = np.interp(wanted, joined, np.tile(TABLE, last + 1))

        slopes, active = polynomial.polyder(self.within.powers), np.arange(len(q))
        for _ in range(MAX_NEWTON_STEPS):
            rows, old = index[active], x[active]
            slope = horner(slopes[:, rows], old)
            excess = horner(self.within.powers[:, rows], old) - target[active]
            x[active] = np.clip(old - np.where(slope > 0, excess / slope, 0), -1, 1)
            # Convergence is quadratic, so a step this short has left only rounding.
            active = active[abs(x[active] - old) > 3e-8]
            if not len(active):
                break
        return pieces.place(pieces.between(self.within.edges)[index], x[:, None])[:, 0]

    def rule(self) -> tuple[Floats, Floats]:
        """Gauss nodes in u, and the logs of their weights for ∫ du."""
        panels = pieces.between(self.within.edges)
        weights = np.diff(panels) / 2 * GAUSS_WEIGHTS
        return pieces.place(panels, GAUSS_NODES).ravel(), np.log(weights).ravel()


def _cover(curve: LogCurve) -> tuple[Floats, Floats]:
    """Sorted panels on which the density of u is a polynomial, and its logs at their nodes."""
    edges = curve.body.edges
    peak = curve.in_u(pieces.place(pieces.between(edges), NODES)).max()
    steps = 2.0 ** np.arange(40)
    outer = [edges[0] - steps, edges[-1] + steps]
    outer = [u[: np.count_nonzero(curve.in_u(u) > peak - DEPTH) + 1] for u in outer]
    panels = pieces.between(np.concatenate([outer[0][::-1], edges, outer[1]]))
    kept = []
    for halvings in range(MAX_HALVINGS + 1):
        # Just inside the edges, since at a jump the neighbour's value is another.
        u = pieces.place(panels, NODES)
        values = curve.in_u(np.minimum(u, np.nextafter(panels[:, 1:], -np.inf)))
        top = values.max(axis=1)
        peak = max(peak, top.max())
        error = pieces.roughness(np.exp(values - top[:, None]) @ TO_CHEBYSHEV)
        span = top - values.min(axis=1)
        rounding = abs(top) + abs(u).max(axis=1) * (1 + span / np.diff(panels)[:, 0])
        split = (span > SPAN) | (error > TOLERANCE * (1 + rounding))
        split &= (top > peak - DEPTH) & (halvings < MAX_HALVINGS)
        split &= (span > SPAN) | (len(panels) < MOST_PANELS)
        kept.append((panels[~split], values[~split]))
        if len(panels := pieces.halves(panels[split])) > 20 * MOST_PANELS:
            raise ValueError("The density is too rough to integrate. Narrow the range.")
        if not len(panels):
            break
    panels, values = map(np.concatenate, zip(*kept, strict=True))
    order = np.lexsort(panels.T[::-1])
    return panels[order], values[order]
