"""Many small channels at once."""

import math
import threading
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from capacity.finite.certificate import rounding
from capacity.finite.lockstep import Outcome, solve_one
from capacity.finite.matrix import solve_matrix, solver_gap
from capacity.finite.threads import one_blas_thread
from capacity.progress import progress
from capacity.results.batch import Batch
from capacity.results.solution import NotConverged
from channels.arguments import check_concrete, check_type, positive, real_array
from channels.backends import bucket, namespace
from channels.forms import read_matrix
from channels.forms.checks import check_size
from channels.forms.reading import renormalized

# Fewer channels than this are solved one by one in less time than a compilation takes.
LEAST_COMPILED = 64
# Past this many entries in a channel, a working set for each beats whole steps for all.
MOST_ENTRIES = 64 * 64
MOST_ACCELERATED_ENTRIES = 1024 * 1024
# Entries in a group of channels that step together: what fits a processor's cache, and what fills
# an accelerator.
GROUP_ENTRIES = 1 << 14
ACCELERATED_GROUP_ENTRIES = 1 << 25
# A group steps until its slowest channel is done, so on a processor it should not hold too many.
MOST_GROUP = 128
# Groups in one compiled call on a processor, to spread the cost of the call.
GROUPS = 8

# XLA's batched LAPACK waits on the thread pool that runs it, so two calls at once can deadlock.
_one_at_a_time = threading.Lock()


@partial(jax.jit, static_argnums=2)
def _solve_chunk(matrices: jax.Array, tol: float | None, group: int) -> Outcome:
    return jax.lax.map(partial(solve_one, tol=tol), matrices, batch_size=group)


def solve_batch(matrices: Any, *, tol: float | None = None) -> Batch:
    """Maximize I(p) = Σ_ij p_i W_ij log(W_ij / (pW)_j) for each W in a stack of shape (B, N, M).

    Returns `.capacity` (B,), `.gap` (B,) and `.weights` (B, N). The rules for a matrix, the default
    `tol` and the bounds, in nats, are those of `solve`. A channel that stops short raises
    `NotConverged`, whose `.solution` holds the whole batch.

    >>> solve_batch([[[1, 0], [0, 1]], [[1, 0], [0.5, 0.5]]]).bits.round(4).tolist()
    [1.0, 0.3219]
    """
    tol = None if tol is None else positive("tol", tol)
    stack = _read_stack(matrices)
    size, inputs, outcomes = stack.shape
    allowance = rounding((inputs, outcomes))
    accelerated = jax.default_backend() != "cpu"
    most = MOST_ACCELERATED_ENTRIES if accelerated else MOST_ENTRIES
    with one_blas_thread:
        if size >= LEAST_COMPILED and inputs * outcomes <= most:
            weights, lower, upper, valid, sums = _compiled(stack, tol, accelerated)
            left = np.flatnonzero(~(upper - lower <= solver_gap(lower, tol, allowance)))
            left = left if valid.all() else np.flatnonzero(~valid)
            lower, upper = np.maximum(lower - allowance, 0), np.maximum(upper, 0) + allowance
        else:
            weights, lower, upper = np.empty((size, inputs)), np.empty(size), np.empty(size)
            left, sums = np.arange(size), np.ones(size)

        short = []
        for index in progress(left.tolist(), "Solving channels"):
            matrix = np.asarray(stack[index])
            try:
                solution = solve_matrix(read_matrix(matrix, f"matrices[{index}]").form, tol=tol)
            except NotConverged as error:
                solution = error.solution
                short.append((index, error))
            weights[index], lower[index] = solution.prior.weights, solution.lower
            upper[index] = solution.upper
            sums[index] = max(matrix.sum(axis=1, dtype=np.float64), key=lambda s: abs(s - 1))

    index = int(np.abs(sums - 1).argmax())
    notes = renormalized(f"one in matrices[{index}]", sums[index], stack.dtype)
    batch = Batch(lower, upper - lower, weights, notes)
    if short:
        first = f"The first is matrices[{short[0][0]}]. {short[0][1]}"
        raise NotConverged(f"{len(short)} of {size} channels stopped short. {first}", batch)
    return batch


def _read_stack(matrices: Any) -> Any:
    check_concrete("matrices", matrices)
    if isinstance(matrices, list | tuple):
        matrices = [each.toarray() if hasattr(each, "toarray") else each for each in matrices]
    stack = matrices if isinstance(matrices, jax.Array) else real_array("matrices", matrices)
    check_type("matrices", stack.dtype)
    check_size("matrices", stack.shape or (1,), math.prod(stack.shape))
    if stack.ndim != 3:
        raise ValueError(
            f"matrices has shape {stack.shape}, but needs three axes: channel, input and outcome. "
            "For one matrix, use solve."
        )
    return stack


def _compiled(stack: Any, tol: float | None, accelerated: bool) -> Outcome:
    """All channels, in chunks of one shape. The last is filled up with copies."""
    size, entries = len(stack), math.prod(stack.shape[1:])
    if accelerated:
        chunk = group = min(ACCELERATED_GROUP_ENTRIES // entries, bucket(size))
    else:
        group, stack = min(GROUP_ENTRIES // entries, MOST_GROUP), np.asarray(stack)
        chunk = GROUPS * group

    parts = []
    with jax.enable_x64(True):
        for first in progress(range(0, size, chunk), "Solving channels"):
            part = stack[first : first + chunk].astype(np.float64, copy=False)
            if len(part) < chunk:
                # Padding is a copy, which an accelerator makes far sooner than the host.
                part = jnp.asarray(part) if accelerated else part
                part = namespace(part).pad(part, ((0, chunk - len(part)), (0, 0), (0, 0)), "edge")
            with _one_at_a_time:
                parts.append(jax.device_get(_solve_chunk(part, tol, group)))
    return Outcome(*(np.concatenate(field)[:size] for field in zip(*parts, strict=True)))
