"""Jeffreys' prior, and other densities, in several parameters."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy import inf
from scipy import special, stats

import channels
from capacity import jeffreys_prior
from capacity.priors import JointPrior
from channels import from_distribution, from_mean
from channels.space import Space

LINE, POSITIVE = (-inf, inf), (0, inf)


def test_the_simplex_gives_dirichlet():
    prior, law = jeffreys_prior(channels.Categorical(6)), stats.dirichlet([0.5] * 6)
    points = law.rvs(5, random_state=0)
    np.testing.assert_allclose(prior.logpdf(points[:, :5]), law.logpdf(points.T), atol=1e-8)
    assert stats.kstest(prior.sample(3000)[:, 3], stats.beta(0.5, 2.5).cdf).pvalue > 0.01


def test_dose_response():
    doses, ranges = np.array([-1.5, -0.5, 0.5, 1.5]), {"a": (-4, 4), "b": (0, 5)}
    prior = jeffreys_prior(
        from_distribution(lambda a, b: stats.binom(5, special.expit(a + b * doses)), ranges)
    )
    assert np.diff(prior.logpdf([[0, 0], [0, 2]])) == pytest.approx(-1.07417, abs=1e-5)
    x, w = np.polynomial.legendre.leggauss(40)
    grid = np.stack(np.meshgrid(4 * x, 2.5 * (x + 1)), axis=-1)
    assert 10 * w @ prior.pdf(grid) @ w == pytest.approx(1, abs=1e-6)


def test_an_integrable_singularity_in_many_dimensions_is_proper():
    space = Space.of({f"x{i}": (0, 1) for i in range(6)})
    for power, verdicts in ((3, (True,)), (7, (False, None))):
        prior = JointPrior.of(space, lambda x, power=power: -power * np.log(x.sum(axis=1)), "Test")
        assert prior.proper in verdicts


@pytest.mark.parametrize("x64", [False, True])
def test_runs_in_a_jax_program_at_its_precision(x64):
    prior = jeffreys_prior(channels.Normal(LINE, POSITIVE))
    with jax.enable_x64(x64):
        theta = jnp.array([[0, 0.5], [3, 2], [0, -1]])
        values, slopes = jax.jit(jax.vmap(jax.value_and_grad(prior.logpdf)))(theta)
        hessian = np.asarray(jax.hessian(prior.logpdf)(theta[1]))
    assert values.dtype == slopes.dtype == theta.dtype
    expected = [np.log(2**0.5 * 4), np.log(2**0.5 / 4), -inf]
    np.testing.assert_allclose(values, expected, rtol=1e-12 if x64 else 1e-6)
    np.testing.assert_allclose(slopes, [[0, -4], [0, -1], [0, 0]], atol=1e-6)
    np.testing.assert_allclose(hessian, [[0, 0], [0, 0.5]], atol=1e-4)


def test_a_sloppy_model_keeps_its_digits_in_a_float32_program():
    times, names = np.linspace(0.5, 5, 10), [f"r{i}" for i in range(8)]

    def predictions(**log_rates):
        rates = jnp.exp(jnp.array([log_rates[name] for name in names]))
        return jnp.exp(-rates[:, None] * times).mean(axis=0)

    prior = jeffreys_prior(from_mean(predictions, dict.fromkeys(names, (-3, 3)), noise=0.1))
    theta = np.log(np.linspace(0.5, 1.2, 8))
    assert (prior.proper, prior.normalized) == (True, False)
    assert prior.logpdf(theta) == pytest.approx(-61.74280, abs=1e-3)
    assert float(jax.jit(prior.logpdf)(jnp.asarray(theta))) == pytest.approx(-61.74280, abs=1e-3)


@pytest.mark.parametrize("terms", [5, 59])
def test_projection_effects(terms):
    basis = np.polynomial.legendre.legvander(np.cos(np.linspace(0, np.pi, 80)), terms)[:, 1:]
    names = [f"b{j}" for j in range(terms)]

    def predictions(A, **b):
        return A * (1 + basis @ jnp.array([b[name] for name in names]))

    prior = jeffreys_prior(from_mean(predictions, {"A": (0, 3)} | dict.fromkeys(names, (-1, 1)), 1))
    theta = np.append(2, np.linspace(-0.5, 0.9, terms))
    value, slopes = jax.value_and_grad(prior.logpdf)(jnp.asarray(theta))
    assert float(value) == pytest.approx(np.log((terms + 1) / 3 ** (terms + 1)), rel=1e-6)
    np.testing.assert_allclose(slopes, np.append(terms / 2, np.zeros(terms)), atol=1e-5)


def test_a_fold_is_within_the_error():
    model = from_mean(lambda a, b: np.array([a + b, a * b]), {"a": (0, 1), "b": (0, 1)}, 1)
    prior = jeffreys_prior(model)
    # The volume is the integral of |a − b|.
    assert prior.log_normalizer == pytest.approx(np.log(1 / 3), abs=2 * prior.error)
    assert prior.error < 1e-5


def test_ranges_far_wider_than_where_a_model_changes():
    def response(a, b):
        return stats.bernoulli(special.expit(a + b * np.array([-1, 2])))

    prior = jeffreys_prior(from_distribution(response, dict.fromkeys("ab", (-5e3, 5e3))))
    assert prior.log_normalizer == pytest.approx(2 * np.log(np.pi), abs=1e-6)


def test_refuses_a_model_that_is_not_identifiable():
    model = from_distribution(lambda a, b: stats.norm(a + b), {"a": (0, 1), "b": (0, 1)})
    with pytest.raises(ValueError, match=r"direction.*1, [-−]1"):
        jeffreys_prior(model)


@pytest.mark.parametrize("d", [2, 6])
def test_normalizes_and_samples_a_correlated_density(d):
    law = stats.multivariate_normal(np.arange(d) / 3, 0.2 * np.eye(d) + 0.8)
    space = Space.of({f"x{i}": LINE if d == 2 else (-9, 9) for i in range(d)})
    prior = JointPrior.of(space, lambda x: np.atleast_1d(law.logpdf(x)) + 3, "Test")
    draws = prior.sample(4000)
    np.testing.assert_allclose(draws.mean(axis=0), law.mean, atol=0.06)
    np.testing.assert_allclose(np.cov(draws.T), law.cov, atol=0.08)
    assert prior.log_normalizer == pytest.approx(3, abs=1e-6 if d == 2 else 0.2)


@pytest.mark.parametrize(
    ("log_density", "d", "proper"),
    [
        (lambda x: -((x[:, 0] - x[:, 1] / 3) ** 2), 2, (False, None)),
        (lambda x: -np.log1p((x**2).sum(axis=1)), 2, (False,)),
        (lambda x: -1.5 * np.log1p((x**2).sum(axis=1)), 2, (True,)),
        (lambda x: -np.log1p((x**2).sum(axis=1)) / 3, 7, (False,)),
        (lambda x: -2 * np.log1p((x**2).sum(axis=1)), 7, (False, None)),
    ],
)
def test_never_misjudges_whether_it_is_proper(log_density, d, proper):
    space = Space.of({f"x{i}": LINE for i in range(d)})
    assert JointPrior.of(space, log_density, "Test").proper in proper


def test_refuses_a_point_at_which_the_density_has_no_value():
    space = Space.of({"a": POSITIVE, "b": (0, 1)})
    prior = JointPrior.of(space, lambda x: np.where(x[:, 0] < 1e30, x[:, 1], np.nan), "Test")
    with pytest.raises(ValueError, match="cannot be computed at a=1e"):
        prior.logpdf([1e40, 0])
    assert np.isnan(prior.logpdf([np.nan, 0]))


def test_says_what_is_for_one_parameter_or_a_proper_prior():
    prior = jeffreys_prior(channels.Normal(LINE, POSITIVE))
    with pytest.raises(ValueError, match="for one parameter"):
        prior.cdf([0, 1])
    with pytest.raises(ValueError, match="is improper"):
        prior.sample(3)
    with pytest.raises(ValueError, match="last axis"):
        prior.logpdf([1, 2, 3])
