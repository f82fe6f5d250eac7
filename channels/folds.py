"""Whether any model is identifiable, judged by the likelihoods of some sampled outcomes."""

import numpy as np

from channels.arrays import Floats
from channels.calculus.probes import once_per_model
from channels.cube import Cube, scan
from channels.model import Model
from channels.one_parameter.grid import trace
from channels.twins import has_twins

# Outcomes are drawn at this many points, and twins are looked for from 2^CANDIDATES.
DRAWN, CANDIDATES = 16, 9
# A log likelihood is tamed beyond this, so that a few far outcomes do not decide every fit.
TAME = 30.0


@once_per_model
@np.errstate(all="ignore")
def folds(model: Model) -> bool:
    """Whether different θ give one law, but for a set of no volume."""
    space = model.space
    backward = Cube(space).backward
    if space.dimension == 1:
        theta, distances, exponent = trace(model, (), space.lower[0], space.upper[0])
        arcs = np.append(0, np.cumsum(distances ** (1 / exponent)))

        def backward(points: Floats) -> Floats:
            return np.interp(points * arcs[-1], arcs, theta)

    candidates = 0.001 + 0.998 * scan(space.dimension, CANDIDATES)[: 2**CANDIDATES]
    size = 1 + space.dimension // 2
    drawn = [
        model.draw(at[None], 2 * size, seed) for seed, at in enumerate(backward(candidates[:DRAWN]))
    ]
    outcomes = np.concatenate(drawn, axis=1)

    def embed(points: Floats) -> Floats:
        # A fold may show only in where the density starts and ends.
        theta = backward(points)
        features = [np.arcsinh(model.log_prob(outcomes, theta) / TAME), model.edges(theta)]
        stacked = np.hstack([own for own in features if own is not None])
        return np.nan_to_num(stacked, posinf=0, neginf=0)

    return has_twins(embed, candidates)
