"""Whether a model passes through the same laws twice, judged by likelihoods of sampled outcomes."""

import numpy as np
import scipy

from channels.arrays import Floats
from channels.calculus.probes import once_per_model
from channels.cube import Cube
from channels.model import Model
from channels.one_parameter.grid import trace

POINTS = 400
DRAWS = 512
# On a path that retraces itself, each point is within half a step of one from the other pass.
NEAR = 0.6
# A path may cross itself, or close, at so few points without changing its length.
CROSSINGS = 6
# With several parameters, the law of each of so many points is fitted from each of so many others.
TARGETS, STARTS = 4, 6
# A fit is a twin if it leaves this share of the likelihoods' spread, this far off in the unit box.
SAME, APART = 1e-7, 1e-2


@once_per_model
@np.errstate(all="ignore")
def folds(model: Model) -> bool:
    return retraces(model) if model.space.dimension == 1 else has_twin(model)


def has_twin(model: Model) -> bool:
    """Whether fitting the law of one point can end at another."""
    space = model.space
    fractions = np.random.default_rng(0).uniform(0.1, 0.9, (TARGETS + STARTS, space.dimension))
    backward = Cube(space).backward
    for target in fractions[:TARGETS]:
        outcomes = model.draw(backward(target[None]), 8 * space.dimension, 0)

        def logs(at: Floats, outcomes: Floats = outcomes) -> Floats:
            return np.clip(model.log_prob(outcomes, backward(np.atleast_2d(at))), -1e6, 1e6)

        wanted, scale = logs(target)[0], np.median(np.abs(logs(fractions) - logs(target))) or 1
        for start in fractions[TARGETS:]:
            fit = scipy.optimize.least_squares(
                lambda at, f=logs, y=wanted, s=scale: (f(at)[0] - y) / s,
                start,
                bounds=(0, 1),
                max_nfev=60,
                gtol=1e-14,
            )
            if np.abs(fit.fun).max() < SAME and np.abs(fit.x - target).max() > APART:
                return True
    return False


def retraces(model: Model) -> bool:
    """Whether points even in arc length come near others than their neighbours."""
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
