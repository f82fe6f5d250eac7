import math
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pandas as pd
import pytest
import scipy
import threadpoolctl

import capacity
from benchmarks import cases
from tests import checker, nasty

MATRIX = np.array([[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]])
CYCLING = """3 1 7 10 2 9 8 12 / 17 11 2 15 6 3 2 18 / 29 14 3 23 6 10 5 4 / 2 16 16 2 24 22 4 6 /
4 3 3 7 8 5 15 14 / 11 1 22 8 1 2 4 21 / 1 13 5 2 15 16 6 7 / 3 0 5 14 6 4 1 24"""


def solve(matrix, **options):
    solution = capacity.solve(matrix, **options)
    checker.assert_certified(matrix, solution)
    assert solution.converged
    assert solution.guarantee == "finite"
    return solution


def test_zeros_and_an_unused_outcome():
    solution = solve([[1, 0, 0, 0], [0.25, 0.5, 0.25, 0], [0, 0, 1, 0]])
    assert solution.lower <= math.log(17 / 8) <= solution.upper
    np.testing.assert_allclose(solution.prior.weights, np.array([15, 4, 15]) / 34, atol=1e-8)
    assert solution.prior.resolved


@pytest.mark.parametrize("convert", [np.array, np.float32, jax.numpy.float32])
def test_two_inputs(convert):
    solution = solve(convert(MATRIX))
    assert solution.bits == pytest.approx(0.3328867, abs=1e-7)
    np.testing.assert_allclose(solution.prior.weights, [0.48935, 0.51065], atol=5e-6)


def test_typed_rows_are_the_probabilities_that_they_stand_for():
    solution = solve([[0.333, 0.333, 0.333], [1, 0, 0]])
    assert solution.capacity == pytest.approx(solve([[1 / 3] * 3, [1, 0, 0]]).capacity, abs=1e-9)
    assert "renormalized" in repr(solution)


def test_a_weak_channel_has_all_its_digits():
    solution = solve([[1, 0], [1 - 1e-6, 1e-6]])
    assert solution.bits == pytest.approx(5.30738e-7, abs=5e-13)
    assert solution.gap < 1e-7 * solution.capacity


@pytest.mark.parametrize("matrix", [[[1]], [[0.2, 0.8]], [[0.1, 0.2, 0.7]] * 7, [[1]] * 3])
def test_no_choice_no_capacity(matrix):
    solution = solve(matrix)
    assert solution.capacity == 0
    assert solution.prior.resolved == (len(matrix) == 1)


def test_a_repeated_row_keeps_the_capacity_but_not_the_uniqueness():
    once, twice = solve(MATRIX), solve(MATRIX[[0, 1, 0]])
    assert twice.capacity == pytest.approx(once.capacity, abs=1e-9)
    assert once.prior.resolved
    assert not twice.prior.resolved


def test_dependent_rows_are_not_resolved():
    # The first two rows mix to the same law as the last two.
    rows = [[1, 1, 0, 0], [0, 0, 1, 1], [1, 0, 1, 0], [0, 1, 0, 1]]
    assert not solve(np.array(rows) / 2).prior.resolved


def test_subnormal_entries():
    assert solve(cases.binomial(1000, 101)).capacity == pytest.approx(3.17567, abs=5e-6)


def test_the_channel_on_which_unguarded_steps_cycle():
    counts = np.array([row.split() for row in CYCLING.split("/")], dtype=float)
    solution = solve(nasty.normalized(counts))
    assert solution.lower - 5e-13 <= 0.309164523775 <= solution.upper + 5e-13


def test_weights_are_exactly_zero_off_the_support():
    solution = solve([[1, 0], [0.5, 0.5], [0, 1], [0.99, 0.01]])
    np.testing.assert_array_equal(solution.prior.weights == 0, [False, True, False, True])
    assert solution.prior.resolved
    # The 17 atoms of the continuous optimum each take one grid point, or two neighbours.
    assert 17 <= np.count_nonzero(solve(cases.binomial(100, 301)).prior.weights) <= 32


@pytest.mark.parametrize("own", [1e-2, 1e-6, 1e-200, 1e-305])
def test_a_row_that_alone_reaches_an_outcome_keeps_a_tiny_weight(own):
    matrix = [[1, 0, 0], [0, 1, 0], [(1 - own) / 2, (1 - own) / 2, own], [0.4, 0.6, 0]]
    weights = solve(matrix).prior.weights
    assert 0 < weights[2] < 1e-8
    assert weights[3] == 0


KINDS = {
    "smooth": lambda: cases.gaussian(10, 300, 200),
    "unstructured": lambda: cases.dirichlet(300, 300),
    "tall": lambda: cases.dirichlet(20000, 5),
    "tall and smooth": lambda: cases.binomial(10, 5001),
    "wide": lambda: cases.dirichlet(10, 5000),
    "sparse": lambda: cases.scattered(600, 400, 5).toarray(),
    "band": lambda: cases.band(500, 9).toarray(),
    "low rank": lambda: cases.low_rank(200, 10),
    "near duplicates": lambda: cases.near_duplicates(30, 10, 100),
    "nearly noiseless": lambda: cases.nearly_noiseless(200),
    "two parameters": lambda: cases.trinomial(12, 24),
}


