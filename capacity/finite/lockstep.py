"""A whole solve as one traceable function, so that `vmap` can run many small channels in step."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp

from capacity.finite import steps
from capacity.finite.certificate import rounding
from capacity.finite.matrix import solver_gap
from capacity.finite.steps import Point
from channels.backends import Array
from channels.forms import Dense
from channels.forms.checks import are_laws
from channels.forms.reading import settle, summarize

SWEEPS = 16
# Nearly every channel takes under half as many. The rest are left to the solver for one matrix.
MAX_STEPS = 24
# Steps taken after the gap has closed, to make the weights off the support too small to matter.
POLISH = 2


class Outcome(NamedTuple):
    """A prior and its bounds, not yet widened for rounding, with what the checks found."""

    weights: Array
    lower: Array
    upper: Array
    valid: Array
    furthest_sum: Array


def solve_one(matrix: Array, tol: Array | None) -> Outcome:
    sums, least = summarize(matrix)
    form = Dense(settle(matrix))

    def bounds(weights: Array, redundancy: Array) -> tuple[Array, Array, Array]:
        """The two bounds, and how far their gap is above the tolerance."""
        lower, upper = jnp.where(weights > 0, weights * redundancy, 0).sum(), redundancy.max()
        return lower, upper, upper - lower - solver_gap(lower, tol, rounding(form.shape))

    def unfinished(state: tuple) -> Array:
        taken, polished, _, _, (*_, excess) = state
        return (taken < MAX_STEPS) & (polished <= POLISH) & (excess > 0)

    def advance(state: tuple) -> tuple:
        taken, polished, point, best, _ = state
        point = steps.newton_step(form, partial(form.newton, point.mixture), point)
        interior = point.weights, *bounds(point.weights, point.redundancy)
        weights = _without_idle_rows(form, point)
        clean = weights, *bounds(weights, form.divergence(form.mix(weights)))
        best = _choose(clean[-1] <= 0, clean, _choose(interior[-1] < best[-1], interior, best))
        return taken + 1, polished + (best[-1] <= 0), point, best, clean

    weights, redundancy = _sweeps(form)
    point = steps.evaluate(form, *steps.enter(weights, redundancy))
    best = weights, *bounds(weights, redundancy)
    best = jax.lax.while_loop(unfinished, advance, (0, 0, point, best, (*best[:3], 1.0)))[3]
    return Outcome(*best[:3], are_laws(sums, least).all(), sums[jnp.abs(sums - 1).argmax()])


def _choose(condition: Array, chosen: tuple, other: tuple) -> tuple:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), chosen, other)


def _sweeps(form: Dense) -> tuple[Array, Array]:
    """The weights and redundancies with the least gap among some lengthened sweeps."""

    def visit(logs: Array) -> tuple[Array, Array, Array]:
        weights = jnp.exp(logs)
        redundancy = form.divergence(form.mix(weights))
        return weights, redundancy, redundancy.max() - weights @ redundancy

    def advance(_: int, state: tuple) -> tuple:
        logs, length, last, best = state
        swept = steps.sweep(logs, length * last[1])
        new = visit(swept)
        length = steps.stride(new[0] - last[0], swept - logs, last[1] - new[1], new[2])
        return swept, length, new, _choose(new[2] < best[2], new, best)

    logs = jnp.full(form.shape[0], -jnp.log(form.shape[0]))
    first = visit(logs)
    return jax.lax.fori_loop(0, SWEEPS, advance, (logs, 1.0, first, first))[3][:2]


def _without_idle_rows(form: Dense, point: Point) -> Array:
    """Zero weight for rows with more slack than weight, unless no others reach their outcomes."""
    busy = point.weights * jnp.minimum(point.level, 1) >= point.slack
    alone = form.expect(jnp.where(form.mix(busy * 1.0) == 0, 1.0, 0.0)) > 0
    weights = jnp.where(busy | alone, point.weights, 0)
    return weights / weights.sum()
