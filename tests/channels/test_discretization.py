import numpy as np
import pytest
import scipy.stats as st

from capacity import blahut_arimoto, solve
from channels import (
    Bernoulli,
    Categorical,
    Exponential,
    Gamma,
    NegativeBinomial,
    Normal,
    Poisson,
    Uniform,
    discretize,
    from_distribution,
    from_matrix,
)


def test_small_counts_are_the_exact_law_in_the_order_asked():
    points = [0.9, 0, 0.25, 0.25, 1]
    channel = discretize(Bernoulli(), k=20, points=points)
    assert channel.inputs.tolist() == points
    assert channel.outcomes.tolist() == list(range(21))
    expected = st.binom.pmf(channel.outcomes, 20, channel.inputs[:, None])
    np.testing.assert_allclose(channel.matrix, expected, rtol=1e-12)


@pytest.mark.parametrize(
    ("model", "k", "mean"),
    [
        (Bernoulli(), 5000, lambda p: 5000 * p),
        (Poisson((0, 20), 3), 100, lambda rate: 100 * (rate + 3)),
        (NegativeBinomial(2, (0.01, 1)), 3, lambda p: 6 * (1 - p) / p),
        (Exponential((0.5, 8)), 4, lambda rate: 4 / rate),
        (Normal((-5, 5), 2), 9, lambda mean: mean),
        (Normal(0, (1, 10)), 7, lambda sd: 7 * sd**2),
    ],
)
def test_rows_are_laws_of_the_sufficient_statistic(model, k, mean):
    channel = discretize(model, k)
    assert channel.inputs[[0, -1]].tolist() == [model.space.lower[0], model.space.upper[0]]
    np.testing.assert_allclose(channel.matrix.sum(axis=1), 1, atol=1e-14)
    np.testing.assert_allclose(
        channel.matrix @ channel.outcomes, mean(channel.inputs), 1e-11, 1e-12
    )


def test_a_discretized_channel_solves_as_its_matrix_does():
    channel = discretize(Bernoulli(), k=100, points=301)
    best = solve(channel)
    assert best.guarantee == "finite"
    assert best.capacity == pytest.approx(solve(channel.matrix).capacity, abs=1e-9)
    assert 1e-7 < solve(Bernoulli(), 100).lower - best.upper < 1e-3
    np.testing.assert_array_equal(best.prior.atoms, channel.inputs)
    with pytest.raises(ValueError, match="only k=1"):
        solve(channel, k=2)


def test_points_bound_an_endless_range():
    channel = discretize(Poisson((0, np.inf)), points=[0, 1, 30])
    np.testing.assert_allclose(channel.matrix[:, 0], np.exp([0, -1, -30]), 1e-12)


def test_a_huge_matrix_is_refused_but_its_channel_is_solved():
    channel = discretize(Uniform(high=(1, 2)), k=1000)
    with pytest.raises(ValueError, match="past the limit"):
        _ = channel.matrix
    assert solve(channel, tol=1e-4).capacity == pytest.approx(
        np.log1p(1000 * np.log(2) / np.e), abs=2e-4
    )


@pytest.mark.parametrize(
    ("model", "k", "route"),
    [
        (Categorical(3), 2, "exact"),
        (Gamma((1, 3), 1), 1, "quadrature"),
        (Gamma((1, 3), 1), 10, "sampled"),
        (from_matrix([[0.9, 0.1], [0.2, 0.8]]), 3, "types"),
        (from_distribution(lambda t: st.bernoulli(t**2), {"t": (-1, 1)}), 3, "exact"),
    ],
)
def test_the_textbook_iteration_runs_on_every_route(model, k, route):
    rough, best = blahut_arimoto(model, k), solve(model, k)
    assert rough.route == route
    assert rough.capacity == pytest.approx(best.capacity, abs=0.02)
