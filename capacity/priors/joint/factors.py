"""A density as the product of its independent factors."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from capacity.priors.coordinates import Frame, Terms
from capacity.priors.effort import QUADRATURE, SINGLY
from capacity.priors.integrals.nested import Bounds, Nest
from capacity.priors.joint.coupled import Block
from capacity.priors.joint.independence import Structure, find_structure
from capacity.priors.ordered.density import ordered_density
from capacity.priors.scalar import ScalarPrior
from channels.arrays import Floats, Ints

# With more parameters than this, the trials that found a factor flat are not repeated along it,
# and the other factors get fewer probes.
FEW = 4
# A Schur complement of quadratures is uneven at a tenth of this, which halving would chase.
SLOW_TOLERANCE = 1e-8


@dataclass(frozen=True, eq=False)
class Product:
    """Each of `factors` is the prior of the frame's coordinates that `blocks` lists for it.

    `shift` makes their unnormalized logs add up to the terms that they came from.
    """

    frame: Frame
    blocks: list[list[int]]
    factors: list[ScalarPrior | Block]
    shift: float = 0.0

    @classmethod
    def of(
        cls,
        frame: Frame,
        terms: Terms,
        groups: Ints,
        bounds: dict[int, Bounds] | None = None,
        price: int = 1,
    ) -> Self:
        """The ordered prior with these terms. `bounds` tie all the parameters into one block.

        `price` is the cost of the terms at one point, as `fisher_cost` counts it.
        """
        structure = find_structure(frame.box, terms, groups, price)
        if bounds:
            structure = structure._replace(blocks=[list(range(len(groups)))])
        factors = [
            _factor(frame, terms, groups, structure, b, bounds or {}, price)
            for b in structure.blocks
        ]
        shift = 0.0
        if len(factors) > 1 and not groups.any():
            shift = (1 - len(factors)) * terms(structure.anchor[None]).item()
        return cls(frame, structure.blocks, factors, shift)

    @property
    def proper(self) -> bool | None:
        verdicts = [factor.proper for factor in self.factors]
        return False if False in verdicts else None if None in verdicts else True

    @property
    def normalized(self) -> bool:
        return all(factor.normalized for factor in self.factors)

    @property
    def log_normalizer(self) -> float:
        return sum(factor.log_normalizer for factor in self.factors) + self.shift

    def has_improper_conditional(self, groups: Ints) -> bool:
        """Whether a parameter outside the first group may have a prior of infinite mass."""
        # A block of several groups knows its conditionals, even where its own integral is unknown.
        return any(
            factor.proper is False if np.ptp(groups[block]) else not factor.proper
            for block, factor in self._pairs()
            if groups[block].any()
        )

    def log_density(self, points: Floats) -> Floats:
        coordinates, left = self.frame.to_box(points)
        level, varying = self._split
        logs = (factor.log_density(coordinates[:, block]) for block, factor in varying)
        return sum(logs, level - np.log(left).sum(axis=1))

    def log_density_and_gradient(self, points: Floats) -> tuple[Floats, Floats]:
        coordinates, left = self.frame.to_box(points)
        level, varying = self._split
        total, slopes = level - np.log(left).sum(axis=1), np.zeros_like(points)
        for block, factor in varying:
            values, slopes[:, block] = factor.log_density_and_gradient(coordinates[:, block])
            total += values
        return total, self.frame.gradient(coordinates, left, slopes)

    def sample(self, n: int, seed: Any) -> Floats:
        random, coordinates = np.random.default_rng(seed), np.empty((n, len(self.frame.order)))
        for block, factor in self._pairs():
            coordinates[:, block] = factor.sample(n, random).reshape(n, -1)
        return self.frame.to_space(coordinates)[0]

    @cached_property
    def _split(self) -> tuple[float, Sequence[tuple[list[int], ScalarPrior | Block]]]:
        """The sum of the flat factors' logs, of which there may be very many, and the others."""
        flat = [f for f in self.factors if isinstance(f, ScalarPrior) and f.curve.is_constant]
        level = sum(float(factor.logpdf(factor.curve.axis.pivot)) for factor in flat)
        return level, [pair for pair in self._pairs() if pair[1] not in flat]

    def _pairs(self) -> Sequence[tuple[list[int], ScalarPrior | Block]]:
        return list(zip(self.blocks, self.factors, strict=True))


def _factor(
    frame: Frame,
    terms: Terms,
    groups: Ints,
    structure: Structure,
    block: list[int],
    bounds: dict[int, Bounds],
    price: int,
) -> ScalarPrior | Block:
    box, (own, starts) = frame.box.part(block), np.unique(groups[block], return_index=True)
    held = partial(_held, terms, structure.anchor, block)
    if len(own) > 1:
        nest = Nest.of(box, partial(held, own), starts.tolist(), bounds, price)
        return Block(box, *ordered_density(nest))
    function = partial(held, own[0])
    if len(block) > 1:
        return Block.of(box, function, price)
    lone = partial(ScalarPrior.of, box, title="Factor", axis=box.lines[0])
    if price >= QUADRATURE and not structure.flat[block[0]]:
        return lone(function, probes=256, tolerance=SLOW_TOLERANCE, slow=True)
    if len(groups) <= FEW and price < SINGLY:
        return lone(function)
    if structure.flat[block[0]]:
        level = function(structure.anchor[None, block]).item()
        return lone(lambda points: np.full(len(points), level), probes=1)
    return lone(function, probes=64)


def _held(terms: Terms, anchor: Floats, block: list[int], chosen: Any, points: Floats) -> Floats:
    """Some of the terms, with the parameters outside the block held at the anchor."""
    full = np.tile(anchor, (len(points), 1))
    full[:, block] = points
    return terms(full)[:, chosen]
