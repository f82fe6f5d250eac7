"""The information and the redundancy of a given prior, over two or three parameters.

Each raises NoRoute where only sampling is left.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from capacity.few_parameters.cubature import cubatures
from capacity.few_parameters.survey import survey
from capacity.finite import one_blas_thread
from capacity.priors.prior_density import PriorDensity
from capacity.results.atoms import AtomicPrior
from channels.arrays import Floats
from channels.few_parameters import Region, find_region
from channels.model import Model
from channels.refusals import InfiniteCapacity, NoRoute
from channels.space import Space

# Outcome nodes are those of this tolerance, by the number of parameters. They aim at a twentieth.
TOLERANCES = {2: 1e-6, 3: 1e-5}
# A result stands once it is this near to the last, cruder one. Its own error is far less.
SETTLED = 2e-6
# A density that is very steep at a face gets no nearer than this before its nodes round onto it.
USABLE = 3e-5
MOST_REFINEMENTS = 4
# The largest redundancy is found to this, and rounded up by it.
SLACK = 1e-8


def region_information(model: Model, prior: Any, k: int) -> float:
    """I(θ; Tᵏ) in nats."""

    def information(region: Region, atoms: Floats, weights: Floats) -> Floats:
        return weights @ region.redundancy(atoms, weights)(atoms)[:, None]

    return settled(information, model, prior, k, np.empty((0, model.space.dimension))).item()


def region_redundancy(model: Model, prior: Any, points: Floats, k: int) -> Floats:
    """KL(p(Tᵏ | θ) ‖ the prior's mixture) at the points (n, d)."""
    return settled(lambda region, *own: region.redundancy(*own)(points), model, prior, k, points)


def region_worst_redundancy(model: Model, prior: Any, k: int) -> float:
    """The largest redundancy over the whole range, which bounds the capacity from above."""

    def worst(region: Region, atoms: Floats, weights: Floats) -> Floats:
        channel = region.channel
        curve = channel.redundancy(channel.cube.forward(atoms), weights)
        return np.array([survey(curve, channel.cells, 0, SLACK, 1).upper + SLACK])

    return settled(worst, model, prior, k, np.stack([model.space.lower, model.space.upper])).item()


def settled(
    measure: Callable[[Region, Floats, Floats], Floats],
    model: Model,
    prior: Any,
    k: int,
    points: Floats,
) -> Floats:
    """A measure of the prior's mixture that involves these points, on ever finer quadratures."""
    last = np.array(-1.0)
    with one_blas_thread, np.errstate(all="ignore"):
        for region, atoms, weights in approximations(model, prior, k, points):
            values = np.maximum(measure(region, atoms, weights), 0)
            exact = isinstance(prior, AtomicPrior) and region.channel.law.exact
            change = np.nan_to_num(np.abs(values - last) / (1 + values / 10)).max(initial=0)
            if exact or change < SETTLED:
                break
            last = values
    if not (exact or change < USABLE):
        raise NoRoute("the quadrature of the prior does not settle")
    return values


def approximations(
    model: Model, prior: Any, k: int, points: Floats
) -> Iterator[tuple[Region, Floats, Floats]]:
    """For atoms, ever finer outcomes; for a density, ever finer atoms."""
    if isinstance(prior, AtomicPrior):
        atoms = model.space.points(prior.atoms)[0][prior.weights > 0]
        region = region_around(model, k, model.space, np.vstack([atoms, points]))
        for _ in range(MOST_REFINEMENTS):
            yield region, atoms, prior.weights[prior.weights > 0]
            region = Region(region.channel.refined() or region.channel)
        return
    belief = PriorDensity.of(prior, model.space)
    if not belief.proper:
        raise ValueError(
            f"The prior is not proper on {belief.space}, so it has no mixture to measure against. "
            "Bound the range, or give a proper prior."
        )
    region = own = region_around(model, k, belief.space, points[:0])
    if not belief.space.contains(points).all() and str(belief.space) != str(model.space):
        ends = np.vstack([belief.space.lower, belief.space.upper, points])
        region = region_around(model, k, model.space, ends)
    for atoms, weights in cubatures(prior, belief, own.channel.cells):
        yield region, atoms, weights


def region_around(model: Model, k: int, space: Space, points: Floats) -> Region:
    """The region over a space, or where that is endless, over the box that holds the points."""
    tol = TOLERANCES[space.dimension]
    try:
        return find_region(model, k, points[space.contains(points)], tol, space)
    except InfiniteCapacity:
        if not len(points):
            raise NoRoute("the prior's range is endless") from None
    lower, upper = points.min(axis=0), points.max(axis=0)
    hull = replace(space, lower=lower, upper=np.maximum(upper, np.nextafter(lower, np.inf)))
    return region_around(model, k, hull, points[:0])
