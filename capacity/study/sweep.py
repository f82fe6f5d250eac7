"""The sweep over k."""

from typing import Any

import numpy as np

from capacity.finite import one_blas_thread
from capacity.progress import in_turn
from capacity.solving import SWEEP_TOL, solve, sweep_model
from capacity.study.columns import Columns
from capacity.study.result import Row, Study
from channels.arguments import positive, read_seed, repeats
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
    columns = Columns(model, seed := read_seed(seed))

    def finish(k: int, last: Row | None) -> Row:
        start = None if last is None else last.solution
        if method == "auto":
            solution = solve(model, k, tol=tol, seed=seed, start=start)
        else:
            solution = sweep_model(model, k, tol or SWEEP_TOL, None, start)
        with one_blas_thread, np.errstate(all="ignore"):
            return columns.row(solution)

    def assemble(rows: list[Row]) -> Study:
        return Study(model, tuple(rows), None if isinstance(columns.limit, str) else columns.limit)

    return in_turn(ks, finish, assemble, "study")
