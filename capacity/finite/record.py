"""The bounds of a solve as it goes, and when it is over."""

import time
from collections.abc import Callable
from typing import Self

import numpy as np
from tqdm import tqdm

from capacity.finite.problem import Problem, Trial
from capacity.progress import progress

# A solve that is over within this many seconds does not pay for building a progress bar.
BRIEF = 0.1


class Record:
    """Counts iterations, and keeps the best trial that was checked against every row."""

    best: Trial

    def __init__(self, whole: Problem, wanted: Callable[[float], float], max_iter: int) -> None:
        self.whole = whole
        self.wanted = wanted
        self.max_iter = max_iter
        self.bounds: list[tuple[float, float]] = []
        self.began = time.monotonic()
        self.bar: tqdm | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self.bar is not None:
            self.bar.close()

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
        if time.monotonic() - self.began > BRIEF:
            self.bar = progress(None, "Solving") if self.bar is None else self.bar
            self.bar.set_postfix_str(f"gap {trial.gap:.1e} on {len(problem.rows)} rows", False)
            self.bar.update()

    def check(self, trial: Trial) -> None:
        """Take the last iteration's bounds from a trial on every row."""
        if len(self.bounds) == 1 or trial.gap < self.best.gap or self.met(trial):
            self.best = trial
        self.bounds[-1] = (trial.lower, min(trial.upper, self.best.upper))
