"""The three kinds of random numbers that data sets need, on the host and on an accelerator."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy

from channels.backends import Array

# A product with a sparse matrix is about this much slower for each entry than BLAS.
SPARSE_COST = 8


class Host:
    """NumPy's generator."""

    def __init__(self, seed: Any) -> None:
        self.generator = np.random.default_rng(seed)

    def choice(self, shares: Array, size: int) -> Array:
        return self.generator.choice(len(shares), size, p=shares)

    def normal(self, shape: tuple[int, ...]) -> Array:
        return self.generator.standard_normal(shape)

    def counts(self, k: int, laws: Array, ladder: Array, sources: Array) -> Any:
        """For each source, the counts of k draws from each of its laws (parts, m), side by side."""
        (_, parts, m), size = laws.shape, len(sources)
        if k >= m:
            return self.generator.multinomial(k, laws[sources]).reshape(size, -1).astype(np.float64)
        levels = np.sort(self.generator.random((size, parts, k)), axis=2)
        levels += (sources[:, None] * parts + np.arange(parts))[..., None]
        columns = np.searchsorted(ladder, levels.ravel(), side="right") % (parts * m)
        starts = np.arange(size + 1) * parts * k
        counts = scipy.sparse.csr_array((np.ones(len(columns)), columns, starts), (size, parts * m))
        return counts if k * SPARSE_COST < m else counts.toarray()


class Device:
    """JAX's generator, inside compiled code."""

    def __init__(self, key: Array) -> None:
        self.key = key

    def _next(self) -> Array:
        self.key, key = jax.random.split(self.key)
        return key

    def choice(self, shares: Array, size: int) -> Array:
        return jax.random.choice(self._next(), len(shares), (size,), p=shares)

    def normal(self, shape: tuple[int, ...]) -> Array:
        return jax.random.normal(self._next(), shape)

    def counts(self, k: int, laws: Array, ladder: Array, sources: Array) -> Array:
        (_, parts, m), size = laws.shape, len(sources)
        levels = jax.random.uniform(self._next(), (size, parts, k))
        levels += (sources[:, None] * parts + jnp.arange(parts))[..., None]
        columns = jnp.searchsorted(ladder, levels, "right", method="scan_unrolled") % (parts * m)
        rows = jnp.arange(size)[:, None, None]
        return jnp.zeros((size, parts * m), jnp.int32).at[rows, columns].add(1).astype(levels.dtype)
