"""Data sets at large k for an outcome that is a vector, where only the support's edges move.

The likelihood is then an exponential, cut off on each side of θ by the first observation that
becomes impossible. The two rates at which that happens are counted from the model's draws.
"""

import numpy as np
import scipy

from capacity.priors.limit.datasets import IMPOSSIBLE, SETS, Datasets, sampled
from capacity.priors.limit.function import posterior_width
from channels.arrays import Floats
from channels.calculus import squared_hellinger
from channels.model import Model

DRAWS = 2**17
# The rates are counted over the posterior's width at this k: longer would bend them.
REPEATS = 50
# With fewer impossible draws than this, their ratio is too rough to use.
FEWEST = 500
# What counting them leaves in the log density.
ERROR = 1e-2
# Cutoffs account for the whole Hellinger distance if they give this share of it.
WHOLE = 0.8


def is_one_sided(model: Model, points: Floats, seed: int) -> bool:
    """Whether, at each of the points, draws become impossible in only one direction."""
    counts = np.array([_losses(model, theta, seed)[0] for theta in points]) * DRAWS
    return bool(counts.max() > FEWEST and not counts.min(axis=1).any())


def datasets(
    model: Model, theta: float, width: float, exponent: float, seed: int
) -> Datasets | None:
    """Data sets for which k·H² is one over `width`; None where there is no room to count."""
    losses, distance = _losses(model, theta, seed)
    if distance * DRAWS < FEWEST:
        return None
    if abs(exponent - 1) > 0.05 or losses.mean() < WHOLE * distance:
        raise ValueError(
            "The limit of f_k is computed for a vector outcome only where its density drops to "
            "zero at the moving edges, or they all bound the parameter from one side. Write the "
            "outcome as a design of independent observations, with fixed covariates."
        )
    rates = losses / losses.mean() / width
    waits = -np.log1p(-scipy.stats.qmc.Sobol(2, rng=seed).random(SETS))

    def log_ratios(t: Floats) -> Floats:
        side = int(t[0] > theta)
        possible = rates[side] * abs(t - theta) < waits[:, side, None]
        return np.where(possible, (rates[1] - rates[0]) * (t - theta), IMPOSSIBLE)

    return sampled(log_ratios, np.empty((SETS, 0)))


def _losses(model: Model, theta: float, seed: int) -> tuple[Floats, float]:
    """The share of draws that a step down and a step up make impossible, and H² over that step."""
    space, point = model.space, np.array([[theta]])
    room = min(theta - space.lower[0], space.upper[0] - theta)
    moved = point + min(posterior_width(model, theta, REPEATS), room / 2) * np.array([[-1], [1]])
    impossible = model.log_prob(model.draw(point, DRAWS, seed), moved) == -np.inf
    return impossible.mean(axis=1), float(squared_hellinger(model, point, moved).mean())
