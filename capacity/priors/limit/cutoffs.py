"""The posterior's shape where the density drops to zero at its moving edges, and has no other jump.

For large k the likelihood is then exp(ct), cut off on each side of θ by the first observation that
becomes impossible. Those cutoffs come at rates λ₊ and λ₋ whose sum is 2H²/h and whose difference is
c, the mean score. Averaging the log posterior over the two waits gives log|c| + ψ(max λ / |c|).
"""

import numpy as np
import scipy

from capacity.priors.limit.edges import independent_parts
from capacity.priors.limit.rate import Rate
from channels.arrays import Floats
from channels.model import Model

DRAWS = 2**17
# Draws are compared over the posterior's width at these k: for cutoffs, and for other jumps.
LONG, SHORT = 50, 1000
# With fewer impossible draws than this, their absence on one side shows nothing.
FEWEST = 500
# The share of the Hellinger distance that may come from elsewhere than the cutoffs.
ELSEWHERE = 0.02
# What the finite step leaves in the log density.
ERROR = 2e-5


def log_shape(model: Model, theta: float, step: float, distance: float) -> float:
    """E log of the posterior density at θ, in units of its width. H² is `distance` over `step`."""
    around, rise = theta + np.array([[-step], [step]]) / 2, 0.0
    for part in independent_parts(model):
        nodes, log_weights = part.rule(np.array([[theta]]))
        changes = np.diff(part.log_prob(nodes, around), axis=0)
        rise += (np.exp(log_weights) * changes)[np.isfinite(changes)].sum()
    imbalance = np.clip(abs(rise) / (2 * distance), 1e-8, 1)
    return float(np.log(imbalance) + scipy.special.digamma((1 + imbalance) / (2 * imbalance)))


def is_one_sided(rate: Rate, points: Floats, seed: int) -> bool:
    """Whether, at each of the points, draws become impossible in only one direction."""
    ratios = (_log_ratios(rate, theta, LONG, seed)[0] for theta in points)
    counts = np.array([(each == -np.inf).sum(axis=1) for each in ratios])
    return bool(counts.max() > FEWEST and not counts.min(axis=1).any())


def has_no_other_jump(rate: Rate, theta: float, seed: int) -> bool:
    """Whether the draws that stay possible add next to nothing to the Hellinger distance."""
    ratios, distance = _log_ratios(rate, theta, SHORT, seed)
    rest = np.where(np.isfinite(ratios), np.expm1(ratios / 2) ** 2 / 2, 0).mean()
    return bool(rest < ELSEWHERE * distance)


def _log_ratios(rate: Rate, theta: float, k: int, seed: int) -> tuple[Floats, float]:
    """How a step down and a step up change the draws' log densities, and H² over that step."""
    model, point = rate.model, np.array([[theta]])
    step, distance = map(np.ndarray.item, rate.step(point[0]))
    room = min(theta - rate.axis.lower, rate.axis.upper - theta)
    width = min(step * (k * distance) ** (-1 / rate.exponent), room / 2)
    logs = model.log_prob(
        model.draw(point, DRAWS, seed), point + np.array([[-width], [width], [0]])
    )
    return logs[:2] - logs[2], distance * (width / step) ** rate.exponent
