"""Jeffreys' prior of one parameter, and the reference prior where they are the same."""

import math

import jax.numpy as jnp
import numpy as np
import pytest
from numpy import inf
from scipy import special, stats

import channels
from capacity import jeffreys_prior, reference_prior
from channels import Integers, from_distribution, from_log_prob, from_probabilities


@pytest.mark.parametrize(
    ("model", "arc_length"),
    [
        (channels.Bernoulli(), lambda p: 2 * np.arcsin(np.sqrt(p))),
        (channels.Binomial(9, p=(0.2, 1)), lambda p: 6 * np.arcsin(np.sqrt(p))),
        (channels.NegativeBinomial(4, (0.3, 0.95)), lambda p: -4 * np.arctanh(np.sqrt(1 - p))),
        (channels.Poisson((0, 20), background=3), lambda s: 2 * np.sqrt(s + 3)),
        (channels.Exponential((1e-8, 1e8)), np.log),
        (channels.Gamma(4, rate=(1, 5)), lambda rate: 2 * np.log(rate)),
        (channels.Normal(mean=(-5, 5), sd=2), lambda mean: mean / 2),
        (channels.Normal(mean=0, sd=(1, 10)), lambda sd: math.sqrt(2) * np.log(sd)),
    ],
    ids=lambda value: "arc" if callable(value) else repr(value),
)
def test_is_uniform_in_fisher_arc_length(model, arc_length):
    prior, levels = jeffreys_prior(model), np.linspace(0, 1, 41)
    lengths = arc_length(prior.ppf(levels))
    total = lengths[-1] - lengths[0]
    np.testing.assert_allclose((lengths - lengths[0]) / total, levels, atol=1e-11)
    assert prior.log_normalizer == pytest.approx(math.log(total), abs=1e-11)
    assert reference_prior(model).cdf(prior.ppf(0.3)) == pytest.approx(0.3, abs=1e-12)


def poisson_in_python(x, rate):
    if x == 0:
        return -rate
    return x * math.log(rate) - rate - math.lgamma(x + 1)


def poisson_in_jax(x, rate):
    from jax.scipy.special import gammaln

    return x * jnp.log(rate) - rate - gammaln(x + 1)


def poisson_in_numpyro(rate):
    import numpyro.distributions

    return numpyro.distributions.Poisson(rate)


@pytest.mark.parametrize(
    "build",
    [
        lambda ranges: from_distribution(lambda rate: stats.poisson(rate), ranges),
        lambda ranges: from_log_prob(poisson_in_python, ranges, outcomes=Integers(0, inf)),
        lambda ranges: from_log_prob(poisson_in_jax, ranges, outcomes=Integers(0, inf)),
        lambda ranges: from_distribution(poisson_in_numpyro, ranges),
    ],
    ids=["scipy", "python", "jax", "numpyro"],
)
def test_four_ways_to_write_poisson(build):
    prior, rate = jeffreys_prior(build({"rate": (1, 9)})), np.array([1, 2.5, 9])
    np.testing.assert_allclose(prior.pdf(rate), 1 / (4 * np.sqrt(rate)), rtol=1e-8)
    assert prior.ppf(0.5) == pytest.approx(4, rel=1e-8)


@pytest.mark.parametrize(
    ("to_rate", "ends", "below_one"),
    [(np.exp, np.log([0.01, 100]), 0), (lambda mean: 1 / mean, (0.01, 100), 1)],
)
def test_reparameterizing_keeps_probabilities(to_rate, ends, below_one):
    model = channels.reparameterize(
        channels.Exponential((0.01, 100)), lambda t: to_rate(t), {"t": ends}
    )
    assert jeffreys_prior(model).cdf(below_one) == pytest.approx(0.5, abs=1e-9)


def test_counting_with_background_is_improper_but_usable():
    prior, s = reference_prior(channels.Poisson((0, inf), background=3)), np.array([0, 1, 1e9])
    assert prior.proper is False
    np.testing.assert_allclose(prior.pdf(s), (s + 3) ** -0.5, rtol=1e-11)


def test_branch_length_is_proper_on_an_infinite_range():
    model = from_distribution(
        lambda t: stats.bernoulli(0.75 * (1 - np.exp(-4 * t / 3))), {"t": (0, inf)}
    )
    prior = jeffreys_prior(model)
    assert prior.proper is True
    assert prior.ppf(0.5) == pytest.approx(0.75 * math.log(1.5), rel=1e-7)


def test_a_model_that_folds_back():
    model = from_probabilities(
        lambda phi: [np.cos(phi / 2) ** 2, np.sin(phi / 2) ** 2], {"phi": (0, 2 * np.pi)}
    )
    np.testing.assert_allclose(
        jeffreys_prior(model).pdf([0, 1, np.pi, 6]), 1 / (2 * np.pi), rtol=1e-7
    )


def test_probit_far_into_its_tails():
    from jax.scipy.stats import norm

    model = from_log_prob(
        lambda x, z: norm.logcdf((2 * x - 1) * z), {"z": (-inf, inf)}, outcomes=[0, 1]
    )
    prior = jeffreys_prior(model)
    information = 2 * (prior.logpdf([5, 9, 30]) + prior.log_normalizer)
    np.testing.assert_allclose(information, [-11.7729, -39.2097, -447.5166], atol=1e-4)
    assert prior.log_normalizer == pytest.approx(math.log(math.pi), abs=1e-8)


def test_gamma_shape():
    prior, shape = jeffreys_prior(channels.Gamma((0, inf), rate=1)), np.array([1e-5, 0.5, 4, 1e7])
    np.testing.assert_allclose(prior.pdf(shape), np.sqrt(special.polygamma(1, shape)), rtol=1e-9)


def test_correlation():
    def law(r):
        return stats.multivariate_normal(cov=[[1, r], [r, 1]])

    prior = jeffreys_prior(from_distribution(law, {"r": (-1, 1)}))
    assert prior.proper is False
    np.testing.assert_allclose(prior.pdf([0.5, 0.9]) / prior.pdf(0), [1.490711985, 7.080854762])


def test_a_marginalized_background():
    ranges = {"s": (0, inf), "b": (0, inf)}
    counts = from_distribution(lambda s, b: stats.poisson(s + b), ranges)
    prior = reference_prior(channels.marginalize(counts, "b", stats.gamma(9, scale=1 / 3)))
    np.testing.assert_allclose(
        prior.pdf([1, 5, 20]) / prior.pdf(0), [0.883, 0.651, 0.398], atol=6e-4
    )


def test_refuses_what_has_no_jeffreys_prior():
    with pytest.raises(ValueError, match=r"needs Fisher information.*reference_prior"):
        jeffreys_prior(channels.Uniform(high=(1, 2)))
    with pytest.raises(TypeError, match="model must be a model"):
        jeffreys_prior(np.eye(2))
    with pytest.raises(ValueError, match="finitely many"):
        jeffreys_prior(channels.from_matrix(np.eye(2)))
    with pytest.raises(ValueError, match="method must be one of"):
        reference_prior(channels.Bernoulli(), method="limits")
