"""Bayes' rule, by quadrature."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import scipy

from capacity.finite import one_blas_thread
from capacity.inference.likelihood import Likelihood
from capacity.inference.log_posterior import LogPosterior
from capacity.inference.posteriors.atomic import AtomicPosterior
from capacity.inference.posteriors.joint import JointPosterior
from capacity.inference.posteriors.scalar import ScalarPosterior
from capacity.inference.propriety import followed, improper, require_falling, unresolved
from capacity.inference.quadrature.nested import TOLERANCES
from capacity.inference.quadrature.order import Order
from capacity.inference.search.climbing import Peaks
from capacity.inference.search.landscape import Landscape
from capacity.inference.search.mode import highest
from capacity.inference.search.ripples import TooRough
from capacity.inference.stretching import Stretching
from capacity.information.mutual import prior_for
from capacity.priors.line.reader import LogDensity, attempt
from capacity.priors.prior_density import PriorDensity
from capacity.results.atoms import AtomicPrior
from channels.calculus.probes import probes
from channels.model import Model, require_model
from channels.space import Space

MAX_PARAMETERS = 3
# A posterior whose probabilities are less sure than this is refused.
WORST_ERROR = 1e-3
# A stand-in for the data may change the log likelihood by this, and by this share of its size.
FAITHFUL, ROUNDING = 1e-6, 1e-14
# A rougher one still shows where the peaks are, if it has heights to a nat and this share.
LIKE = 0.01
# Draws that show one order of integration where another found the mass.
WITNESSES = 7
# Interpolating a posterior everywhere is given up after this many points, or terms of its sum.
MOST_POINTS, MOST_TERMS = 40_000, 2e8


def posterior(model: Model, prior: Any, data: Any) -> Any:
    """π(θ | x) ∝ π(θ) ∏ p(x_i | θ) on the model's range, for one to three parameters.

    `prior` is one of ours, proper or not; a frozen `scipy.stats` distribution; or a list of those,
    one for each parameter. `data` is raw observations, with the repeats along axis 0. The result
    has a prior's methods, and `mode`, `mean`, `interval`, `marginal` and `plot`.

    >>> from capacity import reference_prior
    >>> from channels import Bernoulli
    >>> result = posterior(Bernoulli(), reference_prior(Bernoulli()), [0] * 10)
    >>> round(result.interval(0.95, side="upper")[1], 4)
    0.1708
    """
    likelihood, prior = Likelihood.of(require_model(model), data), prior_for(model, prior)
    with one_blas_thread, np.errstate(all="ignore"):
        if isinstance(prior, AtomicPrior):
            return AtomicPosterior.of(prior, likelihood)
        if model.finite_inputs is not None:
            raise ValueError(
                "This model's parameter is a row number, so its prior must have atoms. Give "
                "capacity.solve(model).prior, or a discrete scipy.stats distribution."
            )
        if model.space.dimension > MAX_PARAMETERS:
            raise ValueError(
                f"posterior integrates over at most {MAX_PARAMETERS} parameters, and this model "
                f"has {model.space.dimension}. Give prior.to_numpyro() or to_pymc() to a sampler."
            )
        density = PriorDensity.of(prior, model.space)
        try:
            height, landscape = _explore(density, likelihood)
            result = (_scalar if model.space.dimension == 1 else _joint)(height, landscape)
        except TooRough:
            raise unresolved(density.space, "it has too many peaks, kinks or cliffs") from None
        _require_interpolated(prior, result)
    return result


def _explore(density: PriorDensity, likelihood: Likelihood) -> tuple[LogPosterior, Landscape]:
    """The log posterior, from the cheapest faithful stand-in for the data, and its peaks."""
    rules = likelihood.stand_ins(probes(density.space, 1)[0])
    height = LogPosterior(density, rules[-1] if rules else likelihood)
    landscape = Landscape.of(height)
    if not rules:
        return height, landscape
    if not _is_like(rules[-1], likelihood, landscape):
        height = replace(height, likelihood=likelihood)
        return height, Landscape.of(height)
    stretch = landscape.stretch()
    peaks, d = landscape.peaks(stretch, height), density.space.dimension
    scores = np.vstack([r * np.vstack([np.eye(d), -np.ones(d)]) for r in (0, 0.7, -2, 6)])[d:]
    # Far points too, since the stand-in also answers for the tails.
    u = np.vstack([*(peaks.u[:4, None] + scores @ peaks.root[:4].mT), [[-1] * d, [2] * d]])
    points = stretch.points(np.clip(u, *stretch.reach))
    exact = likelihood(points)
    for rule in rules:
        values = rule(points)
        rounding = ROUNDING * abs(exact[0])
        if np.allclose(values - values[0], exact - exact[0], FAITHFUL, FAITHFUL + rounding):
            return replace(height, likelihood=rule), landscape
    return replace(height, likelihood=likelihood), landscape


def _is_like(rule: Likelihood, likelihood: Likelihood, landscape: Landscape) -> bool:
    """Whether a stand-in has the likelihood's rough shape: over the range, and at observations."""
    space, x, top = landscape.space, likelihood.outcomes, landscape.summits[0]
    plain = Stretching.of(space)
    spread = plain.points(np.column_stack([axis.even(9) for axis in plain.axes]))
    # A line narrower than the gaps between observations is seen only on one of them.
    own = x[[len(x) // 5, -len(x) // 5], None, None]
    on_data = np.where(np.eye(space.dimension), own, top).reshape(-1, space.dimension)
    points = np.vstack([top, spread, on_data[space.contains(on_data)]])
    rough, exact = (logs[1:] - logs[0] for logs in (attempt(f, points) for f in (rule, likelihood)))
    unlike = abs(rough - exact) > 1 + LIKE * abs(exact)
    return bool(unlike[:9].mean() < 0.5 and not unlike[9:].any())


def _scalar(height: LogPosterior, landscape: Landscape) -> ScalarPosterior:
    edges = height.likelihood.model.edges(probes(landscape.space, 4))
    if edges is not None and (edges != edges[0]).any():
        landscape = landscape.narrowed(height)
    space, stretch = landscape.space, landscape.stretch()
    limit = min(MOST_POINTS, MOST_TERMS / height.likelihood.outcomes.size)
    result = None
    # A likelihood with many kinks or ripples is resolved only where it has mass.
    with suppress(ValueError, TooRough):
        curve = followed(stretch.axes[0], height, limit)
        result = ScalarPosterior.from_curve(space, curve, "Posterior")
    if result and result.proper is False:
        raise improper(space, " ".join(result.notes))
    order = _integrate(stretch, height, landscape.peaks(stretch, height))
    reached = order.integral.panels.ends[[0, -1], [0, 1]]
    if result and result.proper is None and (abs(reached) > abs(stretch.reach[:, 0])).any():
        raise unresolved(space, "its tail is too close to diverging")
    # The two integrals share no nodes. The interpolant reaches further, and may find more mass.
    if result and result.proper and result.error < WORST_ERROR:
        shortfall = order.log_total - result.log_normalizer
        if not shortfall > 1e-7 + 10 * order.integral.errors[0]:
            return result
    return _marginal(order, _checked(space, [order]))


def _joint(height: LogPosterior, landscape: Landscape) -> JointPosterior:
    if not height.prior.proper:
        require_falling(height, landscape)
    space, d = landscape.space, landscape.space.dimension
    stretches = [landscape.stretch(j) for j in range(d)]
    orders = [_integrate(each, height, landscape.peaks(each, height)) for each in stretches]
    totals = np.nan_to_num([order.log_total for order in orders], nan=-np.inf)
    best = orders[totals.argmax()]
    _checked(space, [best])
    # A section across a bent ridge has peaks that no peak of the whole predicts. An order that
    # missed them falls short, and is shown where the best order found the mass.
    for j in np.flatnonzero(totals < totals.max() - 10 * TOLERANCES[d]):
        stretch, peaks = orders[j].stretch, orders[j].peaks
        levels = scipy.stats.qmc.Halton(d, scramble=False).random(WITNESSES + 1)[1:]
        points = np.vstack([best.quantiles(levels), highest(stretch, height, peaks.u)])
        u = np.clip(stretch.coordinates(points), *stretch.reach)
        orders[j] = _integrate(stretch, height, peaks.joined(peaks.massless_at(u)))
    error = _checked(space, orders)
    return JointPosterior.from_order(best, tuple(_marginal(order, error) for order in orders))


def _marginal(order: Order, error: float) -> ScalarPosterior:
    result = ScalarPosterior.from_order(order, error)
    if not abs(result.log_normalizer) < WORST_ERROR:
        cause = f"the tails of {result.space.names[0]} cannot be followed"
        raise unresolved(order.stretch.frame.space, cause)
    return result


def _require_interpolated(prior: Any, result: Any) -> None:
    """Refuse a result that lies where an earlier posterior, as its prior, is only extrapolated."""
    parts = prior if isinstance(prior, list | tuple) else [prior]
    for part, marginal in zip(parts, getattr(result, "marginals", [result]), strict=False):
        if isinstance(part, ScalarPosterior):
            theta = marginal.ppf([WORST_ERROR, 0.5, 1 - WORST_ERROR])
            if np.ptp(part.logpdf(theta) - part.log_density(theta[:, None])) > WORST_ERROR:
                raise ValueError(
                    f"These data put {marginal.space.describe(theta[1])}, so far out in the tail "
                    "of the earlier posterior that is their prior that it has no accurate density "
                    "there. Check that the data agree, and give all of them in one call."
                )


def _integrate(stretch: Stretching, height: LogDensity, peaks: Peaks) -> Order:
    order = Order.of(stretch, height, peaks)
    if order.integral.diverges[0]:
        raise improper(stretch.frame.space, "Its integral diverges.")
    return order


def _checked(space: Space, orders: list[Order]) -> float:
    """The relative error of integrals in different orders, which share no nodes."""
    spread = np.ptp([order.log_total for order in orders])
    error = float(max(spread, *(order.integral.errors[0] for order in orders)))
    if not error < WORST_ERROR:
        raise unresolved(space, "its integral does not settle")
    return error
