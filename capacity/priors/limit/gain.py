"""The expected log posterior density at the true θ."""

import math
from collections.abc import Callable, Iterator

import numpy as np
import scipy

from capacity.priors.limit.datasets import CELL, Datasets
from channels.arrays import Floats
from channels.space import Space

# The trapezoid rule's step in the log of the distance from θ: good to 1e-8 for a normal posterior.
SMOOTH_STEP = 0.12
# A likelihood with jumps needs a finer one, in the golden ratio to the outcomes' cells so that the
# rule's errors cancel over them.
JUMPY_STEP = CELL * (math.sqrt(5) - 1) / 2
# The likelihood is taken as flat within this share of the posterior's width, or for sampled data
# within 30 times as much.
INNERMOST = 1e-4
NODES_AT_ONCE = 48
# The rule stops where a block of nodes adds less than this share.
NEGLIGIBLE = 1e-11
# A posterior with mass this many e-foldings of its width away is taken to be improper.
FARTHEST = 120
# Sampled data sets are averaged in this many batches, whose scatter gives the sampling error.
BATCHES = 8


class ImproperPosterior(ValueError):
    """The start gives some data set a posterior of infinite mass."""


def log_gain(
    space: Space,
    theta: float,
    width: float,
    data: Datasets,
    log_start: Callable[[Floats], Floats],
    step: float,
) -> Floats:
    """E log π*(θ | data) for each batch, where the posterior is about `width` wide."""
    ends = space.lower[0], space.upper[0]
    innermost = (INNERMOST if data.controls is None else 30 * INNERMOST) * min(
        width, theta - ends[0], ends[1] - theta
    )
    # θ itself stands for the geometric series of nodes inside the first one on each side.
    own = log_start(np.array([[theta]])).item()
    log_total = np.full(len(data.weights), own + math.log(2 * innermost * step / math.expm1(step)))
    for end in ends:
        for t, log_weights in _blocks(theta, end, innermost, width, step):
            logs = data.log_ratios(t)
            logs += (log_weights + log_start(t[:, None])).astype(logs.dtype)
            top = np.fmax.reduce(logs, axis=1, initial=-1e30)
            logs -= top[:, None]
            # Exponentials that underflow are slow, and add nothing.
            block = top + np.log(np.exp(np.fmax(logs, -60, out=logs), out=logs).sum(axis=1))
            log_total = np.logaddexp(log_total, block)
            if abs(t[0] - theta) > width and data.weights @ np.exp(block - log_total) < NEGLIGIBLE:
                break
        else:
            if data.weights @ np.exp(block - log_total) > 1e-3:
                raise ImproperPosterior(
                    f"Data from {space.describe(theta)} can leave a posterior whose integral "
                    f"diverges towards {end:g}, so f_k does not exist. Raise k, bound the range, "
                    "or give a proper start."
                )
    gains = own - log_total
    if data.controls is None:
        return np.full(BATCHES, data.weights @ gains)
    design = np.column_stack([np.ones(len(gains)), data.controls])
    gains = gains - data.controls @ np.linalg.lstsq(design, gains)[0][1:]
    return np.array([batch.mean() for batch in np.array_split(gains, BATCHES)])


def _blocks(
    theta: float, end: float, innermost: float, width: float, step: float
) -> Iterator[tuple[Floats, Floats]]:
    """Nodes and log weights from θ to an end, even in the log of the distance from either."""
    room = abs(end - theta)
    if math.isinf(room):
        v = np.arange(math.log(innermost), min(math.log(width) + FARTHEST, 690), step)
        t, log_weights = theta + np.copysign(np.exp(v), end), v
    else:
        v = np.arange(math.log(innermost / room), FARTHEST, step)
        near, far = scipy.special.expit(v), scipy.special.expit(-v)
        t = np.where(v < 0, theta + (end - theta) * near, end - (end - theta) * far)
        t, log_weights = t[t != end], np.log(room * near * far)[t != end]
    log_weights = log_weights + math.log(step)
    for start in range(0, len(t), NODES_AT_ONCE):
        yield t[start : start + NODES_AT_ONCE], log_weights[start : start + NODES_AT_ONCE]
