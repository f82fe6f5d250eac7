"""From a model with two or three parameters to a Solution."""

from functools import partial

import numpy as np

from capacity.exchange.conclusion import QUADRATURE_SHARE, Goals, conclude
from capacity.exchange.problem import Guess, Problem
from capacity.exchange.rounds import FIRST_GAP, MOST_ROUNDS, Optimum, close_gap
from capacity.few_parameters.bounds import quadrature_error
from capacity.few_parameters.search import RegionSearch, first_support
from capacity.few_parameters.survey import survey
from capacity.finite import Costs, one_blas_thread
from capacity.pricing import costs_at
from capacity.request import Request
from capacity.results.solution import Solution
from channels.arrays import EPSILON, Floats
from channels.cube import Cube
from channels.few_parameters import find_region
from channels.few_parameters.channel import CubeChannel
from channels.few_parameters.region import TOLERANCES
from channels.refusals import too_large

MOST_REFINEMENTS = 4
# The most points of a first support: about 2 GB to solve.
MAX_SUPPORT = 10_000
# A prior for a k within this factor is a better start than an even net.
NEAR = 1.3


def solve_region(request: Request) -> Solution:
    """Maximize the information over all priors on the region, on finer outcomes if need be.

    It raises NoRoute where only sampling is left.
    """
    recipe = partial(find_region, request.model, request.k, request.points, request.tol)
    default, rounds = TOLERANCES[request.model.space.dimension], request.max_iter or MOST_ROUNDS
    bounds: list[tuple[float, float]] = []
    with one_blas_thread:
        channel = recipe().channel
        search = first_search(request, channel)
        for attempts_left in reversed(range(1 + MOST_REFINEMENTS)):
            goals, gap = Goals(request, channel, default), 0 if search.carried else FIRST_GAP
            best, path, resolved = close_gap(search, goals.solver, rounds - len(bounds), gap)
            if search.polished and search.polished.best is best:
                channel, _, resolved = search.polished
            bounds += path
            quadrature, finer = quadrature_error(channel, best), channel.refined()
            wanted = request.gap(default, best.lower, 40 * channel.rounding)
            fine = max(quadrature, channel.truncation) <= QUADRATURE_SHARE * wanted
            if fine or not finer or not attempts_left or len(bounds) >= rounds:
                break
            search.problem = search.problem._replace(channel=(channel := finer))
            search.carried = Guess(*best[:3])
    theta, optimum = channel.cube.reported(best.atoms), Optimum(best, bounds, resolved)
    return conclude(Goals(request, channel, default), recipe, theta, optimum, quadrature)


def first_search(request: Request, channel: CubeChannel) -> RegionSearch:
    if len(first := first_support(channel)) > MAX_SUPPORT:
        raise too_large(f"its prior needs about {len(first)} atoms, past {MAX_SUPPORT}")
    problem = Problem(channel, partial(priced, request) if request.constraints else None)
    visited = np.vstack([channel.cube.forward(request.points), landmarks(request, channel)])
    return RegionSearch(problem, first, visited, carry(request, channel))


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
                top = survey(curve, channel.cells, (sign * values).max(), 1e3 * EPSILON, 1, True)
                found += [best[None], top.points[:1]]
    return np.vstack(found)
