"""Choosing the route from a one-parameter model to the channel of its k observations."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from channels.arrays import Floats, merged
from channels.calculus import irregularity
from channels.calculus.probes import once_per_model
from channels.families import Family
from channels.families.law import EndLaw, Law
from channels.model import Model, Reduction
from channels.one_parameter.channel import Channel
from channels.one_parameter.chart import Chart, Clipped, Image
from channels.one_parameter.exact import ExactChannel
from channels.one_parameter.extreme import ExtremeChannel
from channels.one_parameter.grid import hellinger_grid, trace
from channels.one_parameter.means import MeansChannel
from channels.one_parameter.sources import sources_of
from channels.one_parameter.tabulated import CutChannel, RowsChannel, TallyChannel
from channels.refusals import InfiniteCapacity, NoRoute
from channels.space import Space
from channels.statistics.choice import whitened
from channels.statistics.quadrature import Panels

# Arc length still gained between the last two probes before an end, past which it has no limit.
UNSETTLED = 1e-6
# Arc length gained over a few floats of θ, past which only rounding keeps the law proper.
SINGULAR = 0.1


class Route(NamedTuple):
    """A channel, and how θ maps to its input."""

    channel: Channel
    chart: Chart

    def redundancy(self, atoms: Floats, weights: Floats) -> Callable[[Floats], Floats]:
        """The channel's redundancy, for atoms and points given as θ, in any order."""
        curve = self.channel.redundancy(*merged(self.chart.forward(atoms), weights))

        def at(theta: Floats) -> Floats:
            points, index = np.unique(self.chart.forward(theta), return_inverse=True)
            return curve(points)[index]

        return at


def find_route(
    model: Model,
    k: int,
    points: tuple[float, ...] = (),
    *,
    space: Space | None = None,
    one_to_one: bool = False,
) -> Route:
    """The best route, looking at `points` too, on the model's range or a `space` within it.

    A chart merges values of θ that have the same law, unless it must be `one_to_one`.
    """
    space = space or model.space
    reduction = model.reduction()
    route = reduction and exact_route(model, reduction, k, points, space)
    if route and (route.chart.one_to_one or not one_to_one):
        return route
    return tabulated_route(model, k, points, space)


def tabulated_route(model: Model, k: int, points: tuple[float, ...], space: Space) -> Route:
    """The route by types or by quadrature. It raises NoRoute where those would be too large."""
    if model.finite_inputs:
        rows = np.arange(float(model.finite_inputs))
        sources = sources_of(model, k, rows[:, None], regular=True)
        return Route(RowsChannel(sources, rows, rows[:0], regular=False), Chart())
    regular = irregularity(model) is None
    single = np.union1d(hellinger_grid(model, 1, points, space=space), points)
    single = single[np.isfinite(single)]
    means = whitened(model)
    sources = [] if means else sources_of(model, k, single[:, None], regular)
    grid = np.union1d(
        hellinger_grid(model, k, points, space=space), single[np.isin(single, points)]
    )
    path = trace(model, points, space.lower[0], space.upper[0])
    chart = Clipped(space, grid[0], grid[-1])
    if means:
        return Route(MeansChannel(lambda at: math.sqrt(k) * means(at), grid, path), chart)
    cut = [s.alphabet for s in sources if isinstance(s.alphabet, Panels) and s.alphabet.moving]
    if not cut:
        return Route(TallyChannel(sources, grid, path.theta, regular), chart)
    if k > 1 or len(sources) > 1:
        raise NoRoute("several observations have edges or kinks that move with θ")
    return Route(CutChannel(cut[0], grid, path.landmarks(), regular).steadied(), chart)


def exact_route(
    model: Model, reduction: Reduction, k: int, points: tuple[float, ...], space: Space
) -> Route | None:
    """The route through a built-in family's sufficient statistic, if there is one."""
    family, k = reduction.family, k * reduction.repeats
    if not isinstance(family, Family) or family.space.dimension > 1:
        return None
    law = family.law(k, 1.0)
    if law is None:
        return None
    anchor = law.anchor if isinstance(law, EndLaw) else None
    chart, low, high = Chart(), space.lower[0], space.upper[0]
    if family is not model or (anchor is not None and not anchor == 0 <= low):
        found = image(model, anchor, points, low, high)
        if found is None:
            return None
        chart, low, high = found, found.values.min(), found.values.max()
        for theta, inputs in found.approaches():
            steps = np.abs(np.diff(arc_lengths(law, inputs)))
            if not steps.max() < (UNSETTLED if np.isinf(theta) else SINGULAR):
                raise InfiniteCapacity.towards(space, theta)
    elif not np.isfinite(arcs := arc_lengths(law, np.array([low, high]))).all():
        raise InfiniteCapacity.towards(space, high if np.isfinite(arcs[0]) else low)
    if isinstance(law, EndLaw):
        return Route(ExtremeChannel(law, low, high), chart)
    law = family.law(k, low)
    assert isinstance(law, Law)
    return Route(ExactChannel(law, low, high), chart)


@np.errstate(all="ignore")
def arc_lengths(law: Law | EndLaw, inputs: Floats) -> Floats:
    """Arc length from some fixed input; not finite at a degenerate one."""
    return law.k * np.log(inputs) if isinstance(law, EndLaw) else law.coordinate(inputs)


@once_per_model
def image(
    model: Model, anchor: float | None, points: tuple[float, ...], low: float, high: float
) -> Image | None:
    """The chart onto the family's parameter, or onto its distance from a uniform law's anchor."""
    chart = Image(
        FamilyInput(model, anchor), Space.of({model.space.names[0]: (low, high)}), np.array(points)
    )
    return None if np.ptp(chart.values) == 0 or chart.jumps() else chart


@dataclass(frozen=True)
class FamilyInput:
    """A model's parameter as its family's; a class, so that a model that has met one pickles."""

    model: Model
    anchor: float | None

    @np.errstate(all="ignore")
    def __call__(self, theta: Floats) -> Floats:
        reduction = self.model.reduction()
        assert reduction is not None
        values = reduction.to_family(theta[:, None])[:, 0]
        return values if self.anchor is None else np.abs(values - self.anchor)
