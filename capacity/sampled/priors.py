"""The information and the redundancy of a caller's prior, on a model with no exact route."""

import math
from typing import Any, NamedTuple

import numpy as np
import scipy

from capacity.finite import one_blas_thread
from capacity.priors import Prior
from capacity.progress import progress
from capacity.results.atoms import AtomicPrior
from capacity.sampled.survey import survey
from channels.arrays import Floats, merged, totals
from channels.model import Model
from channels.refusals import too_large
from channels.sampled.direct import log_ratios, redundancy_at
from channels.sampled.estimates import information
from channels.sampled.grid import grid_for
from channels.sampled.likelihoods import likelihood
from channels.sampled.randomness import Host
from channels.sampled.sampler import DEFAULT_TOL, Sampler, reach_for
from channels.sampled.tiles import LANDMARKS, MOST_LANDMARKS, Layout, Tile, lay_out
from channels.space import Space

# The standard error wanted where a density over several parameters is known by its draws.
# Past three parameters a draw of Jeffreys' prior takes a long Markov chain.
NESTED_TOL, MANY_TOL = 0.01, 0.02
# Draws of such a density: at first, and the most. All pairs of them are compared.
FIRST_DRAWS, MOST_DRAWS = 2**10, 2**15
# Nanoseconds that those pairs may take.
NESTED_WORK = 2e10
# Draws are dear, so each gets several data sets while they fit in this share of that work.
REPEATED, MOST_REPEATS = 0.03, 16
# If a data set's own θ holds more of its posterior than this, the draws are too few to correct.
# Above the second figure, the most draws will not bring it down that far.
MOST_OWN, HOPELESS = 0.1, 0.85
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
            default = NESTED_TOL if model.space.dimension <= 3 else MANY_TOL
            return nested_information(model, prior, k, seed, tol or default)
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


def draws(model: Model, prior: Any, size: int, generator: np.random.Generator) -> Floats:
    seed = int(generator.integers(2**32))
    found = (
        prior.sample(size, seed) if isinstance(prior, Prior) else prior.rvs(size, random_state=seed)
    )
    return model.space.points(found)[0]


def nested_information(
    model: Model, prior: Any, k: int, seed: Any, tol: float
) -> tuple[float, float]:
    """The information of n draws of the prior, with a few data sets from each, corrected for n.

    The mixture of the draws overrates a data set, since its own θ is among them. To first order
    that costs half of that θ's share of the posterior. Half of the correction joins the error.
    """
    generator, size = np.random.default_rng(seed), FIRST_DRAWS
    atoms = np.empty((0, model.space.dimension))
    while True:
        atoms = np.vstack([atoms, draws(model, prior, size - len(atoms), generator)])
        found = likelihood(model, k, atoms, tol)[0]
        room = NESTED_WORK / (size * found.cost)
        sources = np.arange(size).repeat(int(np.clip(REPEATED * room, 1, MOST_REPEATS)))
        values = log_ratios(found, size, sources, np.full(size, 1 / size), Host(generator))
        own = np.expm1(values) / size
        values = (values + own / 2).reshape(size, -1).mean(axis=1)
        error = math.hypot(values.std(ddof=1) / math.sqrt(size), own.mean() / 4)
        most = min(MOST_DRAWS, size * math.sqrt(room))
        if error <= tol or most < 1.25 * size or own.mean() > HOPELESS:
            break
        size = int(min(most, size * max(1.25, 1.2 * (error / tol) ** 2)))
    if own.mean() > MOST_OWN:
        raise too_large(f"the data tell apart most of the {size} draws that stand for the prior")
    return max(float(values.mean()), 0.0), error


def nested_redundancy(
    model: Model, prior: Any, points: Floats, k: int, seed: Any
) -> tuple[Floats, Floats]:
    """The redundancy under draws of the prior. What it differs by between them joins the error."""
    generator, size = np.random.default_rng(seed), 8 * FIRST_DRAWS
    atoms, weights = draws(model, prior, size, generator), np.full(size, 1 / size)
    values, errors = redundancy_at(model, k, atoms, weights, points, generator)
    halves = [
        redundancy_at(model, k, half, 2 * weights[::2], points, generator)[0]
        for half in (atoms[::2], atoms[1::2])
    ]
    with np.errstate(invalid="ignore"):
        spread = np.hypot(halves[0] - values, halves[1] - values)
    return values, np.hypot(errors, np.nan_to_num(spread, nan=np.inf, posinf=np.inf))
