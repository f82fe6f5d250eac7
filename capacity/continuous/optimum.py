"""Rounds of the exchange method until the gap is closed, with the errors of their bounds."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from capacity.continuous.exchange import (
    Candidate,
    cell_widths,
    distinct,
    next_support,
    settle,
)
from capacity.continuous.polish import gather, has_plateau, polish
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
# Atoms carried over from another channel are flanked at these shares of a cell.
CARRIED_FLANKS = np.array([0, -1 / 32, 1 / 32])


class Optimum(NamedTuple):
    """The best prior found, the bounds after each round, and whether its atoms are determined."""

    best: Candidate
    bounds: list[tuple[float, float]]
    resolved: bool


class Start(NamedTuple):
    """Atoms of another channel's optimum, by arc length from the lower end of its range."""

    arcs: Floats
    weights: Floats
    length: float

    def atoms(self, channel: Channel) -> Floats:
        """Each at the same distance from the nearer end, which changes little with k."""
        length = channel.arc(channel.grid[-1:])[0]
        middle = np.isclose(self.arcs, self.length / 2)
        shift = np.where(middle, 0.5, self.arcs > self.length / 2) * (length - self.length)
        inner = channel.along(np.clip(self.arcs + shift, 0, length))
        at_end = [self.arcs <= 0, self.arcs >= self.length]
        return np.select(at_end, list(channel.grid[[0, -1]]), inner)


def optimize(
    channel: Channel,
    tolerance: Callable[[float], float],
    rounds: int = MOST_ROUNDS,
    *,
    support: Floats,
    start: Start | None = None,
    noise: float | None = None,
) -> Optimum:
    """Close the gap to `tolerance(lower)`; given the `noise` in D, try to determine the atoms."""
    if start is not None:
        atoms = start.atoms(channel)
        near = abs(channel.arc(channel.grid[-1:])[0] - start.length) < 1
        if near and noise and (np.diff(atoms) > 0).all():
            if polished := polish(channel, atoms, start.weights, noise):
                return Optimum(polished, [(polished.lower, polished.survey.upper)], True)
        flanks = atoms[:, None] + cell_widths(channel.grid, atoms)[:, None] * CARRIED_FLANKS
        support = distinct(channel, support, flanks)

    gap, seeds = FIRST_GAP, from_ends(channel, tolerance)
    if len(seeds):
        support, gap = distinct(channel, support, seeds), 0.0
    bounds: list[tuple[float, float]] = []
    best = last = None
    goal, stalls = tolerance(1.0), 0
    for _ in progress(range(rounds), "solving"):
        accuracy = max(goal / 8, AHEAD * min(gap, FIRST_GAP))
        last = settle(channel, support, last, accuracy)
        bounds.append((last.lower, last.survey.upper))
        stalls = stalls + 1 if best and not last.gap < best.gap / 2 else 0
        best = last if best is None or last.gap < best.gap else best
        gap, goal = last.gap, tolerance(last.lower)

        hopeful = noise and gap < max(FIRST_POLISH, goal) and not has_plateau(channel, last)
        if hopeful and noise and (polished := polish(channel, *gather(channel, last), noise)):
            return Optimum(polished, [*bounds, (polished.lower, polished.survey.upper)], True)
        if hopeful and goal < FIRST_POLISH:
            goal = min(goal, FINEST)
        if best.gap <= goal or stalls >= PATIENCE:
            break
        support = next_support(channel, last, max(goal / 2, 2 * accuracy))
        if stalls == 2 and channel.regular:
            # Where a grid is only just fine enough, refining one spot upsets the next.
            support = distinct(channel, support, subdivide(channel.grid, 2))
    assert best is not None
    return Optimum(best, bounds, False)


def from_ends(channel: Channel, tolerance: Callable[[float], float]) -> Floats:
    """The support near the ends of a long range, which the rest of it does not affect."""
    seeds = [np.empty(0)]
    for part, side in zip(channel.ends(), (-1, 1), strict=False):
        best = optimize(part, lambda _: tolerance(1.0) / 2, support=part.grid).best
        outer = side * (best.atoms - part.grid[len(part.grid) // 2]) > 0
        # The interior-point method leaves crumbs of weight on every point.
        seeds.append(best.atoms[outer & (best.weights > 1e-3 / len(part.grid))])
    return np.concatenate(seeds)
