import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import scipy.special
from scipy import stats

import capacity
import channels
from capacity import jeffreys_prior, posterior, reference_prior
from channels import Bernoulli, Categorical, Exponential, Normal, Poisson, Uniform

LINE, POSITIVE = (-np.inf, np.inf), (0, np.inf)
LEVELS = np.array([0.001, 0.025, 0.5, 0.9, 0.999])
MANY = np.random.default_rng(0).random(10**6)
FAR = 1e6 + scipy.special.ndtri(MANY)
DOSES = np.array([-1.5, -0.5, 0.5, 1.5])


def assert_law(result, law, tolerance=1e-7):
    assert result.cdf(law.ppf(LEVELS)) == pytest.approx(LEVELS, abs=tolerance)


def on_grid(theta, logs):
    """The CDF at the cells' edges, by the midpoint rule."""
    masses = scipy.special.softmax(logs((theta[1:] + theta[:-1]) / 2)) * np.diff(theta)
    return np.append(0, np.cumsum(masses)) / masses.sum()


@pytest.mark.parametrize(
    ("model", "data", "law"),
    [
        (Bernoulli(), [0] * 10, stats.beta(0.5, 10.5)),
        (Poisson(POSITIVE), 3, stats.gamma(3.5)),
        (Normal(LINE, 1), FAR, stats.norm(FAR.mean(), 1e-3)),
        (Normal(LINE, 1e-20), 3e-20, stats.norm(3e-20, 1e-20)),
        (Normal(LINE, 1e20), 3e20, stats.norm(3e20, 1e20)),
        (Exponential(POSITIVE), 1e-5 * MANY, stats.gamma(1e6, scale=1e5 / MANY.sum())),
        (Uniform(high=POSITIVE), 7 * MANY, stats.pareto(1e6, scale=7 * MANY.max())),
        (Uniform(high=POSITIVE), [1, 2], stats.pareto(2, scale=2)),
    ],
)
def test_conjugate_posteriors(model, data, law):
    result = posterior(model, reference_prior(model), data)
    assert_law(result, law, 1e-6)
    assert result.mean() == pytest.approx(law.mean(), abs=1e-6 * (law.ppf(0.9) - law.ppf(0.1)))


def test_counting_with_background():
    model = channels.from_distribution(lambda s: stats.poisson(s + 3), {"s": POSITIVE})
    results = [posterior(model, reference_prior(model), n) for n in (0, 3, 6)]
    limits = [result.interval(0.95, side="upper") for result in results]
    assert np.ravel(limits) == pytest.approx([0, 2.7245, 0, 4.9010, 0, 8.2786], abs=5e-5)
    assert [result.mode() for result in results] == pytest.approx([0, 0, 2.5], abs=1e-6)
    assert results[2].interval(0.9, "lower") == (pytest.approx(results[2].ppf(0.1)), np.inf)
    with pytest.raises(ValueError, match=r"2\.5"):
        posterior(model, reference_prior(model), [1, 2.5])


def test_dose_response_and_its_ed50():
    import numpyro.distributions as dist

    model = channels.from_distribution(
        lambda a, b: dist.Binomial(5, logits=a + b * DOSES), {"a": LINE, "b": LINE}
    )
    result = posterior(model, jeffreys_prior(model), [0, 0, 5, 5])
    assert result.mode() == pytest.approx([0, 4.60817], abs=1e-5)
    assert result.marginal("a").ppf(0.5) == pytest.approx(0, abs=1e-6)
    # Jeffreys' prior is invariant, so the slope's posterior is the same in any coordinates.
    ed50 = channels.reparameterize(model, lambda m, b: (-m * b, b), {"m": LINE, "b": POSITIVE})
    other = posterior(ed50, jeffreys_prior(ed50), [0, 0, 5, 5])
    assert_law(other.marginal("b"), result.marginal("b"), 1e-4)
    with pytest.raises(ValueError, match="improper"):
        posterior(model, flat(model), [0, 0, 5, 5])


def flat(model):
    return [
        jeffreys_prior(Normal(ends, 1))
        for ends in zip(model.space.lower, model.space.upper, strict=True)
    ]


@pytest.mark.parametrize("n", [2, 10, 10**6])
def test_normal_mean_and_sd(n):
    model, x = Normal(LINE, POSITIVE), FAR[:n]
    result = posterior(model, reference_prior(model, order=["mean", "sd"]), x)
    assert_law(result.marginal("mean"), stats.t(n - 1, x.mean(), stats.sem(x)), 1e-6)
    spread = np.sqrt(n * x.var() / stats.chi2(n - 1).isf(LEVELS))
    assert result.marginal("sd").cdf(spread) == pytest.approx(LEVELS, abs=1e-6)
    assert result.mode() - [x.mean(), np.sqrt(n * x.var() / (n + 1))] == pytest.approx(0, abs=1e-7)
    mean, sd = result.sample(5000).T
    assert stats.kstest((mean - x.mean()) * np.sqrt(n) / sd, "norm").pvalue > 0.01
    if n == 2:
        with pytest.raises(ValueError, match="no mean"):
            result.mean()


