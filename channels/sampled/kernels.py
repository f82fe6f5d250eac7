"""Sums over random data sets, written once for NumPy and for an accelerator.

A kernel takes log likelihoods (data sets, n), which of the data sets count, and vectors over the
n values of θ. It returns sums, so that batches add up.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from channels.arrays import Floats
from channels.forms.form import TINY, Array, dots, namespace
from channels.sampled.likelihoods import Likelihood, Observed, to_bucket
from channels.sampled.randomness import Device, Host

Kernel: TypeAlias = Callable[..., Array]

# Independent groups of data sets, whose spread gives the error of a redundancy.
REPLICATES = 64
# A likelihood this far below the best counts for nothing, and lower ones would be subnormal.
FLOOR = -200.0
# Numbers in the largest array of a batch: within the processor's cache, and 1 GB on a device.
HOST_BATCH, DEVICE_BATCH = 2**18, 2**27
# Nanoseconds of the host's work that repay a compilation for the device.
WORTH_A_DEVICE = 3e9


def scaled(logs: Array, shares: Array) -> tuple[Array, Array]:
    """Log likelihoods relative to the best among θ with a share, and their exponentials."""
    xp = namespace(logs)
    top = (logs + xp.where(shares > 0, 0, -np.inf)).max(axis=1, keepdims=True)
    logs = xp.clip(logs - top, FLOOR, -FLOOR)
    return logs, xp.exp(logs)


def gains(logs: Array, counted: Array, weights: Array) -> Array:
    """The sum and the sum of squares of KL(posterior ‖ prior), whose mean is the information."""
    xp = namespace(logs)
    logs, likelihoods = scaled(logs, weights)
    mixture = likelihoods @ weights
    values = counted * ((likelihoods * logs) @ weights / mixture - xp.log(mixture))
    return xp.stack([values.sum(), dots(values, values)])


def divergences(logs: Array, counted: Array, shares: Array, weights: Array) -> Array:
    """For each replicate and θ, the sums of r and of r·log(p/q), (2, REPLICATES, n).

    The data come from the mixture m with these `shares`, r = p/m, and q has these `weights`.
    """
    xp = namespace(logs)
    logs, likelihoods = scaled(logs, shares)
    inverse = (counted / (likelihoods @ shares)).reshape(-1, REPLICATES, 1)
    log_mixture = xp.log(xp.maximum(likelihoods @ weights, TINY))[:, None]
    terms = likelihoods, likelihoods * (logs - log_mixture)
    return xp.stack([(inverse * t.reshape(-1, REPLICATES, t.shape[1])).sum(axis=0) for t in terms])


def has_accelerator() -> bool:
    return jax.default_backend() != "cpu"


def batches(
    likelihood: Likelihood, sources: Floats, size: int, seed: np.random.SeedSequence
) -> Iterator[Floats]:
    """The log likelihoods of `size` data sets, whose θ are drawn in proportion to `sources`."""
    random, step = Host(seed), REPLICATES * max(1, HOST_BATCH // (REPLICATES * likelihood.width))
    for done in range(0, size, step):
        chosen = random.choice(sources / sources.sum(), min(step, size - done))
        yield likelihood.draw(chosen, random)


def total(
    kernel: Kernel,
    likelihood: Likelihood,
    sources: Floats,
    size: int,
    seed: np.random.SeedSequence,
    vectors: tuple[Floats, ...],
    work: float,
) -> Floats:
    """A kernel's sum over `size` data sets. `work` is the cost of the whole job that it is in."""
    if isinstance(likelihood, Observed) or work < WORTH_A_DEVICE or not has_accelerator():
        each = batches(likelihood, sources, size, seed)
        return sum((kernel(logs, np.ones(len(logs)), *vectors) for logs in each), np.zeros(()))
    n, padded = len(vectors[0]), likelihood.padded()
    room = 1 << (DEVICE_BATCH // max(padded.width, REPLICATES)).bit_length() - 1
    step = max(min(room, 1 << (size - 1).bit_length()), REPLICATES)
    arrays = map(to_bucket, (sources / sources.sum(), *vectors))
    with jax.enable_x64(True):
        key = jax.random.key(int(seed.generate_state(1, np.uint64)[0] >> 1))
        held = jax.device_put((padded, *arrays))
        result = sum(_batch(kernel, step, key, done, size, *held) for done in range(0, size, step))
        return np.asarray(result)[..., : n if np.ndim(result) > 1 else None]


@partial(jax.jit, static_argnums=(0, 1))
def _batch(
    kernel: Kernel, step: int, key: Array, done: int, size: int, likelihood: Any, *vectors: Array
) -> Array:
    random = Device(jax.random.fold_in(key, done // step))
    logs = likelihood.draw(random.choice(vectors[0], step), random)
    return kernel(logs, done + jnp.arange(step) < size, *vectors[1:])
