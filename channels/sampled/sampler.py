"""The channel of k observations at finitely many θ, as a source of random data sets."""

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import jax
import numpy as np

from channels.arrays import Floats, Ints
from channels.model import Model
from channels.refusals import too_large
from channels.sampled.kernels import Job, has_accelerator
from channels.sampled.likelihoods import Likelihood, likelihood
from channels.sampled.tiles import Tile

# The standard error wanted, in nats.
DEFAULT_TOL = 0.002
# The part of it that the end of the reach may cost.
TRUNCATION_SHARE = 0.25
# Bytes of tables that are kept between passes. The rest are computed again.
KEPT = 2**30
# The most work in one pass, in nanoseconds of one core: about a quarter of an hour.
MAX_WORK = 1e12
# How many times more work an accelerator is trusted with.
ACCELERATION = 30


def reach_for(tol: float) -> float:
    """−log of the affinity at which a θ is left out. Information gains under half of that."""
    return -np.log(2 * TRUNCATION_SHARE * min(tol, DEFAULT_TOL))


def most_work() -> float:
    return MAX_WORK * (ACCELERATION if has_accelerator() else 1)


def require_affordable(size: float, cost: float) -> None:
    if size * cost > most_work():
        raise too_large(
            f"its {size:.2g} sampled data sets would take about {size * cost / 6e10:.0f} minutes"
        )


class Sampler:
    """Every pass over it draws fresh data sets. `watch` wraps a pass's steps, to show progress."""

    def __init__(
        self,
        model: Model,
        k: int,
        theta: Floats,
        tiles: list[Tile],
        tol: float,
        seed: Any,
        watch: Callable[[Iterable[Any], str], Iterable[Any]] = lambda steps, _: steps,
    ) -> None:
        self.model, self.k, self.theta, self.tiles = model, k, theta, tiles
        self.tol, self.watch = tol, watch
        self.seeds = np.random.SeedSequence(np.random.default_rng(seed).integers(2**63, size=2))
        # The largest error that any tile's quadrature has been found to make, in nats.
        self.quadrature = 0.0
        self._kept: dict[int, Likelihood] = {}
        self._bytes = 0

    @property
    def truncation(self) -> float:
        """The most that θ out of reach can have added to an information, in nats."""
        whole = all(len(tile.window) == len(self.theta) for tile in self.tiles)
        return 0.0 if whole else float(np.exp(-reach_for(self.tol)) / 2)

    @functools.cached_property
    def cost(self) -> float:
        """Nanoseconds for one data set, judged by the middle tile."""
        return self._likelihood(len(self.tiles) // 2).cost

    def _likelihood(self, index: int) -> Likelihood:
        if (found := self._kept.get(index)) is None:
            theta = self.theta[self.tiles[index].window]
            found, error = likelihood(self.model, self.k, theta, self.tol)
            self.quadrature = max(self.quadrature, error)
            size = sum(getattr(leaf, "nbytes", 0) for leaf in jax.tree.leaves(found))
            if self._bytes + size <= KEPT:
                self._kept[index], self._bytes = found, self._bytes + size
        return found

    def masses(self, shares: Floats) -> Floats:
        return np.array([shares[tile.sources].sum() for tile in self.tiles])

    def allot(self, shares: Floats, size: float) -> tuple[Ints, Floats]:
        """About `size` data sets, shared among the tiles, and the number expected from each θ."""
        masses = self.masses(shares)
        sizes, expected = (
            np.ceil(size * masses / masses.sum()).astype(np.int64),
            np.zeros(len(shares)),
        )
        for tile, mass, count in zip(self.tiles, masses, sizes, strict=True):
            expected[tile.sources] = shares[tile.sources] * (count and count / mass)
        return sizes, expected

    def jobs(self, shares: Floats, sizes: Ints, task: str) -> Iterator[Job]:
        """Each tile that has data sets to draw, with only the θ that have a share in its window."""
        require_affordable(sizes.sum(), self.cost)
        seeds = self.seeds.spawn(len(self.tiles))
        for index in self.watch(np.flatnonzero(sizes).tolist(), task):
            sources, window = (rows[shares[rows] > 0] for rows in self.tiles[index])
            places = (np.searchsorted(self.tiles[index].window, rows) for rows in (sources, window))
            found = self._likelihood(index).aimed(*places)
            yield Job(
                window,
                found,
                shares[sources] / shares[sources].sum(),
                int(sizes[index]),
                seeds[index],
            )
