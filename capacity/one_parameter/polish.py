"""Newton's method on the atoms themselves, which tells whether they are determined."""

import numpy as np
import scipy

from capacity.exchange.problem import Candidate, Guess, Problem, binding, is_feasible
from capacity.one_parameter.support import assess, carries, cell_widths, centroids
from capacity.one_parameter.survey import peaks_of
from channels.arrays import Bools, Floats
from channels.one_parameter.channel import Channel

# Central differences of eighth order, on points this share of a grid cell apart.
STENCIL = np.arange(-4.0, 5.0)
SLOPE = np.array([3, -32, 168, -672, 0, 672, -168, 32, -3]) / 840
CURVATURE = np.array([-9, 128, -1008, 8064, -14350, 8064, -1008, 128, -9]) / 5040
STRIDE = 0.2
# Atoms count as determined when their weights, and their places in grid cells, are known to this.
DETERMINED = 1e-5
# Peaks nearer than this share of a grid cell differ only by rounding.
SAME_PEAK = 1e-3
# So many grid points in a row, all at the top within the gap, are a stretch with no atoms to find.
FLAT_RUN = 16
MOST_ATOMS = 200
MOST_STEPS = 30
# A step that must be cut to less than this share is heading for another number of atoms.
LEAST_SHARE = 0.01


def has_plateau(channel: Channel, candidate: Candidate) -> bool:
    """Whether the redundancy is too flat along a stretch of the range to place atoms in it."""
    found = candidate.survey
    depth = max(4 * candidate.gap, channel.noise / DETERMINED)
    deep = found.points[found.values < candidate.lower - depth]
    marks = np.searchsorted(
        channel.grid, np.concatenate([channel.grid[:1], deep, channel.grid[-1:]])
    )
    return bool(np.diff(marks).max() >= FLAT_RUN)


def gather(problem: Problem[Channel], candidate: Candidate) -> Guess:
    """One atom for each peak of the redundancy that reaches the top, with the mass under it."""
    channel, found = problem.channel, candidate.survey
    ends = channel.grid[[0, -1]]
    peaks = peaks_of(found)
    centres, mass = centroids(candidate)
    centres = np.where(np.isin(found.points[peaks], ends), found.points[peaks], centres)
    top = carries(mass, found.values[peaks], candidate) & (mass > 0)
    centres, mass = centres[top], mass[top]
    apart = np.diff(centres) > SAME_PEAK * cell_widths(channel.grid, centres[1:])
    firsts = np.flatnonzero(np.append(True, apart))
    weights = np.add.reduceat(mass, firsts) / mass.sum()
    return Guess(centres[firsts], weights, binding(problem, candidate))


def polish(
    problem: Problem[Channel], guess: Guess, points: Floats, noise: float
) -> Candidate | None:
    """Solve D = C at every atom and D′ = 0 at the inner ones, then survey D from `points`.

    The result is None unless it is the optimum, and errors of `noise` in D could neither add an
    atom, nor remove one, nor move one by DETERMINED.
    """
    grid, (atoms, weights, multipliers) = problem.channel.grid, guess
    inner = (atoms > grid[0]) & (atoms < grid[-1])
    if not 2 <= len(atoms) <= MOST_ATOMS or (inner.any() and not problem.channel.smooth):
        return None
    for _ in range(MOST_STEPS):
        cells = cell_widths(grid, atoms[inner])
        room = np.minimum(atoms[inner] - grid[0], grid[-1] - atoms[inner])
        if (room <= 0).any():
            return None
        strides = np.minimum(STRIDE * cells, room / (2 * STENCIL[-1]))
        residual, system, bends = expand(
            problem, Guess(atoms, weights, multipliers), inner, strides
        )
        *_, inverse, singular = scipy.linalg.lapack.dgesv(system, np.eye(len(system)))
        if singular or not np.isfinite(inverse).all():
            return None
        # From changes of weight and of first moment, to changes of weight and of place in cells.
        units = np.append(np.ones(len(atoms)), strides / cells / weights[inner])
        step = units * (inverse[: len(units)] @ residual)
        doubt = units * noise * np.linalg.norm(inverse[: len(units), : len(units)], axis=1)
        growth, shifts = step[: len(atoms)] / weights, np.zeros(len(atoms))
        shifts[inner] = step[len(atoms) :] * cells
        closing = -np.diff(shifts) / np.diff(atoms)
        share = 1 / max(1, -2 * growth.min(), 2 * closing.max(), np.abs(step).max())
        if share < LEAST_SHARE:
            return None
        atoms, weights = atoms + share * shifts, weights * (1 + share * growth)
        weights /= weights.sum()
        multipliers = multipliers.copy()
        multipliers[multipliers != 0] += share * inverse[len(units) :] @ residual
        if share == 1 and (np.abs(step) <= np.maximum(doubt, DETERMINED**2)).all():
            break
    else:
        return None
    certain = (doubt < DETERMINED).all() and (weights > doubt[: len(atoms)]).all()
    if not certain or (bends > -10 * noise).any():
        return None
    result = assess(problem, atoms, weights, multipliers, points, noise)
    alone = stands_alone(problem.channel, result, noise)
    return result if alone and is_feasible(problem, result) else None


def expand(
    problem: Problem[Channel], guess: Guess, inner: Bools, strides: Floats
) -> tuple[Floats, Floats, Floats]:
    """Newton's system in the weights, the first moments and the multipliers, and each D″."""
    atoms, weights, multipliers = guess
    around = atoms[inner, None] + strides[:, None] * STENCIL
    points, index = np.unique(np.append(atoms, around), return_inverse=True)
    own, near = index[: len(atoms)], index[len(atoms) :].reshape(around.shape)
    form, spending = problem.channel.at(points), problem.spending(points)
    mixture = form.mix(np.bincount(own, weights, len(points)))
    charged = form.divergence(mixture) - multipliers @ spending
    charged -= weights @ charged[own]
    spending = spending[multipliers != 0]

    def linearized(values: Floats) -> Floats:
        return np.vstack([values[own], SLOPE @ values[near]])

    rows = linearized(form.toarray()) / np.sqrt(np.maximum(mixture, 1e-300))
    border, bends = linearized(spending.T), charged[near] @ CURVATURE
    curvature = np.append(np.zeros(len(atoms)), np.abs(bends) / weights[inner])
    system = np.block(
        [[rows @ rows.T + np.diag(curvature), border], [border.T, np.zeros((len(spending),) * 2)]]
    )
    return np.append(linearized(charged[:, None]), -spending[:, own] @ weights), system, bends


def stands_alone(channel: Channel, candidate: Candidate, noise: float) -> bool:
    """Whether the redundancy reaches its top at the atoms, and clearly nowhere else."""
    found, atoms = candidate.survey, candidate.atoms
    peaks = peaks_of(found)
    rivals = found.points[peaks[found.values[peaks] > candidate.lower - 10 * noise]]
    distance = np.abs(rivals[:, None] - atoms).min(axis=1)
    strays = distance > 10 * SAME_PEAK * cell_widths(channel.grid, rivals)
    return candidate.gap < 10 * noise and not strays.any()
