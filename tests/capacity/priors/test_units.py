"""No prior depends on the units of a parameter."""

import numpy as np
import pytest
from numpy import inf, log
from scipy import special, stats

import channels
from capacity import Equal, jeffreys_prior, reference_prior
from capacity.priors import ScalarPrior
from channels import from_distribution
from channels.space import Space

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
    def counts(signal, background):
        return stats.poisson(np.array([signal + background + unit, 2 * background]) / unit)

    model = from_distribution(counts, {"signal": POSITIVE, "background": POSITIVE})
    s, b = points = np.array([[1, 2, 0.5], [1, 0.5, 30]])
    # The signal's prior has its mass at infinity, where the background is known from one count.
    expected = -log(b * (s + b + 1)) / 2
    prior = reference_prior(model, ["background", "signal"])
    np.testing.assert_allclose(logs(prior, unit * points.T), expected - expected[0], atol=1e-6)


@SCALES
def test_the_volume_of_a_regression(unit):
    def response(a, b):
        return stats.bernoulli(special.expit(a + b / unit * np.array([-1, 2])))

    # Two observations and two parameters are two Bernoulli models, each of length π.
    prior = jeffreys_prior(from_distribution(response, {"a": LINE, "b": LINE}))
    assert prior.log_normalizer == pytest.approx(2 * log(np.pi), abs=prior.error)


def test_a_second_bend_far_along_a_power_law_that_is_dear_to_read():
    def log_density(t):
        return (log(1 + t / 1e16) - log(1 + t)) / 2

    prior = ScalarPrior.of(Space.of({"t": POSITIVE}), lambda p: log_density(p[:, 0]), "", slow=True)
    t = np.array([1, 1e7, 1e16, 1e25])
    np.testing.assert_allclose(prior.logpdf(t), log_density(t), atol=1e-6)
