"""Damped Newton steps on the atoms' weights and places together.

In terms of each atom's change of weight and of first moment, the mixture is linear to first order,
and the Newton system is that of a finite channel whose rows are the laws and their derivatives.
"""

from collections.abc import Callable

import numpy as np

from capacity.exchange.problem import Guess, Problem
from capacity.few_parameters.terrain import Terrain
from channels.arrays import Floats, totals
from channels.few_parameters.cells import net
from channels.few_parameters.channel import CubeChannel
from channels.forms.form import TINY

# Differences of the rows span this share of a standard deviation.
NUDGE = 1e-5
# One step moves an atom by at most this many deviations, and leaves it this share of its weight.
FURTHEST = 0.7
LEAST_KEPT = 0.02
# An atom is dropped below this share of an even weight, if a step has just cut it to SHRINKING.
CRUMB, SHRINKING = 1e-3, 0.6
# The damping falls by this after a good step, and rises by this after a bad one. It stays above
# this share of the unrest: less gains more information, but leaves the gap wider.
EASE, STIFFEN = 5.0, 6.0
TIED = 0.3
# The mixture is linear in the weights, so they need only this share of the damping.
LINEAR = 0.3
# A move along a curved valley is followed by this many corrections with the same factor.
CORRECTIONS = 2
MOST_STEPS = 200
# Slopes from differences lead to a prior whose information falls short of the best by up to this.
BIAS = 1e-11
# Atoms further apart than this many deviations are never merged.
MERGED = 0.1


