"""The reference prior as the limit of f_k."""

import numpy as np
import pytest
from numpy import inf
from scipy import special, stats

import channels
from capacity import jeffreys_prior, reference_prior
from channels import from_distribution


def ratios(prior, theta):
    return prior.pdf(theta) / prior.pdf(theta[0])


def test_uniform_between_theta_and_its_square():
    prior = reference_prior(
        from_distribution(lambda t: stats.uniform(t, t * t - t), {"t": (1, inf)})
    )
    t = np.array([2, 1.001, 1.1, 1.5, 3, 5, 10, 1e4])
    exact = (2 * t - 1) / (t * (t - 1)) * np.exp(special.digamma(2 * t / (2 * t - 1)))
    np.testing.assert_allclose(ratios(prior, t), exact / exact[0], rtol=prior.error)
    assert prior.proper is False
    assert prior.error < 1e-4


def test_two_edges_that_move_with_a_random_covariate():
    a, t = np.array([[0.5], [3]]), np.array([2, 1, 1.1, 3])
    model = channels.with_covariate(
        lambda a: from_distribution(lambda t: stats.uniform(a * t, a * t * t + 1), {"t": (1, 3)}),
        a[:, 0],
    )
    below, above = (np.mean(speed / (a * t * t + 1), axis=0) for speed in (a, a + 2 * a * t))
    exact = (above - below) * np.exp(special.digamma(above / (above - below)))
    np.testing.assert_allclose(ratios(reference_prior(model), t), exact / exact[0], rtol=3e-5)


def test_a_jump_that_is_no_end_is_sampled():
    def log_prob(x, t):
        return np.where(x < t, np.log(1.5), np.log(0.5)) - np.log(0.5 + t)

    prior = reference_prior(
        channels.from_log_prob(log_prob, {"t": (0.2, 0.8)}, channels.Interval(0, 1))
    )
    t = np.array([0.5, 0.2, 0.8])
    # The two heights keep their ratio, so the posterior has one shape, and the prior is the jump.
    np.testing.assert_allclose(ratios(prior, t), 1 / (0.5 + t), rtol=2e-3)


def test_the_uniform_end_has_no_boundary_layer():
    prior, theta = reference_prior(channels.Uniform(high=(1, 2))), np.array([1, 1 + 1e-9, 1.3, 2])
    np.testing.assert_allclose(prior.pdf(theta), 1 / theta / np.log(2), rtol=1e-6)


def test_a_design_over_many_decades():
    def law(t):
        return stats.uniform(np.full(2, t), t * t - t)

    prior = reference_prior(from_distribution(law, {"t": (1.1, 1e30)}))
    np.testing.assert_allclose(ratios(prior, [2, 1.5, 5]), [1, 2.104100, 0.227664], rtol=3e-5)


def test_triangular():
    model = from_distribution(lambda t: stats.triang(t), {"t": (0, 1)})
    prior = reference_prior(model, method="limit")
    np.testing.assert_allclose(ratios(prior, [0.5, 0.25, 0.1]), [1, 1.154700538, 5 / 3], rtol=1e-3)
    assert prior.proper is True


@pytest.mark.parametrize(
    "family",
    [
        stats.cauchy,
        stats.expon,
        stats.uniform,
        lambda loc: stats.gamma(1.5, loc),
        lambda loc: stats.weibull_min(0.7, loc),
    ],
    ids=["cauchy", "exponential", "uniform", "soft edge", "infinite edge"],
)
def test_a_location_is_flat(family):
    prior = reference_prior(from_distribution(lambda m: family(loc=m), {"m": (-3, 8)}))
    np.testing.assert_allclose(prior.pdf([-3, -2.9, 0, 5, 8]), 1 / 11, rtol=1e-3)


@pytest.mark.parametrize(
    "family",
    [
        lambda s: stats.cauchy(0, s),
        lambda s: stats.pareto(1, scale=s),
        lambda s: stats.uniform(s, s),
    ],
    ids=["cauchy", "pareto", "two edges"],
)
def test_a_scale_is_its_reciprocal(family):
    prior, s = (
        reference_prior(from_distribution(family, {"s": (0, inf)})),
        np.array([1, 1e-30, 7, 1e30]),
    )
    np.testing.assert_allclose(ratios(prior, s), 1 / s, rtol=1e-3)
    assert prior.proper is False


@pytest.mark.parametrize(
    "model",
    [
        channels.Bernoulli(),
        channels.Poisson((0, 20), 3),
        channels.Exponential((0, inf)),
        channels.Normal((-inf, inf), 1),
    ],
    ids=repr,
)
def test_the_two_routes_agree_on_regular_models(model):
    limit, fisher = reference_prior(model, method="limit"), jeffreys_prior(model)
    theta = np.array([0.5, 1e-8, 0.01, 0.999])
    np.testing.assert_allclose(ratios(limit, theta), ratios(fisher, theta), rtol=1e-5)
    assert limit.proper is fisher.proper


def test_refuses_a_model_that_learns_at_two_rates():
    model = from_distribution(lambda t: stats.gamma(t, loc=t), {"t": (1, 2)})
    with pytest.raises(ValueError, match="one rate"):
        reference_prior(model)
