"""Priors where the model has lost its digits."""

import numpy as np
import pytest
from numpy import inf, log
from scipy import special, stats

from capacity import jeffreys_prior, reference_prior
from channels import from_distribution


def expit(z):
    """Unlike SciPy's, whose log odds are kept, this rounds to 1."""
    return 1 / (1 + np.exp(-z))


def ndtr(z):
    return special.erfc(-z / np.sqrt(2)) / 2


def logit(z):
    return (special.log_expit(z) + special.log_expit(-z)) / 2


def probit(z):
    return stats.norm.logpdf(z) - (special.log_ndtr(z) + special.log_ndtr(-z)) / 2


@pytest.mark.parametrize(
    ("link", "exact", "ends", "far", "tolerance"),
    [
        (expit, logit, (-50, 50), 50, 1e-5),
        (expit, logit, (-500, 500), 500, 1e-3),
        (special.expit, logit, (-50, 50), 50, 1e-9),
        (expit, logit, (-inf, inf), 50, 1e-4),
        (ndtr, probit, (-10, 10), 10, 1e-2),
    ],
)
def test_a_probability_that_rounds_to_one(link, exact, ends, far, tolerance):
    prior = jeffreys_prior(from_distribution(lambda z: stats.bernoulli(link(z)), {"z": ends}))
    z = np.linspace(-far, far, 41)
    np.testing.assert_allclose(prior.logpdf(z) + prior.log_normalizer, exact(z), atol=tolerance)


def test_a_hole_inside_the_range_is_bridged_and_named():
    model = from_distribution(lambda z: stats.bernoulli(expit(50 - z * z)), {"z": (0.5, 9)})
    prior, z = jeffreys_prior(model), np.array([4, 3, 2])
    exact = logit(50 - z * z) + log(2 * z)
    np.testing.assert_allclose(prior.logpdf(z) + prior.log_normalizer, exact, rtol=0.02)
    assert "loses its digits past z=" in repr(prior)


def test_a_zero_beside_which_a_probability_rounds_to_one():
    prior = jeffreys_prior(from_distribution(lambda t: stats.bernoulli(1 - t**4), {"t": (-1, 1)}))
    t = np.array([-1e-4, 1e-5, 1e-3])
    np.testing.assert_allclose(prior.pdf(t), 2 / np.pi * abs(t), rtol=2e-3)


def test_a_model_that_really_stops_changing_has_no_density_there():
    model = from_distribution(lambda t: stats.bernoulli(np.minimum(t, 0.7)), {"t": (0, 1)})
    assert jeffreys_prior(model).pdf([0.71, 1]).tolist() == [0, 0]


def test_a_shape_too_heavy_tailed_to_compute_is_within_the_error():
    model = from_distribution(lambda a, s: stats.lomax(a, scale=s), {"a": (0, inf), "s": (0, inf)})
    prior, a = reference_prior(model, ["a", "s"]), np.array([1, 0.01, 1e-4, 1e-12])
    misses = prior.logpdf(np.c_[a, np.ones(4)]) + log(a * (a + 1))
    assert np.ptp(misses) < prior.error < 1e-4
