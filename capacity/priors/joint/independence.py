"""Finding the sets of parameters whose priors are independent."""

import itertools
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import scipy

from capacity.priors.coordinates import Box, Terms, from_stretched, to_stretched
from capacity.priors.line.reader import attempt
from channels.arrays import Bools, Floats, Ints

# A smaller interaction is rounding, or moves no log density by more than this.
NO_EFFECT = 1e-7
# Pairs of points at which each parameter is tried. They cost about this many short sums in all.
EFFORT, MOST_TRIALS, FEWEST_TRIALS = 8192, 1024, 3
# Trials reach this many e-foldings past the scales of the range: dear ones, cheap ones, and a few.
NARROW, WIDE, WIDEST = 3.0, 7.0, 20.0
# An interaction is confirmed at this many trials, where it seemed strongest.
STRONGEST = 4
# Over these steps in u a term is a cubic, but for noise. Shorter ones could all round alike.
NUDGES = 2e-3 * np.arange(-2, 3)
# More coupled parameters of one group than this are not tried pair by pair.
MOST_PAIRED = 8


class Structure(NamedTuple):
    """Independent `blocks` of parameters, which are `flat`, and a point to hold the others at."""

    blocks: list[list[int]]
    flat: Bools
    anchor: Floats


def find_structure(box: Box, terms: Terms, groups: Ints, price: int) -> Structure:
    """Split the parameters by mixed differences of the terms. `groups` numbers each one's group."""
    d = box.dimension
    count = np.clip(EFFORT // (price * (2 * d + 2) * max(d // 4, 1)), FEWEST_TRIALS, MOST_TRIALS)
    trials, alone = (
        _Trials.of(partial(attempt, terms), *_trial_points(box, count, price)),
        np.eye(d) > 0,
    )
    if len(trials.first) < 2:
        return Structure([list(range(d))], np.zeros(d, bool), box.probes(1)[0])
    forth, back = trials.forth(alone), trials.back(alone)
    flat = ~(trials.matter(forth) | trials.matter(back))[np.arange(d), groups]
    anchor = trials.first[np.argmin(abs(to_stretched(box.lines, trials.first) - 0.1).max(axis=1))]
    # Only a parameter whose effect depends on all the others together can depend on one of them.
    coupled = np.flatnonzero(trials.matter(forth + back).any(axis=1))
    links = np.zeros((d, d, forth.shape[2]), dtype=bool)
    if len(coupled) > MOST_PAIRED and len(set(groups[coupled])) == 1:
        links[np.ix_(coupled, coupled)] = True
    elif len(coupled) > 1:
        # Far out, a model's rounding passes for an interaction. So central trials are kept too.
        strongest = np.argsort(-np.nan_to_num(abs(forth + back)[coupled], posinf=0), axis=1)
        kept = np.union1d(strongest[:, :STRONGEST], np.arange(min(STRONGEST, len(trials.first))))
        quiet = partial(_without_noise, box, trials.terms)
        trials = _Trials.of(quiet, trials.first[kept], trials.second[kept])
        v, w = np.array(list(itertools.combinations(range(len(coupled)), 2))).T
        masks = alone[coupled]
        singly, both = trials.forth(masks), trials.forth(masks[v] | masks[w])
        links[coupled[v], coupled[w]] = trials.matter(both - singly[v] - singly[w])
    return Structure(_blocks(links | links.swapaxes(0, 1), groups), flat, anchor)


class _Trials(NamedTuple):
    """Pairs of points, and the terms there."""

    terms: Terms
    first: Floats
    second: Floats
    at_first: Floats
    at_second: Floats

    @classmethod
    def of(cls, terms: Terms, first: Floats, second: Floats) -> Self:
        at_first, at_second = terms(np.vstack([first, second])).reshape(2, len(first), -1)
        usable = np.isfinite(at_first + at_second).all(axis=1)
        return cls(terms, *(x[usable] for x in (first, second, at_first, at_second)))

    def forth(self, masks: Bools) -> Floats:
        """How the terms change as each mask's parameters go from the first point to the second."""
        points = np.where(masks[:, None], self.second, self.first).reshape(-1, masks.shape[1])
        values = self.terms(points).reshape(len(masks), len(self.first), -1) if len(points) else 0
        return np.zeros((len(masks), 1, 1)) + values - self.at_first

    def back(self, masks: Bools) -> Floats:
        return self.forth(~masks) + self.at_first - self.at_second

    def matter(self, differences: Floats) -> Bools:
        # Where the model has no value nothing is learnt, unless it has none anywhere.
        known = np.isfinite(differences)
        limit = NO_EFFECT + 1e-13 * (abs(self.at_first) + abs(self.at_second))
        return np.asarray((known & (abs(differences) > limit)).any(axis=1) | ~known.any(axis=1))


def _trial_points(box: Box, count: int, price: int) -> tuple[Floats, Floats]:
    """Pairs about the pivots. Later ones are also even in θ, or over the decades of a range."""
    points, random = box.probes(2 * count), np.random.default_rng(0)
    for column, axis in zip(points.T, box.lines, strict=True):
        even, wide = column[2 * STRONGEST :: 3], column[2 * STRONGEST + 1 :: 3]
        even[:] = axis.theta(random.permutation(axis.even(len(even))))
        sizes = np.full(len(wide), WIDE if price == 1 else NARROW)
        if price == 1 and box.dimension <= 3 and not axis.is_bounded:
            sizes[::4] = WIDEST
        low, high = axis.limits(0)
        wide[:] = axis.theta(np.clip(random.uniform(low - sizes, high + sizes), *axis.reach()))
    return points[::2], points[1::2]


def _without_noise(box: Box, terms: Terms, points: Floats) -> Floats:
    """The terms, with NaN where their rounding could be taken for an effect."""
    u = to_stretched(box.lines, points) + NUDGES[:, None, None]
    values = terms(from_stretched(box.lines, u.reshape(-1, box.dimension))[0]).reshape(
        len(u), len(points), -1
    )
    return np.where(abs(np.diff(values, 4, axis=0)[0]) < NO_EFFECT / 2, values[2], np.nan)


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
