"""Choosing the route from a one-parameter model to the channel of its k observations."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from channels.arrays import Floats
from channels.calculus.probes import once_per_model
from channels.families import Family
from channels.families.law import EndLaw, Law
from channels.model import Model, Reduction
from channels.routes.channel import Channel
from channels.routes.chart import Chart, Image
from channels.routes.exact import ExactChannel
from channels.routes.extreme import ExtremeChannel
from channels.space import Space

# Arc length still gained between the last two probes before an end, past which it has no limit.
UNSETTLED = 1e-6


class Route(NamedTuple):
    """A channel, and how θ maps to its input."""

    channel: Channel
    chart: Chart

    def redundancy(self, atoms: Floats, weights: Floats) -> Callable[[Floats], Floats]:
        """The channel's redundancy, for atoms and points given as θ, in any order."""
        inputs, index = np.unique(self.chart.forward(atoms), return_inverse=True)
        curve = self.channel.redundancy(inputs, np.bincount(index, weights))

        def at(theta: Floats) -> Floats:
            points, index = np.unique(self.chart.forward(theta), return_inverse=True)
            return curve(points)[index]

        return at


class InfiniteCapacity(ValueError):
    """The data can tell apart unboundedly many values in the range."""

    @classmethod
    def towards(cls, space: Space, end: float) -> "InfiniteCapacity":
        name = space.names[0]
        return cls(
            f"The capacity is infinite on {space}: as {name} goes to {end:g}, the data tell ever "
            f"more of its values apart. Give {name} a bound short of {end:g}. For a prior on the "
            "whole range, use capacity.reference_prior(model)."
        )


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
    raise NotImplementedError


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
    chart: Chart | None = Chart()
    values = np.append(space.lower, space.upper)
    if family is not model or (anchor is not None and not anchor == 0 <= values[0]):
        chart = image(model, anchor, points, *values)
        if chart is None:
            return None
        values = chart.values
    low, high = values.min(), values.max()
    for end, last in (space.lower[0], values[:2]), (space.upper[0], values[:-3:-1]):
        arcs = arc_lengths(law, last)
        approached = isinstance(chart, Image) and end not in chart.theta[[0, -1]]
        if not np.isfinite(arcs[0]) or (approached and not abs(arcs[1] - arcs[0]) < UNSETTLED):
            raise InfiniteCapacity.towards(space, end)
    if not np.isfinite(arcs := arc_lengths(law, np.array([low, high]))).all():
        (pole,) = chart.backward(np.array([high if np.isfinite(arcs[0]) else low]))
        raise InfiniteCapacity.towards(space, pole)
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
    return None if chart.jumps() else chart


class FamilyInput(NamedTuple):
    """A model's parameter as its family's; a class, so that a model that has met one pickles."""

    model: Model
    anchor: float | None

    @np.errstate(all="ignore")
    def __call__(self, theta: Floats) -> Floats:
        reduction = self.model.reduction()
        assert reduction is not None
        values = reduction.to_family(theta[:, None])[:, 0]
        return values if self.anchor is None else np.abs(values - self.anchor)
