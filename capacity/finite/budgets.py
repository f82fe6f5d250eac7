"""Linear constraints on the weights: the rows they allow, and the nearest feasible prior."""

from typing import NamedTuple

import numpy as np
import scipy

from channels.arrays import EPSILON, Bools, Floats, Ints

# A cost within this share of its budget is equal to it, up to how the two were rounded.
SAME = 4 * EPSILON
# A budget counts as met to within this share of the mean size of the terms in its sum.
MET = 16 * EPSILON
# Near the edge of feasibility a tilt gains one nat a step, and the weights span 90.
MAX_TILTS = 200
# The linear program's tolerance. Its answer is only a hint, checked afterwards to SAME.
PROGRAM = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}


class Costs(NamedTuple):
    """Conditions values[k] @ p ≤ budgets[k], with equality where `equal[k]`."""

    values: Floats
    budgets: Floats
    equal: Bools


class Infeasible(ValueError):
    """No prior meets the constraints."""


class Budgets(NamedTuple):
    """The same conditions as spending @ p ≤ 0, where spending = values − budgets."""

    spending: Floats
    equal: Bools

    def take(self, rows: Ints) -> "Budgets":
        return Budgets(self.spending[:, rows], self.equal)

    def project(self, log_weights: Floats, tilt: Floats) -> tuple[Floats, Floats] | None:
        """The feasible prior nearest in divergence, p·exp(−t·spending), as its logarithm and t.

        t minimizes the logarithm of the normalizer, from the given start. None if there is no end.
        """
        floor = np.where(self.equal, -np.inf, 0)
        tilt = np.maximum(tilt, floor)
        logs = log_weights - tilt @ self.spending
        for _ in range(MAX_TILTS):
            logs = logs - logs.max()
            logs -= np.log(np.exp(logs).sum())
            weights = np.exp(logs)
            spent = self.spending @ weights
            binding = (tilt > floor) | (spent > 0)
            if (np.abs(spent) <= MET * (np.abs(self.spending) @ weights))[binding].all():
                return logs, tilt
            step = self._direction(weights, spent, binding, tilt <= floor)
            step *= np.min((tilt - floor) / -step, where=step < 0, initial=1)
            # Newton's step is sure to descend only where it changes the weights moderately.
            change = step @ self.spending
            while not (weights @ np.expm1(-change) <= -(step @ spent) / 4):
                if not np.abs(change).max() > 1e-3:
                    break
                step, change = step / 2, change / 2
            logs, tilt = logs - change, np.maximum(tilt + step, floor)
            if not np.isfinite(tilt).all():
                break
        return None

    def _direction(self, weights: Floats, spent: Floats, free: Bools, blocked: Bools) -> Floats:
        """Newton's step in the free tilts, less those that it would push below their floor."""
        centred = self.spending - spent[:, None]
        covariance = (centred * weights) @ centred.T + np.diag(1e-12 * spent**2)
        while True:
            step = np.zeros_like(spent)
            step[free] = solve_small(covariance[free][:, free], spent[free])
            if not (wrong := blocked & (step < 0)).any():
                return step
            free = free & ~wrong


def solve_small(system: Floats, rhs: Floats) -> Floats:
    """A solution of a tiny positive semidefinite system, whatever the units of its rows."""
    scale = 1 / np.sqrt(np.abs(system.diagonal()) + 1e-300)
    scaled = system * scale * scale[:, None] + 1e-13 * np.eye(len(rhs))
    return scale * scipy.linalg.lapack.dgesv(scaled, scale * rhs)[2]


def admit(costs: Costs) -> tuple[Ints, Budgets, list[Floats]]:
    """The rows that a feasible prior can use, and the conditions on those rows.

    If y·spending is nowhere negative, with y ≥ 0 on the inequalities, then rows where it is
    positive can have no weight. Each such y that ruled rows out is returned too.
    """
    sizes = np.maximum(np.abs(costs.values), np.abs(costs.budgets)[:, None])
    spending = costs.values - costs.budgets[:, None]
    spending[np.abs(spending) <= SAME * sizes] = 0
    rows, equal, edges = np.arange(spending.shape[1]), np.array(costs.equal, dtype=bool), []
    while (edge := _edge(spending[:, rows], sizes[:, rows], equal)) is not None:
        direction, beyond = edge
        rows, equal = rows[~beyond], equal | (direction != 0)
        edges.append(direction)
        if not len(rows):
            raise Infeasible(_complaint(costs, edges))
    spending = spending[:, rows]
    return rows, Budgets(spending, equal | ~spending.any(axis=1)), edges


def _edge(spending: Floats, sizes: Floats, equal: Bools) -> tuple[Floats, Bools] | None:
    directions = [*np.eye(len(equal)), *-np.eye(len(equal))[equal]]
    if len(equal) > 1:
        units = np.abs(spending).max(axis=1) + 1e-300
        scaled = spending / units[:, None]
        limits = [(-1 if both else 0, 1) for both in equal]
        zeros = np.zeros(spending.shape[1])
        program = scipy.optimize.linprog(
            -scaled.mean(axis=1), -scaled.T, zeros, bounds=limits, options=PROGRAM
        )
        directions += [program.x / units] if program.success else []
    for direction in directions:
        margin, noise = direction @ spending, 4 * SAME * (np.abs(direction) @ sizes)
        if np.count_nonzero(direction) == 1:
            noise = 0
        if (margin >= -noise).all() and (margin > noise).any():
            return direction, margin > noise
    return None


def _complaint(costs: Costs, edges: list[Floats]) -> str:
    guilty = np.flatnonzero(np.any(edges, axis=0))
    ranges = "; ".join(
        f"constraints[{k}] asks for E g {'=' if costs.equal[k] else '≤'} {costs.budgets[k]:.15g}, "
        f"and g runs from {costs.values[k].min():.15g} to {costs.values[k].max():.15g}"
        for k in guilty
    )
    together = " together" * (len(guilty) > 1)
    return (
        f"The constraints are infeasible: no prior meets them{together}. {ranges}. Relax a budget."
    )
