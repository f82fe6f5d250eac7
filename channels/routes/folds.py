"""Whether a one-parameter model passes through the same laws twice."""

import numpy as np
import scipy

from channels.calculus.probes import once_per_model
from channels.model import Model
from channels.routes.grid import trace

POINTS = 400
DRAWS = 512
# On a path that retraces itself, each point is within half a step of one from the other pass.
NEAR = 0.6
# A path may cross itself, or close, at so few points without changing its length.
CROSSINGS = 6


@once_per_model
@np.errstate(all="ignore")
def folds(model: Model) -> bool:
    """Judged by the likelihoods of sampled outcomes, at points even in arc length."""
    theta, distances, exponent = trace(model, (), model.space.lower[0], model.space.upper[0])
    arcs = np.append(0, np.cumsum(distances ** (1 / exponent)))
    points = np.interp(np.linspace(0, arcs[-1], POINTS + 2)[1:-1], arcs, theta)[:, None]
    drawn = [
        model.draw(points[start::32], DRAWS * 32 // POINTS // 16, start)
        for start in range(0, 32, 2)
    ]
    outcomes = np.concatenate(drawn).reshape(1, -1, *model.event_shape)
    roots = np.sqrt(np.nan_to_num(scipy.special.softmax(model.log_prob(outcomes, points), axis=0)))
    apart = scipy.spatial.distance.cdist(roots, roots)
    steps = np.diagonal(apart, 1)
    steps = np.minimum(np.append(steps, np.inf), np.append(np.inf, steps))
    far = np.abs(np.subtract.outer(*[np.arange(POINTS)] * 2)) > 2
    return bool(((apart <= NEAR * steps[:, None]) & far).any(axis=1).sum() > CROSSINGS)
