"""What a level and a side mean."""

from typing import Any

from channels.arguments import number


def probabilities(level: Any, side: Any) -> tuple[float, float]:
    """The posterior probabilities below an interval's two ends."""
    share = number("level", level)
    if not 0 < share < 1:
        raise ValueError(f"level is a probability between 0 and 1, as 0.95 is, but is {level!r}.")
    sides = {
        "two-sided": ((1 - share) / 2, (1 + share) / 2),
        "upper": (0.0, share),
        "lower": (1 - share, 1.0),
    }
    if not isinstance(side, str) or side not in sides:
        raise ValueError(
            f"side must be 'two-sided', 'upper' (for an upper limit) or 'lower', but is {side!r}."
        )
    return sides[side]


def position(names: tuple[str, ...], name: Any) -> int:
    """Which of the parameters has this name."""
    if name not in names:
        raise ValueError(f"name must be one of {', '.join(map(repr, names))}, but is {name!r}.")
    return names.index(name)
