"""The reference prior of one parameter as the limit of f_k, with or without regularity."""

from dataclasses import replace
from functools import partial

import numpy as np

from capacity.priors.limit import cutoffs, edges
from capacity.priors.limit.gain import BATCHES, JUMPY_STEP, log_gain
from capacity.priors.limit.rate import FINENESS, Rate
from capacity.priors.limit.table import SIGMAS, Table
from capacity.priors.line.curve import PROBES
from capacity.priors.scalar import ScalarPrior
from channels.arrays import Floats
from channels.model import Model

# What the finite k leaves in the log density, and so how closely it is worth interpolating.
TOLERANCE = 1e-6
# With a random covariate each distance is hundreds of quadratures, and their mean is smooth.
FEW_PROBES = 32
# The shape of the posterior moves the prior by a tenth at most, and slowly: few knots serve.
SHAPE_KNOTS = np.array([-9.0, -4.1, -1.6, 0.1, 1.8, 4.3, 9.0])
MOST_KNOTS, SETTLED = 50, 12.5
# Where the Hellinger distance goes as h to within this power, the density jumps at its edges.
ABRUPT = 0.01


def limit_prior(model: Model, seed: int) -> ScalarPrior:
    """lim f_k(θ)/f_k(θ₀): the posterior's width, extrapolated in k, times its shape's factor."""
    with np.errstate(all="ignore"):
        rate = Rate.of(model)
        points = rate.axis.theta(rate.axis.even(16))[:, None]
        drift = rate.log_rate(points) - rate.log_rate(points, 4 * FINENESS)
        error = float(np.ptp(drift[np.isfinite(drift)])) if np.isfinite(drift).any() else 0.0
        shape, shape_error = _shape(rate, seed)
    note = f"The limit of f_k, with posteriors that shrink as k^−{1 / rate.exponent:.3g}."
    if shape and shape.standard_error:
        note += f" Sampling leaves a standard error of {shape.standard_error:.0e} in its log."
    log_density = partial(_shaped, rate, shape) if shape else rate.log_rate
    is_dear = not (rate.regular or edges.has_edges(model, rate.axis.pivot))
    prior = ScalarPrior.of(
        model.space,
        log_density,
        "Reference prior",
        axis=rate.axis,
        probes=FEW_PROBES if is_dear else PROBES,
        tolerance=TOLERANCE,
        slow=is_dear,
    )
    return replace(
        prior, notes=(*prior.notes, note), estimated_error=prior.error + error + shape_error
    )


def _shaped(rate: Rate, shape: Table, points: Floats) -> Floats:
    return rate.log_rate(points) + shape(points)


def _shape(rate: Rate, seed: int) -> tuple[Table | None, float]:
    """The mean log posterior at θ, in units of its width (None if constant), and its error."""
    model, knots = rate.model, rate.axis.landmarks(SHAPE_KNOTS)
    points = rate.axis.theta(knots)
    # A regular model's posterior is normal at every θ.
    if rate.regular:
        return None, 0.0
    is_abrupt = abs(rate.exponent - 1) < ABRUPT
    # So too has the posterior one shape where the data bound θ from one side only.
    if edges.has_edges(model, points[0]):
        steps = zip(points, rate.step(points)[0], strict=True)
        sides = [edges.moving_sides(model, *each) for each in steps]
        if all(len(each) == 1 for each in sides):
            return None, 0.0
        is_abrupt &= all(side.is_end for each in sides for side in each)
    elif cutoffs.is_one_sided(rate, points, seed):
        return None, 0.0
    elif not (is_abrupt and cutoffs.has_no_other_jump(rate, points[len(points) // 2], seed)):
        raise ValueError(
            "The limit of f_k is computed for a vector outcome only where its density drops to "
            "zero at the moving edges, or they all bound the parameter from one side. Write the "
            "outcome as a design of independent observations, with fixed covariates."
        )

    def batches(theta: float) -> Floats:
        width, distance = map(np.ndarray.item, rate.step(np.array([theta])))
        if is_abrupt:
            return np.full(BATCHES, cutoffs.log_shape(model, theta, width, distance))
        data = edges.arrivals(model, theta, 1 / distance, width, seed)
        step = JUMPY_STEP / rate.exponent
        return log_gain(model.space, theta, width, data, _flat, step) + np.log(width)

    error = cutoffs.ERROR if is_abrupt else edges.ERROR
    # An exact shape is worth following until it has all but settled.
    knots = rate.axis.landmarks(np.r_[-SETTLED, SHAPE_KNOTS, SETTLED]) if is_abrupt else knots
    table = Table.of(rate.axis, batches, knots, error / 2, MOST_KNOTS * (3 if is_abrupt else 1))
    # Values within the method's own error of each other, as a location family's are, are equal.
    if np.ptp(table.values) < 3 * error:
        return None, float(np.ptp(table.values))
    return table, error + table.misfit + SIGMAS * table.standard_error


def _flat(points: Floats) -> Floats:
    return np.zeros(len(points))
