"""The bounds of a solve as it goes, and when it is over."""

from collections.abc import Callable

import numpy as np
from tqdm import tqdm

from capacity.finite.problem import Problem, Trial


class Record:
    """Counts iterations, and keeps the best trial that was checked against every row."""

    best: Trial

    def __init__(
        self, whole: Problem, wanted: Callable[[float], float], max_iter: int, bar: tqdm | None
    ) -> None:
        self.whole = whole
        self.wanted = wanted
        self.max_iter = max_iter
        self.bar = bar
        self.bounds: list[tuple[float, float]] = []

    def met(self, trial: Trial) -> bool:
        """Whether a trial closes the gap of its own problem."""
        return trial.upper - trial.lower <= self.wanted(trial.lower)

    @property
    def spent(self) -> bool:
        return len(self.bounds) > self.max_iter

    def add(self, problem: Problem, trial: Trial) -> None:
        """Count an iteration. On only some of the rows, its upper bound is not the channel's."""
        if len(problem.rows) == len(self.whole.rows):
            self.bounds.append((trial.lower, np.inf))
            self.check(trial)
        else:
            self.bounds.append((trial.lower, self.best.upper))
        if self.bar is not None:
            self.bar.set_postfix_str(f"gap {trial.gap:.1e} on {len(problem.rows)} rows", False)
            self.bar.update()

    def check(self, trial: Trial) -> None:
        """Take the last iteration's bounds from a trial on every row."""
        if len(self.bounds) == 1 or trial.gap < self.best.gap or self.met(trial):
            self.best = trial
        self.bounds[-1] = (trial.lower, min(trial.upper, self.best.upper))
