"""Random data sets of k observations, each seen only through its likelihood at a set of θ.

Every kind has `draw(sources, random)`: for one data set from each source, which numbers a θ, the
log likelihood at every θ, up to a constant. `cost` is a rough price of one data set in nanoseconds.
Work is budgeted by it rather than by the clock, so that a seed repeats its result.
"""

import math
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import jax
import numpy as np

from channels.arrays import Floats, Ints
from channels.forms.form import Array, bucket
from channels.model import Model
from channels.sampled.nodes import MAX_NODES, tabulate
from channels.sampled.randomness import SPARSE_COST, Host
from channels.user.mapped import Reparameterized
from channels.user.mean import MeanModel

# Stands in for log 0, so that a product with counts meets no 0·∞.
IMPOSSIBLE = -1e100
# Nanoseconds for a random number, an entry of a matrix product, a log density, and for what the
# estimators then do with one likelihood.
RANDOM, PRODUCT, DENSITY, ENTRY = 40.0, 0.03, 25.0, 6.0
# The most entries in a table of log probabilities: 500 MB.
MAX_TABLE = 2**26
# Log densities asked of a model at once.
BLOCK = 2**20
# The least bucket for axes that are often short.
SHORT = 16


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Gaussian:
    """The mean of k outcomes is sufficient, and normal about `means` (n, p) with unit noise."""

    means: Array

    @property
    def cost(self) -> float:
        n, p = self.means.shape
        return p * (RANDOM + n * PRODUCT) + n * ENTRY

    @property
    def width(self) -> int:
        """The most numbers that any array holds for one data set."""
        return max(self.means.shape)

    def draw(self, sources: Array, random: Any) -> Array:
        data = self.means[sources] + random.normal((len(sources), self.means.shape[1]))
        return data @ self.means.T - (self.means**2).sum(axis=1) / 2

    def take(self, rows: Ints) -> "Gaussian":
        return Gaussian(self.means[rows])

    def padded(self) -> "Gaussian":
        n = len(self.means)
        return Gaussian(np.pad(self.means, ((0, bucket(n) - n), (0, 0))))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Counted:
    """Counts on shared nodes, which make the likelihoods one matrix product whatever k is.

    `laws` is (n, parts, m). `logs` is its logarithm, (parts·m, n), less a constant for each node.
    `ladder` is its running sum, in which the r-th law spans (r, r + 1].
    """

    laws: Array
    logs: Array
    ladder: Array
    k: int = field(metadata={"static": True})

    @classmethod
    def of(cls, logs: Floats, k: int) -> "Counted":
        n, parts, _ = logs.shape
        laws, flat = np.exp(logs), np.maximum(logs.reshape(n, -1), IMPOSSIBLE)
        totals = np.cumsum(laws, axis=2)
        ladder = totals / totals[..., -1:] + np.arange(n * parts).reshape(n, parts, 1)
        centred = np.ascontiguousarray((flat - flat.max(axis=0)).T)
        return cls(laws / totals[..., -1:], centred, ladder.ravel(), k)

    @property
    def cost(self) -> float:
        n, parts, m = self.laws.shape
        products = min(self.k * SPARSE_COST, m) * n * PRODUCT
        return parts * (min(self.k, m) * RANDOM + products) + n * ENTRY

    @property
    def width(self) -> int:
        return max(self.logs.shape)

    def draw(self, sources: Array, random: Any) -> Array:
        return random.counts(self.k, self.laws, self.ladder, sources) @ self.logs

    @np.errstate(divide="ignore")
    def take(self, rows: Ints) -> "Counted":
        return Counted.of(np.log(self.laws[rows]), self.k)

    @np.errstate(divide="ignore")
    def padded(self) -> "Counted":
        n, _, m = self.laws.shape
        laws = np.pad(self.laws, ((0, bucket(n) - n), (0, 0), (0, 0)), mode="edge")
        return Counted.of(np.log(np.pad(laws, ((0, 0), (0, 0), (bucket(m, SHORT) - m, 0)))), self.k)


@dataclass(frozen=True)
class Observed:
    """The observations themselves, one by one. This serves any model, at a cost that grows as k."""

    model: Model
    theta: Floats
    k: int

    @property
    def cost(self) -> float:
        numbers = self.k * math.prod(self.model.event_shape)
        return numbers * (RANDOM + len(self.theta) * DENSITY) + len(self.theta) * ENTRY

    @property
    def width(self) -> int:
        # Large batches, since each source in one costs a call of the model's `draw`.
        return SHORT

    @np.errstate(all="ignore")
    def draw(self, sources: Ints, random: Host) -> Floats:
        logs = np.empty((len(sources), len(self.theta)))
        step = max(1, BLOCK // (self.k * len(self.theta)))
        for source in np.unique(sources):
            rows = np.flatnonzero(sources == source)
            seed = int(random.generator.integers(2**63))
            data = self.model.draw(self.theta[[source]], len(rows) * self.k, seed)
            for top in range(0, len(rows), step):
                each = self.model.log_prob(data[:, top * self.k : (top + step) * self.k], self.theta)
                # An outcome that has rounded onto a pole of the density belongs to that law alone.
                each = np.clip(each, IMPOSSIBLE, -np.log(np.finfo(float).tiny))
                logs[rows[top : top + step]] = each.reshape(len(each), -1, self.k).sum(axis=2).T
        return logs

    def take(self, rows: Ints) -> "Observed":
        return Observed(self.model, self.theta[rows], self.k)


Likelihood: TypeAlias = Gaussian | Counted | Observed


def whitened_means(model: Model, theta: Floats) -> Floats | None:
    """The predictions in units of the noise, if the model is a mean under fixed Gaussian noise."""
    if isinstance(model, Reparameterized):
        return whitened_means(model.base, model.to_old(theta))
    return model.whitened(theta) if isinstance(model, MeanModel) else None


def likelihood(model: Model, k: int, theta: Floats, allowed: float) -> tuple[Likelihood, float]:
    """The quickest kind whose quadrature moves information by `allowed` at most, and that error."""
    if (means := whitened_means(model, theta)) is not None:
        return Gaussian(math.sqrt(k) * (means - means[len(means) // 2])), 0.0
    parts, tables = model.components() or [model], []
    for part in parts:
        table = tabulate(part, k, theta)
        # Information is at most the logarithm of a volume, whose every side has this error.
        if table is None or table.error * theta.shape[1] > allowed:
            return Observed(model, theta, k), 0.0
        if table.logs.size * len(parts) > MAX_TABLE or table.logs.shape[1] * len(parts) > 4 * MAX_NODES:
            return Observed(model, theta, k), 0.0
        tables.append(table)
    m = max(table.logs.shape[1] for table in tables)
    logs = np.full((len(theta), len(parts), m), -np.inf)
    for index, table in enumerate(tables):
        logs[:, index, m - table.logs.shape[1] :] = table.logs
    return Counted.of(logs, k), max(table.error for table in tables) * theta.shape[1]
