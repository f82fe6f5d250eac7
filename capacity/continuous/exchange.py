"""The exchange method: solve on a finite support, find where that falls short, and move it."""

from typing import NamedTuple

import numpy as np

from capacity.continuous.survey import Survey, survey
from capacity.finite import maximize
from channels.arrays import Bools, Floats
from channels.routes.channel import Channel

# New points flank an atom's estimated place at these shares of the cell that it lies in. The gap
# goes as the square of the distance between the two that enclose its true place.
FLANKS = np.array([0, -1 / 8, 1 / 8])
# Points nearer to each other than this share of a grid cell are one point.
DISTINCT = 1e-9


class Candidate(NamedTuple):
    """A prior, the information that it achieves, and its redundancy over the whole range."""

    atoms: Floats
    weights: Floats
    lower: float
    survey: Survey

    @property
    def gap(self) -> float:
        return self.survey.upper - self.lower


def assess(channel: Channel, atoms: Floats, weights: Floats, slack: float) -> Candidate:
    """Both bounds for a prior, the upper one to within about `slack`."""
    curve = channel.redundancy(atoms, weights)
    points = distinct(channel, atoms, channel.grid)
    values = curve(points)
    lower = float(weights @ values[np.searchsorted(points, atoms)])
    return Candidate(atoms, weights, lower, survey(curve, points, values, lower, slack))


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
    atoms, weights, _, found = candidate
    peaks, basins = found.points[found.peaks()], found.basins(atoms)
    mass = np.bincount(basins, weights, len(peaks))
    moment = np.bincount(basins, weights * (atoms - peaks[basins]), len(peaks))
    return peaks + moment / np.maximum(mass, 1e-300), mass


def carries(weights: Floats, redundancy: Floats, candidate: Candidate) -> Bools:
    """Which points may carry an atom. At the optimum, either weight or shortfall is zero."""
    return candidate.lower - redundancy < np.maximum(weights, candidate.gap)


def next_support(channel: Channel, candidate: Candidate, threshold: float) -> Floats:
    """The grid, the points that still matter, and new ones at the peaks above `threshold`."""
    atoms, weights, lower, found = candidate
    peaks = found.peaks()
    high = found.values[peaks] > lower + threshold
    new = found.points[peaks[high]]
    if channel.regular:
        # An atom between two points shares its weight out between them, about its own place.
        centres = centroids(candidate)[0][high]
        flanks = centres[:, None] + cell_widths(atoms, new)[:, None] * FLANKS
        new = np.append(new, flanks)
        useful = carries(weights, np.interp(atoms, found.points, found.values), candidate)
        atoms = np.union1d(channel.grid, atoms[useful])
    return distinct(channel, atoms, new)


def settle(
    channel: Channel, support: Floats, previous: Candidate | None, accuracy: float
) -> Candidate:
    """The best weights on a support, starting from the previous prior's mass, moved onto it."""
    start = None
    if previous is not None:
        nearest = np.searchsorted(support[:-1] + np.diff(support) / 2, previous.atoms)
        start = np.bincount(nearest, previous.weights, len(support))
    best = maximize(channel.at(support), accuracy, start=start)
    curve = channel.redundancy(support, best.weights)
    found = survey(curve, support, best.redundancy, best.lower, accuracy)
    return Candidate(support, best.weights, best.lower, found)
