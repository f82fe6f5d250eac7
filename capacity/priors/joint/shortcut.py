"""An interpolant that stands in for a costly function of one parameter, where it can."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from capacity.priors.axis import Axis
from capacity.priors.line import panels as pieces
from capacity.priors.line.panels import NODES, TO_CHEBYSHEV, TO_POWERS, Piecewise
from channels.arrays import Floats

# A panel unresolved after this many halvings holds a singularity, and is left to the function.
MAX_HALVINGS = 6


@dataclass(frozen=True, eq=False)
class Shortcut:
    """Panels in θ, or in an `axis`'s coordinate and continued straight; NaN if unresolved."""

    body: Piecewise
    axis: Axis | None

    @classmethod
    def of(
        cls,
        function: Callable[[Floats], Floats],
        axis: Axis,
        ends: Floats | None,
        tolerance: float,
        most: int,
    ) -> Self:
        """Interpolate between `ends` in u, or over a bounded range, in about `most` points."""
        edges = np.array([axis.lower, axis.upper]) if ends is None else pieces.doubling(*ends)
        panels, kept = pieces.between(edges), []
        for halvings in range(MAX_HALVINGS + 1):
            x = pieces.place(panels, NODES)
            values = function((x if ends is None else axis.theta(x)).reshape(-1, 1))
            coefficients, most = values.reshape(x.shape) @ TO_CHEBYSHEV, most - x.size
            rough = ~(pieces.roughness(coefficients) < tolerance)
            coefficients[rough] = np.nan
            split = rough & (halvings < MAX_HALVINGS) & (2 * x[rough].size < most)
            kept.append((panels[~split, 0], coefficients[~split] @ TO_POWERS))
            if not len(panels := pieces.halves(panels[split])):
                break
        lefts, powers = map(np.concatenate, zip(*kept, strict=True))
        body = Piecewise(np.append(np.sort(lefts), edges[-1]), powers[np.argsort(lefts)].T)
        return cls(body, None if ends is None else axis)

    def __call__(self, theta: Floats) -> Floats:
        x = self.axis.stretch(theta) if self.axis else theta
        inner = np.clip(x, *self.body.edges[[0, -1]])
        values = self.body(inner)
        if (beyond := x != inner).any():
            step = np.sign(x - inner)[beyond]
            slopes = values[beyond] - self.body(inner[beyond] - step)
            values[beyond] += slopes * abs(x - inner)[beyond]
        return values
