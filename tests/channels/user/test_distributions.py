"""The laws that stand in for those of scipy.stats."""

import math

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from capacity import fisher_information, jeffreys_prior
from channels import from_distribution
from channels.calculus import irregularity, squared_hellinger

UNIT = {"t": (0, 1)}


@pytest.mark.parametrize(
    "law",
    [
        lambda t: stats.poisson(3 * t, loc=-1),
        lambda t: stats.bernoulli(t, loc=2),
        lambda t: stats.binom(4, t),
        lambda t: stats.geom(0.1 + 0.9 * t),
        lambda t: stats.nbinom(0.3 + t, 0.5 + t / 2),
    ],
)
def test_counts_agree_with_scipy(law):
    x, theta = np.array([[-2, -1, 0, 0.5, 1, 2, 3, 4, 5, 40]]), np.array([[0], [1e-9], [0.4], [1]])
    with np.errstate(all="ignore"):
        expected = law(theta).logpmf(x)
    assert_allclose(from_distribution(law, UNIT).log_prob(x, theta), expected, 1e-13, 1e-14)


def test_huge_counts_keep_their_digits():
    model = from_distribution(lambda t: stats.poisson(1e10 * t), UNIT)
    x = 10**10 + 10**5
    with mpmath.workdps(40):
        exact = float(x * mpmath.log(10**10) - 10**10 - mpmath.loggamma(x + 1))
    assert_allclose(model.log_prob(np.array([[x + 0.0]]), np.ones((1, 1))), exact, 1e-11)


def test_a_direction_on_the_circle():
    model = from_distribution(
        lambda mu, kappa: stats.vonmises(kappa, mu),
        {"mu": (0, 2 * math.pi), "kappa": (0, math.inf)},
    )
    assert irregularity(model) is None
    for mu, kappa in ((0, 0.1), (math.pi, 2), (3, 500)):
        length = special.i1e(kappa) / special.i0e(kappa)
        exact = np.array([kappa * length, 1 - length / kappa - length**2])
        scaled = fisher_information(model, [mu, kappa]) / np.sqrt(np.outer(exact, exact))
        assert_allclose(scaled, np.eye(2), atol=1e-8)

    at = np.array([[3.0, 2.0]])
    x = model.draw(at, 4000, 0)
    assert np.abs(x).max() <= math.pi
    assert abs(stats.circmean(x) - 3) < 0.05
    assert_allclose(model.log_prob(x + 2 * math.pi, at), model.log_prob(x, at), 1e-12)
    overlap = special.i0(2 * math.cos(1)) / special.i0(2)
    assert_allclose(squared_hellinger(model, at, np.array([[5.0, 2.0]])), 1 - overlap, 1e-9)


def test_the_prior_of_a_direction_is_flat():
    model = from_distribution(lambda mu: stats.vonmises(3, mu), {"mu": (-math.pi, math.pi)})
    assert_allclose(jeffreys_prior(model).pdf([-math.pi, 0, 3]), 1 / (2 * math.pi), 1e-9)


@pytest.mark.parametrize("shape", [1e-9, 0.7, 1e9])
def test_families_with_exact_scores_at_any_shape(shape):
    ranges, trigamma = dict.fromkeys("as", (0, math.inf)), special.polygamma(1, shape)
    for family, exact in (
        (stats.gamma, [[trigamma, 1 / 2], [1 / 2, shape / 4]]),
        (stats.invgamma, [[trigamma, -1 / 2], [-1 / 2, shape / 4]]),
        (stats.lognorm, np.diag([2, 1 / 4]) / shape**2),
    ):
        model = from_distribution(lambda a, s, family=family: family(a, 3, s), ranges)
        roots = np.sqrt(np.diag(exact))
        miss = (fisher_information(model, [shape, 2]) - exact) / np.outer(roots, roots)
        assert np.abs(miss).max() < 1e-9
