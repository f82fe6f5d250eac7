"""A model with no sufficient statistic: its outcomes, or quadrature nodes for them, are counted."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from channels.arrays import Floats
from channels.model import Model
from channels.refusals import NoRoute
from channels.statistics.counts import Counts
from channels.statistics.law import Fineness, Law, Statistic
from channels.statistics.quadrature import ORDER, Letters, Panels, countable

# Nodes are fitted to this many θ at first. Any others whose mass they miss then join in.
FIRST_PILOTS = 64
MOST_ROUNDS = 8
# Nodes that only measure distances may miss this much of a law's mass.
ROUGH = 1e-8


def lettered(model: Model, k: int, pilots: Floats) -> Statistic:
    outcomes = model.finite_outcomes()
    if outcomes is not None:
        letters = Letters(outcomes, np.zeros(len(outcomes)))
        return Counts(partial(letters.log_masses, model), len(outcomes), k, "types")
    if k > 1 and model.breaks(pilots[:1]) is not None:
        raise NoRoute("its observations are continuous, and have no sufficient statistic")
    return Nodes(model, k, pilots)


class Nodes(Statistic):
    """Observations of one scalar, on nodes that all θ share."""

    def __init__(self, model: Model, k: int, pilots: Floats) -> None:
        self.model, self.k = model, k
        self.route = "types" if model.breaks(pilots[:1]) is None else "quadrature"
        self.rough = self.counts(self.letters(pilots, ROUGH, ORDER))

    def counts(self, letters: Letters) -> Counts:
        logs = partial(letters.log_masses, self.model)
        return Counts(logs, len(letters.values), self.k, self.route)

    def letters(self, theta: Floats, tolerance: float, order: int) -> Letters:
        """Nodes on which the law of each of these points sums to one."""
        model, theta = self.model, theta[:: 1 + len(theta) // 1024]
        chosen = theta[:: 1 + len(theta) // FIRST_PILOTS]
        for _ in range(MOST_ROUNDS):
            if self.route == "types":
                letters = countable(model, chosen)
            elif (panels := Panels.of(model, chosen, tolerance)).moving:
                raise NoRoute("its density has edges or kinks that move with θ")
            else:
                letters = panels.letters(chosen, order)
            missed = np.abs(np.exp(letters.log_masses(model, theta)).sum(axis=1) - 1)
            worst = np.argsort(-missed)[: min(FIRST_PILOTS // 2, np.sum(missed > 30 * tolerance))]
            if not len(worst):
                return letters
            chosen = np.vstack([chosen, theta[worst]])
        raise NoRoute("no one set of quadrature nodes serves its whole range")

    def features(self, theta: Floats) -> Floats:
        return self.rough.features(theta)

    def law(self, theta: Floats, fineness: Fineness) -> Law:
        order = ORDER + 2 * fineness.refinements
        letters = self.letters(theta, max(30 * math.exp(-fineness.cut), 1e-13), order)
        law = self.counts(letters).law(theta, fineness)
        return replace(law, nodes=[letters.values] if self.k == 1 else law.nodes, exact=False)
