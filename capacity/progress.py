"""Long work: one progress bar for all of it, and sweeps that keep what they finished."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from tqdm import tqdm

Part = TypeVar("Part")
Whole = TypeVar("Whole")

# Work that ends sooner than this, in seconds, prints nothing.
DELAY = 2.0


class _Bar(tqdm):
    # tqdm would otherwise leave a monitoring thread running in the caller's process.
    monitor_interval = 0


def progress(steps: Iterable[Any] | None, description: str, total: int | None = None) -> tqdm:
    """A bar on standard error that appears once the work is slow, and is wiped when it ends."""
    return _Bar(steps, desc=description, total=total, delay=DELAY, leave=False)


def in_turn(
    items: Sequence[Any],
    solve: Callable[[Any, Part | None], Part],
    assemble: Callable[[list[Part]], Whole],
    name: str,
) -> Whole:
    """Solve for each item, given the result before it, and assemble the results.

    On a failure or an interrupt, those that were finished become the exception's attribute `name`.
    """
    finished: list[Part] = []
    try:
        with progress(items, f"Building the {name}") as steps:
            for item in steps:
                finished.append(solve(item, finished[-1] if finished else None))
    except (Exception, KeyboardInterrupt) as error:
        if finished:
            setattr(error, name, assemble(finished))
            error.add_note(
                f"This exception's `{name}` holds the first {len(finished)} of {len(items)}."
            )
        raise
    return assemble(finished)
