"""`solve` on matrices of other kinds and sizes, `solve_batch`, and a very large band."""

import tracemalloc

import capacity
from benchmarks.cases import SHAPES, TINY, band, dirichlet
from benchmarks.matrices import HEADER, race
from benchmarks.peers import CONIC, fastest_loop
from benchmarks.timing import once, table, warm

# A peer's loop is timed on this many of the batch's channels.
SAMPLE = 50


def batch() -> None:
    stack = dirichlet(10_000, 16, 16)
    first = once(lambda: capacity.solve_batch(stack))[0]
    seconds, result = warm(lambda: capacity.solve_batch(stack))
    peer = fastest_loop(stack[:SAMPLE])
    each = seconds / len(stack)
    header = ["first call, s", "ours, µs each", "worst gap", "fastest peer", "µs each", "ratio"]
    row = (
        first,
        1e6 * each,
        result.gap.max(),
        peer.name,
        round(1e6 * peer.seconds),
        peer.seconds / each,
    )
    table("A batch of 10,000 channels of 16×16", header, [row])


def large_band() -> None:
    matrix = band(200_000, 15)
    seconds, solution = once(lambda: capacity.solve(matrix))
    tracemalloc.start()
    capacity.solve(matrix)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    row = seconds, solution.gap, round(peak / 1e6)
    table("A sparse band, 200,000×200,000, 15 a row", ["seconds", "gap", "peak memory, MB"], [row])


def main() -> None:
    table("Matrices of other kinds", HEADER, race(SHAPES))
    table("Tiny matrices, against cvxpy", HEADER, race(TINY, CONIC))
    table("Tiny matrices, against qif", HEADER, race(TINY, ["qif"]))
    batch()
    large_band()


if __name__ == "__main__":
    main()
