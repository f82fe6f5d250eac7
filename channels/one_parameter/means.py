"""The exact route for a curve of predictions with normal noise: only their span matters."""

from collections.abc import Callable

import numpy as np

from channels.arrays import Floats
from channels.one_parameter.grid import Path
from channels.one_parameter.table import TableChannel
from channels.statistics.gaussian import Means
from channels.statistics.law import Fineness

# The error that the first nodes aim at, in nats.
FIRST = Fineness.of(1e-10)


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
        law = Means(means).law(np.union1d(grid, self.probes)[:, None], fineness)
        super().__init__(law, grid, 3**fineness.refinements)
        self.truncation += law.dropped

    def outcomes(self, theta: Floats) -> Floats:
        """Coordinates along the predictions' principal axes, in units of the standard error."""
        return self.law.outcomes()

    def refined(self) -> "MeansChannel":
        return MeansChannel(self.means, self.grid, self.path, self.fineness.refined())
