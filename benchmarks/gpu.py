"""Large dense channels and large batches on a GPU.

`python -m benchmarks.gpu 16` runs it 16 times smaller, on any device.
"""

import sys
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp

import capacity
from benchmarks.timing import once, table, warm

# Sweeps are timed as the difference between a long run and a short one.
SHORT, LONG = 10, 210


def dirichlet(*shape: int) -> jax.Array:
    rows = jax.random.exponential(jax.random.key(0), shape, jnp.float64)
    return rows / rows.sum(axis=-1, keepdims=True)


def gaussian(size: int) -> jax.Array:
    rows = jnp.exp(-((jnp.linspace(-36, 36, size) - jnp.linspace(-30, 30, size)[:, None]) ** 2) / 2)
    return rows / rows.sum(axis=-1, keepdims=True)


def _timed(name: str, solve: Any, matrix: Any) -> tuple[Any, ...]:
    first = once(lambda: solve(matrix))[0]
    seconds, result = warm(lambda: solve(matrix))
    return name, first, seconds, float(jnp.max(jnp.asarray(result.gap)))


def _solves(shrink: int) -> Iterator[tuple[Any, ...]]:
    size, count = 32768 // shrink, 100_000 // shrink
    yield _timed(f"Dirichlet rows, {size}×{size}", capacity.solve, dirichlet(size, size))
    size //= 2
    yield _timed(f"Gaussian, amplitude 30, {size}×{size}", capacity.solve, gaussian(size))
    stack = dirichlet(count, 16, 16)
    yield _timed(f"{count:,} channels of 16×16", capacity.solve_batch, stack)
    yield _timed("the same, from a NumPy array", capacity.solve_batch, jax.device_get(stack))


def _sweeps(shrink: int) -> Iterator[tuple[Any, ...]]:
    size = 32768 // shrink
    matrix = dirichlet(size, size)

    def sweep(count: int) -> None:
        try:
            capacity.blahut_arimoto(matrix, tol=1e-9, max_iter=count)
        except capacity.NotConverged:
            return
        raise AssertionError("The sweeps ended early, so they cannot be timed.")

    short, long = (warm(lambda count=count: sweep(count))[0] for count in (SHORT, LONG))
    rate = 2 * matrix.nbytes * (LONG - SHORT) / (long - short)
    negate = jax.jit(jnp.negative)
    copy = 2 * matrix.nbytes / warm(lambda: negate(matrix).block_until_ready())[0]
    yield f"{size}×{size}", rate / 1e12, copy / 1e12, f"{rate / copy:.0%}"


def main(shrink: int = 1) -> None:
    device = jax.devices()[0]
    if device.platform == "cpu" and shrink == 1:
        print("\nJAX has no GPU here, so the GPU benchmark is skipped.")
        return
    with jax.enable_x64(True):
        header = ["channel", "first call, s", "later calls, s", "gap"]
        table(f"On {device.device_kind}, in float64", header, _solves(shrink))
        header = ["matrix", "sweeps, TB/s", "a copy, TB/s", "ratio"]
        table("Plain sweeps against the memory bandwidth", header, _sweeps(shrink))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
