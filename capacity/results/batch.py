"""What the batch solver returns."""

from dataclasses import dataclass
from typing import Any

from capacity.results.solution import NATS_PER_BIT
from channels.arrays import Floats


@dataclass(frozen=True, eq=False, repr=False)
class Batch:
    """For each of B channels, capacity ≤ C ≤ capacity + gap in nats, and the weights (B, N)."""

    capacity: Floats
    gap: Floats
    weights: Floats
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for array in (self.capacity, self.gap, self.weights):
            array.flags.writeable = False

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.capacity, self.gap, self.weights, self.notes)

    @property
    def upper(self) -> Floats:
        return self.capacity + self.gap

    @property
    def bits(self) -> Floats:
        return self.capacity / NATS_PER_BIT

    def __repr__(self) -> str:
        lines = [
            f"Batch of {len(self.weights):,} channels with {self.weights.shape[1]} inputs",
            f"capacity {self.capacity.min():.6g} to {self.capacity.max():.6g} nats "
            f"({self.bits.min():.6g} to {self.bits.max():.6g} bits)",
            f"gap at most {self.gap.max():.2g} nats, guarantee 'finite'",
        ]
        return "\n".join([*lines, *self.notes])
