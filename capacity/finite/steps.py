"""The Blahut-Arimoto sweep and the Newton step, for NumPy arrays and JAX arrays alike.

The optimum solves D_i + z_i = C with p_i z_i = 0 and p, z ≥ 0: the fixed point of the sweep.
"""

from typing import NamedTuple

from channels.backends import Array, comparisons, largest, least, namespace
from channels.forms.form import Form, Solver, System

# A weight never falls below e to this power. It adds nothing to a bound there, yet it keeps every
# outcome reached, so that its row can return.
LEAST_LOG_WEIGHT = -90.0
# A lengthened sweep multiplies no weight by more than e to this power.
BOLDEST = 2.0
# Added to the slack in the Newton system, whose scaled eigenvalues lie in [0, 1]. It is about the
# rounding error of a Cholesky factor, and keeps nearly equal rows from making that fail.
RIDGE = 1e-14
# The first interior point puts its level this many gaps above the largest redundancy, and gives
# each row at least this share of the mean of p·z.
HEADROOM = 0.2
CENTRALITY = 0.015
# A step cuts p·z by at most this factor.
DEEPEST_CUT = 1e-4
CAUTIOUS_CUT = 1 / 3
# A step stops this share short of making any weight or slack zero; less, when it cuts deep.
MARGIN = 0.04
CAUTIOUS_MARGIN = 0.1
# The second-order term is overdone by this factor, as the terms after it mostly have its sign.
MOST_TRUST = 1.25


def sweep(log_weights: Array, redundancy: Array) -> Array:
    """One Blahut-Arimoto step, p ← p·exp(D) / Σ p·exp(D), on the logarithms of the weights."""
    xp = namespace(log_weights)
    raised = log_weights + redundancy
    raised = raised - largest(raised)
    return xp.maximum(raised - xp.log(xp.exp(raised).sum()), LEAST_LOG_WEIGHT)


def stride(moved: Array, log_moved: Array, fallen: Array, gap: Array) -> Array:
    """How many sweeps the next one may stand for, from the last one's Δp, Δlog p and −ΔD.

    It is the divergence between the last two priors over that between their mixtures, which is
    Barzilai and Borwein's step length in the geometry of the sweep.
    """
    xp = namespace(moved)
    return xp.fmax(xp.fmin(moved.dot(log_moved) / moved.dot(fallen), BOLDEST / (gap + RIDGE)), 1)


class Point(NamedTuple):
    """An interior point: positive weights and slacks, and the level that estimates C."""

    weights: Array
    mixture: Array
    redundancy: Array
    slack: Array
    level: Array


def evaluate(form: Form, weights: Array, slack: Array, level: Array) -> Point:
    """The point at unnormalized weights, whose total moves into the level."""
    total = weights.sum()
    weights = weights / total
    mixture = form.mix(weights)
    level = level + namespace(weights).log(total)
    return Point(weights, mixture, form.divergence(mixture), slack, level)


def enter(weights: Array, redundancy: Array) -> tuple[Array, Array, Array]:
    """Weights, slack and level of an interior point near a prior."""
    xp = namespace(weights)
    upper = largest(redundancy)
    gap = xp.maximum(upper - weights @ redundancy, RIDGE)
    level = upper + HEADROOM * gap
    slack = level - redundancy
    weights = xp.maximum(weights, CENTRALITY * gap / len(weights) / slack)
    return weights / weights.sum(), slack, level


def advance(
    weights: Array, slack: Array, excess: Array, solve: Solver, cautious: bool = False
) -> tuple[Array, Array, Array]:
    """Mehrotra's predictor-corrector step on excess + z = 0 and p·z = μ, with μ falling.

    Returns the new weights and slack, and the share of its step that the slack took. A cautious
    step stays near the central path and leaves out the second-order term, which can cause cycles.
    """
    products, duality = weights * slack, weights.dot(slack)
    larger, smaller = comparisons(duality)

    growth = solve(excess) / weights
    decay = 1 + growth
    primal, dual = 1 / larger(-least(growth), 1), 1 / larger(largest(decay), 1)
    # By the step's own equations Σ p·z·growth = Σ p·z·decay − Σ p·z.
    crossed, decayed = growth * decay, products.dot(decay) / duality
    left = 1 - primal + (primal - dual) * decayed - primal * dual * products.dot(crossed) / duality
    cut = larger(left, 0) ** 2.5 / 2 + DEEPEST_CUT
    # The second-order term is trusted only as far as the prediction could go.
    trust = smaller(3 * smaller(primal, dual), MOST_TRUST)
    if cautious:
        cut, trust = larger(cut, CAUTIOUS_CUT), 0

    pull = (cut * duality / len(weights)) / products + trust * crossed
    step = solve(excess + pull * slack)
    growth = step / weights
    slack_growth = pull - growth - 1
    reach = 1 - (CAUTIOUS_MARGIN if cautious else smaller(cut, MARGIN))
    primal = reach / larger(-least(growth), reach)
    dual = reach / larger(-least(slack_growth), reach)
    return weights + primal * step, slack * (1 + dual * slack_growth), dual


def newton_step(
    form: Form, system: System, point: Point, ridge: float = RIDGE, cautious: bool = False
) -> Point:
    """One step of Newton's method, on the weights without their normalization."""
    weights, _, redundancy, slack, level = point
    solve = system((slack + ridge) / weights)
    weights, slack, _ = advance(weights, slack, redundancy - level, solve, cautious)
    return evaluate(form, weights, slack, level)
