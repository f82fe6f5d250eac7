"""One progress bar for all long work."""

from collections.abc import Iterable
from typing import Any

from tqdm import tqdm

# Work that ends sooner than this, in seconds, prints nothing.
DELAY = 2.0


class _Bar(tqdm):
    # tqdm would otherwise leave a monitoring thread running in the caller's process.
    monitor_interval = 0


def progress(steps: Iterable[Any] | None, description: str, total: int | None = None) -> tqdm:
    """A bar on standard error that appears once the work is slow, and is wiped when it ends."""
    return _Bar(steps, desc=description, total=total, delay=DELAY, leave=False)
