"""A prior's redundancy at every point of a grid."""

from typing import NamedTuple

import numpy as np

from channels.arrays import Floats, Ints
from channels.sampled.estimates import redundancies
from channels.sampled.sampler import DEFAULT_TOL, Sampler
from channels.sampled.tiles import Layout

# Data sets wanted at the default tolerance, in all and for each point; the fewest for each law.
WANTED, PER_POINT, LEAST_PER_LAW = 100_000, 400, 200
# Nanoseconds that a survey may take at the default tolerance, unless the fewest need more.
WORK = 2e9
# Moving edges make each data set's log ratio noisier, and put it beyond the reach of the controls.
# Such a model gets this many data sets for each law, if these nanoseconds allow.
IRREGULAR_PER_LAW, IRREGULAR_WORK = 600, 8e9
# A tolerance below the default buys this many times more data sets at most.
MOST_EFFORT = 10
# Of the mixture, this share of the tolerance is spread over the whole grid. Where edges move,
# atoms alone leave some data sets of the θ between them impossible, and the redundancy infinite.
COVER = 0.05
# A prior this many nats thinner than an even one is changed by a thousandth by that trace.
THIN = 2.0
# The regression has a control for this many points, or data sets, up to a limit in all and
# within reach of one data set.
POINTS_PER_CONTROL, PER_CONTROL, MOST_CONTROLS, MOST_IN_REACH = 3, 100, 2500, 400
GOLDEN = (5**0.5 - 1) / 2


class Survey(NamedTuple):
    """Independent estimates (replicates, n), and how many data sets look like each θ's own.

    Past `trusted` the prior has so little weight nearby that the trace of all θ lowers a value.
    """

    replicates: Floats
    near: float
    trusted: float

    @property
    def values(self) -> Floats:
        return self.replicates.mean(axis=0)

    @property
    def errors(self) -> Floats:
        return self.replicates.std(axis=0, ddof=1) / np.sqrt(len(self.replicates))


def effort(tol: float) -> float:
    return float(np.clip(DEFAULT_TOL / tol, 0.1, MOST_EFFORT))


def survey(sampler: Sampler, layout: Layout, weights: Floats, focus: Floats) -> Survey:
    """KL(p(Tᵏ | θ) ‖ q) at the sampler's θ, for the prior's mixture with a trace of all θ added.

    Data sets are drawn evenly over the distinct laws, and as many again in proportion to `focus`
    if that sums to one.
    """
    n, laws = len(weights), float((1 / layout.crowding).sum())
    even = 1 / layout.crowding / laws
    shares, reached = even + focus, np.mean([len(tile.window) for tile in layout.tiles]) / n
    size = min(max(PER_POINT * n, WANTED), WORK / sampler.cost / shares.sum())
    if focus.any():
        size = max(
            size, min(IRREGULAR_PER_LAW * laws, IRREGULAR_WORK / sampler.cost / shares.sum())
        )
    size = max(effort(sampler.tol) * size, LEAST_PER_LAW * laws)
    count = min(n / POINTS_PER_CONTROL, size / PER_CONTROL, MOST_CONTROLS, MOST_IN_REACH / reached)
    cover = COVER * min(sampler.tol, DEFAULT_TOL)
    mixture = (1 - cover) * weights + cover * even
    # Log ratios are counted from about their mean, which takes out most of their variance.
    level = -float(mixture @ np.log(np.minimum(mixture * layout.crowding, 1)))
    controls = scattered(count * shares / shares.sum())
    offsets = redundancies(sampler, mixture * np.exp(level), shares, controls, size * shares.sum())
    return Survey(offsets + level, size / laws, np.log(laws) + THIN)


def scattered(chances: Floats) -> Ints:
    """The two ends, and points picked with these chances, evenly in every row of a product grid."""
    picked = np.flatnonzero(np.arange(len(chances)) * GOLDEN % 1 < chances)
    return np.union1d(picked, [0, len(chances) - 1])
