"""Damped Newton steps on the atoms' weights and places together.

In terms of each atom's change of weight and of first moment, the mixture is linear to first order,
and the Newton system is that of a finite channel whose rows are the laws and their derivatives.
"""

from collections.abc import Callable

import numpy as np

from capacity.exchange.problem import Guess, Problem
from capacity.few_parameters.terrain import Terrain
from capacity.finite.budgets import solve_small
from channels.arrays import TINY, Floats, totals
from channels.few_parameters.cells import net
from channels.few_parameters.channel import CubeChannel

# Differences of the rows span this share of a standard deviation.
NUDGE = 1e-5
# One step moves an atom by at most this many deviations, and leaves it this share of its weight.
FURTHEST = 0.6
LEAST_KEPT = 0.02
# An atom is dropped below this share of an even weight, if a step has just cut it to SHRINKING.
CRUMB, SHRINKING = 1e-3, 0.6
# The damping falls by this after a good step, and rises by this after a bad one. It stays above
# this share of the unrest: less gains more information, but leaves the gap wider.
EASE, STIFFEN = 10.0, 6.0
TIED = 0.1
# The mixture is linear in the weights, so they need only this share of the damping.
LINEAR = 0.3
# A step is bent up to this many times, until a bend gains under this share of what the step does.
BENDS, STRAIGHT = 4, 1e-2
# Slow headway means that an atom is missing, which a survey will find.
PATIENCE, MOST_STEPS = 7, 200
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
        (count, group), points = points.shape[:2], points.reshape(-1, atoms.shape[1])

        def differentiate(values: Floats) -> Floats:
            grouped = values.reshape(len(values) // group, group, values.shape[1])
            grouped[:, 1:] -= grouped[:, :1]
            grouped[:, 1:] *= 1 / NUDGE
            return values

        form = problem.channel.coarse.tiled(points, group)
        mixture = problem.channel.coarse.mixture(atoms, weights)
        for tile in form.tiles:
            differentiate(tile.values)
        spending = problem.spending(points)[multipliers != 0]
        self.border = differentiate(np.vstack([np.ones(count * group), spending]).T.copy())
        # An atom whose redundancy falls short is bound for weight zero, as on a central path.
        own = np.column_stack([np.maximum(-terrain.excess, 0), np.abs(curvatures)])
        own += damping * np.array([LINEAR, *[1] * (group - 1)])
        self.diagonal = (own / weights[:, None]).ravel()
        self.free = form.newton(mixture, self.diagonal)
        self.responses = self.free(self.border)
        self.problem, self.terrain, self.form = problem, terrain, form
        self.mixture = np.maximum(mixture, TINY)

    def solve(self, rhs: Floats, owed: Floats) -> tuple[Floats, Floats]:
        """The unknowns, which change the conditions by −`owed`, and the change of their prices."""
        free = self.free(rhs)
        shifts = solve_small(self.border.T @ self.responses, self.border.T @ free + owed)
        return free - self.responses @ shifts, shifts[1:]

    def step(self) -> Guess | None:
        """The prior after a step, which is bent until the mixture changes as the system foretold.

        The optimum lies along a narrow, curved valley, which a straight step soon leaves.
        """
        problem, terrain = self.problem, self.terrain
        prior, binds = terrain.prior, terrain.prior.multipliers != 0
        slopes = np.vecdot(self.axes, (terrain.slopes * ~terrain.held)[:, None])
        rhs = pull = np.column_stack([terrain.excess, slopes]).ravel()
        taken, spending, gains = np.zeros(len(pull)), terrain.spending, list[float]()
        while True:
            step, shifts = self.solve(rhs, np.append(0, spending[binds] @ prior.weights))
            gains.append(abs(float(step @ rhs)))
            if not gains[-1] < min(gains[1:-1], default=np.inf):
                return None if prior is terrain.prior else prior
            taken += step
            prices = terrain.prior.multipliers.copy()
            prices[binds] += shifts
            prior = self.moved(taken.reshape(len(slopes), -1), prices)
            if len(gains) > BENDS or gains[-1] < STRAIGHT * gains[0]:
                return prior
            mixture = problem.channel.coarse.mixture(prior.atoms, prior.weights)
            change = np.log(np.maximum(mixture, TINY) / self.mixture)
            rhs = pull - self.form.expect(change) - self.diagonal * taken
            spending = problem.spending(prior.atoms)

    def moved(self, step: Floats, prices: Floats) -> Guess:
        atoms, weights, _ = self.terrain.prior
        new = np.maximum(weights + step[:, 0], LEAST_KEPT * weights)
        moves = (step[:, None, 1:] @ self.axes)[:, 0] / np.maximum(new, weights / 2)[:, None]
        moves /= np.maximum(np.linalg.norm(moves, axis=1, keepdims=True) / FURTHEST, 1)
        return Guess(np.clip(atoms + moves * self.terrain.scales, 0, 1), new / new.sum(), prices)


def advance(problem: Problem[CubeChannel], terrain: Terrain, damping: float) -> Terrain | None:
    """The terrain after one step, unless that is no better."""
    if (prior := System(problem, terrain, damping).step()) is None:
        return None
    trial = Terrain.of(problem, prior)
    return trial if improves(problem, trial, terrain) else None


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
    if len(taken) == len(atoms):
        return prior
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


def slide(
    problem: Problem[CubeChannel], prior: Guess, accuracy: float, patience: int = PATIENCE
) -> Terrain:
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
