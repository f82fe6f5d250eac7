import math

import numpy as np
import pytest
import scipy

import capacity
from capacity.sampled import sampled_information, sampled_redundancy
from channels import Bernoulli, Normal, discretize, from_distribution, from_mean
from tests.capacity.sampled.disguises import normal_about, uniform_up_to


def normal_redundancy(theta, k):
    """Of a normal mean under a standard normal prior."""
    return math.log(1 + k) / 2 + k * (np.square(theta) - 1) / (2 + 2 * k)


@pytest.mark.parametrize(
    ("model", "prior", "exact"),
    [
        (Bernoulli(), capacity.jeffreys_prior(Bernoulli()), 2.08160047539),
        (Bernoulli(), scipy.stats.uniform(), 1.90033818975),
        (Normal((-np.inf, np.inf), 1), scipy.stats.norm(), math.log(101) / 2),
        (Normal((-np.inf, np.inf), 1), scipy.stats.norm(0, 0.03), math.log(1.09) / 2),
    ],
    ids=["singular", "flat", "unbounded", "narrow"],
)
def test_information_of_a_density(model, prior, exact):
    value, error = sampled_information(model, prior, 100)
    assert abs(value - exact) < 4 * error <= 0.008


def test_information_of_atoms():
    best = capacity.solve(Bernoulli(), 100)
    value, error = sampled_information(Bernoulli(), best.prior, 100)
    assert abs(value - best.capacity) < 4 * error


def test_redundancy_far_into_the_tail_of_the_prior():
    theta = np.array([0, 2, 4.5, 8])
    model = normal_about(lambda t: t, -np.inf, np.inf)
    values, errors = sampled_redundancy(model, scipy.stats.norm(), theta[:, None], 4)
    assert (np.abs(values - normal_redundancy(theta, 4)) < 4 * errors).all()
    assert errors.max() < 0.03


def test_redundancy_is_infinite_where_the_prior_cannot_explain_the_data():
    atoms = capacity.solve(discretize(uniform_up_to(1, 2), 1, [1, 1.5]))
    values, _ = sampled_redundancy(uniform_up_to(1, 2), atoms.prior, np.array([[1.2], [1.9]]), 3)
    assert np.isfinite(values).tolist() == [True, False]


def test_a_density_over_several_parameters_has_no_bias_from_its_draws():
    ranges = dict.fromkeys("abcd", (-np.inf, np.inf))
    model = from_mean(lambda a, b, c, d: np.array([a, b, c, d]), ranges, noise=1)
    prior = scipy.stats.multivariate_normal(np.zeros(4))
    value, error = sampled_information(model, prior, 6, tol=0.02)
    assert abs(value - 2 * math.log(7)) < 3 * error <= 0.06
    (value,), (error,) = sampled_redundancy(model, prior, np.full((1, 4), 0.5), 1)
    assert abs(value - 4 * normal_redundancy(0.5, 1)) < 4 * error < 0.3
    with pytest.raises(ValueError, match="tell apart most"):
        sampled_information(model, prior, 10_000)


@pytest.mark.parametrize(("k", "theta"), [(100, 3.0), (10**6, 0.0)])
def test_redundancy_where_no_plain_draw_of_the_prior_lands(k, theta):
    ranges = dict.fromkeys("abcd", (-np.inf, np.inf))
    model = from_mean(lambda a, b, c, d: np.array([a, b, c, d]), ranges, noise=1)
    found = capacity.redundancy(model, [scipy.stats.norm()] * 4, np.full(4, theta), k)
    assert abs(found - 4 * normal_redundancy(theta, k)) < 4 * found.standard_error < 0.4


def test_redundancy_counts_a_mirror_image_in_the_tail():
    ranges = dict.fromkeys("ab", (-np.inf, np.inf))
    model = from_distribution(lambda a, b: scipy.stats.logistic([abs(a), b]), ranges)
    line = from_distribution(lambda a: scipy.stats.logistic(a), {"a": ranges["a"]})
    parts = capacity.redundancy(line, scipy.stats.norm(), [3, 2], 100)
    (value,), (error,) = sampled_redundancy(
        model, [scipy.stats.norm()] * 2, np.array([[3, 2]]), 100
    )
    assert abs(value - (parts.sum() - math.log(2))) < 4 * error < 0.25
