"""From a model with two or three parameters to a Solution."""

from functools import partial

import numpy as np

from capacity.continuous.conclusion import Goals, conclude
from capacity.continuous.exchange import Candidate, Problem
from capacity.continuous.optimum import MOST_ROUNDS, Optimum, close_gap
from capacity.finite import Costs, one_blas_thread
from capacity.pricing import costs_at
from capacity.regions.search import RegionSearch, first_support
from capacity.regions.survey import survey
from capacity.request import Request
from capacity.results.solution import Solution
from channels.arrays import EPSILON, Floats
from channels.regions import find_region
from channels.regions.channel import CubeChannel
from channels.regions.cube import Cube
from channels.regions.region import TOLERANCES

MOST_REFINEMENTS = 5


def solve_region(request: Request) -> Solution:
    """Maximize the information over all priors on the region, on finer outcomes if need be.

    It raises NoRoute where only sampling is left.
    """
    recipe = partial(find_region, request.model, request.k, request.points, request.tol)
    rounds, bounds = request.max_iter or MOST_ROUNDS, list[tuple[float, float]]()
    with one_blas_thread:
        channel = recipe().channel
        costs = partial(priced, request) if request.constraints else None
        visited = np.vstack([channel.cube.forward(request.points), landmarks(request, channel)])
        first = first_support(Problem(channel, costs))
        for attempt in range(MOST_REFINEMENTS + 1):
            problem = Problem(channel, costs)
            goals = Goals(request, channel, TOLERANCES[first.shape[1]])
            search = RegionSearch(problem, first, visited)
            best, path, _ = close_gap(search, goals.solver, rounds - len(bounds))
            bounds += path
            finer = channel.refined()
            quadrature = quadrature_error(channel, finer, best) if finer else 0.0
            enough = max(goals.quadrature(best.lower), 4 * channel.rounding)
            if (
                not finer
                or quadrature <= enough
                or len(bounds) >= rounds
                or attempt == MOST_REFINEMENTS
            ):
                break
            channel, first = finer, best.atoms
    theta = channel.cube.reported(best.atoms)
    return conclude(goals, recipe, theta, Optimum(best, bounds, False), quadrature)


def quadrature_error(channel: CubeChannel, finer: CubeChannel, best: Candidate) -> float:
    """Twice the most that finer outcomes change the redundancy, at the atoms and the peaks."""
    atoms, weights = best.atoms, best.weights
    points = np.vstack([atoms, best.survey.points[:: 1 + len(best.survey.points) // 2048]])
    coarse, fine = (each.redundancy(atoms, weights)(points) for each in (channel, finer))
    return 2 * float(np.abs(fine - coarse).max())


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
