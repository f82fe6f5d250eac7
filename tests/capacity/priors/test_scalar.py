"""The one-parameter interpolant, on densities whose answers are known."""

import math
import pickle
from dataclasses import FrozenInstanceError

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy import inf, log
from scipy import special, stats

from capacity.priors import ScalarPrior
from channels.space import Space


def density(function, low, high, name="t"):
    return ScalarPrior.of(Space.of({name: (low, high)}), lambda p: function(p[:, 0]), "Test")


KNOWN = {
    "arcsine": (stats.beta(0.5, 0.5), 0, 1),
    "barely integrable": (stats.beta(0.02, 3), 0, 1),
    "twenty decades": (stats.loguniform(1e-10, 1e10), 1e-10, 1e10),
    "normal": (stats.norm(), -inf, inf),
    "normal in a vast range": (stats.norm(), -1e9, 1e9),
    "narrow and far off": (stats.norm(3000, 0.5), -inf, inf),
    "Cauchy": (stats.cauchy(), -inf, inf),
    "gamma": (stats.gamma(0.1), 0, inf),
    "inverse gamma": (stats.invgamma(2), 0, inf),
    "a scale of 1e-45": (stats.gamma(3, scale=1e-45), 0, inf),
    "kink": (stats.laplace(0.3), -inf, inf),
    "ends early": (stats.uniform(0, 1.3), 0, inf),
    "no value at the origin": (stats.gumbel_r(900, 1), -inf, inf),
    "bounded above": (stats.weibull_max(2), -inf, 0),
    "sharp posterior": (stats.beta(3e5, 7e5), 0, 1),
}


@pytest.mark.parametrize("case", KNOWN)
def test_matches_a_known_distribution(case):
    law, low, high = KNOWN[case]
    prior = density(lambda t: law.logpdf(t) + 5, low, high)
    levels = np.linspace(0.01, 0.99, 50)
    theta = law.ppf(levels)
    assert prior.proper is True
    assert prior.log_normalizer == pytest.approx(5, abs=2e-9)
    np.testing.assert_allclose(prior.logpdf(theta), law.logpdf(theta), atol=2e-8, rtol=0)
    np.testing.assert_allclose(prior.cdf(theta), levels, atol=2e-9, rtol=0)
    np.testing.assert_allclose(law.cdf(prior.ppf(levels)), levels, atol=2e-9, rtol=0)


@pytest.fixture(scope="module")
def arcsine():
    return density(lambda p: -(log(p) + np.log1p(-p)) / 2, 0, 1)


def test_both_singular_ends_keep_their_digits(arcsine):
    theta = np.array([1e-305, 1e-100, 1e-9, 0.5, 1 - 1e-9, 1 - 2.0**-53])
    law = stats.beta(0.5, 0.5)
    np.testing.assert_allclose(arcsine.logpdf(theta), law.logpdf(theta), atol=1e-11, rtol=0)
    np.testing.assert_allclose(arcsine.cdf(theta[:4]), law.cdf(theta[:4]), rtol=1e-11)
    assert arcsine.ppf(1e-100) == pytest.approx((math.pi / 2 * 1e-100) ** 2, rel=1e-11, abs=0)
    assert arcsine.logpdf([0, 1, -0.1, 1.1, inf]).tolist() == [inf, inf, -inf, -inf, -inf]
    assert arcsine.ppf([0, 1]).tolist() == arcsine.cdf([-5, 5]).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("function", "low", "high", "total", "tolerance"),
    [
        (lambda t: log(abs(t)), -1, 1, 1, 1e-12),
        (lambda t: log(abs(np.sin(t))), 0, 5 * math.pi, 10, 1e-10),
        (lambda t: -log(abs(t - 0.36)) / 2, 0, 1, 2.8, 1e-6),
        (lambda t: np.where(t < 0.3, 0, log(2)), 0, 1, 1.7, 1e-12),
        (
            lambda t: log(1 + 1e4 * np.exp(-(((t - 0.3141) / 2e-4) ** 2))),
            0,
            1,
            1 + 2 * math.pi**0.5,
            1e-11,
        ),
        (lambda t: -log(t), 1, 1 + 2.0**-40, math.log1p(2.0**-40), 1e-11),
        (lambda t: -log(t.astype(np.float32)) / 2, 0, 9, 6, 1e-6),
        (lambda t: log(special.expit(t) * (1 - special.expit(t))) / 2, -inf, inf, math.pi, 1e-8),
        (
            lambda t: log(np.sin(t) ** 2 / (1 - np.cos(t) ** 2)) / 2,
            0,
            2 * math.pi,
            2 * math.pi,
            1e-7,
        ),
    ],
    ids=["zero", "zeros", "pole", "jump", "spike", "narrow", "float32", "saturates", "cancels"],
)
def test_integrates_awkward_densities(function, low, high, total, tolerance):
    assert density(function, low, high).log_normalizer == pytest.approx(log(total), abs=tolerance)


