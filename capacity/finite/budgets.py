"""Linear constraints on the weights, and the nearest prior that meets them."""

import math

import numpy as np
import scipy

from channels.arrays import EPSILON, Bools, Floats, Ints
from channels.backends import largest, least

# A budget is met to within this share of the mean size of the terms in its sum, where that can be.
MET = 16 * EPSILON
# Near the edge of feasibility a tilt gains one nat a step, and the weights span 90.
MAX_TILTS = 120
# Steps spent on the last digits of budgets that are met as well as they were written.
FINISHING_TILTS = 3
# A Newton step that changes no log weight by more than this needs no check that it descends.
GENTLE = 1e-3
# Keeps a system regular where conditions nearly repeat each other, relative to its diagonal.
SMALL_RIDGE = 1e-14
# The least tolerances of SciPy's linear programs. Their answers are hints, checked afterwards.
PROGRAM = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}


class Budgets:
    """Conditions spending @ p ≤ 0, with equality where `equal`. `noise` is spending's rounding."""

    def __init__(self, spending: Floats, equal: Bools, noise: Floats) -> None:
        self.spending = spending
        self.equal = equal
        self.noise = noise
        self.sizes = np.abs(spending)
        self.floor = np.where(equal, -np.inf, 0)
        self.unequal = (~equal).nonzero()[0]
        spare = np.arange(len(equal))[:, None] == self.unequal
        # The same as equalities, on the weights and then on what each inequality has spare.
        self.conditions = np.concatenate([spending, spare], axis=1)
        self._margins = margins = MET * self.sizes
        # A prior meets the budgets if its mean of no row here is above zero.
        self._overspending = np.concatenate([spending - margins, -(spending + margins)[equal]])

    def take(self, rows: Ints) -> "Budgets":
        return Budgets(self.spending.take(rows, 1), self.equal, self.noise.take(rows, 1))

    def met(self, weights: Floats) -> bool:
        return largest(self._overspending.dot(weights)) <= 0

    def balance(self, products: Floats, slacks: Floats) -> Floats:
        """The rise t in the multipliers at which products / (slacks + t·conditions) is feasible.

        It maximizes Σ products·log(slacks + t·conditions), so an interior point stays as central.
        """
        conditions, rise = self.conditions, np.zeros(len(self.equal))
        for _ in range(MAX_TILTS):
            shares = conditions / (slacks + rise.dot(conditions))
            step = solve_small((shares * products).dot(shares.T), shares.dot(products))
            change = step.dot(shares)
            rise = rise + step / max(-2 * least(change), 1)
            if not largest(np.abs(change)) > GENTLE:
                break
        return rise

    def project(self, log_weights: Floats, tilt: Floats) -> tuple[Floats, Floats] | None:
        """The feasible prior nearest in divergence, p·exp(−t·spending), as its logarithm and t.

        t minimizes the logarithm of the normalizer, from the given start. None if there is none.
        """
        spending, tilt = self.spending, np.maximum(tilt, self.floor)
        logs, finishing = log_weights - tilt.dot(spending), 0
        for _ in range(MAX_TILTS):
            logs -= largest(logs)
            weights = np.exp(logs)
            total = weights.sum()
            weights /= total
            spent, blocked = spending.dot(weights), tilt <= self.floor
            error = np.maximum(spent, -spent * ~blocked)
            finishing = finishing + 1 if largest(error - self.noise.dot(weights)) <= 0 else 0
            if finishing > FINISHING_TILTS or largest(error - self._margins.dot(weights)) <= 0:
                return logs - np.log(total), tilt
            step = self._direction(weights, spent, blocked)
            room = np.where(step < 0, (self.floor - tilt) / step, np.inf)
            length, change = min(least(room), 1), step.dot(spending)
            if not math.isfinite(most := largest(np.abs(change))):
                break
            while length * most > GENTLE:
                if weights.dot(np.expm1(-length * change)) <= -length * step.dot(spent) / 4:
                    break
                length /= 2
            logs -= length * change
            tilt = (tilt + length * step) * (room > length)
        return None

    def best_multipliers(self, redundancy: Floats) -> Floats | None:
        """The multipliers that make max_i (D_i − λ·spending_i) least."""
        units = self.sizes.max(axis=1) + 1e-300
        terms = np.column_stack([(self.spending / units[:, None]).T, np.ones(len(redundancy))])
        limits = [(None if both else 0, None) for both in [*self.equal, True]]
        goal = np.eye(len(limits))[-1]
        program = scipy.optimize.linprog(goal, -terms, -redundancy, bounds=limits, options=PROGRAM)
        if not program.success:
            return None
        return np.where(self.equal | (program.x[:-1] > 0), program.x[:-1] / units, 0)

    def _direction(self, weights: Floats, spent: Floats, blocked: Bools) -> Floats:
        """Newton's step in the tilts, less those at their floor that it would push below it."""
        centred = self.spending - spent[:, None]
        covariance = (centred * weights).dot(centred.T) + SMALL_RIDGE * spent * spent[:, None]
        if not np.count_nonzero(blocked):
            return solve_small(covariance, spent)
        free = ~blocked | (spent > 0)
        while True:
            step = solve_small(covariance * (free & free[:, None]), spent)
            if not np.count_nonzero(wrong := blocked & (step < 0)):
                return step
            free &= ~wrong


def solve_small(system: Floats, rhs: Floats) -> Floats:
    """A solution of a tiny positive semidefinite system, zero where the diagonal is."""
    if len(rhs) == 1:
        return rhs / system[0, 0] if system[0, 0] > 0 else 0 * rhs
    diagonal = system.diagonal()
    scale = np.where(diagonal > 0, 1 / np.sqrt(diagonal), 0)
    scaled = system * scale * scale[:, None] + SMALL_RIDGE * np.eye(len(rhs))
    return scale * scipy.linalg.lapack.dgesv(scaled, scale * rhs)[2]
