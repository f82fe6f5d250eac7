"""From a model with no exact route to a Solution: fit a prior, then judge it on fresh data sets."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy
from numpy.typing import ArrayLike

from capacity.finite import Costs, Iterate, maximize, one_blas_thread
from capacity.finite.rows import RowRedundancy
from capacity.finite.solver import MAX_ITER
from capacity.pricing import costs_at
from capacity.progress import progress
from capacity.request import Request
from capacity.results.atoms import AtomicPrior
from capacity.results.solution import Solution
from capacity.sampled.basis import hats, knots_for
from capacity.sampled.bounds import between, pooled, upper_margins, widened
from capacity.sampled.conclusion import concluded
from capacity.sampled.redundancy import Interpolated
from capacity.sampled.survey import Survey, effort, survey
from channels.arrays import Floats, merged
from channels.model import Model
from channels.sampled.estimates import information
from channels.sampled.form import sampled_form
from channels.sampled.grid import Grid, grid_for
from channels.sampled.sampler import DEFAULT_TOL, Sampler
from channels.sampled.tiles import Layout
from channels.user import MatrixModel

# Data sets for each hat at the default tolerance; the same where edges move; the fewest.
PER_HAT, PER_IRREGULAR_HAT, LEAST_PER_HAT = 400, 1600, 20
# The most entries in the fitted matrix, 200 MB, and the nanoseconds that drawing them may take.
MAX_ENTRIES, WORK = 2.5e7, 2e9
# A smaller standard error than this takes over 10⁸ data sets, so no work is spent on trying.
LEAST_TOL = 2e-5
# The fit's own gap, as a share of the tolerance.
FIT_SHARE = 0.05


def solve_sampled(request: Request) -> Solution:
    """Maximize the information over priors on a grid, with bounds at 99% confidence together."""
    model, k, wanted = request.model, request.k, request.tol or DEFAULT_TOL
    tol = wanted if wanted >= LEAST_TOL else DEFAULT_TOL
    grid = grid_for(model, k, request.points, tol)
    theta = grid.theta
    costs = Costs(np.empty((0, len(theta))), np.empty(0), np.empty(0, dtype=bool))
    if request.constraints:
        costs = costs_at(request.constraints, model.space, theta)
    with one_blas_thread, np.errstate(under="ignore"):
        layout = grid.lay_out(model, k, tol)
        sampler = Sampler(model, k, theta, layout.tiles, tol, request.seed, progress)
        basis = hats(grid, knots := knots_for(grid, layout, costs.values))
        per_hat = PER_HAT if grid.stride == 1 else PER_IRREGULAR_HAT
        best = fit(request, sampler, layout, basis, costs, per_hat)
        weights = best.weights @ basis
        found = information(sampler, weights)
        seen = survey(sampler, layout, weights, (grid.stride > 1) * basis.mean(axis=0))

    product = np.s_[..., : grid.size]
    if grid.stride > 1:
        averaged = pooled(seen.replicates[product].reshape(-1, *grid.shape), knots)
        seen.replicates[product] = averaged.reshape(-1, grid.size)
    charged = seen.values - best.multipliers @ costs.spending
    if not grid.rows:
        charged[product] += between(charged[product].reshape(grid.shape)).ravel()
    if len(best.allowed) < len(best.weights):
        charged[basis[best.allowed].sum(axis=0) == 0] = -np.inf
    ceiling = (charged + upper_margins(seen.errors, seen.near)).max()
    return concluded(
        request,
        "sampled",
        found,
        widened(found, charged.max(), ceiling, sampler.quadrature, sampler.truncation),
        *described(model, k, grid, weights, seen),
        best.multipliers,
        wanted,
        None if best.converged else "the fit of the prior stopped short. Raise max_iter",
    )


def described(
    model: Model, k: int, grid: Grid, weights: Floats, seen: Survey
) -> tuple[AtomicPrior, Callable[[ArrayLike], Any]]:
    """The prior and its redundancy as a caller sees them: on a matrix, by row or by label."""
    atoms, shares = merged(grid.theta[weights > 0], weights[weights > 0])
    prior = AtomicPrior(atoms[:, 0] if atoms.shape[1] == 1 else atoms, shares, resolved=False)
    values = seen.values[: grid.size].reshape(grid.shape)
    curve = Interpolated(model, k, prior, grid.axes, values, seen.trusted)
    if not isinstance(model, MatrixModel):
        return prior, curve
    names = np.arange(len(weights)) if model.labels is None else model.labels
    return AtomicPrior(names, weights, False), RowRedundancy(curve.at(grid.theta), model.labels)


def fit(
    request: Request,
    sampler: Sampler,
    layout: Layout,
    basis: scipy.sparse.csc_array,
    costs: Costs,
    per_hat: int,
) -> Iterate:
    """The best mixture of hats for one sample of data sets."""
    count = basis.shape[0]
    # Half of the data sets go evenly to the hats, and half evenly to the distinguishable laws.
    by_hat: Floats = basis.sum(axis=0)
    by_law = (by_hat > 0) / layout.crowding
    shares = by_hat / count + by_law / by_law.sum()
    reached = [len(np.unique(basis[:, tile.window].indices)) for tile in layout.tiles]
    held = MAX_ENTRIES / np.average(reached, weights=sampler.masses(shares))
    size = effort(sampler.tol) * min(per_hat * count, WORK / sampler.cost)
    form = sampled_form(sampler, basis, shares, max(min(size, held), LEAST_PER_HAT * count))
    priced = costs._replace(values=costs.values @ basis.T) if request.constraints else None
    gap = FIT_SHARE * min(sampler.tol, DEFAULT_TOL)
    return maximize(
        form,
        lambda lower: gap * float(np.clip(100 * lower, 1e-4, 1)),
        request.max_iter or MAX_ITER,
        costs=priced,
        exact_zeros=True,
    )