@pytest.mark.parametrize(
    ("function", "low", "high", "proper"),
    [
        (lambda t: -log(t), 0, 1, False),
        (lambda t: -log(t), 1, inf, False),
        (lambda t: -log(1 - t), 0, 1, False),
        (lambda t: t / 2, -inf, inf, False),
        (lambda t: -1.001 * log(t), 1, inf, True),
        (lambda t: -0.999 * log(t), 1, inf, False),
        (lambda t: -log(t) - 2 * log(log(t)), 2, inf, None),
        (lambda t: -log(abs(t - 0.3)), 0, 1, None),
    ],
)
def test_says_whether_it_is_proper(function, low, high, proper):
    assert density(function, low, high).proper is proper


def test_an_improper_prior_is_usable_everywhere_and_refuses_probabilities():
    prior = density(lambda s: -log(s + 3) / 2, 0, inf)
    theta = np.array([0, 1e-200, 1, 1e15, 1e305])
    np.testing.assert_allclose(prior.logpdf(theta), -log(theta + 3) / 2, atol=1e-11, rtol=0)
    assert prior.log_normalizer == inf
    for call in (prior.cdf, prior.ppf, prior.sample):
        with pytest.raises(ValueError, match=r"improper.*t goes to inf"):
            call(1)


@pytest.mark.parametrize("x64", [False, True])
def test_runs_in_a_jax_program_at_its_precision(x64):
    prior = density(lambda s: -log(s + 3) / 2, 0, 20)
    with jax.enable_x64(x64):
        theta = jnp.array([0, 1e-6, 0.3, 20, 21])
        values, slopes = jax.jit(jax.vmap(jax.value_and_grad(prior.logpdf)))(theta)
    inside, values, slopes = np.asarray(theta, float)[:4], np.asarray(values), np.asarray(slopes)
    assert values.dtype == slopes.dtype == theta.dtype
    np.testing.assert_allclose(values[:4], prior.logpdf(inside), atol=1e-13 if x64 else 1e-6)
    np.testing.assert_allclose(slopes[:4], -0.5 / (inside + 3), rtol=2e-5)
    assert (values[4], slopes[4]) == (-inf, 0)
    gradient = prior.log_density_and_gradient(inside[:, None])[1]
    np.testing.assert_allclose(gradient[:, 0], -0.5 / (inside + 3), rtol=2e-5)


def test_float32_keeps_a_narrow_feature_of_a_wide_range():
    prior = density(stats.cauchy.logpdf, -1e6, 1e6)
    theta = np.float32([-0.3, 0.01, 2, 9e5])
    np.testing.assert_allclose(prior.logpdf(jnp.asarray(theta)), prior.logpdf(theta), atol=1e-5)


def test_numpy_input_gives_float64_in_the_same_shape(arcsine):
    assert type(arcsine.logpdf(0.3)) is type(arcsine.pdf(np.float32(0.3))) is np.float64
    assert arcsine.cdf([[0.1], [0.2]]).shape == (2, 1)
    assert arcsine.logpdf([]).shape == arcsine.ppf([]).shape == (0,)
    assert math.isnan(arcsine.logpdf(math.nan))
    with pytest.raises(TypeError, match="theta must be"):
        arcsine.logpdf("0.3")
    with pytest.raises(ValueError, match=r"holds 1\.5"):
        arcsine.ppf(1.5)


def test_samples_follow_the_density_and_repeat(arcsine):
    draws = arcsine.sample(5000, seed=3)
    assert stats.kstest(draws, stats.beta(0.5, 0.5).cdf).pvalue > 0.01
    assert (draws == arcsine.sample(5000, seed=3)).all()
    assert (arcsine.sample(3, jax.random.key(1)) == arcsine.sample(3, jax.random.key(1))).all()
    with pytest.raises(TypeError, match="seed must be"):
        arcsine.sample(3, seed=0.5)


def test_is_immutable_and_pickles_after_jax_has_used_it(arcsine):
    arcsine.logpdf(jnp.array(0.2))
    assert pickle.loads(pickle.dumps(arcsine)).cdf(0.01) == arcsine.cdf(0.01)
    with pytest.raises(FrozenInstanceError):
        arcsine.title = "other"


def test_a_name_stays_text():
    from matplotlib.figure import Figure

    name = r"<b>$\nonsense$"
    prior, axes = density(lambda t: -t, 0, 1, name), Figure().subplots()
    assert "<b>" not in prior._repr_html_()
    assert name in repr(prior)
    assert prior.plot(ax=axes) is axes
    axes.figure.draw_without_rendering()
    theta, heights = axes.lines[0].get_data()
    np.testing.assert_allclose(heights, stats.truncexpon(1).pdf(theta))


def test_refuses_a_density_with_no_value_or_no_mass():
    with pytest.raises(ValueError, match="is nan from t="):
        density(lambda t: log(0.6 - t), 0, 1)
    with pytest.raises(ValueError, match="cannot be followed"):
        density(lambda t: log(abs(np.cos(t))), 0, inf)
    with pytest.raises(ValueError, match="does not depend on t"):
        density(lambda t: log(0 * t), 0, 1)
