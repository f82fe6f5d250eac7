"""The information and the redundancy of a caller's prior, on a model with no exact route."""

import math
from typing import Any, NamedTuple

import numpy as np
import scipy

from capacity.finite import one_blas_thread
from capacity.progress import progress
from capacity.results.atoms import AtomicPrior
from capacity.sampled.densities import nested_information, nested_redundancy
from capacity.sampled.survey import survey
from channels.arrays import Floats, merged, totals
from channels.model import Model
from channels.sampled.direct import redundancy_at
from channels.sampled.estimates import information
from channels.sampled.grid import grid_for
from channels.sampled.sampler import DEFAULT_TOL, Sampler, reach_for
from channels.sampled.tiles import LANDMARKS, MOST_LANDMARKS, Layout, Tile, lay_out
from channels.space import Space

# Levels that cut a one-parameter density into cells, besides the grid's, out to its last 1e-6.
LEVELS = np.union1d(np.linspace(0, 1, 129), scipy.special.expit(np.linspace(-14, 14, 57)))
# About what cells in place of a density, and the survey's trace of all θ, do to a redundancy.
CELLS = 3e-4
# For a θ outside these quantiles, cells go on past it by this share of their whole span.
TAIL, BEYOND = 1e-4, 0.25


class Atoms(NamedTuple):
    """A prior as distinct points (n, d), and how many neighbours may share a landmark."""

    theta: Floats
    weights: Floats
    widest: int


def sampled_information(
    model: Model, prior: Any, k: int, seed: Any = 0, tol: float | None = None
) -> tuple[float, float]:
    """I(θ; Tᵏ) in nats and its standard error, which is `tol` at most where work allows."""
    with one_blas_thread, np.errstate(under="ignore"):
        if model.space.dimension > 1 and not isinstance(prior, AtomicPrior):
            return nested_information(model, prior, k, seed, tol)
        tol = tol or DEFAULT_TOL
        theta, weights, widest = as_atoms(model, prior, k, tol, np.empty(0))
        if len(theta) <= LANDMARKS or model.space.dimension > 1:
            tiles = [Tile(everything := np.arange(len(theta)), everything)]
        else:
            tiles = in_order(model, k, theta, widest, tol).tiles
        found = information(Sampler(model, k, theta, tiles, tol, seed, progress), weights)
    return found.value, found.standard_error


def sampled_redundancy(
    model: Model, prior: Any, points: Floats, k: int, seed: Any = 0
) -> tuple[Floats, Floats]:
    """KL(p(Tᵏ | θ) ‖ the prior's mixture) at the points (n, d), and the standard errors."""
    points = points.reshape(len(points), model.space.dimension)
    with one_blas_thread, np.errstate(under="ignore"):
        if model.space.dimension > 1 and not isinstance(prior, AtomicPrior):
            return nested_redundancy(model, prior, points, k, seed)
        atoms, weights, widest = as_atoms(model, prior, k, DEFAULT_TOL, points)
        if model.space.dimension > 1 or len(atoms) * len(points) <= LANDMARKS:
            return redundancy_at(model, k, atoms, weights, points, seed)
        theta, index = np.unique(np.vstack([atoms, points]), axis=0, return_inverse=True)
        own, asked = np.split(index, [len(atoms)])
        layout = in_order(model, k, theta, widest, DEFAULT_TOL)
        sampler = Sampler(model, k, theta, layout.tiles, DEFAULT_TOL, seed, progress)
        mixture = totals(own, weights, len(theta))
        found = survey(sampler, layout, mixture, np.zeros(len(theta)))
        values, errors = np.maximum(found.values[asked], 0), np.hypot(found.errors[asked], CELLS)
        far = values > found.trusted
        values[far], errors[far] = redundancy_at(model, k, atoms, weights, points[far], seed)
    return values, errors


def in_order(model: Model, k: int, theta: Floats, widest: int, tol: float) -> Layout:
    widest = max(widest, math.ceil(len(theta) / MOST_LANDMARKS))
    return lay_out(model, k, theta, np.arange(len(theta))[:, None], widest, reach_for(tol))


def as_atoms(model: Model, prior: Any, k: int, tol: float, asked: Floats) -> Atoms:
    """The prior's own atoms, or the middles of cells too small for the data to see into."""
    theta, weights, widest = (
        (prior.atoms, prior.weights, 1)
        if isinstance(prior, AtomicPrior)
        else cells(model, prior, k, tol, asked)
    )
    return Atoms(*merged(model.space.points(theta[weights > 0])[0], weights[weights > 0]), widest)


def cells(model: Model, prior: Any, k: int, tol: float, asked: Floats) -> Atoms:
    """Cells between the prior's quantiles, and in its tails out to beyond any θ `asked` about."""
    quantile = getattr(prior, "ppf", None) or prior.icdf
    least, low, first, last, high, most = quantile(
        np.array([0, LEVELS[1], TAIL, 1 - TAIL, LEVELS[-2], 1])
    )
    asked = asked[np.isfinite(asked)]
    start, end = asked.min(initial=low), asked.max(initial=high)
    margin = BEYOND * (end - start)
    start = max(start - margin, (start + least) / 2, least) if (asked < first).any() else low
    end = min(end + margin, (end + most) / 2, most) if (asked > last).any() else high
    space = model.space
    start, end = min(max(start, space.lower[0]), low), max(min(end, space.upper[0]), high)
    space.points([low, high])
    grid = grid_for(model, k, np.empty((0, 1)), tol, Space.of({space.names[0]: (start, end)}))
    (axis,) = grid.axes
    levels = np.union1d(LEVELS, prior.cdf(axis[(axis > low) & (axis < high)]))
    parts = [(quantile(levels[:-1] + np.diff(levels) / 2).clip(low, high), np.diff(levels))]
    # So far out a CDF has lost its digits, and the density gives the weights.
    for side, cuts in (
        (0, np.append(axis[axis < low], low)),
        (-1, np.append(high, axis[axis > high])),
    ):
        if len(cuts) > 2:
            middles = cuts[:-1] + np.diff(cuts) / 2
            masses = np.exp(prior.logpdf(middles)) * np.diff(cuts)
            parts.append((middles, masses))
            parts[0][1][side] = max(parts[0][1][side] - masses.sum(), 0)
    theta, weights = map(np.concatenate, zip(*parts, strict=True))
    return Atoms(theta, weights, grid.widest)
