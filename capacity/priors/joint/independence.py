"""Finding the sets of parameters whose priors are independent."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy

from capacity.priors.coordinates import axes
from channels.arrays import Bools, Floats, Ints
from channels.calculus.probes import probes
from channels.space import Space

# From points (n, d) to each group's term of the log density, (n, groups).
Terms = Callable[[Floats], Floats]

# A smaller interaction is rounding, or moves no log density by more than this.
NO_EFFECT = 1e-7
# Pairs of points at which each parameter is tried: many where that is cheap.
TRIALS, FEWEST_TRIALS = 96, 3
# Trials reach this many e-foldings past the scales of the range.
WIDE = 3.0
# More coupled parameters of one group than this are not tried pair by pair.
MOST_PAIRED = 8


class Structure(NamedTuple):
    """Independent `blocks` of parameters, which are `flat`, and a point to hold the others at."""

    blocks: list[list[int]]
    flat: Bools
    anchor: Floats


def find_structure(box: Space, terms: Terms, groups: Ints) -> Structure:
    """Split the parameters by mixed differences of the terms. `groups` numbers each one's group."""
    d = box.dimension
    first, second = np.split(_trial_points(box, 2 * max(TRIALS // d, FEWEST_TRIALS)), 2)
    at_first, at_second = np.split(terms(np.vstack([first, second])), 2)
    usable = np.isfinite(at_first + at_second).all(axis=1)
    if usable.sum() < 2:
        return Structure([list(range(d))], np.zeros(d, bool), first[0])
    first, second, at_first, at_second = (x[usable] for x in (first, second, at_first, at_second))

    def swapped(masks: Bools, base: Floats, other: Floats) -> Floats:
        points = np.where(masks[:, None], other, base)
        return terms(points.reshape(-1, d)).reshape(len(masks), len(base), -1)

    def matters(differences: Floats) -> Bools:
        # Where the model has no value nothing is learnt, unless it has none anywhere.
        known = np.isfinite(differences)
        limit = NO_EFFECT + 1e-13 * (abs(at_first) + abs(at_second))
        return np.asarray((known & (abs(differences) > limit)).any(axis=1) | ~known.any(axis=1))

    alone = np.eye(d, dtype=bool)
    forth = swapped(alone, first, second) - at_first
    back = swapped(alone, second, first) - at_second
    flat = ~(matters(forth) | matters(back))[np.arange(d), groups]
    # Only a parameter whose effect depends on all the others together can depend on one of them.
    coupled = np.flatnonzero(matters(forth + back).any(axis=1))
    links = np.zeros((d, d, at_first.shape[1]), dtype=bool)
    if len(coupled) > MOST_PAIRED and len(set(groups[coupled])) == 1:
        links[np.ix_(coupled, coupled)] = True
    elif len(coupled) > 1:
        v, w = np.array(list(itertools.combinations(coupled, 2))).T
        both = swapped(alone[v] | alone[w], first, second) - at_first
        links[v, w] = links[w, v] = matters(both - forth[v] - forth[w])
    anchor = first[np.argmin(abs(at_first - np.median(at_first, axis=0)).sum(axis=1))]
    return Structure(_blocks(links, groups), flat, anchor)


def _trial_points(box: Space, count: int) -> Floats:
    """Points spread evenly, and for every third one evenly over the decades that a range spans."""
    points, random = probes(box, count), np.random.default_rng(0)
    for column, axis in zip(points.T, axes(box), strict=True):
        low, high = axis.limits(WIDE)
        column[1::3] = axis.theta(random.uniform(low, high, len(column[1::3])))
    return points


def _blocks(links: Bools, groups: Ints) -> list[list[int]]:
    """The connected sets, where links[v, w, j] says that v and w interact in group j's term.

    A term decides only the prior of its own group's members. So an interaction counts if it
    touches a member, or a parameter that is averaged out of the term along with one.
    """
    labels = np.arange(len(groups))
    while True:
        relevant = (labels[:, None] == labels) @ np.eye(links.shape[2], dtype=bool)[groups]
        graph = (links & relevant[:, None, :]).any(axis=2)
        count, joined = scipy.sparse.csgraph.connected_components(graph, directed=False)
        if count == len(set(labels)):
            return [np.flatnonzero(joined == label).tolist() for label in range(count)]
        labels = joined
