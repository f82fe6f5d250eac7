"""Designs: experiments made of independent observations."""

import math
from collections.abc import Sequence

import numpy as np

from channels.arrays import Bools, Floats
from channels.calculus.hellinger import of_independent, squared_hellinger
from channels.calculus.terms import condense
from channels.model import Model, Rule, WeightedScores
from channels.user.kinds.model import MAX_NODES, UserModel

# Nodes with less of a component's mass than this would only multiply a product rule's size.
LOG_NEGLIGIBLE = np.log(1e-18)


def seeds(seed: int, count: int) -> list[int]:
    """Seeds for independent streams."""
    return np.random.SeedSequence(seed).generate_state(count, np.uint64).tolist()


def product_rule(rules: Sequence[Rule]) -> Rule:
    """The rule of independent outcomes, which lie along the third axis of its nodes."""
    kept = [np.flatnonzero((rule.log_weights > LOG_NEGLIGIBLE).any(axis=0)) for rule in rules]
    if math.prod(map(len, kept)) * len(rules) > MAX_NODES * 4:
        raise ValueError(
            f"An outcome of {len(rules)} numbers has too many dimensions for a quadrature rule. "
            "Integrals over it must be sampled."
        )
    pairs = list(zip(rules, combinations(kept), strict=True))
    nodes = np.stack([rule.nodes[:, index] for rule, index in pairs], axis=2)
    return Rule(nodes, np.sum([rule.log_weights[:, index] for rule, index in pairs], axis=0))


def combinations(lists: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Every way to take one entry from each list, as one long array for each list."""
    count, strides = math.prod(map(len, lists)), np.cumprod([1, *map(len, lists[:0:-1])])[::-1]
    return [
        each[np.arange(count) // stride % len(each)]
        for each, stride in zip(lists, strides, strict=True)
    ]


class Design(UserModel):
    """Observations that are independent given θ. The outcome has `shape`, then each one's own."""

    def __init__(self, parts: Sequence[Model], shape: tuple[int, ...]) -> None:
        self.parts, self.space, self.count = list(parts), parts[0].space, len(parts)
        self.event_shape, self.own_shape = shape + parts[0].event_shape, parts[0].event_shape

    def components(self) -> list[Model]:
        return list(self.parts)

    def split(self, x: Floats) -> Floats:
        """Outcomes with the observations along a first axis."""
        return np.moveaxis(x.reshape(*x.shape[:2], self.count, *self.own_shape), 2, 0)

    def shaped(self, x: Floats) -> Floats:
        return x.reshape(*x.shape[:2], *self.event_shape)

    def log_prob(self, x: Floats, theta: Floats) -> Floats:
        pairs = zip(self.parts, self.split(x), strict=True)
        return sum((part.log_prob(own, theta) for part, own in pairs), np.zeros(1))

    def admits(self, x: Floats) -> Bools:
        pairs = zip(self.parts, self.split(x), strict=True)
        return np.all([part.admits(own) for part, own in pairs], axis=0)

    def rule(self, theta: Floats) -> Rule:
        nodes, log_weights = product_rule([part.rule(theta) for part in self.parts])
        return Rule(self.shaped(nodes), log_weights)

    def draw(self, theta: Floats, size: int, seed: int) -> Floats:
        pairs = zip(self.parts, seeds(seed, self.count), strict=True)
        return self.shaped(np.stack([part.draw(theta, size, own) for part, own in pairs], axis=2))

    def finite_outcomes(self) -> Floats | None:
        if self.count > math.log2(MAX_NODES):
            return None
        lists, count = [], 1
        for part in self.parts:
            own = part.finite_outcomes()
            if own is None or (count := count * len(own)) * math.prod(self.event_shape) > MAX_NODES:
                return None
            lists.append(own)
        return np.stack(combinations(lists), axis=1).reshape(-1, *self.event_shape)

    def weighted_scores_in(self, theta: Floats, axes: Sequence[int]) -> WeightedScores:
        terms = [condense(part.weighted_scores_in(theta, axes)) for part in self.parts]
        return WeightedScores(*map(np.hstack, zip(*terms, strict=True)))

    def edges(self, theta: Floats) -> Floats | None:
        found = [own for part in self.parts if (own := part.edges(theta)) is not None]
        return np.hstack(found) if found else None

    def hellinger(self, a: Floats, b: Floats) -> Floats:
        each = [squared_hellinger(part, a, b) for part in self.parts]
        return of_independent(np.stack(each, axis=1), len(a))
