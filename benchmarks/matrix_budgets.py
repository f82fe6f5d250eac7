"""`solve` under constraints, against cvxpy on the same matrix at a true gap of 1e-9."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy

import capacity
from benchmarks.cases import binomial, dirichlet, gaussian, normalized
from benchmarks.matrices import CAP, HEADER, milliseconds
from benchmarks.peers import fastest_peer, true_gap
from benchmarks.timing import table, warm


def cases() -> Iterator[tuple[str, np.ndarray, list[np.ndarray], list[float]]]:
    rates, means = np.linspace(0, 30, 601), np.linspace(-10, 10, 300)
    poisson = normalized(scipy.stats.poisson.pmf(np.arange(90), rates[:, None]))
    yield "Poisson, 601×90, mean rate ≤ 2", poisson, [rates], [2]
    yield "Gaussian, 300×300, power ≤ 4", gaussian(10, 300, 300), [means**2], [4]
    yield "Binomial(100), 301×101, mean ≤ 0.3", binomial(100, 301), [np.linspace(0, 1, 301)], [0.3]
    costs = list(np.random.default_rng(1).random((3, 500)))
    yield "Dirichlet rows, 500×500, three budgets", dirichlet(500, 500), costs, [0.3, 0.4, 0.7]


def rows() -> Iterator[tuple[Any, ...]]:
    for name, matrix, costs, budgets in cases():
        constraints = list(map(capacity.AtMost, costs, budgets))
        limits = np.array(costs), np.array(budgets, dtype=float)
        seconds, solution = warm(
            lambda w=matrix, c=constraints: capacity.solve(w, constraints=c), 0.3
        )
        peer = fastest_peer(matrix, limits=limits, cap=CAP)
        ours = 1e3 * seconds, true_gap(matrix, solution.prior.weights, limits)
        yield name, *ours, peer.name, milliseconds(peer.seconds), peer.gap, peer.seconds / seconds


def main() -> None:
    table("Matrices under constraints", HEADER, rows())


if __name__ == "__main__":
    main()
