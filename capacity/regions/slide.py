"""Damped Newton steps on the atoms' weights and places together.

In terms of each atom's change of weight and of first moment, the mixture is linear to first order,
and the Newton system is that of a finite channel whose rows are the laws and their derivatives.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from capacity.continuous.exchange import Problem
from capacity.continuous.polish import Guess
from channels.arrays import Bools, Floats
from channels.forms.form import TINY
from channels.regions.cells import net
from channels.regions.channel import CubeChannel
from channels.regions.cube import lattice
from channels.regions.quadratic import Quadratics

# Differences of the redundancy, and of the rows, span these shares of a standard deviation.
STRIDE = 2e-3
NUDGE = 1e-5
# One step moves an atom by at most this many deviations, and leaves it this share of its weight.
FURTHEST = 0.7
LEAST_KEPT = 0.02
# An atom that is still shrinking fast is dropped below this share of an even weight.
CRUMB = 1e-3
# The curvature that holds an atom at a face.
HELD = 1e12
# The damping falls by this after a good step, and rises by this after a bad one.
EASE, STIFFEN = 5.0, 6.0
LEAST_DAMPING = 1e-12
# A move along a curved valley is followed by this many corrections with the same factor.
CORRECTIONS = 2
DEBUG = False


class Terrain(NamedTuple):
    """A prior, and its charged redundancy around each atom, in steps of `scales`."""

    prior: Guess
    mixture: Floats
    redundancy: Floats
    spending: Floats
    scales: Floats
    slopes: Floats
    bends: Floats
    held: Bools

    def merit(self, multipliers: Floats) -> float:
        return float(self.prior.weights @ (self.redundancy - multipliers @ self.spending))

    def excess(self) -> Floats:
        """How far each atom's charged redundancy is above their mean."""
        multipliers = self.prior.multipliers
        return self.redundancy - multipliers @ self.spending - self.merit(multipliers)

    def frame(self) -> tuple[Floats, Floats]:
        """The size of the curvature along its own axes, and those axes as rows."""
        free = ~self.held
        bends = -self.bends * free[:, None] * free[..., None]
        # Distinct values keep the held axes apart from each other and from the free ones.
        marks = (
            self.held * np.arange(2, 2 + free.shape[1]) * (1 + np.abs(bends).sum((1, 2)))[:, None]
        )
        curvatures, axes = np.linalg.eigh(bends + marks[..., None] * np.eye(free.shape[1]))
        held = (axes**2 * self.held[..., None]).sum(axis=1) > 0.5
        return np.where(held, HELD, np.abs(curvatures)), axes.swapaxes(1, 2) * free[:, None]

    def unrest(self) -> float:
        """The gap that the atoms themselves show, with the peaks that they are near."""
        curvatures, axes = self.frame()
        slopes = np.abs(np.vecdot(axes, self.slopes[:, None]))
        rise = (slopes**2 / (2 * curvatures + slopes + TINY)).sum(axis=1)
        excess, (_, weights, multipliers) = self.excess(), self.prior
        unspent = np.abs(multipliers * (self.spending @ weights)).sum()
        short = -excess * np.minimum(weights * len(weights), 1)
        return float(np.maximum(excess + rise, short).max() + unspent)


def look(problem: Problem[CubeChannel], prior: Guess) -> Terrain:
    channel, (atoms, weights, multipliers) = problem.channel, prior
    count, dimension = atoms.shape
    mixture = np.maximum(channel.mixture(atoms, weights), TINY)
    scales = channel.scales[channel.cells.locate(atoms)]
    strides = STRIDE * scales
    centres = np.clip(atoms, strides, 1 - strides)
    around = centres[:, None] + strides[:, None] * (2 * lattice(3, dimension) - 1)
    points = np.vstack([atoms, around.reshape(-1, dimension).clip(0, 1)])
    values, spending = channel.divergence(np.log(mixture))(points), problem.spending(points)
    charged = (values - multipliers @ spending)[count:].reshape(count, -1)
    _, slopes, bends = Quadratics.through(charged, dimension)
    slopes = (slopes + np.vecdot(bends, ((atoms - centres) / strides)[:, None])) / STRIDE
    faint = channel.rounding / STRIDE
    held = ((atoms == 0) & (slopes < faint)) | ((atoms == 1) & (slopes > -faint))
    return Terrain(
        prior, mixture, values[:count], spending[:, :count], scales, slopes, bends / STRIDE**2, held
    )


