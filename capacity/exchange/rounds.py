"""Rounds of the exchange method, until the gap is closed and the atoms are determined."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

from capacity.exchange.problem import Candidate
from capacity.progress import progress

MOST_ROUNDS = 60
# A round gains a factor of 30 or so, so its weights are solved to this share of the last gap.
AHEAD = 1e-3
FIRST_GAP = 1e-2
# So many rounds in a row without halving the gap mean that rounding has stopped it.
PATIENCE = 6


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
        self, last: Candidate | None, accuracy: float, goal: float, stalls: int
    ) -> Candidate | None:
        """A prior nearer to a gap of `goal`, with weights good to `accuracy`, if there is room."""

    def determine(self, last: Candidate, goal: float) -> tuple[Candidate | None, float]:
        """The optimum itself, if it can be had from here; and the gap to go on to if not."""
        return None, goal


def close_gap(
    search: Search, tolerance: Callable[[float], float], rounds: int, gap: float = FIRST_GAP
) -> Optimum:
    """Rounds until the gap is `tolerance(lower)`. `gap` is about what the first one will leave."""
    bounds: list[tuple[float, float]] = []
    best = last = None
    goal, stalls = tolerance(1.0), 0
    with progress(None, "Solving") as bar:
        while True:
            accuracy = max(goal / 8, AHEAD * min(gap, FIRST_GAP))
            if (last := search.next_round(last, accuracy, goal, stalls)) is None:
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
    assert best is not None
    return Optimum(best, bounds, False)


def determined(polished: Candidate, bounds: list[tuple[float, float]]) -> Optimum:
    return Optimum(polished, [*bounds[:-1], (polished.lower, polished.survey.upper)], True)
