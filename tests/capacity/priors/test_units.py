"""No prior depends on the units of a parameter."""

import numpy as np
import pytest
from numpy import inf, log
from scipy import special, stats

import channels
from capacity import Equal, jeffreys_prior, reference_prior
from channels import from_distribution, from_mean

LINE, POSITIVE = (-inf, inf), (0, inf)
SCALES = pytest.mark.parametrize("unit", [1e-15, 1e12])


def logs(prior, points):
    values = prior.logpdf(points)
    return values - values[0]


@SCALES
def test_a_logit(unit):
    model = from_distribution(lambda z: stats.bernoulli(special.expit(z / unit)), {"z": LINE})
    prior, z = jeffreys_prior(model), np.array([-8, 0, 1, 5])
    np.testing.assert_allclose(prior.cdf(unit * z), 2 / np.pi * np.arctan(np.exp(z / 2)), atol=1e-8)


@SCALES
def test_a_model_that_is_not_regular(unit):
    model = from_distribution(lambda t: stats.uniform(0, t + unit), {"t": POSITIVE})
    t = np.array([1, 1e-3, 9, 1e4])
    np.testing.assert_allclose(logs(reference_prior(model), unit * t), log(2 / (1 + t)), atol=1e-6)


@SCALES
def test_a_constraint(unit):
    constraints = [Equal(lambda m: m, 3 * unit), Equal(np.square, 13 * unit**2)]
    prior = reference_prior(channels.Normal(LINE, 1), constraints=constraints)
    assert prior.cdf(unit) == pytest.approx(stats.norm(3, 2).cdf(1), abs=1e-8)


@SCALES
def test_an_ordered_prior_whose_parameters_do_not_separate(unit):
    def prior(unit):
        doses = unit * np.array([0.5, 1, 2, 4])
        model = from_mean(
            lambda v, k: (v + k / unit) * doses / (k + doses), {"v": (0, 5), "k": POSITIVE}, 1
        )
        return reference_prior(model, ["v", "k"])

    points = np.array([[4.5, 1], [0.2, 0.5], [0.1, 30]])
    np.testing.assert_allclose(
        logs(prior(unit), points * [1, unit]), logs(prior(1), points), atol=1e-5
    )


def test_two_bends_far_apart_in_a_model_whose_information_is_a_quadrature():
    def shape(t):
        return np.sqrt((1 + t) / (1 + t / 1e14))

    model = from_distribution(lambda t: stats.gumbel_r(log(shape(t)) + log(t)), {"t": POSITIVE})
    t = np.array([1, 1e7, 1e14, 1e20])
    expected = log(1 / t + 0.5 / (1 + t) - 0.5 / (1e14 + t))
    np.testing.assert_allclose(logs(jeffreys_prior(model), t), expected - expected[0], atol=1e-6)
