"""Where a model's own rounding eats into its Fisher information, it is right or it is refused."""

import math

import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import numpyro.distributions as dist
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from capacity import cramer_rao_bound, fisher_information, jeffreys_prior
from channels import (
    Integers,
    censor,
    from_distribution,
    from_log_prob,
    from_mean,
    from_probabilities,
)

INF = math.inf
LINE, POSITIVE = (-INF, INF), (0, INF)


def coin(chance, span=LINE):
    return from_distribution(lambda z: stats.bernoulli(chance(z)), {"z": span})


def logistic(z):
    return special.expit(z) * special.expit(-z)


def lapsing(z):
    p = 0.25 + 0.7 * special.expit(z)
    return (0.7 * logistic(z)) ** 2 / p / (1 - p)


@pytest.mark.parametrize(
    "build",
    [
        lambda: coin(lambda z: 0.25 + 0.7 * jax.nn.sigmoid(z)),
        lambda: coin(lambda z: jax.lax.cond(z > 0, jnp.tanh, jnp.tanh, z / 2) * 0.35 + 0.6),
        lambda: from_log_prob(
            lambda x, z: jnp.log(jnp.abs(0.75 - x - 0.7 * jax.nn.sigmoid(z))), {"z": LINE}, [0, 1]
        ),
    ],
    ids=["sigmoid", "tanh in a branch", "log_prob"],
)
def test_slopes_in_jax_keep_their_digits(build):
    z = np.array([-50, 1, 30, 50, 200])
    assert_allclose(fisher_information(build(), z), lapsing(z), 1e-10)


def test_link_functions_of_scipy_keep_their_log_odds():
    z = np.array([-300, 0.3, 30, 300])
    assert_allclose(fisher_information(coin(lambda z: special.expit(z)), z), logistic(z), 1e-10)
    z = np.array([-9, 0, 9, 30])
    exact = np.exp(2 * stats.norm.logpdf(z) - stats.norm.logcdf(z) - stats.norm.logsf(z))
    for link in (special.ndtr, stats.norm.cdf):
        assert_allclose(fisher_information(coin(link), z), exact, 1e-9)

    capped = coin(lambda z: special.expit(z) if z < 1e3 else 0.5)
    assert fisher_information(capped, 2e3) == 0

    def changed(z):
        p = special.expit(z)
        p *= 0.7
        p += 0.25
        return p

    assert_allclose(fisher_information(coin(changed), 2), lapsing(2), 1e-9)


def test_the_prior_of_a_probability_that_levels_off():
    prior = jeffreys_prior(coin(lambda z: 0.25 + 0.7 * jax.nn.sigmoid(z)))
    length = 2 * (math.asin(0.95**0.5) - math.asin(0.5))
    z = np.array([-40.0, 0, 30, 50])
    assert_allclose(prior.logpdf(z), np.log(np.sqrt(lapsing(z)) / length), atol=1e-6, rtol=0)


def rate(function):
    return from_distribution(lambda z: stats.poisson(function(z)), {"z": LINE})


@pytest.mark.parametrize(
    ("build", "exact"),
    [
        (lambda: coin(lambda z: 1 * special.expit(z)), logistic),
        (lambda: coin(lambda z: 1 / (1 + np.exp(-z)), (-50, 50)), logistic),
        (
            lambda: from_probabilities(
                lambda z: [1 - special.expit(z), special.expit(z)], {"z": LINE}
            ),
            logistic,
        ),
        (
            lambda: from_log_prob(
                lambda x, z: np.log(np.abs(1 - x - special.expit(z))), {"z": LINE}, [0, 1]
            ),
            logistic,
        ),
        (lambda: coin(lambda z: 0.25 + 0.7 * special.expit(z)), lapsing),
        (lambda: coin(lambda z: 0.25 + 0.7 * np.exp(z) / (1 + np.exp(z))), lapsing),
        (
            lambda: rate(lambda z: 3.7 * (1 - 1 / (1 + np.exp(-z)))),
            lambda z: 3.7 * logistic(z) * special.expit(z),
        ),
    ],
    ids=["one", "bounded", "probabilities", "log_prob", "level", "ratio", "remainder"],
)
def test_a_tail_that_rounding_has_taken(build, exact):
    model, z = build(), np.array([-15, 15, 17])
    assert_allclose(fisher_information(model, z), exact(z), 1e-6)
    for call, lost in (
        (fisher_information, 25),
        (cramer_rao_bound, 36),
        (fisher_information, 50),
    ):
        with pytest.raises(ValueError, match=rf"six digits at z={lost}.*log probabilities"):
            call(model, [1, lost])


def test_zeros_that_are_not_rounding():
    assert fisher_information(coin(lambda z: 1 * special.expit(z)), [-800, INF]).tolist() == [0, 0]
    assert fisher_information(coin(lambda z: np.clip(z, 0, 1), (-1, 2)), 1.5) == 0
    for span in ((-0.5, 0.5), (0, 0.5)):
        assert fisher_information(coin(lambda z: 1 - z**4, span), 0) == 0
    assert fisher_information(coin(lambda z: 0.5 + 0.4 * np.sin(3 * z), (0, 1)), np.pi / 6) < 1e-30


