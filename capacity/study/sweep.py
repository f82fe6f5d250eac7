"""The sweep over k."""

from typing import Any

import numpy as np

from capacity.finite import one_blas_thread
from capacity.progress import progress
from capacity.results.solution import Solution
from capacity.solving import SWEEP_TOL, solve, sweep_model
from capacity.study.columns import Columns
from capacity.study.result import COLUMNS, Study
from channels.arrays import positive, repeats
from channels.model import Model, require_model

METHODS = ("auto", "blahut_arimoto")


def converge(
    model: Model, ks: Any, *, tol: float | None = None, method: str = "auto", seed: int = 0
) -> Study:
    """Maximize I(θ; Tᵏ) for each k, and compare the results with their limit as k grows.

    Each k starts from the solution before it. With `method="blahut_arimoto"` the textbook iteration
    solves a discretization at each k. If the sweep fails or is interrupted, the exception's `study`
    holds the k that were finished.

    >>> from channels import Bernoulli
    >>> converge(Bernoulli(), [1, 10, 100]).table["atoms"]
    array([ 2.,  5., 17.])
    """
    model, tol = require_model(model), None if tol is None else positive("tol", tol)
    if not isinstance(method, str) or method not in METHODS:
        raise ValueError(f"method must be one of {', '.join(METHODS)}, but is {method!r}.")
    ks = [repeats(k) for k in (ks if np.iterable(ks) and not isinstance(ks, str) else [ks])]
    if not ks:
        raise ValueError("ks is empty. Give the sample sizes to study, such as [1, 10, 100].")
    columns = Columns(model, seed)
    finished: list[tuple[Solution, dict[str, float]]] = []
    try:
        with progress(ks, "Sweeping k") as steps:
            for k in steps:
                start = finished[-1][0] if finished else None
                if method == "auto":
                    solution = solve(model, k, tol=tol, seed=seed, start=start)
                else:
                    solution = sweep_model(model, k, tol or SWEEP_TOL, None, start)
                with one_blas_thread, np.errstate(all="ignore"):
                    finished.append((solution, columns.row(solution)))
    except (Exception, KeyboardInterrupt) as error:
        if finished:
            error.study = assemble(columns, finished)  # type: ignore[union-attr]
            done = ", ".join(str(solution.k) for solution, _ in finished)
            error.add_note(f"This exception's `study` holds the finished k: {done}.")
        raise
    return assemble(columns, finished)


def assemble(columns: Columns, finished: list[tuple[Solution, dict[str, float]]]) -> Study:
    table = {
        name: np.array([row[name] for _, row in finished], dtype=int if name == "k" else float)
        for name in COLUMNS
    }
    for column in table.values():
        column.flags.writeable = False
    limit = None if isinstance(columns.limit, str) else columns.limit
    solutions = tuple(solution for solution, _ in finished)
    return Study(columns.model, solutions, table, dict(columns.missing), limit)
