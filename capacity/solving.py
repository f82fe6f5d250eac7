"""The public solvers, which hand each kind of channel to the code for it."""

from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from capacity.constraints import read_constraints
from capacity.discrete import carried_weights, on_inputs, solve_discretized, solve_rows
from capacity.few_parameters import solve_region
from capacity.finite import solve_matrix, sweep_matrix
from capacity.one_parameter.solving import route_for, solve_line
from capacity.request import Request
from capacity.results.solution import Solution
from capacity.sampled import search, solve_sampled
from channels.arguments import repeats
from channels.discretization import MOST_SURVEYED, Discretized, discretize
from channels.model import Model
from channels.refusals import InfiniteCapacity, NoRoute

SWEEP_TOL = 1e-4


def solve(
    channel: Any,
    k: int = 1,
    *,
    tol: float | None = None,
    max_iter: int | None = None,
    constraints: Any = (),
    points: ArrayLike | None = None,
    seed: int = 0,
    start: Solution | None = None,
) -> Solution:
    """Maximize I(θ; Tᵏ) over all priors: the capacity in nats, and a prior that achieves it.

    `channel` is a model, a discretized channel, or a matrix with one row per input. For a model the
    bounds hold over its whole continuous range. `tol` is the gap to reach, or for a sampled channel
    the standard error. `max_iter` counts the entries of `history`: steps for a matrix, and rounds
    of moving the atoms for a model. `constraints` are `AtMost` and `Equal` conditions. `points` are
    θ values that the search must visit, and `start` is the solution of a nearby problem.

    Raises `NotConverged`, which holds the best result, if the gap stays above the tolerance.

    >>> from channels import Bernoulli
    >>> best = solve(Bernoulli(), k=100)
    >>> len(best.prior.atoms), round(best.capacity, 9)
    (17, 2.151184831)
    """
    if start is not None and not isinstance(start, Solution):
        raise TypeError(f"start must be the Solution of a nearby problem, but is {start!r}.")
    if isinstance(channel, Model):
        return solve_model(Request.of(channel, k, tol, max_iter, constraints, points, seed, start))
    require_one_use(channel, k)
    if points is not None:
        raise ValueError("points is for a model. A finite channel's rows are all visited: drop it.")
    if isinstance(channel, Discretized):
        return solve_discretized(channel, read_constraints(constraints), tol=tol, max_iter=max_iter)
    weights = None if start is None else start.prior.weights
    return solve_matrix(channel, tol=tol, max_iter=max_iter, constraints=constraints, start=weights)


def solve_model(request: Request) -> Solution:
    """By a deterministic route where there is one, and otherwise by sampling."""
    model = request.model
    if model.space.dimension > MOST_SURVEYED:
        return search(request)
    try:
        # Rows that underflow, and mixtures that miss an outcome, are part of the method.
        with np.errstate(all="ignore"), suppress(NoRoute):
            if model.finite_inputs:
                return solve_rows(request)
            if model.space.dimension > 1:
                return solve_region(request)
            return solve_line(request, route_for(request)())
        return solve_sampled(request)
    except InfiniteCapacity:
        if not request.constraints:
            raise
        raise ValueError(
            f"The range {model.space} is too wide to search, even under constraints. Give it "
            "bounds, wide enough that widening them further does not change the capacity."
        ) from None


def blahut_arimoto(
    channel: Any, k: int = 1, *, tol: float = SWEEP_TOL, max_iter: int | None = None
) -> Solution:
    """The textbook iteration p ← p·exp(D) / Σ p·exp(D), compiled by JAX, until max D − p·D ≤ tol.

    A model is first discretized, and the bounds are that matrix's. `history` has both bounds after
    every sweep. The gap falls only as 1/sweeps on a smooth model: `solve` is the way to finish.

    >>> round(blahut_arimoto([[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]], tol=1e-9).bits, 7)
    0.3328867
    """
    if isinstance(channel, Model):
        return sweep_model(channel, k, tol, max_iter, None)
    require_one_use(channel, k)
    sweep = partial(sweep_matrix, tol=tol, max_iter=max_iter)
    return on_inputs(channel, sweep) if isinstance(channel, Discretized) else sweep(channel)


def sweep_model(
    model: Model, k: int, tol: float, max_iter: int | None, start: Solution | None
) -> Solution:
    channel = discretize(model, k)
    weights = None if start is None else carried_weights(start, channel)
    return on_inputs(channel, partial(sweep_matrix, tol=tol, max_iter=max_iter, start=weights))


def require_one_use(channel: Any, k: int) -> None:
    if isinstance(channel, type) and issubclass(channel, Model):
        raise TypeError(f"channel is the class {channel.__name__}. Call it to make a model.")
    if repeats(k) == 1:
        return
    if isinstance(channel, Discretized):
        raise ValueError(
            f"k={k!r}, but a discretized channel takes only k=1: it already holds its own "
            f"k={channel.k}. Pass the model and k instead."
        )
    raise ValueError(
        f"k={k!r}, but a matrix takes only k=1. For k repeats with one fixed row, make it a model: "
        "solve(channels.from_matrix(matrix), k)."
    )
