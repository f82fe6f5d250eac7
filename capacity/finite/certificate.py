"""What a solved matrix lets us claim: how far rounding can move its bounds, and if it is unique."""

import math

import numpy as np

from capacity.finite.feasibility import Costs
from capacity.finite.rounds import FAINT
from capacity.finite.solver import Iterate
from capacity.finite.steps import RIDGE
from channels.arrays import EPSILON, Floats, Ints, irregular
from channels.forms import Form
from channels.forms.form import reaching
from channels.forms.subset import take

# A weight or a slack is told from zero when it is this many times its doubt.
CLEAR = 10.0
# Redundancies are doubted by at least this much. It is far above the ridge, so that a system which
# only the ridge makes regular shows as singular.
LEAST_DOUBT = 300 * RIDGE
NEIGHBOURS = 64


def rounding(shape: tuple[int, int]) -> float:
    """How far rounding can move either bound, in nats.

    A redundancy is a cross-entropy less an entropy, both near or below log M. The error of a sum
    of n terms grows as √n, or as n where the terms are equal and round the same way: slowly in an
    inner product, which BLAS splits into many partial sums, and faster in a mixture's columns.
    """
    inputs, outcomes = shape
    inner = (12 + math.sqrt(outcomes) / 4 + outcomes / 32) * (1 + math.log(outcomes))
    return EPSILON * (inner + inputs / 8)


def budget_rounding(best: Iterate, costs: Costs | None) -> float:
    """What meeting the budgets only to rounding is worth, at the multipliers' prices."""
    if costs is None:
        return 0.0
    overspent = float(best.multipliers @ (costs.spending @ best.weights))
    sizes = float(np.abs(best.multipliers) @ np.abs(costs.spending) @ best.weights)
    return max(overspent, 0) + EPSILON * sizes


def is_resolved(form: Form, best: Iterate, costs: Costs | None) -> bool:
    """Whether the optimum is unique, and has this support.

    That holds if every other row is clearly short of the bound, and if the Newton step that would
    close the rest of the gap, and any that rounding could hide, is small beside each weight.
    """
    charged, gap = best.redundancy, max(best.upper - best.lower, 0)
    if costs is not None:
        charged = charged - best.multipliers @ costs.spending
    doubt = max(LEAST_DOUBT, rounding(form.shape))
    weights, slack = best.weights[best.allowed], best.upper - charged[best.allowed]
    short = slack > CLEAR * (gap + doubt)
    faint = short & (weights > 0) & (weights <= (gap + doubt) / FAINT)
    rows = best.allowed[(weights > 0) & ~faint]
    if not (short | (weights > 0)).all() or not _needed(form, best.allowed[faint], rows):
        return False
    if len(rows) > form.shape[1] + len(best.multipliers):
        return False
    weights, residual = best.weights[rows], charged[rows] - best.lower
    # Each row of H·diag(p) sums to one, and has at least p·exp(D) on the diagonal.
    dominance = 2 * (weights * np.exp(best.redundancy[rows])).min() - 1
    if dominance > CLEAR * (np.abs(residual).max() + doubt):
        return True

    def determined(part: slice, residual: Floats) -> bool:
        solve = take(form, rows[part]).newton(best.mixture, RIDGE / weights[part])
        moves = np.abs(solve(residual)) + doubt * np.abs(solve(irregular(len(residual))))
        return bool((CLEAR * moves < weights[part]).all())

    # Dependent rows are mostly neighbours, and a few of those cost far less to test than all.
    middle = slice(len(rows) // 2, len(rows) // 2 + NEIGHBOURS)
    if len(rows) > 2 * NEIGHBOURS and not determined(middle, np.zeros(NEIGHBOURS)):
        return False
    return determined(slice(None), residual)


def _needed(form: Form, faint: Ints, others: Ints) -> bool:
    """Whether the faint rows are surely in the support: none, or one with an outcome of its own."""
    if len(faint) != 1:
        return not len(faint)
    used = np.zeros(form.shape[0])
    used[others] = 1
    return bool(reaching(form, form.mix(used) == 0)[faint[0]])
