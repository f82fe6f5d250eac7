"""A prior for a model with many parameters, improved by moving and reweighting its atoms."""

from typing import NamedTuple

import numpy as np
import scipy

from capacity.finite.budgets import Budgets
from capacity.finite.feasibility import infeasible
from capacity.pricing import costs_at
from capacity.sampled.particles import Particles, Surface, redundancy_and_slope
from channels.arrays import EPSILON, Floats, Ints
from channels.cube import Cube

# An atom with less than this share of an even weight is idle, and none falls below the second.
IDLE, LEAST = 0.02, 1e-6
# New places tried for each atom that is wanted.
TRIED = 8
# Atoms closer than this, in units of the noise, do the work of one.
SAME = 0.25


class Plan(NamedTuple):
    """A round: steps whose length falls to average out noise, each on so many pairs of a data set
    and an atom. Idle atoms are replaced at the `renewals`."""

    steps: int
    lengths: tuple[float, float]
    pairs: int
    renewals: range


EXPLORE = Plan(100, (1.0, 0.05), 2**21, range(0, 70, 10))
POLISH = Plan(100, (0.7, 0.03), 2**24, range(0))


class Swarm(NamedTuple):
    """A prior. `multipliers` are the prices of the budgets."""

    atoms: Particles
    log_weights: Floats
    multipliers: Floats


def candidates(
    surface: Surface, known: Floats, count: int, generator: np.random.Generator
) -> Particles:
    """Random places, and known ones with a few coordinates changed. Many lie on faces."""
    shape = count, surface.request.model.space.dimension
    fresh = generator.random(shape)
    fresh = np.where(generator.random(shape) < generator.random((count, 1)), fresh.round(), fresh)
    if len(known):
        kept = generator.random(shape) < generator.choice([0, 1 - 2 / shape[1]], (count, 1))
        fresh = np.where(kept, generator.choice(known, count), fresh)
    return surface.at(
        np.vstack([fresh, Cube(surface.request.model.space).forward(surface.request.points)])
    )


def squared_distances(a: Floats, b: Floats) -> Floats:
    return scipy.spatial.distance.cdist(a, b, "sqeuclidean")


def farthest(means: Floats, squares: Floats, count: int, charges: Floats) -> tuple[Ints, float]:
    """Points picked in turn, each the farthest from all before, less its charge; the last gap."""
    picked, squares = [], squares.copy()
    for _ in range(count):
        picked.append(index := int((squares / 2 - charges).argmax()))
        last = squares[index]
        np.minimum(squares, squared_distances(means[[index]], means)[0], out=squares)
    return np.array(picked, dtype=np.int64), float(np.sqrt(last))


def filled(surface: Surface, swarm: Swarm, size: int, generator: np.random.Generator) -> Swarm:
    """The swarm's working atoms, and new ones in the widest gaps between them, `size` in all."""
    atoms, log_weights = merged(swarm, IDLE)
    if (wanted := size - len(log_weights)) == 0:
        return swarm
    new = candidates(surface, atoms.places, TRIED * size, generator)
    squares = scipy.spatial.KDTree(atoms.means).query(new.means)[0] ** 2
    picked = farthest(new.means, squares, wanted, new.spending @ swarm.multipliers)[0]
    log_weights = np.append(log_weights, np.full(wanted, np.log(IDLE / size)))
    return swarm._replace(atoms=atoms.joined(new.take(picked)), log_weights=log_weights)


def merged(swarm: Swarm, least: float) -> tuple[Particles, Floats]:
    """Each atom joined to the heaviest one beside it, without those then under `least` of even."""
    weights, n = np.exp(swarm.log_weights), len(swarm.log_weights)
    tree, owner = scipy.spatial.KDTree(swarm.atoms.means), np.full(n, -1)
    near = tree.query_ball_point(swarm.atoms.means, SAME)
    for index in np.argsort(-weights):
        if owner[index] < 0:
            beside = np.array(near[index])
            owner[beside[owner[beside] < 0]] = index
    totals = np.bincount(owner, weights, n)
    kept = np.flatnonzero(totals > least / n)
    return swarm.atoms.take(kept), np.log(totals[kept] / totals[kept].sum())


@np.errstate(all="ignore")
def feasible(
    surface: Surface, atoms: Particles, log_weights: Floats, tilt: Floats
) -> tuple[Floats, Floats]:
    """The nearest normalized weights that meet the budgets, and the tilt that gave them."""
    request = surface.request
    if not request.constraints:
        return log_weights - scipy.special.logsumexp(log_weights), tilt
    costs = costs_at(
        request.constraints,
        request.model.space,
        Cube(request.model.space).backward(atoms.places[:1]),
    )
    spending = atoms.spending.T
    found = Budgets(spending, costs.equal, EPSILON * np.abs(spending)).project(log_weights, tilt)
    if found is None:
        raise infeasible(
            costs._replace(values=spending + costs.budgets[:, None]), np.arange(len(tilt))
        )
    return found


def improved(
    surface: Surface, swarm: Swarm, size: int, plan: Plan, generator: np.random.Generator
) -> Swarm:
    """A round with `size` atoms: Blahut-Arimoto steps on the weights, ascent on the places."""
    for step, length in enumerate(np.geomspace(*plan.lengths, plan.steps)):
        if step in plan.renewals:
            swarm = filled(surface, swarm, size, generator)
        atoms, log_weights, multipliers = swarm
        values, slopes = redundancy_and_slope(
            atoms.means, atoms.means, log_weights, plan.pairs, generator
        )
        values = values - np.exp(log_weights) @ values
        atoms = surface.climb(atoms, length * slopes, length * multipliers)
        swept = np.maximum(log_weights + length * values, np.log(LEAST / size))
        log_weights, tilt = feasible(surface, atoms, swept, length * multipliers)
        # Prices move slowly, or atoms and weights would chase each other.
        swarm = Swarm(atoms, log_weights, multipliers + (tilt - length * multipliers) / 2)
    return swarm
