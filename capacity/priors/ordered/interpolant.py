"""An interpolant that stands in for a costly function of one parameter, where it can."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.polynomial import chebyshev

from capacity.priors.axis import Axis
from capacity.priors.line import panels as pieces
from channels.arrays import Floats

# A low degree makes the first value in a panel cheap.
NODES = chebyshev.chebpts2(11)
TO_CHEBYSHEV = np.linalg.inv(chebyshev.chebvander(NODES, len(NODES) - 1))
# A panel unresolved after this many halvings holds a singularity, and is left to the function.
MAX_HALVINGS = 4


@dataclass(frozen=True, eq=False)
class LazyInterpolant:
    """Panels in θ, or in an `axis`'s coordinate; NaN if unresolved.

    A panel is fitted when a point first falls in it. Each is fitted alone, so that no value depends
    on what was asked before.
    """

    function: Callable[[Floats], Floats]
    axis: Axis | None
    edges: Floats
    tolerance: float
    fitted: dict[tuple[float, float], Floats] = field(default_factory=dict)

    def __call__(self, theta: Floats) -> Floats:
        x = self.axis.stretch(theta) if self.axis else theta
        return self._between(self.edges, np.clip(x, *self.edges[[0, -1]]))

    def _between(self, edges: Floats, x: Floats, halvings: int = 0) -> Floats:
        values, index = np.full(len(x), np.nan), np.searchsorted(edges[1:-1], x)
        for panel in np.unique(index):
            (low, high), inside = edges[panel : panel + 2], index == panel
            coefficients = self._fit(low, high)
            if abs(coefficients[-2:]).max() < self.tolerance:
                local = 2 * (x[inside] - low) / (high - low) - 1
                values[inside] = chebyshev.chebval(local, coefficients)
            elif halvings < MAX_HALVINGS:
                values[inside] = self._between(np.linspace(low, high, 3), x[inside], halvings + 1)
        return values

    def _fit(self, low: float, high: float) -> Floats:
        if (low, high) not in self.fitted:
            x = pieces.place(np.array([[low, high]]), NODES).T
            values = self.function(self.axis.theta(x) if self.axis else x)
            self.fitted[low, high] = TO_CHEBYSHEV @ values
        return self.fitted[low, high]
