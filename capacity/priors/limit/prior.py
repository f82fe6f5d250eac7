"""The reference prior of one parameter as the limit of f_k, with or without regularity."""

from dataclasses import replace
from functools import partial

import numpy as np

from capacity.priors.limit import cutoffs, edges
from capacity.priors.limit.gain import BATCHES, JUMPY_STEP, log_gain
from capacity.priors.limit.rate import FINENESS, Rate
from capacity.priors.limit.table import Table
from capacity.priors.scalar import ScalarPrior
from channels.arrays import Floats
from channels.model import Model

# What the finite k leaves in the log density, and so how closely it is worth interpolating.
TOLERANCE = 1e-6
# The shape of the posterior moves the prior by a tenth at most, and slowly: few knots serve.
SHAPE_KNOTS = np.array([-9.0, -4.1, -1.6, 0.1, 1.8, 4.3, 9.0])
SHAPE_TOLERANCE, MOST_KNOTS = 3e-4, 50
# Values that differ by no more than the method's own error, as a location family's do, are equal.
ONE_SHAPE = 1.5e-3


def limit_prior(model: Model, seed: int) -> ScalarPrior:
    """lim f_k(θ)/f_k(θ₀): the posterior's width, extrapolated in k, times its shape's factor."""
    with np.errstate(all="ignore"):
        rate = Rate.of(model)
        points = rate.axis.theta(rate.axis.even(16))[:, None]
        drift = rate.log_rate(points) - rate.log_rate(points, 4 * FINENESS)
        error = float(np.ptp(drift[np.isfinite(drift)])) if np.isfinite(drift).any() else 0.0
        shape = _shape(rate, seed)
    note = f"The limit of f_k, with posteriors that shrink as k^−{1 / rate.exponent:.3g}."
    log_density = rate.log_rate
    if shape:
        error += shape.misfit + shape.standard_error
        error += edges.ERROR if edges.has_edges(model, rate.axis.pivot) else cutoffs.ERROR
        note += f" Sampling leaves a standard error of {shape.standard_error:.0e} in its log."
        log_density = partial(_shaped, rate, shape)
    prior = ScalarPrior.of(
        model.space, log_density, "Reference prior", axis=rate.axis, tolerance=TOLERANCE
    )
    return replace(prior, notes=(*prior.notes, note), estimated_error=prior.error + error)


def _shaped(rate: Rate, shape: Table, points: Floats) -> Floats:
    return rate.log_rate(points) + shape(points)


def _shape(rate: Rate, seed: int) -> Table | None:
    """E log of the posterior density at θ, in units of its width; None if that is constant."""
    model, knots = rate.model, rate.axis.landmarks(SHAPE_KNOTS)
    points = rate.axis.theta(knots)
    # A regular model's posterior is normal at every θ.
    if rate.regular:
        return None
    has_edges = edges.has_edges(model, points[0])
    # So too has the posterior one shape where the data bound θ from one side only.
    if has_edges:
        steps = zip(points, rate.step(points)[0], strict=True)
        if all(len(edges.moving_sides(model, *each)) == 1 for each in steps):
            return None
    elif cutoffs.is_one_sided(model, points, seed):
        return None

    def batches(theta: float) -> Floats:
        width, distance = map(np.ndarray.item, rate.step(np.array([theta])))
        if has_edges:
            data = edges.arrivals(model, theta, 1 / distance, width, seed)
        elif (found := cutoffs.datasets(model, theta, width, rate.exponent, seed)) is not None:
            data = found
        else:
            return np.full(BATCHES, np.nan)
        step = JUMPY_STEP / rate.exponent
        return log_gain(model.space, theta, width, data, _flat, step) + np.log(width)

    table = Table.of(rate.axis, batches, knots, SHAPE_TOLERANCE, MOST_KNOTS)
    return None if np.ptp(table.values) < ONE_SHAPE else table


def _flat(points: Floats) -> Floats:
    return np.zeros(len(points))
