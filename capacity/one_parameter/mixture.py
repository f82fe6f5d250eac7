"""The mixture of a one-parameter model's laws under a prior, and divergences from it."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from capacity.exchange.problem import Guess, disagreement
from capacity.one_parameter.quadrature import Density
from capacity.one_parameter.survey import survey
from capacity.results.atoms import AtomicPrior
from channels.arrays import Floats, merged
from channels.model import Model
from channels.one_parameter.channel import SPACING, Channel, subdivide
from channels.one_parameter.choice import Route, find_route
from channels.one_parameter.tabulated import TallyChannel, ThinnedChannel
from channels.refusals import InfiniteCapacity, NoRoute
from channels.space import Space

# The largest redundancy is found to this, and rounded up by it.
SLACK = 1e-11
# Where an edge moves, atoms h apart are off by terms in h² and h² log h. Results on cells cut in
# 1, 2 and 4, added with these factors, are free of both.
RICHARDSON = {1: 1 / 9, 2: -8 / 9, 4: 16 / 9}
# Entries of a table of types, for all of a prior's atoms, that take a second; and several.
QUICK, MOST_WORK = 1e8, 6e8
# Thinned types serve if twice their error is under this.
THINNED = 2e-10


class Mixture(NamedTuple):
    """A route, and a prior as one set of atoms or several, whose results are added with factors.

    `error` is what thinned types may have done to a divergence.
    """

    route: Route
    terms: list[tuple[float, Floats, Floats]]
    error: float = 0.0

    @classmethod
    def of(cls, model: Model, prior: Any, k: int, theta: Floats) -> Self:
        """The mixture, good for divergences at `theta`, and at any θ if the model is regular."""
        if isinstance(prior, AtomicPrior):
            atoms = model.space.points(prior.atoms)[0][:, 0]
            points = np.append(atoms, theta)
            hull = np.nextafter(points.min(), np.inf), points.max()
            route = bounded(model, k, lambda: Space.of({"θ": (points.min(), max(hull))}))
            return cls.on(route, atoms[prior.weights > 0], prior.weights[prior.weights > 0], theta)
        density = Density.of(prior, model.space)
        route = bounded(model, k, lambda: density.extent(model.space, theta))
        edges = route.chart.preimage(route.channel.grid)
        if route.channel.smooth:
            return cls.on(route, *density.atoms(edges), theta)
        route, edges = route._replace(channel=finest(route.channel)), np.union1d(edges, theta)
        terms = [(factor, *density.atoms(subdivide(edges, n))) for n, factor in RICHARDSON.items()]
        # A mixture needs no matrix and no rounds, so it can afford more atoms than a solver.
        if len(terms[-1][1]) > 1.6 * route.channel.most_inputs:
            raise NoRoute("the prior needs too many atoms, each with edges of its own")
        return cls(route, terms)

    @classmethod
    def on(cls, route: Route, atoms: Floats, weights: Floats, theta: Floats) -> Self:
        """The mixture of these atoms, on thinned types where the whole table would be slow."""
        (channel, chart), terms = route, [(1.0, atoms, weights)]
        fine, rows = finest(channel), len(atoms) + len(theta)
        if isinstance(fine, TallyChannel) and rows * fine.width > QUICK:
            thin = channel.coarse()
            if isinstance(thin, ThinnedChannel) and rows * thin.width <= MOST_WORK:
                # The error is seen on the whole table, for the prior in one lump to a grid cell.
                inputs = chart.forward(atoms)
                cells = np.ceil(channel.arc(inputs) / SPACING)
                mass, moment = (merged(cells, own)[1] for own in (weights, weights * inputs))
                lumps = Guess(moment / mass, mass, np.empty(0))
                reach = np.quantile(chart.forward(np.append(atoms, theta)), [0, 1])
                points = np.union1d(lumps.atoms, reach)
                if (error := disagreement(thin, fine, lumps, points)) < THINNED:
                    return cls(Route(thin, chart), terms, error)
            if rows * fine.width > MOST_WORK:
                raise NoRoute(f"the prior has {len(atoms)} atoms, each on {fine.width} types")
        return cls(Route(fine, chart), terms)

    def information(self) -> float:
        total = sum(f * (w @ self.route.redundancy(atoms, w)(atoms)) for f, atoms, w in self.terms)
        return max(float(total), 0.0)

    @np.errstate(invalid="ignore")
    def redundancy(self, theta: Floats) -> Floats:
        values = np.array([self.route.redundancy(atoms, w)(theta) for _, atoms, w in self.terms])
        total = np.array([factor for factor, *_ in self.terms]) @ values
        return np.where(np.isinf(values).any(axis=0), np.inf, np.maximum(total, 0))

    def worst_redundancy(self) -> float:
        """An upper bound on the capacity, as any prior's largest redundancy is."""
        (channel, chart), (_, atoms, weights) = self.route, self.terms[-1]
        curve = channel.redundancy(*merged(chart.forward(atoms), weights))
        values = curve(channel.grid)
        return survey(curve, channel.grid, values, values.max(), SLACK).upper + SLACK + self.error


def bounded(model: Model, k: int, part: Callable[[], Space]) -> Route:
    """The route on the model's whole range, or where that is endless, on the part in use."""
    try:
        return find_route(model, k)
    except InfiniteCapacity:
        return find_route(model, k, space=part())


def finest(channel: Channel) -> Channel:
    """The default outcome nodes are only fine enough for the priors that are optimal."""
    return channel.refined() or channel