@pytest.mark.parametrize("z", [1e-6, -1e-12])
def test_a_zero_is_not_spread_to_its_neighbours(z):
    with pytest.raises(ValueError, match="six digits"):
        fisher_information(coin(lambda z: 1 - z**4, (-0.5, 0.5)), z)
    remedy = from_probabilities(lambda z: [z**4, 1 - z**4], {"z": (-0.5, 0.5)})
    assert_allclose(fisher_information(remedy, z), 16 * z * z, 1e-10)


def test_one_dose_saturates():
    design = np.c_[np.ones(4), [-1, 0, 2, 40]]
    model = from_distribution(
        lambda a, b: stats.binom(5, 1 / (1 + np.exp(-a - b * design[:, 1]))), {"a": LINE, "b": LINE}
    )
    for b in (0.6, 0.9, 2):
        exact = 5 * design.T * logistic(design[:, 1] * b) @ design
        assert_allclose(cramer_rao_bound(model, [0, b]), np.linalg.inv(exact), 1e-8)
    with pytest.raises(ValueError, match="six digits"):
        fisher_information(model, [30, 1])


def test_beside_a_point_where_a_probability_touches_one():
    z = np.r_[0, np.logspace(-12, -3, 10)]
    turning = coin(lambda z: np.cos(z / 2) ** 2, (0, 4 * np.pi))
    assert_allclose(fisher_information(turning, 2 * np.pi + z), 1, 1e-8)
    parabola = coin(lambda z: 1 - z * z, (-0.5, 0.5))
    assert_allclose(fisher_information(parabola, z), 4 / (1 - z * z), 1e-8)
    assert_allclose(cramer_rao_bound(parabola, -z), (1 - z * z) / 4, 1e-8)


def test_a_bend_far_along_a_range_is_not_taken_for_rounding():
    z = np.array([1, 9])
    found = fisher_information(coin(lambda z: special.expit(z / 1e12)), 1e12 * z)
    assert_allclose(found, logistic(z) / 1e24, 1e-8)
    floored = from_distribution(lambda t: stats.cauchy(0, np.hypot(t, 1e-15)), {"t": POSITIVE})
    t = np.array([1e-17, 1e-15, 1])
    assert_allclose(fisher_information(floored, t), (t / (t * t + 1e-30)) ** 2 / 2, 1e-8)


def test_a_faint_slope_on_a_large_value():
    faint = from_mean(lambda t: 1 + math.fabs(t) / 1e9, {"t": POSITIVE}, 1)
    assert_allclose(fisher_information(faint, 1), 1e-18, 1e-8)
    with pytest.raises(ValueError, match="six digits"):
        fisher_information(from_mean(lambda t: 1e9 + math.sin(t), {"t": (0, 1)}, 1), 0.5)


def size_information(size, mean):
    """For the negative binomial's size at a fixed mean, summed term by term."""
    with mpmath.workdps(60):
        size = mpmath.mpf(size)
        chance, slope, total = (size / (size + mean)) ** size, -mpmath.log1p(mean / size), 0
        for x in range(100):
            total += chance * (slope + (mean - x) / (size + mean)) ** 2
            chance *= (size + x) / (x + 1) * mean / (size + mean)
            slope += 1 / (size + x)
        return float(total)


def test_the_size_of_a_negative_binomial():
    ranges = {"mean": POSITIVE, "size": POSITIVE}
    model = from_distribution(lambda mean, size: dist.NegativeBinomial2(mean, size), ranges)
    for size in (10, 1e6, 1e8):
        assert_allclose(fisher_information(model, [5, size])[1, 1], size_information(size, 5), 1e-8)

    model = from_distribution(lambda mean, size: stats.nbinom(size, size / (size + mean)), ranges)
    assert_allclose(fisher_information(model, [5, 1e4])[1, 1], size_information(1e4, 5), 1e-8)
    # Huge counts follow a gamma law.
    assert_allclose(fisher_information(model, [1e12, 5])[1, 1], special.polygamma(1, 5) - 0.2, 1e-9)
    # Here the rounding of p moves the mean by more than the size can be seen to.
    with pytest.raises(ValueError, match="six digits"):
        fisher_information(model, [5, 1e8])


def test_a_log_probability_that_cancels_at_huge_counts():
    model = from_log_prob(
        lambda x, a, b: x * np.log(a + b) - a - b - special.gammaln(x + 1),
        {"a": POSITIVE, "b": POSITIVE},
        Integers(),
    )
    assert_allclose(fisher_information(model, [1e7, 1e7]), 1 / 2e7, 1e-7)
    with pytest.raises(ValueError, match="six digits"):
        fisher_information(model, [2e9, 2e9])


@pytest.mark.parametrize("unit", [1e25, 1e30])
def test_a_bend_far_along_a_half_line_is_not_taken_for_rounding(unit):
    lifetimes = from_distribution(lambda t: stats.expon(scale=t), {"t": POSITIVE})
    found = fisher_information(censor(lifetimes, upper=unit), 9 * unit)
    assert found * (9 * unit) ** 2 == pytest.approx(-np.expm1(-1 / 9), rel=1e-8)


def test_a_slope_on_the_whole_line_in_very_small_units():
    model = from_mean(lambda t: np.arctan(t / 1e-40), {"t": LINE}, 1)
    assert fisher_information(model, 3e-40) == pytest.approx(1e78, rel=1e-8)
