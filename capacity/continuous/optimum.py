"""Rounds of the exchange method, until the gap is closed and the atoms are determined."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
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


class Search(ABC):
    """What the rounds need to know of the shape of the range."""

    patience = PATIENCE

    @abstractmethod
    def next_round(
        self, last: Candidate | None, accuracy: float, threshold: float, stalls: int
    ) -> Candidate | None:
        """A better prior, with new atoms at the peaks above `threshold`, if there is room."""

    def determine(self, last: Candidate, goal: float) -> tuple[Candidate | None, float]:
        """The optimum itself, if it can be had from here; and the gap to go on to if not."""
        return None, goal


def close_gap(
    search: Search, tolerance: Callable[[float], float], rounds: int, gap: float = FIRST_GAP
) -> Optimum:
    """Rounds until the gap is `tolerance(lower)`. `gap` is about what the first one will leave."""
    bounds: list[tuple[float, float]] = []
    best = last = None
    goal, threshold, stalls = tolerance(1.0), 0.0, 0
    with progress(None, "Solving") as bar:
        while True:
            accuracy = max(goal / 8, AHEAD * min(gap, FIRST_GAP))
            if (last := search.next_round(last, accuracy, threshold, stalls)) is None:
                break
            bounds.append((last.lower, last.survey.upper))
            stalls = stalls + 1 if best and not last.gap < best.gap / 2 else 0
            best = last if best is None or last.gap < best.gap else best
            gap = last.gap
            bar.set_postfix_str(f"gap {gap:.1e}", refresh=False)
            bar.update()

            polished, goal = search.determine(last, tolerance(last.lower))
            if polished:
                return determined(polished, bounds)
            if best.gap <= goal or stalls >= search.patience or len(bounds) >= rounds:
                break
            threshold = max(goal / 2, 2 * accuracy)
    assert best is not None
    return Optimum(best, bounds, False)


def determined(polished: Candidate, bounds: list[tuple[float, float]]) -> Optimum:
    return Optimum(polished, [*bounds[:-1], (polished.lower, polished.survey.upper)], True)


@dataclass
class LineSearch(Search):
    """Every support includes `base`, and `first` is the first. `resolve` looks for clean atoms."""

    problem: Problem[Channel]
    base: Floats
    first: Floats
    resolve: bool

    def next_round(
        self, last: Candidate | None, accuracy: float, threshold: float, stalls: int
    ) -> Candidate | None:
        channel = self.problem.channel
        if last is None:
            return settle(self.problem, self.first, None, accuracy)
        if stalls == 2 and channel.smooth:
            # Where a grid is only just fine enough, refining one spot upsets the next.
            self.base = distinct(channel, self.base, subdivide(channel.grid, 2))
        support = next_support(channel, self.base, last, threshold)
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