def test_three_strongly_correlated_parameters():
    years = np.arange(2000.0, 2012)
    design = np.column_stack([years**0, years, (years - 1990) ** 2])
    model = channels.from_mean(
        lambda a, b, c: a + b * years + c * (years - 1990) ** 2, dict.fromkeys("abc", LINE), 0.1
    )
    y = np.sin(years)
    result, inverse = posterior(model, flat(model), y), np.linalg.pinv(design)
    for name, row in zip("abc", inverse, strict=True):
        assert_law(result.marginal(name), stats.norm(row @ y, 0.1 * np.linalg.norm(row)), 1e-5)
    excess = ((result.sample(3000) - inverse @ y) @ design.T / 0.1) ** 2
    assert stats.kstest(excess.sum(axis=1), stats.chi2(3).cdf).pvalue > 0.01


def test_many_repeats_of_a_curve():
    model = channels.from_mean(lambda a: a * DOSES, {"a": LINE}, 1)
    y = FAR.reshape(-1, 4) - 1e6 + 3 * DOSES
    wanted = stats.norm(y.mean(axis=0) @ DOSES / 5, (5 * len(y)) ** -0.5)
    assert_law(posterior(model, flat(model), y), wanted)


def test_thin_curved_ridge():
    model = channels.from_mean(lambda a, b: [a, 1e3 * (b - a**2)], {"a": LINE, "b": LINE}, 1)
    result = posterior(model, flat(model), [0, 0])
    assert_law(result.marginal("a"), stats.norm(), 1e-5)
    assert result.mean() == pytest.approx([0, 1], abs=1e-4)
    a, b = result.sample(2000).T
    assert stats.kstest(1e3 * (b - a**2), "norm").pvalue > 0.01


def test_simplex_with_a_singular_edge():
    result = posterior(Categorical(3), jeffreys_prior(Categorical(3)), [0, 0, 1])
    assert_law(result.marginal("p1"), stats.beta(2.5, 2))
    assert_law(result.marginal("p2"), stats.beta(1.5, 3))
    assert result.logpdf([0.2, 0.3]) == pytest.approx(
        stats.dirichlet([2.5, 1.5, 0.5]).logpdf([0.2, 0.3])
    )
    other = posterior(Categorical(3), stats.dirichlet([1, 2, 3]), [0, 0, 1])
    assert other.mean() == pytest.approx([1 / 3, 1 / 3], abs=1e-6)


def test_narrow_modes_far_apart():
    model = channels.from_mean(lambda a: a**2, {"a": LINE}, 0.01)
    result = posterior(model, stats.norm(1, 30), 900)
    assert result.cdf(0) == pytest.approx(scipy.special.expit(-60 / 900), abs=1e-7)
    assert result.mode() == pytest.approx(30)
    model = channels.from_mean(lambda a, b: [a**2, a * b], {"a": LINE, "b": LINE}, 0.01)
    result = posterior(model, [stats.norm(0, 30), stats.norm(1, 2)], [900, 30])
    assert result.marginal("b").cdf(0) == pytest.approx(scipy.special.expit(-0.5), abs=1e-6)
    a, b = result.sample(2000).T
    assert (a * b).std() == pytest.approx(0.01, rel=0.1)


def test_support_that_many_data_make_narrow():
    model = channels.from_distribution(lambda m: stats.uniform(m - 0.5, 1), {"m": LINE})
    x = 4321 + MANY[: 10**5]
    result = posterior(model, flat(model), x)
    # The support is 2e-5 wide, and floats are 1e-12 apart there.
    assert result.ppf(LEVELS) - (x.max() - 0.5) == pytest.approx(
        LEVELS * (1 - np.ptp(x)), abs=1e-10
    )


def test_two_moving_ends():
    model = channels.from_distribution(
        lambda m, w: stats.uniform(m - w / 2, w), {"m": LINE, "w": POSITIVE}
    )
    x, scale_free = 50 + 3 * MANY[:30], reference_prior(Exponential(POSITIVE))
    result = posterior(model, [flat(model)[0], scale_free], x)
    widths = np.ptp(x) / stats.beta(29, 2).isf(LEVELS)
    assert result.marginal("w").cdf(widths) == pytest.approx(LEVELS, abs=1e-5)


