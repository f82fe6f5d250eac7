import math

import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from channels import Exponential, from_distribution, from_log_prob, from_mean, reparameterize
from channels.calculus import squared_hellinger
from channels.user.distributions import reading

SPAN = {"t": (0.1, 0.9)}
A, B = np.array([[0.2], [0.5]]), np.array([[0.3], [0.9]])
DOUBLE = np.array([1.0, 2.0])


def assert_same_information(model, family_name):
    family, to_family, repeats = model.reduction()
    assert type(family).__name__ == family_name
    one = squared_hellinger(family, to_family(A), to_family(B))
    assert_allclose(squared_hellinger(model, A, B), 1 - (1 - one) ** repeats, 1e-7)


@pytest.mark.parametrize(
    ("distribution", "family"),
    [
        (lambda t: stats.bernoulli(math.sin(t) ** 2), "Bernoulli"),
        (lambda t: stats.binom([2, 5], t), "Binomial"),
        (lambda t: stats.Binomial(n=4, p=t), "Binomial"),
        (lambda t: dist.Binomial(3, logits=t), "Binomial"),
        (lambda t: stats.geom(t), "NegativeBinomial"),
        (lambda t: stats.nbinom(2.5, t), "NegativeBinomial"),
        (lambda t: stats.poisson(t + 3), "Poisson"),
        (lambda t: stats.poisson([t, 3 * t, 4 + 0 * t]), "Poisson"),
        (lambda t: dist.Exponential(t), "Exponential"),
        (lambda t: dist.Exponential(t).expand([3]).to_event(1), "Gamma"),
        (lambda t: stats.gamma(2, 5, t * DOUBLE), "Gamma"),
        (lambda t: stats.gamma(1 + t), "Gamma"),
        (lambda t: stats.erlang(2, scale=t), "Gamma"),
        (lambda t: stats.invgamma(3, scale=t), "Gamma"),
        (lambda t: stats.chi2(3, scale=t), "Gamma"),
        (lambda t: stats.chi(3, scale=t), "Gamma"),
        (lambda t: stats.halfnorm(scale=t), "Gamma"),
        (lambda t: stats.maxwell(scale=t), "Gamma"),
        (lambda t: stats.nakagami(3, scale=t), "Gamma"),
        (lambda t: stats.rayleigh(scale=t), "Exponential"),
        (lambda t: stats.laplace(scale=t), "Exponential"),
        (lambda t: stats.weibull_min(1.7, scale=t), "Exponential"),
        (lambda t: stats.norm(t**3, 2), "Normal"),
        (lambda t: stats.norm(DOUBLE, t * DOUBLE), "Normal"),
        (lambda t: stats.norm(t * DOUBLE, DOUBLE**2), "Normal"),
        (lambda t: stats.norm(t, t), "Normal"),
        (lambda t: stats.lognorm(0.5, scale=t), "Normal"),
        (lambda t: stats.uniform(1, t), "Uniform"),
        (lambda t: stats.uniform(t, 1.3 - t), "Uniform"),
        (lambda t: stats.multinomial(5, [t / 3, 2 * t / 3, 1 - t]), "Categorical"),
    ],
)
def test_recognized(distribution, family):
    assert_same_information(from_distribution(distribution, SPAN), family)


def test_other_constructors():
    assert_same_information(from_mean(lambda t: t * t, SPAN, 0.3), "Normal")
    assert_same_information(
        from_log_prob(lambda x, t: math.log((1 + x * t) / 2), SPAN, [-1, 1]), "Bernoulli"
    )
    assert_same_information(
        reparameterize(Exponential((1, 10)), lambda t: 1 / t, SPAN), "Exponential"
    )
    assert from_mean(lambda t: [t, t * t], SPAN, 1).reduction() is None


@pytest.mark.parametrize(
    "distribution",
    [
        lambda t: stats.cauchy(t),
        lambda t: stats.expon(t),
        lambda t: stats.laplace(t),
        lambda t: stats.uniform(t, 1),
        lambda t: stats.poisson([t, t + 1]),
        lambda t: stats.binom(3, [t, t * t]),
        lambda t: stats.nbinom(t, 0.5),
        lambda t: stats.weibull_min(t),
        lambda t: stats.gamma(2, 1e-9 * t, t),
        lambda t: stats.expon(np.where(abs(t - 0.4) < 4e-4, 1, 0), t),
        lambda t: stats.norm(t) if t < 0.8 else stats.cauchy(t),
    ],
)
def test_not_recognized(distribution):
    assert from_distribution(distribution, SPAN).reduction() is None


def test_a_feature_too_narrow_to_find_is_refused_when_met():
    model = from_distribution(lambda t: stats.expon(np.where(t == 0.4, 1, 0), t), SPAN)
    with pytest.raises(ValueError, match="too narrow"):
        model.reduction().to_family(np.array([[0.4]]))


SHARES = np.array([0.2, 0.3, 0.5])
NUMPYRO = {
    "BernoulliLogits": (),
    "BernoulliProbs": (),
    "Beta": (2.0,),
    "BetaBinomial": (2.0, 5),
    "BinomialLogits": (4,),
    "BinomialProbs": (4,),
    "Cauchy": (2.0,),
    "Chi2": (),
    "Exponential": (),
    "Gamma": (2.0,),
    "GammaPoisson": (2.0,),
    "GeometricLogits": (),
    "GeometricProbs": (),
    "Gumbel": (2.0,),
    "HalfNormal": (),
    "InverseGamma": (2.0,),
    "Laplace": (2.0,),
    "Logistic": (2.0,),
    "LogNormal": (2.0,),
    "NegativeBinomial2": (2.0,),
    "Normal": (2.0,),
    "Poisson": (),
    "StudentT": (1.0, 2.0),
    "Uniform": (2.0,),
    "VonMises": (2.0,),
    "Weibull": (2.0,),
}
OTHERS = {
    "CategoricalLogits": lambda t: dist.CategoricalLogits(t * SHARES),
    "CategoricalProbs": lambda t: dist.CategoricalProbs(t * SHARES + (1 - t) / 3),
    "Dirichlet": lambda t: dist.Dirichlet(1 + t * SHARES),
    "LowRankMultivariateNormal": lambda t: dist.LowRankMultivariateNormal(
        t * SHARES, np.ones((3, 1)), SHARES
    ),
    "MultinomialLogits": lambda t: dist.MultinomialLogits(t * SHARES, 4),
    "MultinomialProbs": lambda t: dist.MultinomialProbs(t * SHARES + (1 - t) / 3, 4),
    "MultivariateNormal": lambda t: dist.MultivariateNormal(t * SHARES, np.eye(3) + t),
    "NegativeBinomialLogits": lambda t: dist.NegativeBinomialLogits(2.5, t),
    "NegativeBinomialProbs": lambda t: dist.NegativeBinomialProbs(2.5, t),
}


@pytest.mark.parametrize("name", reading.NUMPYRO)
def test_numpyro_distributions_are_translated_faithfully(name):
    distribution = OTHERS.get(name) or (lambda t: getattr(dist, name)(t, *NUMPYRO[name]))
    model, theta = from_distribution(distribution, SPAN), np.array([[0.7]])
    x = model.draw(theta, 6, 0)
    with jax.enable_x64(True):
        kind = int if reading.is_discrete(distribution(0.7)) else float
        own = jax.jit(lambda x: distribution(0.7).log_prob(x))(x[0].astype(kind))
    # NumPyro's log beta function is good to 1e-6.
    assert_allclose(model.log_prob(x, theta)[0], own, atol=1e-5)
