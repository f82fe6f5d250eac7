"""The long check of the finite solvers, outside the test suite: `python -m tests.marathon`.

Nasty small matrices go through `solve_batch` and `solve`, and every result through the long-double
checker. Arguments: how many for each, and a seed.
"""

import sys
import time
import warnings

import numpy as np

import capacity
from tests import checker, nasty

SHAPES = [(2, 2), (3, 3), (2, 9), (9, 2), (5, 4), (4, 7), (8, 8), (16, 5), (6, 14), (12, 12)]
# The checker holds several long-double copies of a stack.
STACK = 10_000


def batches(rng, count):
    done = 0
    while done < count:
        for shape in SHAPES:
            size = min(STACK, -(-count // (len(SHAPES) * len(nasty.KINDS))))
            for kind in nasty.KINDS:
                matrices = kind(rng, (size, *shape))
                checker.assert_batch_certified(matrices, capacity.solve_batch(matrices))
                done += size
    return f"{done:,} through solve_batch"


def singles(rng, count):
    most = 0
    for index in range(count):
        shape = np.exp(rng.uniform(0.3, np.log(40), 2)).astype(int)
        matrix = nasty.KINDS[index % len(nasty.KINDS)](rng, (1, *shape))[0]
        solution = capacity.solve(matrix)
        checker.assert_certified(matrix, solution)
        most = max(most, len(solution.history.lower) - 1)
    return f"{count:,} through solve, in at most {most} iterations"


def main(batched=1_000_000, single=1_000_000, seed=0):
    warnings.simplefilter("error")
    for run, count in (batches, batched), (singles, single):
        start = time.perf_counter()
        report = run(np.random.default_rng(seed), count)
        print(f"{report}: all converged, all bounds hold ({time.perf_counter() - start:.0f} s)")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
