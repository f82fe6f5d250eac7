"""The ordered reference prior of parameters that do not separate (Berger and Bernardo, 1992).

With a_j = ½ log det h_j, the log density is a_m + Σ_{j<m} (E[a_j | θ_1..θ_j] − log Z_{j+1}), where
Z_j normalizes group j's conditional prior, and the mean is under those of the later groups.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from capacity.priors.integrals.nested import BUDGET, Bounds, Nest, TooCostly
from capacity.priors.joint.coupled import DIVERGENT, Block, Integral, integrate
from capacity.priors.joint.independence import Terms
from capacity.priors.line.panels import doubling
from capacity.priors.ordered.interpolant import LazyInterpolant
from channels.arrays import Floats
from channels.calculus.probes import probes
from channels.space import Space

# The most parameters that are averaged out together.
MOST_NESTED = 3
# A density whose ratios move by more than this between two sizes of box has no limit.
HAS_LIMIT = 1e-2
# The first parameter's term is tabulated if a value of it takes no more evaluations than this.
TABULATED = 5_000
# The largest last terms that the table's panels may have.
ROUGHEST = 1e-4
# The least that a box's search costs, in integrals: three points at each of two sizes.
FEWEST_INTEGRALS = 6


@dataclass(frozen=True, eq=False)
class OrderedDensity:
    """The log density, with the first group's term from `table` where there is one."""

    nest: Nest
    table: LazyInterpolant | None

    def __call__(self, points: Floats) -> Floats:
        reach = np.array([line.theta(line.reach()) for line in self.nest.lines]).T
        points = np.clip(points, *reach)
        total = self.nest.terms(points)[:, -1]
        for start in self.nest.starts[1:]:
            values = self.table(points[:, 0]) if self.table and start == 1 else total * np.nan
            if (missing := np.isnan(values)).any():
                earlier, where = np.unique(points[missing, :start], axis=0, return_inverse=True)
                values[missing] = _term(self.nest, earlier)[where.ravel()]
            total = total + values
        return total


def ordered_block(
    box: Space, terms: Terms, starts: list[int], bounds: dict[int, Bounds], price: int
) -> Block:
    """The prior of a box whose groups begin at the positions in `starts`."""
    depth, later = box.dimension - starts[1], ", ".join(box.names[starts[1] :])
    if depth > MOST_NESTED:
        raise ValueError(
            f"The information about {', '.join(box.names)} does not factorize, so the {depth} "
            f"parameters after the first group must be integrated out, and the limit is "
            f"{MOST_NESTED}. Put more of them in the first group, marginalize some under a prior "
            "of your own, or use jeffreys_prior."
        )
    points = probes(box, 4 if depth == 1 else 3)

    def read(nest: Nest) -> Floats:
        states = [nest.integrate(points[:, :start]) for start in starts[1:]]
        values = np.sum([state[:, -2] - state[:, -1] for state in states], axis=0)
        return np.append(states[0][:, 0].max() > DIVERGENT, values[1:] - values[0])

    nest = Nest.of(box, terms, starts, bounds, price)
    try:
        if nest.slow and FEWEST_INTEGRALS * nest.cost(starts[1]) > BUDGET:
            raise TooCostly
        nest, values, error = nest.settle(read, depth)
    except TooCostly:
        raise ValueError(
            f"The information about {', '.join(box.names)} does not factorize, and the integrals "
            f"over {later} take more than {BUDGET // price:,} evaluations of it. "
            "Bound their ranges, or narrow them."
        ) from None
    if np.isnan(values).any():
        raise ValueError(
            f"The integrals over {later} cannot be finished: the model's Fisher information loses "
            "its digits before it has settled to a power law. Bound their ranges."
        )
    if not error < HAS_LIMIT:
        raise ValueError(
            f"The reference prior has no limit: as the box for {later} grows, the ratios of its "
            f"density keep changing (by {error:.2g} in the log). Bound their ranges, give other "
            "boxes, or choose other nuisance parameters with reparameterize."
        )
    table = None
    if starts[1] == 1 and nest.cost(1) <= TABULATED * price:
        line, term, tolerance = (
            nest.lines[0],
            partial(_term, nest),
            min(10 * nest.accuracy(depth), ROUGHEST),
        )
        if nest.smooth[0]:
            table = LazyInterpolant(term, None, np.array([line.lower, line.upper]), tolerance)
        else:
            # Half the box, so that the later parameters' mass stays inside theirs.
            table = LazyInterpolant(term, line, doubling(*line.limits(nest.size / 2)), tolerance)
    if values[0]:
        integral = Integral(False, notes=(f"Its integral over {later} diverges.",))
    elif nest.slow and not all(line.is_bounded for line in nest.lines):
        note = "Its integral would take too many quadratures. On bounded ranges it is computed."
        integral = Integral(None, notes=(note,))
    else:
        integral = integrate(box, nest) or Integral(None)
    return Block(box, OrderedDensity(nest, table), integral._replace(error=integral.error + error))


def _term(nest: Nest, earlier: Floats) -> Floats:
    state = nest.integrate(earlier)
    return state[:, -2] - state[:, -1]
