"""Rounds of the exchange method, until the gap is closed and the atoms are determined."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from capacity.continuous.exchange import Candidate, Problem, distinct, next_support, settle
from capacity.continuous.polish import gather, has_plateau, polish
from capacity.continuous.warm import CRUMB, Start
from capacity.progress import progress
from channels.arrays import Floats
from channels.routes.channel import Channel, subdivide

MOST_ROUNDS = 60
# A round gains a factor of 30 or so, so its weights are solved to this share of the last gap.
AHEAD = 1e-3
FIRST_GAP = 1e-2
# So many rounds in a row without halving the gap mean that rounding has stopped it.
PATIENCE = 6
# Atoms are first looked for at this gap. Failing that, it is narrowed, down to FINEST.
FIRST_POLISH = 1e-6
FINEST = 1e-12


class Optimum(NamedTuple):
    """The best prior found, the bounds after each round, and whether its atoms are determined."""

    best: Candidate
    bounds: list[tuple[float, float]]
    resolved: bool


def optimize(
    problem: Problem,
    base: Floats,
    tolerance: Callable[[float], float],
    rounds: int = MOST_ROUNDS,
    start: Start | None = None,
    resolve: bool = True,
) -> Optimum:
    """Close the gap to `tolerance(lower)` on supports that include `base`."""
    channel, noise = problem.channel, problem.channel.rounding
    bounds: list[tuple[float, float]] = []

    def determined(polished: Candidate) -> Optimum:
        return Optimum(polished, [*bounds[:-1], (polished.lower, polished.survey.upper)], True)

    guess = start.guess(channel) if start and resolve else None
    if guess and (polished := polish(problem, guess, base, noise)):
        return determined(polished)
    goal, gap = tolerance(1.0), FIRST_GAP
    support = base
    if problem.costs is None and (ends := channel.ends()):
        support, gap = distinct(channel, base, near_ends(ends, goal)), 0.0
    elif start and channel.smooth:
        support = distinct(channel, base, start.seeds(channel))

    best = last = None
    stalls = 0
    with progress(None, "Solving") as bar:
        while True:
            accuracy = max(goal / 8, AHEAD * min(gap, FIRST_GAP))
            last = settle(problem, support, last, accuracy)
            bounds.append((last.lower, last.survey.upper))
            stalls = stalls + 1 if best and not last.gap < best.gap / 2 else 0
            best = last if best is None or last.gap < best.gap else best
            gap, goal = last.gap, tolerance(last.lower)
            bar.set_postfix_str(f"gap {gap:.1e}", refresh=False)
            bar.update()

            if resolve and gap < max(FIRST_POLISH, goal) and not has_plateau(channel, last):
                if polished := polish(problem, gather(problem, last), base, noise):
                    return determined(polished)
                goal = min(goal, FINEST) if goal < FIRST_POLISH and channel.smooth else goal
            if best.gap <= goal or stalls >= PATIENCE or len(bounds) >= rounds:
                return Optimum(best, bounds, False)
            if stalls == 2 and channel.smooth:
                # Where a grid is only just fine enough, refining one spot upsets the next.
                base = distinct(channel, base, subdivide(channel.grid, 2))
            support = next_support(channel, base, last, max(goal / 2, 2 * accuracy))
            if len(support) > channel.most_inputs:
                return Optimum(best, bounds, False)


def near_ends(ends: list[Channel], goal: float) -> Floats:
    """The support near the ends of a long range, which the rest of it does not affect."""
    seeds = []
    for part, side in zip(ends, (-1, 1), strict=True):
        best = optimize(Problem(part), part.grid, lambda _: goal / 2, resolve=False).best
        outer = side * (best.atoms - part.grid[len(part.grid) // 2]) > 0
        seeds.append(best.atoms[outer & (best.weights > CRUMB / len(part.grid))])
    return np.concatenate(seeds)
