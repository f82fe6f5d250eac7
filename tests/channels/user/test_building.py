"""Models built from models."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

from capacity import fisher_information
from channels import (
    Bernoulli,
    Binomial,
    Categorical,
    Exponential,
    Normal,
    Poisson,
    Uniform,
    censor,
    from_distribution,
    from_log_prob,
    from_mean,
    marginalize,
    reparameterize,
    with_covariate,
)
from channels.calculus import log_root_det_fisher

INF = math.inf
FRAGILITY = {"alpha": (0, INF), "beta": (0, INF)}
FRAGILITY_POINTS = np.array([[1, 0.3], [3, 0.3], [1, 0.05], [1, 1]])
FRAGILITY_VOLUMES = [3.1129, 0.37582, 22.622, 0.32539]


def test_censored_lifetimes():
    lifetimes = from_distribution(
        lambda mu, sigma: stats.weibull_min(1 / sigma, scale=np.exp(mu)),
        {"mu": (-INF, INF), "sigma": (0, INF)},
    )
    sigma = 0.7
    mu = np.r_[-sigma * np.log(-np.log1p(-np.array([0.01, 0.1, 0.5]))), -30]
    volumes = np.exp(log_root_det_fisher(censor(lifetimes, upper=1), np.c_[mu, [sigma] * 4]))
    assert_allclose(sigma**2 * volumes, [0.010013, 0.101302, 0.539763, 1.282550], atol=1e-6)


@pytest.mark.parametrize(
    ("build", "theta", "exact"),
    [
        (
            lambda: censor(Exponential((0, 100)), upper=1),
            [1e-20, 1, 50],
            lambda r: -np.expm1(-r) / r**2,
        ),
        (
            lambda: censor(censor(Exponential((0, 9)), upper=1), upper=5),
            [2],
            lambda r: -np.expm1(-r) / r**2,
        ),
        (lambda: censor(Poisson((0, 9)), upper=1), [1e-20, 1.5, 9], lambda r: 1 / np.expm1(r)),
        (
            lambda: censor(Binomial(5), upper=1),
            [0.1],
            lambda p: 25 * (1 - p) ** 3 / (1 - (1 - p) ** 5),
        ),
        (lambda: censor(Uniform(0, (1, 2)), upper=0.5), [1.5], lambda t: 0.5 / t**2 / (t - 0.5)),
        (
            lambda: censor(from_mean(lambda m: m * np.ones(3), {"m": (-3, 3)}, 1), lower=0),
            [0],
            lambda m: 1.5 + 3 / np.pi,
        ),
        (
            lambda: with_covariate(lambda a: Poisson((0, 20), a), stats.uniform(1, 2)),
            [0, 3],
            lambda s: np.log((s + 3) / (s + 1)) / 2,
        ),
        (lambda: with_covariate(lambda n: Binomial(n), stats.randint(1, 8)), [0.5], lambda p: 16),
        (
            lambda: with_covariate(
                lambda a: from_mean(lambda b: a * b, {"b": (0, 1)}, 2), stats.norm(1000, 3)
            ),
            [0.5],
            lambda b: (1e6 + 9) / 4,
        ),
        (
            lambda: with_covariate(
                lambda a: from_mean(lambda b: b, {"b": (0, 1)}, a), np.arange(1, 9)
            ),
            [0.5],
            lambda b: np.mean(np.arange(1.0, 9) ** -2),
        ),
        (
            lambda: marginalize(Normal((-INF, INF), (0.1, 10)), "mean", stats.norm(0, 2)),
            [0.11, 5],
            lambda s: 2 * s * s / (s * s + 4) ** 2,
        ),
    ],
)
def test_against_closed_forms(build, theta, exact):
    assert_allclose(fisher_information(build(), theta), exact(np.array(theta)), 1e-8)


def probit_in_scipy(a):
    return from_distribution(
        lambda alpha, beta: stats.bernoulli(stats.norm.cdf(np.log(a / alpha) / beta)), FRAGILITY
    )


def probit_in_jax(a):
    def log_prob(z, alpha, beta):
        return jax.scipy.stats.norm.logcdf((2 * z - 1) * jnp.log(a / alpha) / beta)

    return from_log_prob(log_prob, FRAGILITY, [0, 1])


def probit_reparameterized(a):
    return reparameterize(
        Bernoulli(), lambda alpha, beta: special.ndtr(np.log(a / alpha) / beta), FRAGILITY
    )


@pytest.mark.parametrize(
    ("probit", "law"),
    [
        (probit_in_scipy, stats.lognorm(0.7)),
        (probit_in_jax, stats.lognorm(0.7)),
        (probit_reparameterized, stats.lognorm(0.7).ppf((np.arange(5000) + 0.5) / 5000)),
    ],
)
def test_seismic_fragility(probit, law):
    volumes = np.exp(log_root_det_fisher(with_covariate(probit, law), FRAGILITY_POINTS))
    assert_allclose(volumes, FRAGILITY_VOLUMES, 5e-5)


def test_a_response_far_sharper_than_the_covariate():
    logs = log_root_det_fisher(
        with_covariate(probit_in_scipy, stats.lognorm(0.7)), np.array([[2, 1e-3], [2, 1e-5]])
    )
    assert logs[1] - logs[0] == pytest.approx(np.log(100), abs=1e-4)


def test_records_with_several_covariates():
    records = np.random.default_rng(0).normal(size=(30, 2))

    def regression(row):
        return from_distribution(
            lambda u, v: stats.poisson(np.exp(u * row[0] + v * row[1])),
            {"u": (-1, 1), "v": (-1, 1)},
        )

    assert_allclose(
        fisher_information(with_covariate(regression, records), [0, 0]),
        records.T @ records / 30,
        1e-10,
    )


def test_counting_with_an_uncertain_background():
    counts = from_distribution(lambda s, b: stats.poisson(s + b), {"s": (0, INF), "b": (0, INF)})
    roots = np.sqrt(
        fisher_information(marginalize(counts, "b", stats.gamma(9, scale=1 / 3)), [0, 1, 5, 20])
    )
    assert_allclose(roots[1:] / roots[0], [0.883, 0.651, 0.398], atol=5e-4)


@pytest.mark.parametrize("count", [2, 12])
def test_a_shared_offset_integrated_out(count):
    model = from_distribution(
        lambda m, s: stats.norm(m * np.ones(count), s), {"m": (-INF, INF), "s": (0.5, 2)}
    )
    exact = 2 * (count - 1) + 2 / (1 + count) ** 2
    assert fisher_information(marginalize(model, "m", stats.norm()), 1) == pytest.approx(
        exact, rel=1e-8
    )


def test_information_transforms_with_the_jacobian():
    old = Normal((-INF, INF), (0, INF))
    model = reparameterize(
        old, lambda ratio, sd: (ratio * sd, sd), {"ratio": (-INF, INF), "sd": (0, INF)}
    )
    assert_allclose(fisher_information(model, [3, 2]), [[1, 1.5], [1.5, 2.75]], 1e-10)
    assert model.base is old


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: censor(Bernoulli()), "needs a threshold"),
        (lambda: censor(Poisson((0, 1)), 3, 2), "below upper"),
        (
            lambda: censor(from_mean(lambda t: [t, t], {"t": (0, 1)}, np.eye(2) + 0.5), 0),
            "independent",
        ),
        (lambda: marginalize(Bernoulli(), "p", stats.uniform()), "other parameters"),
        (lambda: marginalize(Categorical(3), "q", stats.uniform()), "p1, p2"),
        (lambda: marginalize(Normal((0, 1), (1, 2)), "mean", stats.norm()), r"only 0\.341"),
        (lambda: marginalize(Uniform((0, 1), (2, 3)), "low", stats.uniform()), "does not settle"),
        (lambda: with_covariate(lambda a: Normal((0, a), 1), [1, 2]), "same parameters"),
    ],
)
def test_refusals(build, message):
    with pytest.raises(ValueError, match=message):
        build()


LINE = (-INF, INF)


def counts_with_slope(x):
    return from_distribution(lambda b: stats.poisson(np.exp(b * x)), {"b": (-3, 3)})


def test_information_in_the_tail_of_a_covariate():
    tilted = 2 * np.exp(2.5)
    found = fisher_information(with_covariate(counts_with_slope, stats.poisson(2)), 2.5)
    assert_allclose(found, np.exp(tilted - 2) * (tilted + tilted**2), 1e-9)
    endless = with_covariate(lambda x: from_mean(lambda b: b * x, {"b": LINE}, 1), stats.cauchy())
    with pytest.raises(ValueError, match="cannot be computed"):
        fisher_information(endless, 1)


def test_every_parameter_is_resolved_over_a_covariate():
    def response(x):
        return from_distribution(
            lambda a, b: stats.bernoulli(special.expit(a + b * x)), {"a": LINE, "b": LINE}
        )

    def term(x):
        return stats.cauchy.pdf(x) * special.expit(1 + x / 1e3) * special.expit(-1 - x / 1e3)

    exact = integrate.tanhsinh(term, [-INF, 0], [0, INF], minlevel=8).integral.sum()
    found = fisher_information(with_covariate(response, stats.cauchy()), [1, 1e-3])
    assert_allclose(found[0, 0], exact, 1e-9)


def test_a_random_effect_that_saturates_a_probability():
    both = from_distribution(
        lambda z, u: stats.bernoulli(1 * special.ndtr(z + u)), {"z": LINE, "u": LINE}
    )
    model, z = marginalize(both, "u", stats.norm(0, 2)), np.array([0, 5]) / np.sqrt(5)
    exact = stats.norm.pdf(z) ** 2 / stats.norm.cdf(z) / stats.norm.sf(z) / 5
    assert_allclose(fisher_information(model, [0, 5]), exact, 1e-9)
    # There a success comes from twelve standard deviations out in the prior.
    with pytest.raises(ValueError, match="six digits"):
        fisher_information(model, -30)
