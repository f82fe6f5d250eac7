"""The exchange method along a line: its rounds, and where they start."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from capacity.exchange.problem import Candidate, Problem
from capacity.exchange.rounds import FIRST_GAP, MOST_ROUNDS, Optimum, Search, close_gap, determined
from capacity.one_parameter.polish import gather, has_plateau, polish
from capacity.one_parameter.support import distinct, next_support, settle
from capacity.one_parameter.warm import CRUMB, Start
from channels.arrays import Floats
from channels.one_parameter.channel import Channel, subdivide

# Atoms are first looked for at this gap. Failing that, it is narrowed, down to FINEST.
FIRST_POLISH = 1e-6
FINEST = 1e-12


@dataclass
class LineSearch(Search):
    """Every support includes `base`, and `first` is the first. `resolve` looks for clean atoms."""

    problem: Problem[Channel]
    base: Floats
    first: Floats
    resolve: bool

    def next_round(
        self, last: Candidate | None, accuracy: float, goal: float, stalls: int
    ) -> Candidate | None:
        channel = self.problem.channel
        if last is None:
            return settle(self.problem, self.first, None, accuracy)
        if stalls == 2 and channel.smooth:
            # Where a grid is only just fine enough, refining one spot upsets the next.
            self.base = distinct(channel, self.base, subdivide(channel.grid, 2))
        support = next_support(channel, self.base, last, max(goal / 2, 2 * accuracy))
        if len(support) > channel.most_inputs:
            return None
        return settle(self.problem, support, last, accuracy)

    def determine(self, last: Candidate, goal: float) -> tuple[Candidate | None, float]:
        problem, channel = self.problem, self.problem.channel
        if not (self.resolve and last.gap < max(FIRST_POLISH, goal)) or has_plateau(channel, last):
            return None, goal
        polished = polish(problem, gather(problem, last), self.base, channel.noise)
        return polished, min(goal, FINEST) if goal < FIRST_POLISH and channel.smooth else goal


def optimize(
    problem: Problem[Channel],
    base: Floats,
    tolerance: Callable[[float], float],
    rounds: int = MOST_ROUNDS,
    start: Start | None = None,
    resolve: bool = True,
) -> Optimum:
    """Close the gap on a line, with supports that include `base`."""
    channel = problem.channel
    guess = start.guess(channel) if start and resolve else None
    if guess and (polished := polish(problem, guess, base, channel.noise)):
        return determined(polished, [])
    support, gap = base, FIRST_GAP
    if problem.costs is None and (ends := channel.ends()):
        support, gap = distinct(channel, base, near_ends(ends, tolerance(1.0))), 0.0
    elif start and channel.smooth:
        support = distinct(channel, base, start.seeds(channel))
    return close_gap(LineSearch(problem, base, support, resolve), tolerance, rounds, gap)


def near_ends(ends: list[Channel], goal: float) -> Floats:
    """The support near the ends of a long range, which the rest of it does not affect."""
    seeds = []
    for part, side in zip(ends, (-1, 1), strict=True):
        best = optimize(Problem(part), part.grid, lambda _: goal / 2, resolve=False).best
        outer = side * (best.atoms - part.grid[len(part.grid) // 2]) > 0
        seeds.append(best.atoms[outer & (best.weights > CRUMB / len(part.grid))])
    return np.concatenate(seeds)
