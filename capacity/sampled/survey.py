"""A prior's redundancy at every point of a grid."""

from typing import NamedTuple

import numpy as np

from channels.arrays import Floats
from channels.sampled.estimates import redundancies
from channels.sampled.sampler import DEFAULT_TOL, Sampler
from channels.sampled.tiles import Layout

# Data sets that look like each θ's own: wanted at the default tolerance, and the fewest.
WANTED, LEAST = 4000, 60
# Nanoseconds that a survey may take at the default tolerance, unless LEAST needs more.
WORK = 3e9
# A tolerance below the default buys this many times more data sets at most.
MOST_EFFORT = 30
# Of the mixture, this share of the tolerance is spread over the whole grid. Where edges move,
# atoms alone leave some data sets of the θ between them impossible, and the redundancy infinite.
COVER = 0.05
# A prior this many nats thinner than an even one is changed by a thousandth by that trace.
THIN = 2.0
# Controls of the regression: for each distinguishable law, and the most.
DENSITY, MOST_CONTROLS = 3.0, 2500


class Survey(NamedTuple):
    """Redundancies and their standard errors, and how many data sets look like each θ's own.

    Past `trusted` the prior has so little weight nearby that the trace of all θ lowers a value.
    """

    values: Floats
    errors: Floats
    near: float
    trusted: float


def effort(tol: float) -> float:
    return float(np.clip(DEFAULT_TOL / tol, 0.1, MOST_EFFORT))


def survey(sampler: Sampler, layout: Layout, weights: Floats) -> Survey:
    """KL(p(Tᵏ | θ) ‖ q) at the sampler's θ, for the prior's mixture with a trace of all θ added."""
    shares = 1 / layout.crowding
    laws, dimension = shares.sum(), sampler.theta.shape[1]
    size = effort(sampler.tol) * min(WANTED * laws, WORK / sampler.cost)
    size = max(size, LEAST * laws)
    count = min(DENSITY**dimension * laws, MOST_CONTROLS, size / LEAST)
    # Steps of the golden ratio pick points evenly from every row of a product grid.
    passed = np.cumsum(shares) * count / laws
    if dimension == 1:
        chosen = np.diff(np.floor(passed), prepend=-1, append=np.inf)
        controls = np.flatnonzero((chosen[:-1] > 0) | np.isinf(chosen[1:]))
    else:
        controls = np.flatnonzero(np.arange(len(shares)) * (5**0.5 - 1) / 2 % 1 < shares * count / laws)
    cover = COVER * min(sampler.tol, DEFAULT_TOL)
    mixture = (1 - cover) * weights + cover * shares / laws
    replicates = redundancies(sampler, mixture, shares, controls, size)
    errors = replicates.std(axis=0, ddof=1) / np.sqrt(len(replicates))
    return Survey(replicates.mean(axis=0), errors, size / laws, float(np.log(laws)) + THIN)
