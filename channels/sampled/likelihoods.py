"""Random data sets of k observations, each seen only through its likelihood at a set of θ.

Every kind has `aimed(sources, rows)`, which chooses the θ to draw at and those to evaluate, and
then `draw(chosen, random)`: for one data set from each chosen source, its log likelihood at every
row, up to a constant. `cost` is a rough price of one data set in nanoseconds. Work is budgeted by
it rather than by the clock, so that a seed repeats its result.
"""

import math
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import jax
import numpy as np

from channels.arrays import TINY, Floats, Ints
from channels.backends import LEAST_BUCKET, Array, bucket
from channels.model import Model
from channels.sampled.nodes import MAX_NODES, tabulate
from channels.sampled.randomness import SPARSE_COST, Host
from channels.user import MeanModel, Reparameterized

# Stands in for log 0, so that a product with counts meets no 0·∞.
IMPOSSIBLE = -1e100
# Nanoseconds for a random number, an entry of a matrix product, a log density, and for what the
# estimators then do with one likelihood.
RANDOM, PRODUCT, DENSITY, ENTRY = 40.0, 0.03, 25.0, 5.0
# The most entries in a table of log probabilities, 500 MB, and the most nodes of a whole design.
MAX_TABLE, DESIGN_NODES = 2**26, 4 * MAX_NODES
# The part of the standard error that quadrature should cost. Up to the second figure, in nats, it
# is still better to carry more in the bounds than to take observations one by one.
QUADRATURE_SHARE, TOLERATED = 0.1, 1e-3
# An accelerator draws observations one by one, since its binomials are slow. With more than this
# many for each node, the host's counts catch up.
DEVICE_DRAWS = 500
# Log densities asked of a model at once.
BLOCK = 2**20
# Observations that are drawn ahead: numbers in all, 30 MB, and as a multiple of those needed now.
STOCK, SPARE = 2**22, 200
# The least bucket for axes that are often short.
SHORT = 16


def to_bucket(array: Floats, axis: int, least: int = LEAST_BUCKET) -> Floats:
    """The array with its last entry along an axis repeated, to one of a few lengths."""
    size = array.shape[axis]
    return array.take(np.arange(bucket(size, least)), axis=axis, mode="clip")


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Gaussian:
    """The mean of k outcomes is sufficient, and normal about `means` (n, p) with unit noise."""

    means: Array
    sources: Array = None

    @property
    def cost(self) -> float:
        n, p = self.means.shape
        return p * (RANDOM + n * PRODUCT) + n * ENTRY

    @property
    def width(self) -> int:
        """The most numbers that any array holds for one data set."""
        return max(self.means.shape)

    @property
    def device_width(self) -> int | None:
        """The same on an accelerator; None if the work is better left on the host."""
        return self.width

    def aimed(self, sources: Ints, rows: Ints) -> "Gaussian":
        return Gaussian(self.means[rows], self.means[sources])

    def draw(self, chosen: Array, random: Any) -> Array:
        data = self.sources[chosen] + random.normal((len(chosen), self.means.shape[1]))
        return data @ self.means.T - (self.means**2).sum(axis=1) / 2

    def padded(self) -> "Gaussian":
        return Gaussian(to_bucket(self.means, 0), to_bucket(self.sources, 0, SHORT))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Counted:
    """Counts on shared nodes, which make the likelihoods one matrix product whatever k is.

    `logs` (parts, m, n) are the nodes' log probabilities. `laws` (sources, parts, m) are the
    sources' probabilities, and `ladder` their running sum, in which the r-th law spans (r, r + 1].
    """

    logs: Array
    k: int = field(metadata={"static": True})
    laws: Array = None
    ladder: Array = None

    @property
    def cost(self) -> float:
        parts, m, n = self.logs.shape
        products = min(self.k * SPARSE_COST, m) * n * PRODUCT
        return parts * (min(self.k, m) * RANDOM + products) + n * ENTRY

    @property
    def width(self) -> int:
        parts, m, n = self.logs.shape
        return max(parts * m, n)

    def aimed(self, sources: Ints, rows: Ints) -> "Counted":
        logs = self.logs if len(rows) == self.logs.shape[2] else self.logs.take(rows, axis=2)
        return self._with(
            logs, np.exp(np.moveaxis(self.logs.take(sources, axis=2), 2, 0), order="C")
        )

    def _with(self, logs: Floats, laws: Floats) -> "Counted":
        ladder = np.cumsum(laws, axis=2)
        ladder /= ladder[..., -1:].copy()
        ladder += np.arange(math.prod(laws.shape[:2])).reshape(*laws.shape[:2], 1)
        return Counted(logs, self.k, laws / laws.sum(axis=2, keepdims=True), ladder.ravel())

    @property
    def device_width(self) -> int | None:
        parts, m, _ = self.logs.shape
        return max(self.width, parts * self.k) if self.k <= DEVICE_DRAWS * m else None

    def draw(self, chosen: Array, random: Any) -> Array:
        counts = random.counts(self.k, self.laws, self.ladder, chosen)
        return counts @ self.logs.reshape(-1, self.logs.shape[2])

    def padded(self) -> "Counted":
        kept, more = (0, 0), (bucket(m := self.laws.shape[2], SHORT) - m, 0)
        logs, laws = np.pad(self.logs, (kept, more, kept)), np.pad(self.laws, (kept, kept, more))
        return self._with(to_bucket(logs, 2), to_bucket(laws, 0, SHORT))


