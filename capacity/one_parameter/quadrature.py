"""A one-parameter prior as atoms, fine enough that a channel cannot tell the two apart."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from capacity.priors import Prior
from channels.arrays import Floats, merged
from channels.space import Space

# Gauss-Legendre nodes to a grid cell: rows are bumps about two cells wide, so this gives 1e-13.
NODES, WEIGHTS = np.polynomial.legendre.leggauss(6)
# A cell is halved until its quadrature and the prior's CDF agree on its mass to this.
AGREEMENT = 1e-12
# Halvings towards each end, where a row's entropy goes as θ log θ.
GRADING = 2.0 ** -np.arange(1, 25)
# A cell that spans fewer floats than this cannot place its nodes, and becomes one atom.
FEWEST_FLOATS = 1e4
MOST_HALVINGS = 100
# Mass that may lie outside the model's range, and that is left out of an unbounded one.
NEGLIGIBLE = 1e-14
QUANTILES = np.linspace(0, 1, 33)[1:-1]


class Density(NamedTuple):
    """The functions that our priors and SciPy's old and new distributions have in common."""

    logpdf: Callable[[Floats], Floats]
    cdf: Callable[[Any], Any]
    ppf: Callable[[Any], Any]

    @classmethod
    def of(cls, prior: Any, space: Space) -> Self:
        ppf = getattr(prior, "ppf", None) or getattr(prior, "icdf", None)
        if not (ppf and hasattr(prior, "logpdf") and hasattr(prior, "cdf")):
            raise TypeError(
                f"prior must be one of ours or a frozen scipy.stats distribution, but is {prior!r}."
            )
        if isinstance(prior, Prior) and not prior.proper:
            raise ValueError(
                f"The prior is not proper on {prior.space}, so it has no mixture to measure "
                "against. Bound the range, or give a proper prior."
            )
        density = cls(prior.logpdf, prior.cdf, ppf)
        if np.shape(median := density.ppf(0.5)) or not np.isfinite(median):
            raise ValueError(f"prior must be one distribution, but its median is {median}.")
        outside = 1 - (density.cdf(space.upper[0]) - density.cdf(space.lower[0]))
        if outside > 100 * NEGLIGIBLE:
            raise ValueError(
                f"The prior puts probability {outside:.3g} outside the model's range, {space}. "
                "Widen the range, or truncate the prior."
            )
        return density

    def extent(self, space: Space, theta: Floats) -> Space:
        """The part of a range where the prior has mass, or that matters to a divergence at θ."""
        below, above = self.cdf(theta).min(initial=1), (1 - self.cdf(theta)).min(initial=1)
        ends = self.ppf(np.array([max(NEGLIGIBLE * below, 1e-300), 1 - NEGLIGIBLE / 10]))
        low, high = min(ends[0], theta.min(initial=np.inf)), theta.max(initial=ends[1])
        # A CDF has no digits left in the upper tail; as far again as the median is enough.
        high += (high - self.ppf(0.5)) * (len(theta) > 0 and above < 0.5)
        return Space.of({space.names[0]: (max(low, space.lower[0]), min(high, space.upper[0]))})

    @np.errstate(all="ignore")
    def atoms(self, edges: Floats) -> tuple[Floats, Floats]:
        """Increasing atoms and their weights, from cells no wider than those between the edges."""
        ends = np.clip(self.ppf(np.array([0.0, 1.0])), edges[0], edges[-1])
        edges = np.unique(np.clip(np.append(edges, self.ppf(QUANTILES)), *ends))
        graded = [end + (near - end) * GRADING for end, near in (edges[:2], edges[:-3:-1])]
        edges = np.union1d(edges, np.extract(np.isfinite(graded), graded))
        cells = np.stack([edges[:-1], edges[1:]], axis=1)
        atoms, weights = [], []
        for halving in range(MOST_HALVINGS + 1):
            levels, widths = self.cdf(cells), np.diff(cells)
            mass = np.diff(levels)[:, 0]
            nodes = cells[:, :1] + widths * (NODES + 1) / 2
            shares = np.exp(self.logpdf(nodes)) * widths * WEIGHTS / 2
            good = np.abs(shares.sum(axis=1) - mass) <= AGREEMENT
            cramped = widths[:, 0] < FEWEST_FLOATS * np.spacing(np.abs(cells).max(axis=1))
            lumped = ~good & (cramped | (mass <= AGREEMENT) | (halving == MOST_HALVINGS))
            middles = cells.mean(axis=1)
            endless = ~np.isfinite(middles)
            middles[endless] = self.ppf(levels[endless].mean(axis=1))
            atoms += [nodes[good].ravel(), middles[lumped]]
            weights += [shares[good].ravel(), mass[lumped]]
            split = np.column_stack([cells[:, 0], middles, middles, cells[:, 1]])[~good & ~lumped]
            if not len(cells := split.reshape(-1, 2)):
                break
        points, mass = merged(np.concatenate(atoms), np.concatenate(weights))
        return points[mass > 0], mass[mass > 0] / math.fsum(mass)
