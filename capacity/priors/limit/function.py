"""The reference function at one finite k."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from capacity.priors.axis import Axis
from capacity.priors.checks import require_continuous, require_one_parameter
from capacity.priors.limit import datasets, edges
from capacity.priors.limit.gain import BATCHES, JUMPY_STEP, SMOOTH_STEP, ImproperPosterior, log_gain
from capacity.priors.limit.table import Table
from capacity.priors.prior import Prior
from capacity.priors.scalar import ScalarPrior
from capacity.priors.units import natural_axes
from channels.arguments import read_seed, repeats
from channels.arrays import TINY, Floats
from channels.calculus import irregularity, squared_hellinger
from channels.model import Model

# From this k, a Poisson number of observations differs from k by less than the sampling error.
POISSON_FROM = 256
# Drawing whole data sets of vectors is affordable up to this k.
MAX_DRAWN = 2000
# A rule with more nodes than this costs more than drawing.
MAX_NODES = 5000
# The tolerance of log f_k, and the most knots, by quadrature and by sampling.
EXACT, SAMPLED = (1e-7, 1500), (1e-3, 90)


def reference_function(model: Model, k: int, start: Any = None, *, seed: Any = 0) -> Prior:
    """f_k(θ) = exp E[log π*(θ | Tᵏ) | θ], where π*(· | Tᵏ) is the posterior under `start`.

    It is one Blahut-Arimoto step from `start`: flat by default, or else a prior of ours or a
    frozen scipy.stats distribution. Its ratios tend to the reference prior's as k grows, except
    in a layer at each end of the range. It is found by quadrature for k=1 and for the built-in
    exponential families, and otherwise by sampling, with the standard error in `notes`.
    """
    require_continuous(model)
    require_one_parameter(model, "reference_function")
    k, seed, space = repeats(k), read_seed(seed), model.space
    axis, regular = natural_axes(model)[0], not irregularity(model)
    log_start = _read_start(start, model, axis)

    has_small_rule = regular and _has_small_rule(model, axis.pivot)

    def data(theta: float, width: float) -> datasets.Datasets:
        if regular and (exact := datasets.sufficient(model, theta, k)):
            return exact
        if has_small_rule:
            return datasets.from_rule(model, theta, k, width, seed)
        if not regular and k >= POISSON_FROM and edges.has_edges(model, theta):
            return edges.arrivals(model, theta, k, width, seed)
        if k > MAX_DRAWN:
            raise ValueError(
                f"k={k} is past the limit of {MAX_DRAWN} for a model whose data sets must be drawn "
                "whole. Lower k, or take the limit itself: capacity.reference_prior(model)."
            )
        return datasets.drawn(model, theta, k, seed)

    def batches(theta: float) -> Floats:
        try:
            width = posterior_width(model, theta, k)
            step = SMOOTH_STEP if regular else JUMPY_STEP
            return log_gain(space, theta, width, data(theta, width), log_start, step)
        except (ValueError, ArithmeticError) as error:
            # A model may fail far out in a tail, which is then continued from further in.
            if isinstance(error, ImproperPosterior) or abs(axis.stretch(np.float64(theta))) < 5:
                raise
            return np.full(BATCHES, np.nan)

    with np.errstate(all="ignore"):
        exact = data(axis.pivot, posterior_width(model, axis.pivot, k)).controls is None
        tolerance, most = EXACT if exact else SAMPLED
        # f_k levels off within about 1/k of a finite end.
        layer = axis.limits(2 + math.log(k) + (16 if exact else 4))
        ends = np.arcsinh(
            np.where(np.isfinite([axis.lower, axis.upper]), layer, axis.limits(12)) / 2
        )
        knots = 2 * np.sinh(np.linspace(ends[0], ends[1], 25 if exact else 9))
        table = Table.of(axis, batches, knots, tolerance, most)
    error = table.misfit + table.standard_error
    slopes = table.end_slopes()
    title = f"Reference function at k={k}"
    prior = ScalarPrior.of(
        space, partial(table, slopes=slopes), title, axis=axis, tolerance=tolerance / 100
    )
    sampling = f"Sampled: its log has a standard error of {table.standard_error:.0e}."
    notes = prior.notes if exact else (*prior.notes, sampling)
    return replace(prior, notes=notes, estimated_error=prior.error + error)


def posterior_width(model: Model, theta: float, k: float) -> float:
    """Roughly the h at which k·H²(θ, θ ± h) = 1, looking towards the farther end."""
    rooms = model.space.lower[0] - theta, model.space.upper[0] - theta
    room = max(rooms, key=abs)
    steps = min(abs(room) / 2, 16 * (natural_axes(model)[0].unit + abs(theta))) * 0.25 ** np.arange(
        32.0
    )
    others = theta + np.copysign(steps, room)
    distances = k * squared_hellinger(model, np.full((len(steps), 1), theta), others[:, None])
    distances = np.fmax.accumulate(np.fmax(distances[::-1], TINY))
    return float(np.exp(np.interp(0, np.log(distances), np.log(steps[::-1]))))


def _has_small_rule(model: Model, theta: float) -> bool:
    try:
        return model.rule(np.array([[theta]])).nodes.shape[1] <= MAX_NODES
    except ValueError:
        # An outcome of many numbers has no rule at all.
        return False


def _read_start(start: Any, model: Model, axis: Axis) -> Callable[[Floats], Floats]:
    if start is None:
        return lambda points: np.zeros(len(points))
    logpdf = getattr(start, "logpdf", None)
    if logpdf is None or (isinstance(start, Prior) and start.space.dimension > 1):
        raise TypeError(
            "start must have a density in one parameter: a prior of ours or a frozen scipy.stats "
            f"distribution, but is a {type(start).__name__}. Leave it out for a flat start."
        )
    theta = axis.theta(axis.even(64))
    with np.errstate(all="ignore"):
        missing = ~(logpdf(theta) > -np.inf)
    if missing.any():
        raise ValueError(
            f"start has no density at {model.space.describe(theta[missing][0])}, but must be "
            f"positive all over {model.space}. Widen it, or narrow the model's range."
        )
    return lambda points: np.asarray(logpdf(points[:, 0]), dtype=np.float64)