@dataclass(frozen=True)
class Observed:
    """The observations themselves, one by one. This serves any model, at a cost that grows as k."""

    model: Model
    theta: Floats
    k: int
    sources: Array = None
    # Each source's observations that are drawn and not yet used.
    stock: dict[int, Floats] = field(default_factory=dict)

    # Batches are large, since each costs a call of the model.
    width, device_width = SHORT, None

    @property
    def cost(self) -> float:
        numbers = self.k * math.prod(self.model.event_shape)
        return numbers * (RANDOM + len(self.theta) * DENSITY) + len(self.theta) * ENTRY

    def aimed(self, sources: Ints, rows: Ints) -> "Observed":
        return replace(self, theta=self.theta[rows], sources=self.theta[sources], stock={})

    @np.errstate(all="ignore")
    def draw(self, chosen: Ints, random: Host) -> Floats:
        k, logs = self.k, np.empty((len(chosen), len(self.theta)))
        step = max(1, BLOCK // (k * len(self.theta)))
        order = np.argsort(chosen, kind="stable")
        for rows in np.split(order, range(step, len(order), step)):
            counts = zip(*np.unique(chosen[rows], return_counts=True), strict=True)
            data = np.hstack([self._observations(source, n * k, random) for source, n in counts])
            # An outcome that has rounded onto a pole of a density belongs to that law.
            each = np.clip(self.model.log_prob(data, self.theta), IMPOSSIBLE, -np.log(TINY))
            logs[rows] = each.reshape(len(each), -1, k).sum(axis=2).T
        return logs

    def _observations(self, source: int, size: int, random: Host) -> Floats:
        """A call of the model's `draw` can take milliseconds, so it lays in a stock."""
        held = self.stock.get(source, np.empty((1, 0)))
        if held.shape[1] < size:
            room = STOCK // (len(self.sources) * math.prod(self.model.event_shape))
            seed = int(random.generator.integers(2**63))
            held = self.model.draw(self.sources[[source]], size + min(room, SPARE * size), seed)
        self.stock[source] = held[:, size:]
        return held[:, :size]


Likelihood: TypeAlias = Gaussian | Counted | Observed


def whitened_means(model: Model, theta: Floats) -> Floats | None:
    """The predictions in units of the noise, if the model is a mean under fixed Gaussian noise."""
    if isinstance(model, Reparameterized):
        return whitened_means(model.base, model.to_old(theta))
    return model.whitened(theta) if isinstance(model, MeanModel) else None


def likelihood(model: Model, k: int, theta: Floats, tol: float) -> tuple[Likelihood, float]:
    """The quickest kind that serves a standard error of `tol`, and its own error in nats."""
    if (means := whitened_means(model, theta)) is not None:
        return Gaussian(math.sqrt(k) * (means - means[len(means) // 2])), 0.0
    parts, (n, dimension), tables = model.components() or [model], theta.shape, []
    most = min(MAX_NODES, min(DESIGN_NODES, MAX_TABLE // n) // len(parts))
    for part in parts:
        # Information is at most the logarithm of a volume, whose every side has a table's error.
        table = tabulate(part, k, theta, most, QUADRATURE_SHARE * tol / dimension)
        if table is None or table.error * dimension > max(tol, TOLERATED):
            return Observed(model, theta, k), 0.0
        tables.append(table)
    m = max(table.logs.shape[1] for table in tables)
    logs = np.full((len(parts), m, n), IMPOSSIBLE)
    for own, table in zip(logs, tables, strict=True):
        np.maximum(table.logs.T, IMPOSSIBLE, out=own[m - table.logs.shape[1] :])
    return Counted(logs, k), max(table.error for table in tables) * dimension
