"""`solve` on six standard matrices, against the fastest peer at a true gap of 1e-9."""

import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import capacity
from benchmarks.cases import STANDARD
from benchmarks.peers import PEERS, fastest_peer, true_gap
from benchmarks.timing import table, warm

HEADER = ["matrix", "ours, ms", "our gap", "fastest peer", "peer, ms", "peer's gap", "ratio"]
# No peer runs for longer than this, in seconds.
CAP = 6.0


def milliseconds(seconds: float) -> str:
    return f"{1e3 * seconds:,.0f}" if seconds >= 0.1 else f"{1e3 * seconds:.3g}"


def race(
    cases: Mapping[str, Callable[[], Any]], names: Sequence[str] = tuple(PEERS)
) -> Iterator[tuple[Any, ...]]:
    """A row for each case, and the geometric mean of the ratios."""
    ratios = []
    for name, make in cases.items():
        matrix = make()
        seconds, solution = warm(lambda matrix=matrix: capacity.solve(matrix), budget=0.3)
        peer = fastest_peer(matrix, cap=CAP, names=names)
        ratios.append(peer.seconds / seconds)
        ours = 1e3 * seconds, true_gap(matrix, solution.prior.weights)
        yield name, *ours, peer.name, milliseconds(peer.seconds), peer.gap, ratios[-1]
    yield "geometric mean", *[""] * 5, statistics.geometric_mean(ratios)


def main() -> None:
    table("Six standard matrices", HEADER, race(STANDARD))


if __name__ == "__main__":
    main()
