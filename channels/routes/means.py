"""The exact route for a curve of predictions with normal noise: only their span matters."""

from collections.abc import Callable

import numpy as np

from channels.arrays import Floats
from channels.regions.gaussian import Means
from channels.regions.law import Fineness
from channels.routes.channel import NoRoute
from channels.routes.grid import Path
from channels.routes.table import LOG_RATIO, TableChannel

# The error that the first nodes aim at, in nats.
FIRST = Fineness.of(1e-10)
# Entries to look at, and to keep: past them, sampling is quicker by far.
MOST_SEEN, MOST_KEPT = 1e8, 1e7


class MeansChannel(TableChannel):
    """Outcomes are those nodes of a lattice in the span that lie near the curve."""

    route = "exact"

    def __init__(
        self,
        means: Callable[[Floats], Floats],
        grid: Floats,
        path: Path,
        fineness: Fineness = FIRST,
    ) -> None:
        self.means, self.path, self.fineness = means, path, fineness
        self.probes = path.landmarks()
        self.law = Means(means).law(np.union1d(grid, self.probes)[:, None], fineness)
        super().__init__(grid, len(self.law))
        room = 3**fineness.refinements
        if self.size * len(grid) > room * MOST_SEEN:
            raise NoRoute(f"its predictions span a lattice of {self.size:.3g} nodes")
        best = np.full(self.size, -np.inf)
        for block in self.blocks(grid):
            np.maximum(best, self.log_rows(block).max(axis=0), out=best)
        kept = np.flatnonzero(best > -fineness.cut - np.log(self.size) / 2)
        if len(kept) * len(grid) > room * MOST_KEPT:
            raise NoRoute(f"its predictions pass near {len(kept):.3g} nodes")
        whole, self.law = self.law, self.law.take(kept)
        super().__init__(grid, len(kept))
        lost = np.exp(whole.take(np.setdiff1d(np.arange(len(whole)), kept)).table(grid[::8, None]))
        self.truncation = self.law.dropped + LOG_RATIO * float(lost.sum(axis=1).max())

    def log_rows(self, theta: Floats) -> Floats:
        return self.law.table(theta[:, None])

    def outcomes(self, theta: Floats) -> Floats:
        """Coordinates along the predictions' principal axes, in units of the standard error."""
        return self.law.outcomes()

    def refined(self) -> "MeansChannel":
        return MeansChannel(self.means, self.grid, self.path, self.fineness.refined())
