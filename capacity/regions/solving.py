"""From a model with two or three parameters to a Solution."""

from functools import partial

import numpy as np

from capacity.continuous.conclusion import Goals, conclude
from capacity.continuous.exchange import Problem
from capacity.continuous.optimum import FIRST_GAP, MOST_ROUNDS, Optimum, close_gap
from capacity.continuous.polish import Guess
from capacity.finite import Costs, one_blas_thread
from capacity.pricing import costs_at
from capacity.regions.polish import polish
from capacity.regions.search import RegionSearch, first_support, quadrature_error
from capacity.regions.survey import survey
from capacity.request import Request
from capacity.results.solution import Solution
from channels.arrays import EPSILON, Floats
from channels.regions import find_region
from channels.regions.channel import CubeChannel
from channels.regions.cube import Cube
from channels.regions.region import TOLERANCES
from channels.routes.channel import too_large

MOST_REFINEMENTS = 4
# The most points of a first support: some minutes' work, at a tight tolerance and at a loose one.
MAX_SUPPORT, MAX_LOOSE_SUPPORT, LOOSE = 8000, 12000, 1e-4
# A prior for a k within this factor is a better start than an even net.
NEAR = 1.3


def solve_region(request: Request) -> Solution:
    """Maximize the information over all priors on the region, on finer outcomes if need be.

    It raises NoRoute where only sampling is left.
    """
    recipe = partial(find_region, request.model, request.k, request.points, request.tol)
    default = TOLERANCES[request.model.space.dimension]
    rounds, bounds = request.max_iter or MOST_ROUNDS, list[tuple[float, float]]()
    with one_blas_thread:
        channel = recipe().channel
        problem = Problem(channel, partial(priced, request) if request.constraints else None)
        visited = np.vstack([channel.cube.forward(request.points), landmarks(request, channel)])
        search = RegionSearch(problem, first_support(channel), visited)
        require_few(search.first, request.tol or default)
        carried = carry(request, channel)
        for attempt in range(MOST_REFINEMENTS + 1):
            goals = Goals(request, search.problem.channel, default)
            search.carried = carried
            gap = FIRST_GAP if carried is None else 0
            best, path, _ = close_gap(search, goals.solver, rounds - len(bounds), gap)
            bounds += path
            quadrature = quadrature_error(channel, best)
            enough = max(goals.quadrature(best.lower), 4 * channel.rounding)
            cut = 6 * channel.truncation > request.gap(default, best.lower, 6 * channel.rounding)
            finer = channel.refined()
            if (
                not (finer and (quadrature > enough or cut))
                or len(bounds) >= rounds
                or attempt == MOST_REFINEMENTS
            ):
                break
            channel, carried = finer, Guess(*best[:3])
            search.problem = problem._replace(channel=channel)
        resolved = False
        closed = best.gap <= goals.solver(best.lower) and search.walls is None
        if closed and (polished := polish(search.problem, best, quadrature)):
            if polished.best.gap + 2 * polished.quadrature <= max(
                best.gap + 2 * quadrature, goals.solver(best.lower)
            ):
                channel, best, quadrature, resolved = polished
    theta, optimum = channel.cube.reported(best.atoms), Optimum(best, bounds, resolved)
    return conclude(Goals(request, channel, default), recipe, theta, optimum, quadrature)


def require_few(support: Floats, tol: float) -> None:
    most = MAX_SUPPORT if tol < LOOSE else MAX_LOOSE_SUPPORT
    if len(support) > most:
        remedy = f", and {MAX_LOOSE_SUPPORT} for tol={LOOSE:g} or more" * (tol < LOOSE)
        raise too_large(
            f"its prior needs about {len(support)} atoms, and the limit is {most}{remedy}"
        )


def carry(request: Request, channel: CubeChannel) -> Guess | None:
    """The prior of the request's `start`, if its atoms are spaced about as this channel needs."""
    previous = request.start
    if previous is None or not 1 / NEAR <= previous.k / request.k <= NEAR:
        return None
    return Guess(channel.cube.forward(previous.prior.atoms), previous.prior.weights, np.zeros(0))


def priced(request: Request, points: Floats) -> Costs:
    space = request.model.space
    return costs_at(request.constraints, space, Cube(space).backward(points))


def landmarks(request: Request, channel: CubeChannel) -> Floats:
    """The points where a cost is least or greatest, which decide whether a budget can be met."""
    probes = channel.cells.probes[0]
    found = [probes[:0]]
    if request.constraints:
        for row, values in enumerate(priced(request, probes).values):
            for sign in np.array([-1, 1]) / (np.abs(values).max() or 1):

                def curve(points: Floats, sign: float = sign, row: int = row) -> Floats:
                    return sign * priced(request, points).values[row]

                best = probes[np.argmax(sign * values)]
                top = survey(curve, channel.cells, (sign * values).max(), 1e3 * EPSILON, 1.0)
                found += [best[None], top.points[:1]]
    return np.vstack(found)
