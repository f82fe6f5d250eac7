"""Solving a discretized model as the matrix that it is."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from capacity.constraints import Constraint
from capacity.finite import solve_matrix
from capacity.finite.rows import RowRedundancy
from capacity.information.mutual import redundancy
from capacity.pricing import listed_cost
from capacity.request import Request
from capacity.results.atoms import AtomicPrior
from capacity.results.solution import NotConverged, Solution
from channels.arrays import Floats, frozen
from channels.discretization import Discretized, discretize
from channels.forms import Dense
from channels.one_parameter.choice import find_route
from channels.user import MatrixModel

# The share of even weights that a warm start mixes in.
FRESH = 0.01
# Weights carry over between grids of nearly one size, or from one long enough that its two ends do
# not affect each other. From any other they would cost more sweeps than even weights.
SIMILAR = 0.9
LONG_GRID = 200


def solve_discretized(
    channel: Discretized, constraints: tuple[Constraint, ...], **options: Any
) -> Solution:
    """`solve` on the channel's inputs alone."""
    form, rows, space = channel.form, channel.rows, channel.model.space
    points = channel.inputs.reshape(len(rows), -1)
    if constraints and form.shape[0] < len(rows):
        # Inputs with one law may differ in cost, so each needs a row of its own.
        channel = replace(channel, form=Dense(channel.matrix), rows=np.arange(len(rows)))
    order = np.argsort(channel.rows)
    priced = [replace(c, g=listed_cost(c, space, points)[order]) for c in constraints]
    return on_inputs(channel, partial(solve_matrix, constraints=priced, **options))


def solve_rows(request: Request) -> Solution:
    """A model with finitely many parameter values, as the matrix of its k observations."""
    if request.k > 1:
        # Sampled data sets would make a matrix whose bounds are not the model's: raise NoRoute.
        find_route(request.model, request.k)
    channel, options = (
        discretize(request.model, request.k),
        {"tol": request.tol, "max_iter": request.max_iter},
    )
    return solve_discretized(channel, request.constraints, **options)


def carried_weights(previous: Solution, channel: Discretized) -> Floats | None:
    """Another k's weights, stretched over this grid so that the two ends keep their shapes."""
    old, size = previous.prior.weights, channel.form.shape[0]
    if channel.inputs.ndim > 1 or not np.array_equal(channel.rows, np.arange(size)):
        return None
    if min(len(old), size) < SIMILAR * max(len(old), size) and len(old) < LONG_GRID:
        return None
    index = np.arange(size)
    from_end = np.minimum(np.minimum(index, index[::-1]), (len(old) - 1) // 2)
    weights = old[np.where(2 * index < size, from_end, -1 - from_end)]
    # A sweep only multiplies weights, so one that starts near zero is slow to return.
    return weights / weights.sum() + FRESH / size


def on_inputs(channel: Discretized, solver: Callable[[Any], Solution]) -> Solution:
    """A matrix solver's result, or its failure, with θ values in place of row numbers."""

    model, shares = channel.model, np.bincount(channel.rows)[channel.rows]

    def labelled(solution: Solution) -> Solution:
        weights = solution.prior.weights[channel.rows] / shares
        resolved = solution.prior.resolved and bool((shares[weights > 0] == 1).all())
        solution = replace(solution, route=channel.route, k=channel.k, model=model)
        if isinstance(model, MatrixModel):
            atoms = channel.inputs.astype(np.int64)
            atoms = atoms if model.labels is None else model.labels[atoms]
            values = frozen(solution.redundancy(channel.rows))
            return replace(
                solution,
                prior=AtomicPrior(atoms, weights, resolved),
                redundancy=RowRedundancy(values, model.labels),
                notes=model.notes,
            )
        prior = AtomicPrior(channel.inputs, weights, resolved)
        return replace(
            solution,
            prior=prior,
            redundancy=partial(redundancy, model, prior, k=channel.k),
            notes=(f"The bounds are those of this {channel.form.shape} matrix, not of the model.",),
        )

    try:
        return labelled(solver(channel.form))
    except NotConverged as error:
        raise NotConverged(error.args[0], labelled(error.solution)) from None
