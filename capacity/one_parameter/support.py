"""Solving on a finite support along a line, finding where that falls short, and moving it."""

import numpy as np

from capacity.exchange.problem import Candidate, Problem, Survey
from capacity.finite import maximize
from capacity.one_parameter.survey import basins, peaks_of, survey
from channels.arrays import Bools, Floats, totals
from channels.forms import Dense
from channels.one_parameter.channel import Channel

# New points flank an atom's estimated place at these shares of the cell that it lies in. The gap
# goes as the square of the distance between the two that enclose its true place.
FLANKS = np.array([0, -1 / 8, 1 / 8])
# Where the optimum has a continuous part, only so many of the highest peaks are flanked.
LAGGING, QUARTERS = 8, np.array([-1 / 4, 1 / 4])
# Points nearer to each other than this share of a grid cell are one point.
DISTINCT = 1e-9


def settle(
    problem: Problem[Channel], support: Floats, previous: Candidate | None, accuracy: float
) -> Candidate:
    """The best weights on a support, starting from the previous prior's mass, moved onto it."""
    start = None
    if previous is not None:
        nearest = np.searchsorted(support[:-1] + np.diff(support) / 2, previous.atoms)
        start = totals(nearest, previous.weights, len(support))
    costs = problem.costs(support) if problem.costs else None
    form = problem.channel.at(support)
    best = maximize(form, accuracy, start=start, costs=costs, exact_zeros=isinstance(form, Dense))
    if len(best.allowed) < len(support):
        # A budget on the edge of feasibility leaves only the points where a cost is extreme.
        atoms, weights = support[best.allowed], best.weights[best.allowed]
        found = Survey(atoms, np.full(len(atoms), best.upper), best.upper)
    else:
        atoms, weights = support[best.weights > 0], best.weights[best.weights > 0]
        curve = problem.charged(atoms, weights, best.multipliers)
        values = best.redundancy - best.multipliers @ problem.spending(support)
        found = survey(curve, support, values, best.lower, accuracy, problem.channel.noise)
    return Candidate(atoms, weights, best.multipliers, best.lower, found)


def assess(
    problem: Problem[Channel],
    atoms: Floats,
    weights: Floats,
    multipliers: Floats,
    points: Floats,
    slack: float,
) -> Candidate:
    """Both bounds for a prior, the upper one to within about `slack`, starting from `points`."""
    curve = problem.charged(atoms, weights, multipliers)
    points = distinct(problem.channel, atoms, points)
    values = curve(points)
    own = values[np.searchsorted(points, atoms)] + multipliers @ problem.spending(atoms)
    lower = float(weights @ own)
    floor = max(lower, values.max())
    found = survey(curve, points, values, floor, slack, problem.channel.noise)
    return Candidate(atoms, weights, multipliers, lower, found)


def distinct(channel: Channel, kept: Floats, new: Floats) -> Floats:
    """The union of two sets of points, without the new ones that all but repeat another."""
    new = np.unique(np.clip(new, channel.grid[0], channel.grid[-1]))
    room = DISTINCT * cell_widths(channel.grid, new)
    index = np.clip(np.searchsorted(kept, new), 1, len(kept) - 1)
    apart = np.minimum(np.abs(new - kept[index - 1]), np.abs(new - kept[index])) > room
    return np.union1d(kept, new[apart & (np.diff(new, prepend=-np.inf) > room)])


def cell_widths(points: Floats, theta: Floats) -> Floats:
    """The width of the cell between increasing points that each θ lies in."""
    return np.diff(points)[np.searchsorted(points[1:-1], theta)]


def centroids(candidate: Candidate) -> tuple[Floats, Floats]:
    """The centre of the mass under each peak of the redundancy, and that mass."""
    atoms, weights, found = candidate.atoms, candidate.weights, candidate.survey
    peaks, under = found.points[peaks_of(found)], basins(found, atoms)
    mass = totals(under, weights, len(peaks))
    moment = totals(under, weights * (atoms - peaks[under]), len(peaks))
    return peaks + moment / np.maximum(mass, 1e-300), mass


def carries(weights: Floats, redundancy: Floats, candidate: Candidate) -> Bools:
    """Which points may carry an atom. At the optimum, either weight or shortfall is zero."""
    return candidate.lower - redundancy < np.maximum(weights, candidate.gap)


def next_support(channel: Channel, base: Floats, candidate: Candidate, threshold: float) -> Floats:
    """The base, the atoms that still matter, and new points at the peaks above `threshold`."""
    atoms, weights, _, lower, found = candidate
    peaks = peaks_of(found)
    high = found.values[peaks] > lower + threshold
    new = found.points[peaks[high]]
    if channel.smooth:
        # An atom between two points shares its weight out between them, about its own place.
        centres = centroids(candidate)[0][high]
        flanks = centres[:, None] + cell_widths(np.union1d(base, atoms), new)[:, None] * FLANKS
        atoms = atoms[carries(weights, np.interp(atoms, found.points, found.values), candidate)]
        return distinct(channel, np.unique(np.concatenate([base, atoms, new])), flanks)
    # The few spots that lag, where a continuous part ends, would each take rounds of their own.
    worst = new[np.argsort(-found.values[peaks[high]])[:LAGGING]]
    flanks = worst[:, None] + cell_widths(np.union1d(base, atoms), worst)[:, None] * QUARTERS
    return distinct(channel, np.unique(np.concatenate([base, atoms, new])), flanks)
