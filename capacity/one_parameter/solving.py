"""From a one-parameter model to a Solution."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from capacity.exchange.conclusion import Goals, Redundancy, conclude
from capacity.exchange.problem import Candidate, Guess, Problem, disagreement
from capacity.exchange.rounds import MOST_ROUNDS, Optimum
from capacity.finite import Costs, one_blas_thread
from capacity.one_parameter.polish import polish
from capacity.one_parameter.search import optimize
from capacity.one_parameter.support import assess
from capacity.one_parameter.survey import peaks_of, survey
from capacity.one_parameter.warm import Start
from capacity.pricing import costs_at
from capacity.request import Request
from capacity.results.solution import Solution
from channels.arrays import EPSILON, Floats, merged
from channels.one_parameter.channel import Channel
from channels.one_parameter.chart import scan
from channels.one_parameter.choice import Route, find_route

REGULAR_TOL = 1e-9
IRREGULAR_TOL = 1e-4
MOST_ATTEMPTS = 6


def route_for(request: Request) -> Callable[[], Route]:
    """A recipe for the request's route, small enough for a Solution to keep."""
    points, priced = tuple(request.points[:, 0]), bool(request.constraints)
    return partial(find_route, request.model, request.k, points, one_to_one=priced)


def solve_line(request: Request, route: Route) -> Solution:
    """Maximize the information over all priors on the range, on ever finer outcomes if need be."""
    channel, chart = route.channel.coarse(), route.chart
    default = REGULAR_TOL if channel.regular else IRREGULAR_TOL
    problem = Problem(channel, partial(priced, request, route) if request.constraints else None)
    visited = np.union1d(chart.forward(request.points[:, 0]), landmarks(request, route))
    start = carried(request)
    bounds: list[tuple[float, float]] = []
    rounds = request.max_iter or MOST_ROUNDS

    with one_blas_thread:
        quadrature, resolve = math.inf, True
        for attempts_left in reversed(range(MOST_ATTEMPTS)):
            base, goals = np.union1d(channel.grid, visited), Goals(request, channel, default)
            best, path, resolved = optimize(
                problem, base, goals.solver, rounds - len(bounds), start, resolve
            )
            bounds += path
            more, finer = attempts_left and len(bounds) < rounds, channel.refined()
            before, quadrature = quadrature, quadrature_error(channel, finer, best) if finer else 0
            # Atoms are determined only if errors the size of the quadrature's could not move them.
            enough = max(goals.quadrature(best.lower), 10 * channel.rounding)
            if resolved and 10 * channel.rounding < quadrature <= enough:
                sturdy = polish(problem, Guess(*best[:3]), base, quadrature / 2)
                enough = enough if sturdy else 10 * channel.rounding
            # At best, each finer rule gains half as many digits again as the one before it.
            hope = quadrature * min(quadrature / (before or 1), 1) ** (3 * 1.5**attempts_left - 3)
            if more and finer and enough < quadrature < before / 2 and hope < goals.gap(best.lower):
                start = Start.of(channel, Guess(*best[:3]), resolved)
                # An error that falls this slowly comes from a cusp, which blurs the atoms too.
                resolve = resolved or quadrature < before / 4
                problem = problem._replace(channel=(channel := finer))
                continue
            best, missed = probe(problem, best, base, goals.solver(best.lower))
            if not (more and len(missed)):
                break
            visited, quadrature = np.union1d(visited, missed), math.inf
        resolved &= quadrature <= enough and chart.one_to_one and not len(missed)

        theta = chart.backward(best.atoms)
        if not np.array_equal(inputs := chart.forward(theta), best.atoms):
            # The bounds are those of the atoms as returned, after their trip through the chart.
            slack = max(best.gap / 8, channel.noise)
            moved = assess(problem, *merged(inputs, best.weights), best.multipliers, base, slack)
            best = moved._replace(weights=best.weights)
    optimum, full = Optimum(best, bounds, resolved), 3 * len(theta) > channel.most_inputs
    return conclude(goals, route_for(request), theta, optimum, quadrature, full)


def probe(
    problem: Problem[Channel], best: Candidate, base: Floats, tolerance: float
) -> tuple[Candidate, Floats]:
    """The bounds from every probe of the model too, and the points around any peak they reveal."""
    if not len(problem.channel.probes) or len(best.survey.points) == len(best.atoms):
        return best, np.empty(0)
    points = np.union1d(base, problem.channel.probes)
    checked = assess(problem, *best[:3], points, max(best.gap / 8, problem.channel.noise))
    found, peaks = checked.survey, peaks_of(checked.survey)
    missed = found.points[peaks[found.values[peaks] > best.survey.upper + tolerance / 4]]
    around = np.searchsorted(points, missed)[:, None] + np.arange(-4, 4)
    missed = np.union1d(missed, points[np.clip(around, 0, len(points) - 1)])
    upper = max(best.survey.upper, found.upper)
    return best._replace(survey=best.survey._replace(upper=upper)), missed


def quadrature_error(channel: Channel, finer: Channel, best: Candidate) -> float:
    """What finer outcomes show of it, wherever the redundancy is near its top."""
    found = best.survey
    peaks = peaks_of(found)
    peaks = peaks[found.values[peaks] > best.lower - 1]
    points = np.union1d(found.points[peaks], best.atoms[best.weights > 1e-3 / len(best.weights)])
    return disagreement(channel, finer, best, points)


def priced(request: Request, route: Route, inputs: Floats) -> Costs:
    return costs_at(request.constraints, request.model.space, route.chart.backward(inputs)[:, None])


def landmarks(request: Request, route: Route) -> Floats:
    """The inputs where a cost is least or greatest, which decide whether a budget can be met."""
    found = [np.empty(0)]
    for constraint in request.constraints:
        space = request.model.space
        # A cost may single out zero, as a count of what is switched on does.
        theta = scan(space, np.append(request.points[:, 0], 0))
        values = costs_at([constraint], space, theta[:, None]).values[0]
        for sign in np.array([-1, 1]) / (np.abs(values).max() or 1):

            def curve(at: Floats, sign: float = sign, only: Any = (constraint,)) -> Floats:
                return sign * costs_at(only, request.model.space, at[:, None]).values[0]

            top = survey(curve, theta, sign * values, (sign * values).max(), EPSILON**2)
            found.append(top.points[top.values == top.values.max()][[0, -1]])
    return route.chart.forward(np.concatenate(found))


def carried(request: Request) -> Start | None:
    """The prior of the request's `start`, in terms that carry over to another k or budget."""
    previous = request.start
    if previous is None or not isinstance(previous.redundancy, Redundancy):
        return None
    if len(previous.multipliers) != len(request.constraints):
        return None
    channel, chart = previous.redundancy.route()
    inputs = chart.forward(previous.prior.atoms)
    order = np.argsort(inputs)
    guess = Guess(inputs[order], previous.prior.weights[order], np.array(previous.multipliers))
    return Start.of(channel, guess, previous.prior.resolved)
