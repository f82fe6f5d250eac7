"""The reference function at a finite k, against closed forms."""

import numpy as np
import pytest
from numpy import inf
from scipy import integrate, special, stats

import channels
from capacity import jeffreys_prior, reference_function
from channels import from_distribution, from_probabilities


def bernoulli(k, p, a=1):
    """log f_k from a Beta(a, a) start."""
    heads = np.arange(k + 1)[:, None]
    posterior = stats.beta.logpdf(p, heads + a, k - heads + a)
    return (stats.binom.pmf(heads, k, p) * posterior).sum(axis=0)


@pytest.mark.parametrize(
    ("k", "start", "a"),
    [(1, None, 1), (1000, None, 1), (10, stats.beta(2, 2), 2), (10, "jeffreys", 0.5)],
)
def test_bernoulli(k, start, a):
    model, p = channels.Bernoulli(), np.array([1e-9, 1e-3, 0.1, 0.5, 0.77])
    f = reference_function(model, k, jeffreys_prior(model) if start == "jeffreys" else start)
    np.testing.assert_allclose(f.logpdf(p) + f.log_normalizer, bernoulli(k, p, a), atol=1e-6)


def test_an_improper_start_on_an_unbounded_range():
    f, rate = reference_function(channels.Exponential((0, inf)), 3), np.array([1e-20, 1, 50])
    # The posterior is Gamma(4, T), and rate·T is Gamma(3).
    constant = 4 * special.digamma(3) - 3 - special.gammaln(4)
    np.testing.assert_allclose(f.logpdf(rate), constant - np.log(rate), atol=1e-6)
    assert f.proper is False


def test_a_sampled_regular_model_is_within_its_error():
    # Where a failure is split in two, nothing more is learnt, but no built-in family is seen.
    model = from_probabilities(lambda p: [p, (1 - p) / 3, 2 * (1 - p) / 3], {"p": (0, 1)})
    f, p = reference_function(model, 40), np.array([0.5, 0.003, 0.1, 0.9])
    misses = f.logpdf(p) - bernoulli(40, p)
    assert np.ptp(misses) < 4 * f.error < 0.04


def test_a_moving_edge_has_its_boundary_layer():
    k, theta = 20, np.array([1.3, 1.02, 1.9])

    def exact(t):
        def loss(x):
            mass = (max(x, 1) ** (1 - k) - 2 ** (1 - k)) / (k - 1)
            return k * x ** (k - 1) / t**k * np.log(mass)

        return -k * np.log(t) - integrate.quad(loss, 0, t, points=[1])[0]

    f = reference_function(channels.Uniform(high=(1, 2)), k)
    assert np.ptp(f.logpdf(theta) - [exact(t) for t in theta]) < 0.02


def test_is_near_its_limit_at_large_k():
    model = from_distribution(lambda t: stats.uniform(t, t * t - t), {"t": (1.3, 6)})
    f = reference_function(model, 500)
    np.testing.assert_allclose(f.pdf([1.5, 3, 5]) / f.pdf(2), [2.1041, 0.474833, 0.227664], 5e-3)


def test_refuses_with_the_cause():
    with pytest.raises(ValueError, match="Raise k"):
        reference_function(channels.Normal(0, (0, inf)), 1)
    with pytest.raises(ValueError, match="start has no density"):
        reference_function(channels.Bernoulli(), 3, stats.uniform(0, 0.5))
    with pytest.raises(ValueError, match="one parameter"):
        reference_function(channels.Categorical(3), 3)
    with pytest.raises(ValueError, match="whole number"):
        reference_function(channels.Bernoulli(), 2.5)