class System:
    """Newton's system at a terrain. An atom's unknowns are its weight's change, then its moments.

    The columns of `border` are linear conditions on them: the total, and the budgets that bind.
    """

    def __init__(self, problem: Problem[CubeChannel], terrain: Terrain, damping: float) -> None:
        (atoms, weights, multipliers), (curvatures, axes) = terrain.prior, terrain.frame
        nudged = atoms[:, None] + NUDGE * axes * terrain.scales[:, None]
        self.axes = axes * np.where(((nudged < 0) | (nudged > 1)).any(axis=2), -1, 1)[..., None]
        nudged = atoms[:, None] + NUDGE * self.axes * terrain.scales[:, None]
        points = np.concatenate([atoms[:, None], nudged.clip(0, 1)], axis=1)
        count, group = points.shape[:2]

        def differentiate(values: Floats) -> Floats:
            grouped = values.reshape(len(values) // group, group, values.shape[1])
            grouped[:, 1:] -= grouped[:, :1]
            grouped[:, 1:] *= 1 / NUDGE
            return values

        form = problem.channel.coarse.tiled(points)
        mixture = form.mix(np.outer(weights, np.eye(group)[0]).ravel())
        for tile in form.tiles:
            differentiate(tile.values)
        spending = problem.spending(points.reshape(count * group, -1))[multipliers != 0]
        self.border = differentiate(np.vstack([np.ones(count * group), spending]).T.copy())
        # An atom whose redundancy falls short is bound for weight zero, as on a central path.
        own = np.column_stack([np.maximum(-terrain.excess, 0), np.abs(curvatures)])
        self.damping = np.outer(damping / weights, [LINEAR, *[1] * (group - 1)]).ravel()
        self.free = form.newton(mixture, (own / weights[:, None]).ravel() + self.damping)
        self.responses = self.free(self.border)
        self.scales, self.taken = terrain.scales, np.zeros(count * group)

    def solve(self, rhs: Floats, owed: Floats) -> tuple[Floats, Floats]:
        """The unknowns, which change the conditions by −`owed`, and the change of their prices."""
        free, matrix = self.free(rhs), self.border.T @ self.responses
        sizes = np.sqrt(np.abs(matrix.diagonal())) + TINY**0.25
        if not np.isfinite(matrix).all():
            return free * np.nan, owed
        inverse = np.linalg.pinv(matrix / np.outer(sizes, sizes)) / np.outer(sizes, sizes)
        shifts = inverse @ (self.border.T @ free + owed)
        return free - self.responses @ shifts, shifts[1:]

    def step(self, terrain: Terrain) -> Guess | None:
        """The prior after a step from the system's own terrain, or a correction from another."""
        atoms, weights, multipliers = terrain.prior
        slopes = terrain.slopes * ~terrain.held * self.scales / terrain.scales
        pull = np.column_stack([terrain.excess, np.vecdot(self.axes, slopes[:, None])])
        owed = np.append(0, terrain.spending[multipliers != 0] @ weights)
        step, shifts = self.solve(pull.ravel() - self.damping * self.taken, owed)
        if not np.isfinite(step).all():
            return None
        self.taken += step
        step = step.reshape(pull.shape)
        new = np.maximum(weights + step[:, 0], LEAST_KEPT * weights)
        moves = (step[:, None, 1:] @ self.axes)[:, 0] / np.maximum(new, weights / 2)[:, None]
        moves /= np.maximum(np.linalg.norm(moves, axis=1, keepdims=True) / FURTHEST, 1)
        prices = multipliers.copy()
        prices[multipliers != 0] += shifts
        return Guess(np.clip(atoms + moves * self.scales, 0, 1), new / new.sum(), prices)


def advance(problem: Problem[CubeChannel], terrain: Terrain, damping: float) -> Terrain | None:
    """The terrain after one step and its corrections, unless that is no better."""
    system, trial, best = System(problem, terrain, damping), terrain, None
    for _ in range(1 + CORRECTIONS):
        if (prior := system.step(trial)) is None:
            break
        before, trial = trial, Terrain.of(problem, prior)
        if before is not terrain and not improves(problem, trial, before):
            break
        if improves(problem, trial, terrain):
            best = trial
            if trial.unrest < terrain.unrest / 2:
                break
    return best


def improves(problem: Problem[CubeChannel], new: Terrain, old: Terrain) -> bool:
    """By the Lagrangian, less a penalty on missing the budgets that outweighs a change of price."""
    prices, change = new.prior.multipliers, np.abs(new.prior.multipliers - old.prior.multipliers)
    after, before = (
        each.merit(prices) - 2 * change @ np.abs(each.spending @ each.prior.weights)
        for each in (new, old)
    )
    calmer = new.unrest < old.unrest / 2
    return after >= before - problem.channel.rounding - calmer * BIAS * problem.channel.unit**2


def tidy(problem: Problem[CubeChannel], prior: Guess, radius: float) -> Guess:
    """Atoms within `radius` of each other become one, at their centre of mass.

    On two sheets of a fold, or two sides of a sliver, they must be much nearer, and have no centre.
    """
    channel, order = problem.channel, np.argsort(-prior.weights)
    atoms, weights = prior.atoms[order], prior.weights[order]
    features, distance = alike(problem, atoms, prior.multipliers)
    taken, joined = net(features, distance, radius)
    offsets = atoms - atoms[heads := taken[joined]]
    near = (np.abs(offsets) < 2 * radius * channel.scales[channel.cells.locate(atoms)]).all(axis=1)
    twins = distance(features, features[heads]) * channel.unit <= radius**2
    kept, joined = np.unique(
        np.where(near | twins, heads, np.arange(len(atoms))), return_inverse=True
    )
    moments, masses = np.zeros_like(atoms[kept]), totals(joined, weights)
    np.add.at(moments, joined, offsets * (weights * near)[:, None])
    inside = (atoms[kept] > 0) & (atoms[kept] < 1)
    return Guess(atoms[kept] + inside * moments / masses[:, None], masses, prior.multipliers)


def alike(
    problem: Problem[CubeChannel], points: Floats, multipliers: Floats
) -> tuple[Floats, Callable[[Floats, Floats], Floats]]:
    """Features and a distance that tell points apart by their law, and by what they cost."""
    channel = problem.channel
    features = channel.embed(points)
    if problem.costs is None:
        return features, channel.distance
    spending, width = problem.spending(points).T, features.shape[1]
    prices = np.maximum(np.abs(multipliers), channel.unit / (np.ptp(spending, axis=0) + TINY**0.25))

    def distance(first: Floats, second: Floats) -> Floats:
        dearer = np.abs(first[..., width:] - second[..., width:]).sum(axis=-1)
        return channel.distance(first[..., :width], second[..., :width]) + dearer

    return np.hstack([features, spending * prices]), distance


def slide(problem: Problem[CubeChannel], prior: Guess, accuracy: float, patience: int) -> Terrain:
    """Climb until every atom is within `accuracy` of a peak at the common height.

    After `patience` steps that do not halve the unrest, the calmest terrain so far is returned.
    """
    unit = problem.channel.unit
    best = terrain = Terrain.of(problem, prior)
    damping, milestone, waited = terrain.unrest, terrain.unrest, 0
    for _ in range(MOST_STEPS):
        if best.unrest <= accuracy or waited >= patience:
            break
        waited += 1
        if (new := advance(problem, terrain, damping)) is None:
            damping *= STIFFEN
            continue
        atoms, weights, multipliers = new.prior
        kept = (weights > CRUMB / len(weights)) | (weights > SHRINKING * terrain.prior.weights)
        # To part two atoms by r gains no more than r⁴ or so.
        radius = unit * min(MERGED, (max(new.unrest, accuracy) / unit**2) ** 0.25)
        prior = tidy(
            problem, Guess(atoms[kept], weights[kept] / weights[kept].sum(), multipliers), radius
        )
        terrain = new if len(prior.atoms) == len(atoms) else Terrain.of(problem, prior)
        best = min(best, terrain, key=lambda each: each.unrest)
        damping = max(damping / EASE, TIED * min(terrain.unrest, 2 * best.unrest))
        if best.unrest < milestone / 2:
            milestone, waited = best.unrest, 0
    return best
