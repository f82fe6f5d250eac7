"""The independent parts of an experiment, each with the letters that its outcome is counted in."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import scipy

from channels.arrays import TINY, Floats
from channels.families import Binomial
from channels.model import Model
from channels.one_parameter.channel import subdivide
from channels.refusals import NoRoute
from channels.statistics.counts import Counts
from channels.statistics.law import Law, independent
from channels.statistics.quadrature import Letters, Panels, countable
from channels.statistics.types import count_types

# The most types to enumerate.
MOST_TYPES = 2_500_000
# The error allowed in each panel's mass: for a regular model, and for one that is not.
FINE, COARSE = 1e-13, 1e-7
# Thinned letters sum so many trial functions for each of so many θ, to this share of the largest.
TRIALS, PILOTS, THINNED = 4, 64, 1e-14
# Laws that they then miss join the others, this many times at most.
MOST_THINNINGS = 3
# Nodes for large counts are this many standard deviations apart, which leaves about 1e-12.
THIN_STEP = 0.23
# Fewer letters than this cannot be thinned, and more are not worth the wait.
LEAST_THINNED, MOST_THINNED = 20, 2500


class Source(NamedTuple):
    """One independent part of an experiment, observed `repeats` times in all."""

    model: Model
    alphabet: Letters | Panels | Callable[[Floats], Floats]
    repeats: int

    @classmethod
    def of(cls, model: Model, k: int, theta: Floats, regular: bool) -> Self:
        reduction = model.reduction()
        if reduction and isinstance(reduction.family, Binomial):
            return cls(model, reduction.to_family, k * reduction.repeats * reduction.family.n)
        if model.breaks(theta[:1]) is None:
            return cls(model, countable(model, theta), k)
        return cls(model, Panels.of(model, theta, FINE if regular else COARSE), k)

    def letters(self, theta: Floats, order: int) -> Letters:
        assert not callable(self.alphabet)
        if isinstance(self.alphabet, Panels):
            return self.alphabet.letters(theta, order)
        return self.alphabet

    @np.errstate(divide="ignore")
    def table(self, theta: Floats, order: int) -> Floats:
        """The log probability of each letter at each point."""
        if callable(self.alphabet):
            chance = self.alphabet(theta)
            return np.hstack([np.log1p(-chance), np.log(chance)])
        return self.letters(theta, order).log_masses(self.model, theta)

    def thinned(self, grid: Floats, probes: Floats, order: int) -> "Source":
        """The same on a few of its letters, which give the same divergences all along the grid."""
        pilots = subdivide(grid, math.ceil(PILOTS / len(grid)))[:, None]
        masses = np.exp(self.table(pilots, order))
        if not LEAST_THINNED <= masses.shape[1] <= MOST_THINNED:
            return self
        probed = np.exp(self.table(probes[:, None], order))
        for _ in range(MOST_THINNINGS):
            weights = recombine(masses)
            (missed,) = np.nonzero(np.abs(probed @ (weights - 1)) > 10 * FINE)
            if not len(missed):
                (values, log_measure), kept = self.letters(pilots, order), weights > 0
                letters = Letters(values[kept], log_measure[kept] + np.log(weights[kept]))
                return self._replace(alphabet=letters)
            masses = np.insert(masses, 1, probed[missed[:: 1 + len(missed) // PILOTS]], axis=0)
        return self


def recombine(masses: Floats) -> Floats:
    """Weights for the letters, mostly zero, that keep the divergences between these laws.

    Given the other observations, a divergence is a sum over the letters of p log m, where m is a
    mixture. Such functions span few dimensions, and by Carathéodory's theorem as few letters sum
    them all.
    """
    random, own = np.random.default_rng(0), np.tile(np.arange(len(masses)), TRIALS)
    # Posteriors after one draw, from priors of a few atoms that include the first and last law.
    priors = random.dirichlet(np.full(len(masses), 4 / len(masses)), len(own))
    priors[:, [0, -1]] += 0.2
    drawn = (masses.cumsum(axis=1)[own, :-1] < random.random((len(own), 1))).sum(axis=1)
    posteriors = priors * masses.T[drawn] + TINY
    mixtures = np.vstack([masses, posteriors @ masses / posteriors.sum(axis=1, keepdims=True)])
    mean = masses.mean(axis=0) + TINY
    terms = np.tile(masses, (1 + TRIALS, 1)) * np.log((mixtures + TINY) / mean)
    scale = np.sqrt(mean)
    _, sizes, basis = np.linalg.svd(np.vstack([masses, terms]) / scale, full_matrices=False)
    basis = basis[sizes > THINNED * sizes[0]]
    return scipy.optimize.nnls(basis, basis @ scale, maxiter=50 * len(scale))[0] / scale


def sources_of(model: Model, k: int, theta: Floats, regular: bool) -> list[Source]:
    """The parts of the experiment, with alphabets that serve all points between these (n, d)."""
    parts = model.components() or [model]
    if len(parts) > math.log2(MOST_TYPES):
        raise NoRoute(f"it has {len(parts)} independent parts")
    return [Source.of(part, k, theta, regular) for part in parts]


def tally(sources: list[Source], theta: Floats, order: int, room: float, thin: bool = False) -> Law:
    """The law of all the sources' types, if they number under `room` times the limit.

    To `thin` them is to sum over large counts by quadrature.
    """
    parts = [
        Counts(partial(own.table, order=order), own.table(theta[:1], order).shape[1], own.repeats)
        for own in sources
    ]
    if (
        total := math.prod(count_types(part.size, part.trials) for part in parts)
    ) > room * MOST_TYPES:
        raise NoRoute(f"its observations have {total:.3g} types")
    laws = [part.on_steps(THIN_STEP if thin else 0) for part in parts]
    return independent(laws) if len(laws) > 1 else laws[0]
