"""The matrices on which the solver meets its peers."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy


def normalized(rows: np.ndarray) -> np.ndarray:
    return rows / rows.sum(axis=-1, keepdims=True)


def binomial(trials: int, points: int) -> np.ndarray:
    return scipy.stats.binom.pmf(np.arange(trials + 1), trials, np.linspace(0, 1, points)[:, None])


def gaussian(amplitude: float, inputs: int, outcomes: int) -> np.ndarray:
    means = np.linspace(-amplitude, amplitude, inputs)[:, None]
    nodes = np.linspace(-amplitude - 6, amplitude + 6, outcomes)
    return normalized(np.exp(-((nodes - means) ** 2) / 2))


def dirichlet(*shape: int) -> np.ndarray:
    return normalized(np.random.default_rng(0).exponential(size=shape))


def scattered(inputs: int, outcomes: int, per_row: int) -> Any:
    columns = np.random.default_rng(1).integers(outcomes, size=inputs * per_row)
    rows = np.repeat(np.arange(inputs), per_row)
    entries = (dirichlet(inputs, per_row).ravel(), (rows, columns))
    return scipy.sparse.csr_array(entries, shape=(inputs, outcomes))


def band(size: int, width: int) -> Any:
    """Bumps of random heights along the diagonal."""
    first = np.clip(np.arange(size) - width // 2, 0, size - width)
    values = normalized(np.hanning(width + 2)[1:-1] * (0.5 / width + dirichlet(size, width)))
    columns = first[:, None] + np.arange(width)
    starts = width * np.arange(size + 1)
    return scipy.sparse.csr_array((values.ravel(), columns.ravel(), starts), shape=(size, size))


def low_rank(size: int, rank: int) -> np.ndarray:
    product = normalized(dirichlet(size, rank) ** 3) @ normalized(dirichlet(rank, size) ** 3)
    return (1 - 1e-4) * product + 1e-4 * dirichlet(size, size)


def near_duplicates(distinct: int, copies: int, outcomes: int) -> np.ndarray:
    rows = np.repeat(dirichlet(distinct, outcomes), copies, axis=0)
    return normalized(rows * (1 + 1e-6 * np.random.default_rng(1).normal(size=rows.shape)))


def nearly_noiseless(size: int) -> np.ndarray:
    return 0.95 * np.eye(size) + 0.05 * dirichlet(size, size)


def trinomial(trials: int, steps: int) -> np.ndarray:
    def triples(total: int) -> np.ndarray:
        pairs = [(a, b) for a in range(total + 1) for b in range(total + 1 - a)]
        return np.array([(a, b, total - a - b) for a, b in pairs])

    counts, shares = triples(trials), triples(steps) / steps
    logs = scipy.special.xlogy(counts, shares[:, None]) - scipy.special.gammaln(counts + 1)
    return normalized(np.exp(logs.sum(axis=-1)))


STANDARD: dict[str, Callable[[], Any]] = {
    "Binomial(100), 301×101": lambda: binomial(100, 301),
    "Binomial(1000), 1001×1001": lambda: binomial(1000, 1001),
    "Gaussian, amplitude 10, 600×600": lambda: gaussian(10, 600, 600),
    "Dirichlet rows, 200×200": lambda: dirichlet(200, 200),
    "Dirichlet rows, 1000×1000": lambda: dirichlet(1000, 1000),
    "Dirichlet rows, 20000×50": lambda: dirichlet(20000, 50),
}
SHAPES: dict[str, Callable[[], Any]] = {
    "tall, 10000×10": lambda: dirichlet(10000, 10),
    "wide, 50×5000": lambda: dirichlet(50, 5000),
    "sparse, 2000×1000, 8 a row": lambda: scattered(2000, 1000, 8),
    "sparse band, 3000×3000, 15 a row": lambda: band(3000, 15),
    "nearly of rank 10, 500×500": lambda: low_rank(500, 10),
    "near-duplicate rows, 600×200": lambda: near_duplicates(60, 10, 200),
    "nearly noiseless, 400×400": lambda: nearly_noiseless(400),
    "trinomial grid, k=20, 861×231": lambda: trinomial(20, 40),
}
TINY: dict[str, Callable[[], Any]] = {
    "Dirichlet rows, 2×3": lambda: dirichlet(2, 3),
    "Dirichlet rows, 16×16": lambda: dirichlet(16, 16),
}
