"""Laws that capacities obey, on random channels of every nasty kind."""

import numpy as np
import pytest

import capacity
from tests import checker, nasty

TRIALS = 25
pytestmark = pytest.mark.parametrize("kind", nasty.KINDS)


def channels(kind, largest=12):
    rng = np.random.default_rng(nasty.KINDS.index(kind))
    for _ in range(TRIALS):
        matrix = kind(rng, (1, *rng.integers(1, largest, 2)))[0]
        yield rng, matrix, capacity.solve(matrix)


def overlap(solution, lower, upper):
    return solution.lower <= upper and lower <= solution.upper


def test_bounds_are_the_priors_own(kind):
    for _, matrix, solution in channels(kind, largest=150):
        checker.assert_certified(matrix, solution)
        assert solution.gap <= max(1e-7 * solution.capacity, 2 * solution.errors.rounding)


def test_permuting_and_repeating_change_nothing(kind):
    for rng, matrix, solution in channels(kind):
        rows = np.r_[rng.permutation(len(matrix)), rng.integers(len(matrix), size=2)]
        other = capacity.solve(matrix[rows][:, rng.permutation(matrix.shape[1])])
        assert overlap(other, solution.lower, solution.upper)


def test_capacity_adds_over_products(kind):
    for rng, matrix, solution in channels(kind):
        second = kind(rng, (1, 3, 4))[0]
        other, product = capacity.solve(second), capacity.solve(np.kron(matrix, second))
        assert overlap(product, solution.lower + other.lower, solution.upper + other.upper)


def test_processing_and_losing_rows_never_help(kind):
    for rng, matrix, solution in channels(kind):
        processed = matrix @ nasty.sparse(rng, (1, matrix.shape[1], 6))[0]
        assert capacity.solve(processed).lower <= solution.upper
        assert capacity.solve(matrix[::2]).lower <= solution.upper


def test_any_prior_and_shtarkov_bracket_the_capacity(kind):
    for rng, matrix, solution in channels(kind):
        information, worst = checker.bounds(matrix, rng.random(len(matrix)))
        regret = np.log(matrix.max(axis=0).sum())
        assert overlap(solution, information, min(worst, regret) + 1e-15)


def test_a_resolved_support_is_the_same_from_another_start(kind):
    for rng, matrix, solution in channels(kind):
        start = rng.random(len(matrix)) ** 8
        other = capacity.finite.solve_matrix(matrix, start=start)
        if solution.prior.resolved and other.prior.resolved:
            np.testing.assert_array_equal(other.prior.weights > 0, solution.prior.weights > 0)
            np.testing.assert_allclose(other.prior.weights, solution.prior.weights, atol=1e-2)
        # Any prior's weight on rows that are short of the capacity is paid for in its gap.
        short = np.maximum(solution.lower - solution.redundancy(np.arange(len(matrix))), 0)
        assert other.prior.weights @ short <= other.gap + solution.gap


@pytest.mark.parametrize("width", [2, 9])
def test_a_narrow_band_is_certified(kind, width):
    rng, rows = np.random.default_rng(width), np.arange(330)[:, None]
    first, matrix = np.sort(rng.integers(400, size=330))[:, None], np.zeros((330, 400 + width))
    matrix[rows, first + np.arange(width)] = kind(rng, (1, 330, width))[0]
    checker.assert_certified(matrix, capacity.solve(matrix))
