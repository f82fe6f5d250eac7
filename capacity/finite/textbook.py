"""The Blahut-Arimoto iteration and nothing else, compiled by JAX."""

import math
import time
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from capacity.finite.certificate import rounding
from capacity.finite.matrix import conclude, solver_gap
from capacity.finite.rows import read_start
from capacity.finite.solver import Iterate
from capacity.finite.steps import LEAST_LOG_WEIGHT, sweep
from capacity.progress import progress
from capacity.results.solution import History, Solution
from channels.arguments import count, positive
from channels.backends import Array
from channels.forms import read_matrix
from channels.forms.form import Form
from channels.forms.resident import Resident

# The gap falls about as 1/sweeps, so this many reach about 1e-6.
MAX_SWEEPS = 1_000_000
# Compiled code cannot be interrupted, so it returns after this many sweeps or seconds.
BURST = 4096
PATIENCE = 0.2
# Entries swept in a second by a slow machine: it sizes the first burst.
SLOW_RATE = 1e8


class Burst(NamedTuple):
    """The state after `done` sweeps, and the bounds before the first of them and after each."""

    done: Array
    log_weights: Array
    redundancy: Array
    bounds: Array


@jax.jit
def _burst(form: Form, log_weights: Array, inputs: Array, limit: Array, gap: Array) -> Burst:
    """Sweep until the gap is closed, `limit` times at most. Rows from `inputs` on are padding."""
    real = jnp.arange(len(log_weights)) < inputs

    def visit(done: Array, log_weights: Array, bounds: Array) -> Burst:
        log_weights = jnp.where(real, log_weights, -jnp.inf)
        weights = jnp.exp(log_weights)
        redundancy = jnp.where(real, form.divergence(form.mix(weights)), 0)
        bounds = bounds.at[done].set(jnp.array([weights @ redundancy, redundancy.max()]))
        return Burst(done, log_weights, redundancy, bounds)

    def unfinished(state: Burst) -> Array:
        lower, upper = state.bounds[state.done]
        return (state.done < limit) & (upper - lower > gap)

    def advance(state: Burst) -> Burst:
        return visit(state.done + 1, sweep(state.log_weights, state.redundancy), state.bounds)

    return jax.lax.while_loop(unfinished, advance, visit(0, log_weights, jnp.zeros((BURST + 1, 2))))


def sweep_matrix(
    matrix: Any, *, tol: float, max_iter: int | None = None, start: Any = None
) -> Solution:
    """Iterate p ← p·exp(D) / Σ p·exp(D) from `start`, even by default, until max D − p·D ≤ tol.

    A `Form` must have `padded()`: itself as a pytree with `shape`, `mix` and `divergence`, in one
    of a few shapes, any extra rows last.
    """
    tol = positive("tol", tol)
    max_iter = MAX_SWEEPS if max_iter is None else count("max_iter", max_iter)
    reading = read_matrix(matrix)
    form: Any = reading.form
    inputs, allowance = form.shape[0], rounding(form.shape)
    weights = read_start(start, reading)
    weights = np.full(inputs, 1 / inputs) if weights is None else weights
    # Below the allowance the gap is noise, and sweeping on would only use up max_iter.
    gap = max(solver_gap(0.0, tol, allowance), allowance)

    resident = isinstance(form, Resident)
    with jax.enable_x64(True), progress(None, "Sweeping") as bar:
        padded = form.padded() if resident else jax.device_put(form.padded())
        log_weights = np.zeros(padded.shape[0])
        log_weights[:inputs] = np.log(np.maximum(weights, math.exp(LEAST_LOG_WEIGHT)))
        entries = sum(leaf.size for leaf in jax.tree.leaves(padded))
        limit, bounds = SLOW_RATE * PATIENCE / entries, [np.empty((0, 2))]
        done = 0
        while True:
            began = time.perf_counter()
            arguments = (
                padded,
                log_weights,
                inputs,
                int(min(limit + 1, BURST, max_iter - done)),
                gap,
            )
            state = form.devices.fetch(_burst, *arguments) if resident else _burst(*arguments)
            swept, log_weights, redundancy, history = jax.device_get(state)
            bounds.append(history[bool(done) : swept + 1])
            done += int(swept)
            lower, upper = history[swept].tolist()
            bar.set_postfix_str(f"gap {upper - lower:.1e}", refresh=False)
            bar.update(int(swept))
            if not upper - lower > gap or done >= max_iter:
                break
            # Processes that share a matrix must make the same calls, so cannot go by clocks.
            if jax.process_count() == 1:
                limit = swept * PATIENCE / (time.perf_counter() - began)

    weights, none = np.exp(log_weights[:inputs]), np.zeros(0)
    path = History(*np.concatenate(bounds).T)
    best = Iterate(
        weights, redundancy[:inputs], lower, upper, path, True, none, np.arange(inputs), none
    )
    return conclude(reading, best, allowance, tol, max_iter, resolved=False)
