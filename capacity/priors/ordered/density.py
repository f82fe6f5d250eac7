"""The ordered reference prior of parameters that do not separate (Berger and Bernardo, 1992).

With a_j = ½ log det h_j, the log density is a_m + Σ_{j<m} (E[a_j | θ_1..θ_j] − log Z_{j+1}), where
Z_j normalizes group j's conditional prior, and the mean is under those of the later groups.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from capacity.priors.integrals.nested import (
    BUDGET,
    DIVERGENT,
    DOUBTFUL,
    SIZE,
    Integral,
    Nest,
    TooCostly,
)
from capacity.priors.integrals.states import DIVERGED, DOUBT, WEIGHT
from capacity.priors.line.reader import attempt
from capacity.priors.ordered.interpolant import LazyInterpolant
from channels.arrays import Floats

# The most parameters that are averaged out together.
MOST_NESTED = 3
# The log of a second size of box. Ratios that differ by more than HAS_LIMIT there have no limit.
SMALLER, HAS_LIMIT = 18.0, 1e-2
# The first parameter's term is interpolated if a value of it takes no more evaluations than this.
INTERPOLATED = 20_000
# Its panels are this wide in u, and reach this far, which is past every float.
PANEL, WIDEST = 2.0, 1500
# Points at which the integrals are tried before they are trusted.
TRIALS = 3


@dataclass(frozen=True, eq=False)
class OrderedDensity:
    """The log density, NaN where it cannot be computed. `first` interpolates the first term."""

    nest: Nest
    first: LazyInterpolant | None

    def __call__(self, points: Floats) -> Floats:
        ends = np.array([line.theta(line.reach()) for line in self.nest.box.lines]).T
        points = np.clip(points, *ends)
        total = attempt(lambda some: self.nest.terms(some)[:, -1], points)
        for start in self.nest.starts[1:]:
            values = self.first(points[:, 0]) if self.first and start == 1 else total * np.nan
            if (missing := np.isnan(values)).any():
                earlier, where = np.unique(points[missing, :start], axis=0, return_inverse=True)
                values[missing] = _term(self.nest, earlier)[where.ravel()]
            total = total + values
        return total


def ordered_density(nest: Nest) -> tuple[OrderedDensity, Integral]:
    """The prior of a nest of several groups, and its integral."""
    box, start = nest.box, nest.starts[1]
    later, (diverges, error) = ", ".join(box.names[start:]), _try_out(nest)
    first = None
    if start == 1 and nest.cost(1) <= INTERPOLATED * nest.price:
        line, axis, edges = box.lines[0], None, np.array([box.lower[0], box.upper[0]])
        if not nest.smooth[0]:
            axis, edges = line, np.unique(np.clip(np.arange(-WIDEST, WIDEST, PANEL), *line.reach()))
        first = LazyInterpolant(partial(_term, nest), axis, edges, 10 * error)
    if diverges:
        integral = Integral(False, notes=(f"Its integral over {later} diverges.",))
    elif nest.slow and not all(line.is_bounded for line in box.lines):
        note = "Its integral would take too many quadratures. On bounded ranges it is computed."
        integral = Integral(None, notes=(note,))
    else:
        integral = nest.total() or Integral(None)
    return OrderedDensity(nest, first), integral._replace(error=integral.error + error)


def _try_out(nest: Nest) -> tuple[bool, float]:
    """Whether a conditional prior diverges, and the error. Refuses where there is no limit."""
    box, start = nest.box, nest.starts[1]
    depth, later = box.dimension - start, ", ".join(box.names[start:])
    coupled = f"The information about {', '.join(box.names)} does not factorize"
    if depth > MOST_NESTED:
        raise ValueError(
            f"{coupled}, so the {depth} parameters after the first group must be integrated out, "
            f"and the limit is {MOST_NESTED}. Put more of them in the first group, marginalize "
            "some under a prior of your own, or use jeffreys_prior."
        )
    points, nest = box.probes(TRIALS if depth == 1 else TRIALS - 1), nest.budgeted()

    def read(size: float) -> tuple[Floats, Floats]:
        """The ratios of the density at the points, and the worst of their states."""
        states = [replace(nest, size=size).integrate(points[:, :j]) for j in nest.starts[1:]]
        logs = np.sum([state[:, -2] - state[:, WEIGHT] for state in states], axis=0)
        return logs[1:] - logs[0], np.max([state[:, : DOUBT + 1] for state in states], axis=(0, 1))

    try:
        if nest.slow and TRIALS * nest.cost(start) > BUDGET:
            raise TooCostly
        ratios, worst = read(SIZE)
        change = abs(read(SMALLER)[0] - ratios).max() if worst[DIVERGED] else 0.0
    except TooCostly:
        raise ValueError(
            f"{coupled}, and the integrals over {later} take more than {BUDGET // nest.price:,} "
            "evaluations of it. Bound their ranges, or narrow them."
        ) from None
    if not (worst[DOUBT] < DOUBTFUL and np.isfinite(ratios).all()):
        raise ValueError(
            f"The integrals over {later} cannot be finished: the model's Fisher information loses "
            "its digits before it has settled to a power law. Bound their ranges, or narrow them."
        )
    if not change < HAS_LIMIT:
        raise ValueError(
            f"The reference prior has no limit: as the box for {later} grows, the ratios of its "
            f"density keep changing (by {change:.2g} in the log). Bound their ranges, give other "
            "boxes, or choose other nuisance parameters with reparameterize."
        )
    error = max(nest.accuracy(depth).error, 2 * worst[DOUBT], change)
    return bool(worst[DIVERGED] > DIVERGENT), float(error)


def _term(nest: Nest, earlier: Floats) -> Floats:
    state = nest.integrate(earlier)
    return np.where(state[:, DOUBT] < DOUBTFUL, state[:, -2] - state[:, WEIGHT], np.nan)
