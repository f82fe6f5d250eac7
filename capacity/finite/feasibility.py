"""Which rows the constraints leave usable, and which constraints the others already imply."""

from typing import NamedTuple

import numpy as np
import scipy

from capacity.finite.budgets import PROGRAM, Budgets
from channels.arrays import EPSILON, Bools, Floats, Ints

# A cost within this share of its budget is equal to it, up to how the two were rounded.
SAME = 4 * EPSILON
# The same for a combination of several costs.
COMBINED = 64 * EPSILON
# A combination rules a row out only by this margin: a sliver of feasibility magnifies rounding.
BEYOND = 1e-9


class Costs(NamedTuple):
    """Conditions values[k] @ p ≤ budgets[k], with equality where `equal[k]`."""

    values: Floats
    budgets: Floats
    equal: Bools

    @property
    def spending(self) -> Floats:
        return self.values - self.budgets[:, None]


class Infeasible(ValueError):
    """No prior meets the constraints."""


class Admitted(NamedTuple):
    """The usable rows, the conditions on them in multiples of `units`, and the edges found."""

    rows: Ints
    budgets: Budgets
    units: Floats
    edges: list[Floats]


def admit(costs: Costs) -> Admitted:
    """The rows that a feasible prior can use, and the conditions on those rows.

    If y·spending is nowhere negative, with y ≥ 0 on the inequalities, then rows where it is
    positive can have no weight, and the inequalities in y hold with equality. Each such edge y is
    returned too. Without edges, some feasible prior has only positive weights.
    """
    sizes, spending = (
        np.maximum(np.abs(costs.values), np.abs(costs.budgets)[:, None]),
        costs.spending,
    )
    spending[np.abs(spending) <= SAME * sizes] = 0
    rows, equal = np.arange(spending.shape[1]), np.array(costs.equal, dtype=bool)
    edges: list[Floats] = []
    while len(rows):
        implied = _implied(spending, sizes, equal)
        spending[implied], equal = 0, equal | implied
        if (edge := _edge(spending, sizes, equal)) is None:
            noise = np.where(spending == 0, 0, COMBINED * sizes)
            # A power of two changes no digit, and keeps the squares of any costs within range.
            units = np.ldexp(1.0, np.frexp(np.abs(spending).max(axis=1, keepdims=True))[1])
            return Admitted(
                rows, Budgets(spending / units, equal, noise / units), units[:, 0], edges
            )
        direction, usable = edge
        rows, spending, sizes = rows[usable], spending[:, usable], sizes[:, usable]
        equal = equal | (direction != 0)
        edges.append(direction)
    raise infeasible(costs, np.flatnonzero(np.any(edges, axis=0)))


def _implied(spending: Floats, sizes: Floats, equal: Bools) -> Bools:
    """The conditions that every row meets, or that are combinations of equalities."""
    implied = np.count_nonzero(np.where(equal[:, None], spending, spending > 0), axis=1) == 0
    units = sizes.max(axis=1, keepdims=True) + 1e-300
    left = spending / units
    open_ = ~implied
    while (candidates := np.flatnonzero(open_ & equal)).size:
        pivot = candidates[np.abs(left[candidates]).max(axis=1).argmax()]
        open_[pivot] = False
        column = np.abs(left[pivot]).argmax()
        left = left - np.outer(left[:, column] / left[pivot, column], left[pivot])
        implied |= open_ & (np.abs(left).max(axis=1) <= COMBINED)
        open_ &= ~implied
    return implied


def _edge(spending: Floats, sizes: Floats, equal: Bools) -> tuple[Floats, Bools] | None:
    for k, row in enumerate(spending):
        for sign in (1, -1) if equal[k] else (1,):
            if row.any() and (sign * row >= 0).all():
                return sign * np.eye(len(equal))[k], row == 0
    present = spending.any(axis=1)
    # Where one row is clearly within every budget, there is no edge to look for.
    within = (spending < -BEYOND * sizes) & ~equal[:, None]
    if np.count_nonzero(present) < 2 or within[present].all(axis=0).any():
        return None
    units = np.where(present, np.abs(spending).max(axis=1), np.inf)
    scaled = spending / units[:, None]
    limits = [(-1 if both else 0, 1) for both in equal]
    gains, zeros = scaled.mean(axis=1) + ~equal, np.zeros(spending.shape[1])
    program = scipy.optimize.linprog(-gains, -scaled.T, zeros, bounds=limits, options=PROGRAM)
    if not program.success:
        return None
    direction = np.where(equal, program.x, np.maximum(program.x, 0)) / units
    margin, size = direction @ spending, np.abs(direction) @ sizes
    usable = margin <= BEYOND * size
    if (margin >= -COMBINED * size).all() and (not usable.all() or direction[~equal].any()):
        return direction, usable
    return None


def infeasible(costs: Costs, guilty: Ints) -> Infeasible:
    ranges = "; ".join(
        f"constraints[{k}] asks for E g {'=' if costs.equal[k] else '≤'} {costs.budgets[k]:.15g}, "
        f"and g runs from {costs.values[k].min():.15g} to {costs.values[k].max():.15g}"
        for k in guilty
    )
    cause = "no prior meets them together" if len(guilty) > 1 else "no prior meets it"
    return Infeasible(f"The constraints are infeasible: {ranges}, so {cause}. Relax a budget.")


def price_out(costs: Costs, edges: list[Floats], excess: Floats, multipliers: Floats) -> Floats:
    """Multipliers that also hold the ruled-out rows' excess under zero, where finite ones can."""
    spending = costs.spending
    for edge in reversed(edges):
        margin, over = edge @ spending, excess - multipliers @ spending
        noise = COMBINED * (np.abs(edge) @ (np.abs(costs.values) + np.abs(costs.budgets)[:, None]))
        ruled_out, bounded = (margin > noise) & np.isfinite(over), ~costs.equal & (edge > 0)
        needs = [*(over / margin)[ruled_out], *(-multipliers / edge)[bounded]]
        multipliers = multipliers + max([0, *needs]) * edge
    return np.where(costs.equal, multipliers, np.maximum(multipliers, 0))