class System(NamedTuple):
    """Newton's system at a terrain. Each atom's unknowns are its weight's change, then its moments."""

    axes: Floats
    damping: Floats
    border: Floats
    responses: Floats
    solve: Callable[[Floats], Floats]

    @classmethod
    def of(cls, problem: Problem[CubeChannel], terrain: Terrain, damping: float) -> "System":
        atoms, weights, multipliers = terrain.prior
        curvatures, axes = terrain.frame()
        nudges = NUDGE * axes * terrain.scales[:, None]
        outside = ((atoms[:, None] + nudges < 0) | (atoms[:, None] + nudges > 1)).any(axis=2)
        signs = np.where(outside, -1.0, 1.0)[..., None]
        points = np.concatenate([atoms[:, None], (atoms[:, None] + signs * nudges).clip(0, 1)], 1)
        count, group = points.shape[:2]

        def differentiate(values: Floats) -> Floats:
            grouped = values.reshape(len(values) // group, group, values.shape[1])
            grouped[:, 1:] -= grouped[:, :1]
            grouped[:, 1:] /= NUDGE
            return values

        form = problem.channel.tiled(points)
        for tile in form.tiles:
            differentiate(tile.values)
        spending = problem.spending(points.reshape(count * group, -1))[multipliers != 0]
        border = np.vstack([np.ones(count * group), spending]).T.copy()
        border = differentiate(border).T
        # An atom whose redundancy falls short is bound for weight zero, as on a central path.
        own = np.column_stack([np.maximum(-terrain.excess(), 0), curvatures])
        dampings = np.broadcast_to(damping / weights[:, None], own.shape).ravel()
        solve = form.newton(terrain.mixture, (own / weights[:, None]).ravel() + dampings)
        return cls(axes * signs, dampings, border, np.array([solve(row) for row in border]), solve)

    def step(self, terrain: Terrain, scales: Floats, taken: Floats) -> tuple[Floats, Floats]:
        """The change of the unknowns and of the multipliers, after those `taken` already."""
        slopes = np.vecdot(
            self.axes, (terrain.slopes * ~terrain.held * scales / terrain.scales)[:, None]
        )
        pull = np.column_stack([terrain.excess(), slopes]).ravel()
        free = self.solve(pull - self.damping * taken)
        _, weights, multipliers = terrain.prior
        owed = np.append(0, terrain.spending[multipliers != 0] @ weights)
        matrix = self.border @ self.responses.T
        sizes = np.sqrt(np.abs(matrix.diagonal())) + TINY**0.25
        if not np.isfinite(free).all():
            return free, multipliers
        shift = np.linalg.pinv(matrix / np.outer(sizes, sizes)) @ (
            (self.border @ free + owed) / sizes
        )
        shifts = np.zeros_like(multipliers)
        shifts[multipliers != 0] = (shift / sizes)[1:]
        return free - (shift / sizes) @ self.responses, shifts


def moved(prior: Guess, system: System, scales: Floats, step: Floats, shifts: Floats) -> Guess:
    atoms, weights, multipliers = prior
    step = step.reshape(len(atoms), -1)
    new = np.maximum(weights + step[:, 0], LEAST_KEPT * weights)
    moves = (step[:, None, 1:] @ system.axes)[:, 0] / np.maximum(new, weights / 2)[:, None]
    moves /= np.maximum(np.linalg.norm(moves, axis=1, keepdims=True) / FURTHEST, 1)
    return Guess(np.clip(atoms + moves * scales, 0, 1), new / new.sum(), multipliers + shifts)


def advance(problem: Problem[CubeChannel], terrain: Terrain, damping: float) -> Terrain | None:
    """The terrain after one step and its corrections, unless that is no better."""
    system = System.of(problem, terrain, damping)
    trial, taken, best = terrain, np.zeros(len(system.damping)), None
    for _ in range(1 + CORRECTIONS):
        step, shifts = system.step(trial, terrain.scales, taken)
        if not np.isfinite(step).all():
            break
        before, taken = trial, taken + step
        trial = look(problem, moved(trial.prior, system, terrain.scales, step, shifts))
        if before is not terrain and not improves(problem, trial, before):
            break
        if improves(problem, trial, terrain):
            best = trial
    return best


def improves(problem: Problem[CubeChannel], new: Terrain, old: Terrain) -> bool:
    """By the Lagrangian, less a penalty on missing the budgets that no change of price outweighs."""
    prices, change = new.prior.multipliers, np.abs(new.prior.multipliers - old.prior.multipliers)
    after, before = (
        each.merit(prices) - 2 * change @ np.abs(each.spending @ each.prior.weights)
        for each in (new, old)
    )
    return after >= before - problem.channel.rounding


def tidy(problem: Problem[CubeChannel], prior: Guess, radius: float) -> Guess:
    """Atoms whose laws and costs are all but equal become one, at the heaviest's place."""
    channel, (atoms, weights, multipliers) = problem.channel, prior
    order = np.argsort(-weights)
    kept, joined = net(*alike(problem, atoms[order], multipliers), radius)
    return Guess(atoms[order[kept]], np.bincount(joined, weights[order]), multipliers)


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


def slide(problem: Problem[CubeChannel], prior: Guess, accuracy: float, steps: int) -> Terrain:
    """Climb until every atom is within `accuracy` of a peak at the common height."""
    unit = problem.channel.unit
    radius = unit * min(0.1, (accuracy / unit**2) ** 0.25)
    terrain = look(problem, tidy(problem, prior, radius))
    damping = terrain.unrest()
    for _ in range(steps):
        if DEBUG:
            print(
                f"      n={len(terrain.redundancy)} unrest {terrain.unrest():.1e} damping {damping:.1e} I={terrain.merit(terrain.prior.multipliers):.12f}"
            )
        if terrain.unrest() <= accuracy:
            break
        new = advance(problem, terrain, damping)
        if new is None:
            damping *= STIFFEN
            continue
        atoms, weights, multipliers = new.prior
        kept = (weights > CRUMB / len(weights)) | (weights > terrain.prior.weights / 4)
        prior = Guess(atoms[kept], weights[kept] / weights[kept].sum(), multipliers)
        prior = tidy(problem, prior, radius)
        terrain = new if len(prior.atoms) == len(atoms) else look(problem, prior)
        damping = max(damping / EASE, LEAST_DAMPING * unit**2)
    return terrain
