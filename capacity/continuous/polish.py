"""Newton's method on the atoms themselves, which tells whether they are determined."""

import numpy as np
import scipy

from capacity.continuous.exchange import Candidate, assess, carries, cell_widths, centroids
from channels.arrays import Floats
from channels.routes.channel import Channel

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


def has_plateau(channel: Channel, candidate: Candidate) -> bool:
    """Whether the redundancy is flat along a stretch of the range."""
    found = candidate.survey
    depth = max(4 * candidate.gap, 10 * channel.rounding)
    deep = found.points[found.values < candidate.lower - depth]
    marks = np.searchsorted(channel.grid, np.concatenate([channel.grid[:1], deep, channel.grid[-1:]]))
    return bool(np.diff(marks).max() >= FLAT_RUN)


def gather(channel: Channel, candidate: Candidate) -> tuple[Floats, Floats]:
    """One atom for each peak of the redundancy that reaches the top, with the mass under it."""
    found, ends = candidate.survey, channel.grid[[0, -1]]
    peaks = found.peaks()
    centres, mass = centroids(candidate)
    centres = np.where(np.isin(found.points[peaks], ends), found.points[peaks], centres)
    top = carries(mass, found.values[peaks], candidate) & (mass > 0)
    centres, mass = centres[top], mass[top]
    apart = np.diff(centres) > SAME_PEAK * cell_widths(channel.grid, centres[1:])
    firsts = np.flatnonzero(np.append(True, apart))
    return centres[firsts], np.add.reduceat(mass, firsts) / mass.sum()


def polish(channel: Channel, atoms: Floats, weights: Floats, noise: float) -> Candidate | None:
    """Solve D = C at every atom and D′ = 0 at the inner ones.

    The result is None unless it is the optimum, and errors of `noise` in D could neither add an
    atom, nor remove one, nor move one by DETERMINED.
    """
    low, high = channel.grid[[0, -1]]
    inner = (atoms > low) & (atoms < high)
    if not 2 <= len(atoms) <= MOST_ATOMS:
        return None
    for _ in range(MOST_STEPS):
        cells = cell_widths(channel.grid, atoms[inner])
        strides = np.minimum(
            STRIDE * cells, np.minimum(atoms[inner] - low, high - atoms[inner]) / (2 * STENCIL[-1])
        )
        gradient, hessian, bends = expand(channel, atoms, weights, inner, strides)
        factor, failed = scipy.linalg.lapack.dpotrf(hessian)
        if failed:
            return None
        inverse = scipy.linalg.cho_solve((factor, False), np.eye(len(hessian)), check_finite=False)
        # From changes of weight and of first moment, to changes of weight and of place in cells.
        units = np.append(np.ones(len(atoms)), strides / cells / weights[inner])
        step, doubt = units * (inverse @ gradient), units * noise * np.linalg.norm(inverse, axis=1)
        growth, shifts = step[: len(atoms)] / weights, np.zeros(len(atoms))
        shifts[inner] = step[len(atoms) :] * cells
        closing = -np.diff(shifts) / np.diff(atoms)
        stride = 1 / max(1, -2 * growth.min(), 2 * closing.max(), np.abs(step).max())
        atoms, weights = atoms + stride * shifts, weights * (1 + stride * growth)
        weights /= weights.sum()
        if stride < 0.01 or ((atoms[inner] <= low) | (atoms[inner] >= high)).any():
            return None
        if (np.abs(step) <= np.maximum(doubt, DETERMINED**2)).all():
            break
    else:
        return None
    certain = (doubt < DETERMINED).all() and (weights > doubt[: len(atoms)]).all()
    if not certain or (bends > -10 * noise).any():
        return None
    result = assess(channel, atoms, weights, noise)
    return result if stands_alone(channel, result, noise) else None


def expand(
    channel: Channel, atoms: Floats, weights: Floats, inner: Floats, strides: Floats
) -> tuple[Floats, Floats, Floats]:
    """The information's gradient and negated Hessian in weights and moments, and each D″."""
    around = atoms[inner, None] + strides[:, None] * STENCIL
    points, index = np.unique(np.append(atoms, around), return_inverse=True)
    own, near = index[: len(atoms)], index[len(atoms) :].reshape(around.shape)
    form = channel.at(points)
    mixture = form.mix(np.bincount(own, weights, len(points)))
    redundancy, rows = form.divergence(mixture), form.toarray()
    bends = redundancy[near] @ CURVATURE
    gradient = np.append(redundancy[own] - weights @ redundancy[own], redundancy[near] @ SLOPE)
    jacobian = np.vstack([rows[own], SLOPE @ rows[near]]) / np.sqrt(np.maximum(mixture, 1e-300))
    curvature = np.append(np.zeros(len(atoms)), np.abs(bends) / weights[inner])
    return gradient, jacobian @ jacobian.T + np.diag(curvature), bends


def stands_alone(channel: Channel, candidate: Candidate, noise: float) -> bool:
    """Whether the redundancy reaches its top at the atoms, and clearly nowhere else."""
    found, atoms = candidate.survey, candidate.atoms
    peaks = found.peaks()
    rivals = found.points[peaks[found.values[peaks] > candidate.lower - 10 * noise]]
    distance = np.abs(rivals[:, None] - atoms).min(axis=1)
    strays = distance > 10 * SAME_PEAK * cell_widths(channel.grid, rivals)
    return candidate.gap < 10 * noise and not strays.any()
