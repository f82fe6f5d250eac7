"""Capacity of a finite channel: a few sweeps, then Newton steps until the gap is closed."""

from typing import Any, NamedTuple

import numpy as np

from capacity.finite.steps import RIDGE, enter, newton_step, sweep
from capacity.finite.threads import one_blas_thread
from capacity.results.solution import History
from channels.arrays import Floats, frozen
from channels.forms import Form

MAX_ITER = 500
SWEEPS = 5
PATIENCE = 5


class Iterate(NamedTuple):
    """Normalized weights, each row's redundancy under them, and the bounds that follow."""

    weights: Floats
    redundancy: Floats
    lower: float
    upper: float
    history: History
    converged: bool


def maximize(
    form: Form, tol: float, max_iter: int = MAX_ITER, start: Floats | None = None, costs: Any = None
) -> Iterate:
    """Maximize I(p) = Σ p_i D_i until max D − I ≤ tol, or return the best iterate on the way."""
    size = form.shape[0]
    bounds: list[tuple[float, float]] = []
    best: Any = None

    def done(weights: Floats, redundancy: Floats) -> bool:
        nonlocal best
        lower, upper = float(weights @ redundancy), float(redundancy.max())
        bounds.append((lower, upper))
        if best is None or upper - lower < best[3] - best[2]:
            best = weights, redundancy, lower, upper
        return upper - lower <= tol or len(bounds) > max_iter

    with one_blas_thread, np.errstate(all="ignore"):
        weights = np.ones(size) if start is None else np.maximum(start / start.sum(), 1e-16 / size)
        weights /= weights.sum()
        redundancy = form.divergence(form.mix(weights))
        stop = done(weights, redundancy)
        for _ in range(SWEEPS if start is None else 0):
            if not stop:
                weights = np.exp(sweep(np.log(weights), redundancy))
                redundancy = form.divergence(form.mix(weights))
                stop = done(weights, redundancy)
        point, ridge, stalls = enter(form, weights, redundancy), RIDGE, 0
        while not stop and stalls < PATIENCE and ridge < 1:
            moved = newton_step(form, point, ridge)
            if not np.isfinite(moved.redundancy.max()):
                ridge *= 10
                continue
            point, gap = moved, best[3] - best[2]
            stop = done(point.weights, point.redundancy)
            stalled = best[3] - best[2] > gap / 2 and point.weights @ point.slack < 1e-3 * gap
            stalls = stalls + 1 if stalled else 0
    history = History(*map(frozen, zip(*bounds, strict=True)))
    return Iterate(best[0], best[1], best[2], best[3], history, best[3] - best[2] <= tol)
