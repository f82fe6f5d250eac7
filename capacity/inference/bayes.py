"""Bayes' rule, by quadrature."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy

from capacity.finite import one_blas_thread
from capacity.inference.atomic import AtomicPosterior
from capacity.inference.belief import Belief
from capacity.inference.chart import Chart, Height, attempt
from capacity.inference.joint import JointPosterior
from capacity.inference.likelihood import Likelihood
from capacity.inference.lines import Lines
from capacity.inference.nested import TOLERANCES, Nest, TooRough
from capacity.inference.peaks import Peaks
from capacity.inference.scalar import ScalarPosterior
from capacity.inference.search import Landscape, highest
from capacity.information.mutual import prior_for
from capacity.priors.coordinates import subspace
from capacity.priors.line.curve import trace
from capacity.priors.line.reader import Reader
from capacity.priors.scalar import ScalarPrior
from capacity.results.atoms import AtomicPrior
from channels.arrays import Floats
from channels.calculus.probes import probes
from channels.model import Model, require_model
from channels.space import Space

MAX_PARAMETERS = 3
# A posterior whose probabilities are less sure than this is refused.
WORST_ERROR = 1e-3
# A stand-in for the data may change the log likelihood by this, and by this share of its size.
FAITHFUL, ROUNDING = 1e-6, 1e-14
# A search that ends beyond e to this power has found no peak, only the end of the floats.
RUNAWAY = 150
# Draws that show one order of integration where another found the mass.
WITNESSES = 7
# Interpolating a posterior everywhere is given up after this many points, or terms of its sum.
MOST_POINTS, MOST_TERMS = 40_000, 2e8


class Improper(ValueError):
    """The likelihood times the prior has no finite integral."""


@dataclass(frozen=True, eq=False)
class LogPosterior:
    """The log of the prior times the likelihood."""

    prior: Height
    likelihood: Likelihood

    def __call__(self, points: Floats) -> Floats:
        logs = attempt(self.likelihood, points)
        if (possible := logs > -np.inf).any():
            logs[possible] += attempt(self.prior, points[possible])
        return logs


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
        belief = Belief.of(prior, model.space)
        height, landscape = _explore(belief, likelihood)
        if model.space.dimension == 1:
            return _scalar(height, landscape)
        if not belief.proper:
            _require_falling(height, landscape)
        return _joint(height, landscape)


def _explore(belief: Belief, likelihood: Likelihood) -> tuple[LogPosterior, Landscape]:
    """The log posterior, from the cheapest faithful stand-in for the data, and its peaks."""
    rules = likelihood.stand_ins(probes(belief.space, 1)[0])
    height = LogPosterior(belief.log_density, rules[-1] if rules else likelihood)
    landscape = Landscape.of(belief.space, height, height.likelihood)
    if not rules:
        return height, landscape
    chart = landscape.chart()
    peaks, d = landscape.peaks(chart, height), belief.space.dimension
    scores = np.vstack([r * np.vstack([np.eye(d), -np.ones(d)]) for r in (0, 0.7, -2, 6)])[d:]
    # Far points too, since the stand-in also answers for the tails.
    u = np.vstack([*(peaks.u[:4, None] + scores @ peaks.root[:4].mT), [[-1] * d, [2] * d]])
    points = chart.points(np.clip(u, *chart.reach))
    exact = likelihood(points)
    for rule in rules:
        values = rule(points)
        rounding = ROUNDING * abs(exact[0])
        if np.allclose(values - values[0], exact - exact[0], FAITHFUL, FAITHFUL + rounding):
            return replace(height, likelihood=rule), landscape
    return replace(height, likelihood=likelihood), landscape


def _scalar(height: LogPosterior, landscape: Landscape) -> ScalarPosterior:
    edges = height.likelihood.model.edges(probes(landscape.space, 4))
    if edges is not None and (edges != edges[0]).any():
        landscape = landscape.narrowed(height)
    space, chart = landscape.space, landscape.chart()
    terms = height.likelihood.outcomes.size
    nest = Nest(height, 0.0, limit=min(MOST_POINTS, MOST_TERMS / terms))
    try:
        curve = trace(Reader(chart.lines[0], nest.read), space.names[0])
        result = ScalarPosterior.from_curve(space, curve, "Posterior")
    except (ValueError, TooRough):
        # A likelihood with many kinks is resolved only where it has mass.
        result = None
    if result and result.proper is False:
        raise _improper(space, " ".join(result.notes))
    lines = _integrate(height, chart, landscape.peaks(chart, height))
    reached = lines.panels.ends[[0, -1], [0, 1]]
    if result and result.proper is None and (abs(reached) > abs(chart.reach[:, 0])).any():
        raise _unresolved(space, "its tail is too close to diverging")
    # The two integrals share no nodes. The interpolant reaches further, and may find more mass.
    if result and result.proper and result.error < WORST_ERROR:
        shortfall = lines.log_totals[0] - result.log_normalizer
        if not shortfall > 1e-7 + 10 * lines.errors[0]:
            return result
    error = _checked(space, [lines])
    return ScalarPosterior.from_lines(space, chart.lines[0], lines, "Posterior", error)


def _joint(height: Height, landscape: Landscape) -> JointPosterior:
    space, d = landscape.space, landscape.space.dimension
    charts = [landscape.chart(j) for j in range(d)]
    peaks = [landscape.peaks(chart, height) for chart in charts]
    found = [_integrate(height, *pair) for pair in zip(charts, peaks, strict=True)]
    totals = np.nan_to_num([lines.log_totals[0] for lines in found], nan=-np.inf)
    best = int(totals.argmax())
    _checked(space, [found[best]])
    # A section across a bent ridge has peaks that no peak of the whole predicts. An order that
    # missed them falls short, and is shown where the best order found the mass.
    for j in np.flatnonzero(totals < totals[best] - 10 * TOLERANCES[d]):
        levels = scipy.stats.qmc.Halton(d, scramble=False).random(WITNESSES + 1)[1:]
        nest = Nest.of(charts[best], height, peaks[best])
        u = nest.draw(peaks[best].in_one_row(), np.zeros(WITNESSES, int), levels).u
        points = np.vstack([charts[best].points(u), highest(charts[j], height, peaks[j].u)])
        peaks[j] = peaks[j].joined(np.clip(charts[j].coordinates(points), *charts[j].reach))
        found[j] = _integrate(height, charts[j], peaks[j])
    error = _checked(space, found)
    marginals = tuple(
        ScalarPosterior.from_lines(subspace(space, [j]), chart.lines[0], lines, "Posterior", error)
        for j, (chart, lines) in enumerate(zip(charts, found, strict=True))
    )
    return JointPosterior.from_integrals(height, totals[best], charts[best], peaks[best], marginals)


def _integrate(height: Height, chart: Chart, peaks: Peaks) -> Lines:
    try:
        lines = Nest.of(chart, height, peaks).lines(peaks.in_one_row())[0]
    except TooRough:
        raise _unresolved(chart.frame.space, "it has too many peaks, kinks or cliffs") from None
    if lines.diverges[0]:
        raise _improper(chart.frame.space, "Its integral diverges.")
    return lines


def _checked(space: Space, integrals: list[Lines]) -> float:
    """The relative error of integrals in different orders, which share no nodes."""
    totals = np.concatenate([lines.log_totals for lines in integrals])
    error = float(max(np.ptp(totals), *(lines.errors[0] for lines in integrals)))
    if not error < WORST_ERROR:
        raise _unresolved(space, "its integral does not settle")
    return error


def _require_falling(height: Height, landscape: Landscape) -> None:
    """Refuse a posterior that levels off along an axis, however far below its peak."""
    chart, space = landscape.chart(), landscape.space
    peaks = landscape.peaks(chart, height)
    runaway = (abs(np.arcsinh(landscape.summits[0])) > RUNAWAY) & ~np.isfinite(
        space.upper - space.lower
    )
    if runaway.any():
        raise _improper(space, f"Its mass runs off as {space.names[runaway.argmax()]} grows.")
    # Not through the peak itself: a single line may diverge where the whole does not.
    through = np.clip(peaks.u[0] + peaks.root[0] @ np.full(space.dimension, 0.37), *chart.reach)
    for j, line in enumerate(chart.lines):

        def along(theta: Floats, j: int = j) -> Floats:
            box = np.repeat(chart.frame.to_box(chart.points(through[None]))[0], len(theta), axis=0)
            box[:, j] = theta[:, 0]
            points, log_shares = chart.frame.to_space(box)
            return height(points) + log_shares.sum(axis=1)

        read = Reader(line, Nest(along, 0.0, limit=MOST_POINTS / 4).read)
        try:
            curve = trace(read, space.names[j], probes=1, tolerance=1e-6)
            section = ScalarPrior.from_curve(subspace(chart.frame.box, [j]), curve, "")
        except (ValueError, TooRough):
            continue
        if section.proper is False:
            raise _improper(space, " ".join(section.notes))


def _improper(space: Space, cause: str) -> Improper:
    return Improper(
        f"The posterior is improper on {space}. {cause} Give more data, bound the range, or use a "
        "proper prior."
    )


def _unresolved(space: Space, cause: str) -> ValueError:
    return ValueError(
        f"The posterior on {space} cannot be normalized: {cause}. It may be improper, or the data "
        "may leave a direction undetermined. Narrow the ranges, or reparameterize."
    )
