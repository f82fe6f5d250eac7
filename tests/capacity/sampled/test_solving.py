import math
import pickle

import numpy as np
import pytest
import scipy

import capacity
from capacity import AtMost, Equal, NotConverged
from channels import (
    Bernoulli,
    Gamma,
    Normal,
    Poisson,
    censor,
    from_distribution,
    from_matrix,
    from_mean,
    with_covariate,
)
from tests.capacity.sampled.disguises import (
    assert_agrees,
    normal_about,
    normal_capacity,
    product,
    sampled,
    uniform_up_to,
)


def power_of_p(a):
    return from_distribution(lambda p: scipy.stats.bernoulli(p**a), {"p": (0, 1)})


def test_cauchy_location_takes_the_sampled_route():
    model = from_distribution(lambda m: scipy.stats.cauchy(m), {"m": (-4, 4)})
    best = capacity.solve(model, k=100)
    assert (best.route, best.guarantee, best.converged) == ("sampled", "statistical", True)
    assert best.standard_error < 0.002
    assert best.lower < best.capacity <= best.upper < best.lower + 0.02
    assert sum(best.errors) == pytest.approx(best.gap)
    # The normal mean of the same Fisher length differs by O(1/k).
    assert best.capacity == pytest.approx(normal_capacity(8 * math.sqrt(50)), abs=0.02)
    assert best.redundancy(np.linspace(-4, 4, 1001)).max() <= best.upper


def test_errors_are_calibrated_over_seeds():
    model, exact = normal_about(lambda t: t, -1, 1), normal_capacity(4)
    found = [sampled(model, 4, tol=0.01, seed=seed) for seed in range(30)]
    scores = np.array([(best.capacity - exact) / best.standard_error for best in found])
    assert abs(scores.mean()) < 0.6
    assert 0.65 < scores.std() < 1.4
    assert sum(not best.lower <= exact <= best.upper for best in found) <= 1


def test_bounds_hold_for_the_returned_prior_between_grid_points():
    best, model = sampled(Bernoulli(), 50), Bernoulli()
    theta = np.sin(np.linspace(0, np.pi / 2, 2001)) ** 2
    exact = capacity.redundancy(model, best.prior, theta, 50)
    assert best.lower <= capacity.mutual_information(model, best.prior, 50)
    assert exact.max() <= best.upper
    assert np.abs(best.redundancy(theta) - exact).max() < 0.01


@pytest.mark.parametrize(
    ("mean", "low", "high", "length"),
    [
        (np.square, -1, 2**0.5, 2),
        (np.tanh, -np.inf, np.inf, 2),
        (lambda t: np.exp(-(((t - 0.3217) / 5e-4) ** 2)), 0, 1, 1),
    ],
    ids=["fold", "infinite range", "spike"],
)
def test_what_fools_a_grid(mean, low, high, length):
    best = sampled(normal_about(mean, low, high), 100, tol=0.004)
    assert_agrees(best, normal_capacity(10 * length), gap=0.04)


def test_a_jump_adds_two_channels():
    best = sampled(normal_about(lambda t: t + 5 * (t > 0.4), 0, 1), 100, tol=0.004)
    assert_agrees(best, np.logaddexp(normal_capacity(4), normal_capacity(6)), gap=0.04)


def test_cost_does_not_grow_with_k():
    best = sampled(normal_about(lambda t: t, 0, 0.1), 10**6, tol=0.004)
    assert_agrees(best, normal_capacity(100), gap=0.04)


def test_one_moving_edge():
    best = sampled(uniform_up_to(1, 2), 10, tol=0.004)
    assert_agrees(best, math.log(1 + 10 * math.log(2) / math.e), gap=0.05)


def test_two_moving_edges_have_a_finite_upper_bound():
    model = from_distribution(lambda t: scipy.stats.uniform(t, 1), {"t": (0, 2.5)})
    assert_agrees(sampled(model, 1, tol=0.01), 1.242453324894, gap=0.3)
    assert 1.6 < (best := sampled(model, 2, tol=0.01)).lower < best.upper < 2.1


@pytest.mark.parametrize(
    ("build", "k"),
    [
        (lambda: from_distribution(lambda m: scipy.stats.laplace(m), {"m": (-2, 2)}), 1),
        (lambda: censor(Gamma(shape=(1, 5), rate=1), upper=3), 1),
        (lambda: from_distribution(lambda p: scipy.stats.binom(3, [p, p * p]), {"p": (0, 1)}), 2),
        (lambda: with_covariate(power_of_p, [1, 2, 5]), 3),
    ],
    ids=["kink", "mixed", "design", "covariate"],
)
def test_agrees_with_the_deterministic_routes(build, k):
    model = build()
    exact = capacity.solve(model, k, tol=1e-5)
    assert exact.route != "sampled"
    assert_agrees(sampled(model, k, tol=0.004), exact.capacity, gap=0.04)