@pytest.mark.parametrize("n", [4, 300])
def test_kinks(n):
    model, x = (
        channels.from_distribution(lambda m: stats.laplace(m), {"m": LINE}),
        stats.laplace.ppf(MANY[:n]),
    )
    theta = np.median(x) + np.linspace(-20, 20, 20_001) / np.sqrt(n)
    wanted = on_grid(theta, lambda t: -abs(x - t[:, None]).sum(axis=1))
    assert posterior(model, flat(model), x).cdf(theta) == pytest.approx(wanted, abs=1e-6)


def decay():
    times = np.array([0.1, 0.5, 1, 2])
    model = channels.from_mean(
        lambda a, r: a * np.exp(-r * times), {"a": (0, 9), "r": POSITIVE}, 0.05
    )
    return model, flat(model), 3 * np.exp(-times)


def ridge():
    model = channels.from_mean(lambda a, b: a + b, {"a": LINE, "b": LINE}, 1)
    return model, flat(model), [0.3, 1.2]


@pytest.mark.parametrize(
    "problem",
    [
        lambda: (Poisson(POSITIVE), reference_prior(Exponential(POSITIVE)), 0),
        lambda: (Poisson(POSITIVE, 1), reference_prior(Exponential(POSITIVE)), 100),
        lambda: (Normal(0, POSITIVE), stats.uniform(), [0, 0]),
        lambda: (Normal(LINE, POSITIVE), jeffreys_prior(Normal(LINE, POSITIVE)), 1.5),
        lambda: (Normal(LINE, POSITIVE), [stats.norm(), stats.expon()], [1, 1, 1]),
        decay,
        ridge,
    ],
)
def test_improper_posteriors_are_refused(problem):
    with pytest.raises(ValueError, match="improper"):
        posterior(*problem())


def test_data_in_any_form_and_sequential_updating():
    model, prior = Bernoulli(), stats.beta(2, 3)
    forms = [1, 0, 1], (True, False, True), pd.Series([1, 0, 1]), pd.DataFrame({"x": [1, 0, 1]})
    for data in *forms, iter([1, 0, 1]), np.float32([[1], [0], [1]]):
        assert posterior(model, prior, data).mean() == pytest.approx(0.5, abs=1e-10)
    first = pickle.loads(pickle.dumps(posterior(model, prior, [1] * 50)))
    assert_law(posterior(model, first, [0] * 500), stats.beta(52, 503))


@pytest.mark.parametrize(
    ("model", "prior", "data", "message"),
    [
        (Poisson((0, 9)), stats.expon(), 2.5, "2.5.*not an outcome"),
        (Poisson((0, 9)), stats.expon(), [3, -1], "-1"),
        (Bernoulli(), stats.uniform(), [0, 2], "2"),
        (Bernoulli(), stats.uniform(), [0, np.nan], "nan at observation 1"),
        (Bernoulli(), stats.uniform(), [[0, 1], [1, 1]], "shape"),
        (Bernoulli(), stats.uniform(), [], "empty"),
        (Bernoulli(), stats.uniform(), ["1"], "numbers"),
        (Bernoulli(), stats.uniform(2, 1), 1, "outside"),
        (Bernoulli(), stats.beta, 1, "Freeze"),
        (Bernoulli(), "flat", 1, "prior must have a density"),
        (Uniform(high=(1, 2)), stats.expon(), [1, 3], "3.*cannot occur"),
        (Normal((0, 1), (1, 2)), stats.norm(), 1, "not a density of"),
        (Categorical(5), stats.dirichlet([1] * 5), 1, "at most 3"),
    ],
)
def test_bad_input_is_refused_with_the_cause(model, prior, data, message):
    with pytest.raises((ValueError, TypeError), match=message):
        posterior(model, prior, data)


def test_capacity_achieving_prior():
    result = posterior(Bernoulli(), capacity.solve(Bernoulli(), k=2).prior, [1, 1])
    assert result.weights == pytest.approx([0, 1 / 16, 15 / 16], abs=1e-5)
    assert (result.mode(), result.mean()) == pytest.approx((1, 31 / 32), abs=1e-5)
    assert result.marginal("p").interval(0.95) == pytest.approx([0.5, 1], abs=1e-5)
    assert posterior(Bernoulli(), result, 0).mode() == pytest.approx(0.5, abs=1e-5)
    plt.close(result.plot().figure)
    for call in lambda: result.logpdf(0.5), result.to_numpyro, lambda: result.to_pymc(name="p"):
        with pytest.raises(ValueError, match=r"2 atoms.*no density"):
            call()


def test_plots_return_their_axes():
    model = Normal(LINE, POSITIVE)
    result = posterior(model, jeffreys_prior(model), FAR[:8])
    figure, (left, right) = plt.subplots(1, 2)
    assert result.plot(ax=left) is left
    assert result.marginal("sd").plot(ax=right) is right
    assert (left.get_xlabel(), left.get_ylabel(), right.get_xlabel()) == ("mean", "sd", "sd")
    plt.close(figure)
