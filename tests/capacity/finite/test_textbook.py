import jax
import numpy as np
import pytest

import capacity
from benchmarks import cases
from capacity.finite import sweep_matrix, textbook
from tests import checker, nasty


def test_the_history_is_the_textbooks():
    matrix = cases.binomial(6, 13)
    solution = capacity.blahut_arimoto(matrix, tol=1e-3)
    weights, history = np.ones(13), []
    for _ in solution.history.lower:
        history.append(checker.bounds(matrix, weights))
        weights = weights * np.exp(checker.redundancies(matrix, weights))
    np.testing.assert_allclose(np.transpose(solution.history), np.float64(history), atol=1e-12)
    assert history[-2][1] - history[-2][0] > 1e-3 >= solution.gap


@pytest.mark.parametrize("kind", nasty.KINDS)
def test_bounds_hold_on_nasty_channels(kind):
    for matrix in kind(np.random.default_rng(0), (5, 9, 7)):
        checker.assert_certified(matrix, capacity.blahut_arimoto(matrix), tol=1e-4)


@pytest.mark.parametrize("make", [lambda: cases.band(500, 9), lambda: cases.scattered(600, 400, 5)])
def test_sparse_channels(make):
    matrix = make()
    checker.assert_certified(matrix.toarray(), capacity.blahut_arimoto(matrix, tol=1e-2), tol=1e-2)


def test_a_long_run_counts_every_sweep_and_stops_at_max_iter():
    matrix, sweeps = cases.binomial(30, 101), 2 * textbook.BURST + 5
    with pytest.raises(capacity.NotConverged, match="max_iter") as caught:
        capacity.blahut_arimoto(matrix, tol=1e-10, max_iter=sweeps)
    solution = caught.value.solution
    assert len(solution.history.lower) == sweeps + 1
    assert (np.diff(solution.history.lower) > 0).all()
    checker.assert_certified(matrix, solution, tol=1e-3)


def test_a_start_at_the_optimum_needs_no_sweep():
    matrix = cases.binomial(30, 101)
    start = capacity.solve(matrix).prior.weights
    assert len(sweep_matrix(matrix, tol=1e-6, start=start).history.lower) == 1


def test_new_shapes_compile_nothing_and_precision_is_left_alone():
    precision = jax.config.jax_enable_x64
    capacity.blahut_arimoto(np.eye(2))
    compiled = textbook._burst._cache_size()
    for size in range(3, 100, 16):
        capacity.blahut_arimoto(cases.dirichlet(size, size + 5), tol=1e-2)
    assert textbook._burst._cache_size() == compiled
    assert jax.config.jax_enable_x64 == precision