def test_rows_of_a_matrix():
    model = from_matrix([[0.7, 0.2, 0.1], [0.3, 0.3, 0.4], [0.4, 0.3, 0.3], [0.1, 0.3, 0.6]])
    best = sampled(model, 12)
    assert_agrees(best, capacity.solve(model, 12).capacity, gap=0.03)
    assert best.prior.atoms.tolist() == [0, 1, 2, 3]


def test_a_product_of_two_has_the_sum_of_their_capacities():
    best = sampled(product([1, 0.5]), 9, tol=0.005)
    assert_agrees(best, normal_capacity(6) + normal_capacity(3), gap=0.05)
    assert best.redundancy([[1, 0.5], [-1, 0.5]]) == pytest.approx(best.capacity, abs=0.03)


def test_a_turn_between_grid_points_gets_its_atom():
    ranges = {"a": (-1, 1), "b": (-np.inf, np.inf)}
    best = sampled(from_mean(lambda a, b: np.array([a * a, np.tanh(b)]), ranges, 1), 9, tol=0.004)
    assert_agrees(best, normal_capacity(3) + normal_capacity(6), gap=0.1)
    line = sampled(from_mean(lambda t: abs(t - 0.3217), {"t": (0, 1)}, 1), 25, tol=0.01)
    assert line.prior.weights @ (np.abs(line.prior.atoms - 0.3217) < 1e-4) > 0.3


def test_a_crease_across_the_axes_gets_its_atoms():
    ranges = {"a": (0, 1), "b": (0, 1)}
    best = sampled(from_mean(lambda a, b: abs(a - 0.7 * b - 0.1), ranges, 1), 9)
    assert_agrees(best, normal_capacity(2.7), gap=0.06)


def test_two_parameters_with_no_sufficient_statistic():
    model = from_distribution(lambda m, s: scipy.stats.cauchy(m, s), {"m": (-1, 1), "s": (1, 3)})
    best = capacity.solve(model, k=20, tol=0.01)
    assert (best.route, best.prior.atoms.shape[1]) == ("sampled", 2)
    assert best.gap < 0.08
    # Fixing the scale can only lose.
    fixed = from_distribution(lambda m: scipy.stats.cauchy(m), {"m": (-1, 1)})
    assert capacity.solve(fixed, k=20, tol=0.01).upper < best.lower


def test_power_limited_mean():
    best = sampled(Normal((-30, 30), 1), 4, constraints=AtMost(np.square, 1), tol=0.004)
    assert_agrees(best, math.log(5) / 2, gap=0.03)
    assert best.prior.weights @ best.prior.atoms**2 <= 1 + 1e-12
    assert best.multipliers[0] == pytest.approx(0.4, abs=0.02)
    # Far from the prior's weight the redundancy is still the prior's own.
    exact = capacity.redundancy(Normal((-30, 30), 1), best.prior, 20, 4)
    assert best.redundancy(20) == pytest.approx(exact, rel=0.01)


def test_an_equality_and_an_infeasible_budget():
    mean = Equal(lambda p: p, 0.3)
    exact = capacity.solve(Bernoulli(), 20, constraints=mean).capacity
    assert_agrees(sampled(Bernoulli(), 20, constraints=mean), exact, gap=0.02)
    with pytest.raises(ValueError, match="infeasible"):
        sampled(Bernoulli(), 20, constraints=AtMost(lambda p: p, -1), tol=0.02)


def test_events_too_rare_to_be_drawn_stay_within_the_bounds():
    model = Poisson((0, 1e-6))
    best = sampled(model, 3)
    assert best.lower <= capacity.solve(model, 3).capacity <= best.upper


def test_a_seed_repeats_and_a_result_pickles():
    first, again, other = (sampled(Bernoulli(), 20, seed=seed, tol=0.02) for seed in (1, 1, 2))
    assert (first.lower, first.upper) == (again.lower, again.upper)
    assert np.array_equal(first.prior.weights, again.prior.weights)
    assert first.capacity != other.capacity
    assert pickle.loads(pickle.dumps(first)).redundancy(0.3) == first.redundancy(0.3)


@pytest.mark.parametrize(
    ("options", "remedy"), [({"tol": 1e-9}, "tol"), ({"max_iter": 1}, "max_iter")]
)
def test_stopping_short_keeps_valid_bounds(options, remedy):
    with pytest.raises(NotConverged, match=f"Raise {remedy}") as caught:
        sampled(Bernoulli(), 20, **options)
    assert caught.value.solution.lower <= 1.484168069758 <= caught.value.solution.upper


@pytest.mark.parametrize("model", [Gamma(shape=(1, 5), rate=1), product([1, 1])])
def test_too_many_values_of_theta_are_refused(model):
    with pytest.raises(ValueError, match=r"too large.*Lower k"):
        sampled(model, 10**10)
