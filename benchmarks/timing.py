"""Timing and printing, shared by all benchmarks."""

import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any


def once(call: Callable[[], Any]) -> tuple[float, Any]:
    """The seconds that one call takes, and its result."""
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def warm(call: Callable[[], Any], budget: float = 1.0) -> tuple[float, Any]:
    """The median seconds of calls after a first one, repeated for about `budget` seconds."""
    result = call()
    times = [once(call)[0]]
    while sum(times) < budget and len(times) < 25:
        times.append(once(call)[0])
    return statistics.median(times), result


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Print a Markdown table, each row as soon as it is known."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        cells = (f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)
