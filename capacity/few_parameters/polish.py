"""Merging and polishing a region's atoms, and telling whether they are determined."""

from typing import NamedTuple

import numpy as np

from capacity.exchange.problem import Candidate, Guess, Problem, binding, is_feasible
from capacity.few_parameters.bounds import assess, quadrature_error
from capacity.few_parameters.slide import System, slide, tidy
from capacity.few_parameters.terrain import HELD, Terrain
from capacity.finite.budgets import solve_small
from channels.few_parameters.channel import CubeChannel

# Atoms are polished if they are at most this many, and their rows this long in all.
MOST_ATOMS = 160
MOST_ENTRIES = 2e7
# Atoms nearer to each other than this share of a standard deviation stand for one.
CLUSTER = 0.05
# Atoms count as determined when their weights, and their places in deviations, are known to this.
DETERMINED = 1e-5
# To that end the outcome nodes are refined to this error, while they are fewer than this.
FINE = 2e-10
FEW_NODES = 30_000
# No other peak may come within this many times the noise of the top, or within CLEAR.
MARGIN = 10.0
CLEAR = 1e-9


class Polished(NamedTuple):
    channel: CubeChannel
    best: Candidate
    resolved: bool


def polish(problem: Problem[CubeChannel], prior: Guess, goal: float) -> Polished | None:
    """The prior once Newton's method has run its course, unless that is short of the goal."""
    channel, prior = problem.channel, prior._replace(multipliers=binding(problem, prior))
    prior = tidy(problem, prior, CLUSTER * channel.unit)
    if len(prior.atoms) > MOST_ATOMS or len(prior.atoms) * len(channel.law) > MOST_ENTRIES:
        return None
    terrain = slide(problem, prior, 4 * channel.rounding + channel.truncation / MARGIN)
    # Finer nodes are costly, so first see whether the finest would be enough.
    error = 0 if channel.law.exact else FINE / MARGIN
    # A cost may tell twins apart, so under a budget the rival peaks alone decide.
    hopeful = is_determined(problem, terrain, error) and bool(problem.costs or channel.identifiable)
    if hopeful and not channel.law.exact:
        while (error := quadrature_error(channel, prior)) > FINE and len(channel.law) < FEW_NODES:
            channel = channel.refined() or channel
        problem = problem._replace(channel=channel)
        terrain = slide(problem, terrain.prior, 4 * channel.rounding + error)
        hopeful = is_determined(problem, terrain, error)
    if not (terrain.unrest < goal / 2 and is_feasible(problem, terrain.prior)):
        return None
    if not hopeful:
        return Polished(channel, assess(problem, terrain.prior, goal / 4), False)
    margin = max(MARGIN * (channel.rounding + error), CLEAR * channel.unit**2)
    best = assess(problem, terrain.prior, min(margin, goal) / 4, margin)
    return Polished(channel, best, best.gap < margin and stands_alone(channel, best, margin))


def is_determined(problem: Problem[CubeChannel], terrain: Terrain, quadrature: float) -> bool:
    """Whether the errors in the redundancy could neither remove an atom nor move one."""
    noise = problem.channel.rounding + quadrature + terrain.unrest / MARGIN
    weights, curvatures = terrain.prior.weights, terrain.frame[0]
    if not (curvatures > MARGIN * noise).all():
        return False
    system = System(problem, terrain, 0.0)
    inverse, responses = system.free(np.eye(len(system.border))), system.responses
    if not np.isfinite(inverse).all():
        return False
    shifts = [solve_small(system.border.T @ responses, unit) for unit in np.eye(responses.shape[1])]
    inverse -= responses @ np.array(shifts) @ responses.T
    doubts = noise * np.linalg.norm(inverse, axis=1).reshape(len(weights), -1)
    places = np.where(curvatures < HELD, doubts[:, 1:] / weights[:, None], 0)
    return bool(
        (doubts[:, 0] < np.minimum(weights, DETERMINED)).all() and places.max() < DETERMINED
    )


def stands_alone(channel: CubeChannel, best: Candidate, margin: float) -> bool:
    """Whether the redundancy comes within `margin` of its top only at the atoms."""
    rivals = best.survey.points[best.survey.values > best.lower - margin]
    # The cube has many points for one corner of a simplex.
    plain = channel.cube.backward if channel.cube.space.simplex else np.asarray
    apart = np.abs(plain(rivals)[:, None] - plain(best.atoms))
    apart /= channel.scales[channel.cells.locate(best.atoms)]
    return bool((apart.max(axis=2).min(axis=1) < CLUSTER).all())
