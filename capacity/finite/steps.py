"""The Blahut-Arimoto sweep and the Newton step, for NumPy arrays and JAX arrays alike."""

from typing import Any, NamedTuple

from channels.forms.form import Array, Form, namespace

# Added to the slack in the Newton system, whose scaled eigenvalues lie in [0, 1]: it is about the
# rounding error of a Cholesky factor, and keeps nearly equal rows from making that fail.
RIDGE = 1e-14


def sweep(log_weights: Array, redundancy: Array) -> Array:
    """One Blahut-Arimoto step, p ← p·exp(D) / Σ p·exp(D), on the logarithms of the weights."""
    xp = namespace(log_weights)
    raised = log_weights + redundancy
    raised = raised - raised.max()
    return raised - xp.log(xp.exp(raised).sum())


class Point(NamedTuple):
    """An interior point: at the optimum, D + slack = level = C and weights·slack = 0."""

    weights: Array
    mixture: Array
    redundancy: Array
    slack: Array
    level: Array


def enter(form: Form, weights: Array, redundancy: Array) -> Point:
    """An interior point near these positive weights."""
    xp = namespace(weights)
    upper = redundancy.max()
    gap = xp.maximum(upper - weights @ redundancy, RIDGE)
    level = upper + 0.1 * gap
    slack = level - redundancy
    weights = xp.maximum(weights, 0.1 * gap / len(weights) / slack)
    weights = weights / weights.sum()
    mixture = form.mix(weights)
    return Point(weights, mixture, form.divergence(mixture), slack, level)


def newton_step(form: Form, point: Point, ridge: Any = RIDGE) -> Point:
    """One predictor-corrector step towards the optimality conditions."""
    weights, mixture, redundancy, slack, level = point
    xp = namespace(weights)
    solve = form.newton(mixture, (slack + ridge) / weights)
    excess = redundancy - level
    duality = weights @ slack

    growth = solve(excess) / weights
    slack_growth = -1 - growth
    reach = 1 / xp.maximum(1, -xp.minimum(growth.min(), slack_growth.min()))
    products = weights * slack
    predicted = products @ ((1 + reach * growth) * (1 + reach * slack_growth))
    residual = weights @ xp.abs(excess + slack)
    target = xp.maximum(duality * (predicted / duality) ** 2, 0.01 * xp.minimum(residual, duality))

    pull = target / len(weights) / products - reach * growth * slack_growth
    growth = solve(excess + pull * slack) / weights
    slack_growth = pull - 1 - growth
    weights = weights * (1 + growth * 0.99 / xp.maximum(0.99, -growth.min()))
    slack = slack * (1 + slack_growth * 0.99 / xp.maximum(0.99, -slack_growth.min()))

    total = weights.sum()
    weights = weights / total
    mixture = form.mix(weights)
    return Point(weights, mixture, form.divergence(mixture), slack, level + xp.log(total))
