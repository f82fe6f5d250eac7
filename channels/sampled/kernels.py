"""Sums over random data sets, written once for NumPy and for an accelerator.

A kernel takes log likelihoods (groups, data sets, n), which of the data sets count, and vectors
over the n values of θ. It returns each group's sums, so that batches add up.
"""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import jax
import numpy as np

from channels.arrays import Floats, Ints
from channels.backends import Array, bucket, namespace
from channels.sampled.likelihoods import SHORT, Likelihood, Observed
from channels.sampled.randomness import Device, Host

Kernel: TypeAlias = Callable[..., Array]
# From a number of groups, and the data sets that each still needs, to the sums of one more batch.
Runner: TypeAlias = Callable[[int, int], Array]

# A likelihood this far below the best counts for nothing, and lower ones would be subnormal.
FLOOR = -200.0
# Numbers in the largest array of a batch: within the processor's cache, and 1 GB on a device.
HOST_BATCH, DEVICE_BATCH = 2**16, 2**27
# Fewer data sets in a batch would starve its matrix products.
LEAST_BATCH = 128
# Nanoseconds of the host's work that repay a compilation for the device.
WORTH_A_DEVICE = 3e9


class Job(NamedTuple):
    """`size` data sets from sources in proportion to `shares`, seen at the θ numbered `rows`."""

    rows: Ints
    likelihood: Likelihood
    shares: Floats
    size: int
    seed: np.random.SeedSequence


def scaled(logs: Array) -> tuple[Array, Array]:
    """Log likelihoods relative to each data set's best, and their exponentials."""
    xp = namespace(logs)
    logs = xp.maximum(logs - logs.max(axis=-1, keepdims=True), FLOOR)
    return logs, xp.exp(logs)


def gains(logs: Array, counted: Array, weights: Array) -> Array:
    """The sum and the sum of squares of KL(posterior ‖ prior), whose mean is the information."""
    xp = namespace(logs)
    logs, likelihoods = scaled(logs)
    mixture = likelihoods @ weights
    values = counted * ((likelihoods * logs) @ weights / mixture - xp.log(mixture))
    return xp.stack([values.sum(axis=1), (values**2).sum(axis=1)], axis=1)


def divergences(logs: Array, counted: Array, shares: Array, weights: Array) -> Array:
    """For each θ, the sums of r and of r·log(p/q), (groups, 2, n).

    The data come from the mixture m with these `shares`, r = p/m, and q has these `weights`.
    """
    xp = namespace(logs)
    logs, likelihoods = scaled(logs)
    inverse = counted / (likelihoods @ shares)
    sums = xp.stack([inverse, inverse * xp.log(likelihoods @ weights)], axis=1) @ likelihoods
    own = (inverse[:, None] @ (likelihoods * logs))[:, 0]
    return xp.stack([sums[:, 0], own - sums[:, 1]], axis=1)


def has_accelerator() -> bool:
    return jax.default_backend() != "cpu"


def batches(job: Job, step: int) -> Iterator[Floats]:
    """The log likelihoods of the job's data sets, `step` of them at a time."""
    random = Host(job.seed)
    for done in range(0, job.size, step):
        yield job.likelihood.draw(random.choice(job.shares, min(step, job.size - done)), random)


def total(
    kernel: Kernel, job: Job, vectors: tuple[Floats, ...], work: float, repeats: int = 1
) -> Floats:
    """A kernel's sums for independent `repeats` of the job, which are a power of two.

    `work` is the cost of the whole pass, which decides whether an accelerator is used.
    """
    vectors, width = tuple(vector[job.rows] for vector in vectors), job.likelihood.device_width
    with jax.enable_x64(True):
        if width and work >= WORTH_A_DEVICE and has_accelerator():
            room = power_below(DEVICE_BATCH // width)
            step = min(2 * power_below(job.size), room)
            run = on_device(kernel, job, step, vectors)
        else:
            room = max(HOST_BATCH // job.likelihood.width, LEAST_BATCH)
            step = min(job.size, room)
            run = on_host(kernel, job, step, vectors)
        groups = min(power_below(room // step), repeats)
        lefts = range(job.size, 0, -step)
        sums = [sum(run(groups, left) for left in lefts) for _ in range(repeats // groups)]
        result = np.concatenate(jax.device_get(sums))
    return result[..., : len(job.rows)] if result.ndim > 2 else result


def on_host(kernel: Kernel, job: Job, step: int, vectors: tuple[Floats, ...]) -> Runner:
    held = Host(job.seed), job.likelihood, job.shares, *vectors
    return lambda groups, left: batch(kernel, groups, min(left, step), left, *held)


def on_device(kernel: Kernel, job: Job, step: int, vectors: tuple[Floats, ...]) -> Runner:
    """Added rows and sources repeat the last, with no weight."""
    assert not isinstance(job.likelihood, Observed)
    key = jax.random.key(int(job.seed.generate_state(1, np.uint64)[0] >> 1))
    shares = np.pad(job.shares, (0, bucket(len(job.shares), SHORT) - len(job.shares)))
    padded = (np.pad(vector, (0, bucket(len(vector)) - len(vector))) for vector in vectors)
    held, numbers = jax.device_put((job.likelihood.padded(), shares, *padded)), itertools.count()
    return lambda groups, left: compiled(kernel, groups, step, left, key, next(numbers), *held)


def power_below(number: int) -> int:
    return 1 << max(number, 1).bit_length() - 1


def batch(
    kernel: Kernel, groups: int, step: int, left: int, random: Any, found: Any, *vectors: Array
) -> Array:
    """The kernel on `step` new data sets for each group, of which the first `left` count."""
    logs = found.draw(random.choice(vectors[0], groups * step), random)
    return kernel(logs.reshape(groups, step, -1), namespace(logs).arange(step) < left, *vectors[1:])


@partial(jax.jit, static_argnums=(0, 1, 2))
def compiled(
    kernel: Kernel, groups: int, step: int, left: int, key: Array, number: int, *held: Any
) -> Array:
    return batch(kernel, groups, step, left, Device(jax.random.fold_in(key, number)), *held)