@pytest.mark.parametrize("make", KINDS.values(), ids=KINDS)
def test_every_kind_of_matrix_is_certified_in_few_iterations(make):
    solution = solve(make())
    history, weights = solution.history, solution.prior.weights
    assert len(history.lower) < 100
    assert history.lower.max() <= history.upper.min()
    assert (history.lower[-1], history.upper[-1]) == (solution.lower, solution.upper)
    short = solution.redundancy(np.arange(len(weights))) < solution.lower - 1e-4
    assert (weights[short] < 1e-12).all()


def test_a_large_band_is_never_made_dense():
    size = 20_000
    matrix = cases.band(size, 5)
    tracemalloc.start()
    try:
        solution = capacity.solve(matrix)
        assert tracemalloc.get_traced_memory()[1] < size**2 / 5
    finally:
        tracemalloc.stop()
    logs = matrix.copy()
    logs.data *= np.log(matrix.data / (solution.prior.weights @ matrix)[matrix.indices])
    assert logs.sum(axis=1).max() <= solution.upper <= solution.lower + 1e-9


def test_a_stiff_shuffled_band_with_an_erasure():
    rng = np.random.default_rng(0)
    band = scipy.linalg.toeplitz(np.exp(-(np.arange(700) ** 2) / 8) * (np.arange(700) < 12))
    matrix = np.c_[0.9 * nasty.normalized(band), np.full(700, 0.1)]
    solve(rng.permutation(rng.permutation(matrix).T).T)


def test_labels_are_kept_and_redundancy_takes_them():
    matrix = np.vstack([MATRIX, MATRIX.mean(axis=0)])
    solution = solve(pd.DataFrame(matrix, index=["low", "high", "between"]))
    expected = checker.redundancies(matrix, solution.prior.weights).astype(float)
    assert list(solution.prior.atoms) == ["low", "high", "between"]
    assert solution.redundancy("between") == solution.redundancy(2) == pytest.approx(expected[2])
    np.testing.assert_allclose(solution.redundancy(solution.prior.atoms), expected)
    numbered = solve(pd.DataFrame(matrix, index=[2, 0.5, 0]))
    np.testing.assert_allclose(numbered.redundancy([[0, 0.5]]), [expected[[2, 1]]])
    for theta in "other", 3, -1, 0.5:
        with pytest.raises(ValueError, match="theta"):
            solution.redundancy(theta)


def test_a_solution_pickles_and_does_not_follow_its_input():
    matrix = MATRIX.copy()
    solution = solve(matrix)
    np.testing.assert_array_equal(matrix, MATRIX)
    matrix[:] = 0
    copy = pickle.loads(pickle.dumps(solution))
    assert copy.redundancy(0) == solution.redundancy(0) == pytest.approx(solution.capacity)
    assert repr(copy) == repr(solution)


@pytest.mark.parametrize(
    ("options", "cause"), [({"max_iter": 12}, "max_iter=12"), ({"tol": 1e-17}, "rounding")]
)
def test_stopping_short_raises_with_valid_bounds(options, cause):
    matrix = cases.binomial(30, 101)
    with pytest.raises(capacity.NotConverged, match=cause) as caught:
        capacity.solve(matrix, **options)
    solution = caught.value.solution
    assert not solution.converged
    assert len(solution.history.lower) < 60
    checker.assert_certified(matrix, solution, tol=0.1)


@pytest.mark.parametrize("tol", [1e-2, 1e-6, 1e-12])
def test_tolerances_are_met(tol):
    matrix = cases.binomial(50, 201)
    checker.assert_certified(matrix, capacity.solve(matrix, tol=tol), tol=tol)


@pytest.mark.parametrize(
    "options", [{"tol": 0}, {"tol": np.nan}, {"max_iter": 0}, {"max_iter": 2.5}]
)
def test_bad_options_are_refused(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        capacity.solve(MATRIX, **options)


def test_rounding_is_allowed_for_in_long_sums_of_equal_terms():
    for shape in (3, 30_001), (30_001, 3):
        matrix = np.ones(shape)
        matrix[0, 0] = 3
        solve(nasty.normalized(matrix))


def test_threads_agree_and_leave_blas_as_it_was():
    matrices = [cases.binomial(20 + index, 101) for index in range(8)]
    alone = [capacity.solve(matrix).capacity for matrix in matrices]
    with threadpoolctl.threadpool_limits(2, "blas"), ThreadPoolExecutor(4) as pool:
        before = threadpoolctl.threadpool_info()
        assert [each.capacity for each in pool.map(capacity.solve, matrices)] == alone
        assert threadpoolctl.threadpool_info() == before


def test_memory_does_not_grow_over_many_solves():
    matrices = nasty.plain(np.random.default_rng(0), (300, 3, 4))
    capacity.solve(matrices[0])
    tracemalloc.start()
    try:
        for matrix in matrices:
            capacity.solve(matrix)
        assert tracemalloc.get_traced_memory()[0] < 100 * len(matrices)
    finally:
        tracemalloc.stop()
