import pickle
from concurrent.futures import ThreadPoolExecutor

import jax.numpy as jnp
import numpy as np
import pytest

import capacity
from capacity.finite import batch as batching
from tests import checker, nasty


def stack(shape=(8, 8), each=100):
    rng = np.random.default_rng(0)
    return np.concatenate([kind(rng, (each, *shape)) for kind in nasty.KINDS])


@pytest.mark.parametrize(("shape", "each"), [((8, 8), 100), ((12, 3), 100), ((8, 8), 2)])
def test_every_channel_is_certified(shape, each):
    matrices = stack(shape, each)
    checker.assert_batch_certified(matrices, capacity.solve_batch(matrices))


def test_it_agrees_with_solve_down_to_the_zeros():
    matrices = nasty.normalized(np.random.default_rng(1).exponential(size=(70, 8, 8)))
    batch = capacity.solve_batch(matrices.astype(">f8"))
    for matrix, value, weights in zip(matrices, batch.capacity, batch.weights, strict=True):
        solution = capacity.solve(matrix)
        assert value == pytest.approx(solution.capacity, abs=1e-9)
        np.testing.assert_allclose(weights, solution.prior.weights, rtol=1e-3)


def test_channels_that_the_compiled_steps_leave_are_finished(monkeypatch):
    compiled = batching._solve_chunk

    def failing(*arguments):
        outcome = compiled(*arguments)
        return outcome._replace(upper=outcome.upper.at[3].set(jnp.nan))

    monkeypatch.setattr(batching, "_solve_chunk", failing)
    checker.assert_batch_certified(stack(), capacity.solve_batch(stack()))


@pytest.mark.parametrize("each", [1, 10])
def test_a_bad_matrix_is_named_and_a_typed_one_noted(each):
    matrices = stack(each=each)
    matrices[7, 2] *= 0.995
    assert "matrices[7], summed to 0.995" in capacity.solve_batch(matrices).notes[0]
    matrices[7, 2] *= 2
    with pytest.raises(ValueError, match=r"matrices\[7\], row 2 sums to 1.99"):
        capacity.solve_batch(matrices)


@pytest.mark.parametrize(
    ("matrices", "message"),
    [(np.eye(2), "three axes"), ([], "empty"), ([np.eye(2), np.eye(3)], "ragged")],
)
def test_bad_stacks_are_refused(matrices, message):
    with pytest.raises(ValueError, match=message):
        capacity.solve_batch(matrices)


def test_stopping_short_hands_back_the_batch():
    with pytest.raises(capacity.NotConverged, match="10 of 10 channels") as caught:
        capacity.solve_batch(stack(each=1), tol=1e-17)
    checker.assert_batch_certified(stack(each=1), caught.value.solution)


def test_threads_agree_and_results_pickle():
    with ThreadPoolExecutor(3) as pool:
        first, *others = pool.map(capacity.solve_batch, [stack()] * 3)
    for other in pickle.loads(pickle.dumps(others)):
        np.testing.assert_array_equal(other.weights, first.weights)
        assert not other.weights.flags.writeable
    assert "1,000 channels" in repr(first)
