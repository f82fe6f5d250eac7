"""The mixture of a one-parameter model's laws under a prior, and divergences from it."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from capacity.one_parameter.quadrature import Density
from capacity.one_parameter.survey import survey
from capacity.results.atoms import AtomicPrior
from channels.arrays import Floats, merged
from channels.model import Model
from channels.one_parameter.channel import subdivide
from channels.one_parameter.choice import Route, find_route
from channels.refusals import InfiniteCapacity, NoRoute
from channels.space import Space

# The largest redundancy is found to this, and rounded up by it.
SLACK = 1e-11
# Where an edge moves, atoms h apart are off by terms in h² and h² log h. Results on cells cut in
# 1, 2 and 4, added with these factors, are free of both.
RICHARDSON = {1: 1 / 9, 2: -8 / 9, 4: 16 / 9}


class Mixture(NamedTuple):
    """A route, and a prior as one set of atoms or several, whose results are added with factors."""

    route: Route
    terms: list[tuple[float, Floats, Floats]]

    @classmethod
    def of(cls, model: Model, prior: Any, k: int, theta: Floats) -> Self:
        """The mixture, good for divergences at `theta`, and at any θ if the model is regular."""
        if isinstance(prior, AtomicPrior):
            atoms = model.space.points(prior.atoms)[0][:, 0]
            points = np.append(atoms, theta)
            hull = np.nextafter(points.min(), np.inf), points.max()
            route = bounded(model, k, lambda: Space.of({"θ": (points.min(), max(hull))}))
            return cls(route, [(1, atoms[prior.weights > 0], prior.weights[prior.weights > 0])])
        density = Density.of(prior, model.space)
        route = bounded(model, k, lambda: density.extent(model.space, theta))
        edges = route.chart.preimage(route.channel.grid)
        if route.channel.smooth:
            return cls(route, [(1, *density.atoms(edges))])
        edges = np.union1d(edges, theta)
        terms = [(factor, *density.atoms(subdivide(edges, n))) for n, factor in RICHARDSON.items()]
        if len(terms[-1][1]) > route.channel.most_inputs:
            raise NoRoute("the prior needs too many atoms, each with edges of its own")
        return cls(route, terms)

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
        return survey(curve, channel.grid, values, values.max(), SLACK).upper + SLACK


def bounded(model: Model, k: int, part: Callable[[], Space]) -> Route:
    """The route on the model's whole range, or where that is endless, on the part in use."""
    try:
        route = find_route(model, k)
    except InfiniteCapacity:
        route = find_route(model, k, space=part())
    # The default outcome nodes are only fine enough for the priors that are optimal.
    return route._replace(channel=route.channel.refined() or route.channel)
