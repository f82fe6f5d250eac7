"""The sets in which a user's outcomes may lie."""

import math
from dataclasses import dataclass

from channels.arguments import number


@dataclass(frozen=True)
class Interval:
    """Real outcomes from `low` to `high`. Either end may be infinite."""

    low: float = -math.inf
    high: float = math.inf

    def __post_init__(self) -> None:
        check_ends(self)


@dataclass(frozen=True)
class Integers:
    """The whole numbers from `low` to `high`, both included. Either end may be infinite."""

    low: float = 0
    high: float = math.inf

    def __post_init__(self) -> None:
        check_ends(self)


def check_ends(outcomes: Interval | Integers) -> None:
    """Ends that depend on θ are arrays or JAX tracers here, and are checked as values later."""
    ends, kind = (outcomes.low, outcomes.high), type(outcomes).__name__
    if any(hasattr(end, "shape") or isinstance(end, complex) for end in ends):
        return
    low, high = (number(f"An end of {kind}", end) for end in ends)
    if low > high:
        raise ValueError(f"{kind}({low:g}, {high:g}) is reversed. Write {kind}({high:g}, {low:g}).")
