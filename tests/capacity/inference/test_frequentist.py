import pickle

import numpy as np
import pytest
from scipy import stats

import channels
from capacity import coverage, distance_to_normal, reference_prior
from channels import Bernoulli, Exponential, Gamma, Normal, Poisson, Uniform

LINE, POSITIVE = (-np.inf, np.inf), (0, np.inf)


def binomial_coverage(p, k):
    x = np.arange(k + 1)
    x = x[abs(x - k * p) < 30 + 5 * np.sqrt(k)]
    below = stats.beta.cdf(p, x + 0.5, k - x + 0.5)
    return stats.binom.pmf(x, k, p) @ ((below >= 0.025) & (below <= 0.975))


def genotypes():
    return channels.from_probabilities(
        lambda p: [p * p, 2 * p * (1 - p), (1 - p) ** 2], {"p": (0, 1)}
    )


def test_counting_with_background():
    model = Poisson(POSITIVE, 3)
    result = coverage(model, reference_prior(model), [[0, 2], [5, 10]], side="upper")
    assert result == pytest.approx(np.array([[1, 1], [0.9576, 0.9460]]), abs=5e-5)
    assert not pickle.loads(pickle.dumps(result)).standard_error.any()
    assert type(result - 1) is type(result[0]) is np.ndarray


@pytest.mark.parametrize(("p", "k"), [(0.3, 10), (0.3, 10**6), (1 - 1e-6, 10**6), (0.01, 10**5)])
def test_counts_are_summed_exactly(p, k):
    result = coverage(Bernoulli(), reference_prior(Bernoulli()), p, k)
    assert result == pytest.approx(binomial_coverage(p, k), abs=1e-10)


@pytest.mark.parametrize(
    ("model", "k", "side"),
    [
        (Normal(LINE, 1e-9), 100, "two-sided"),
        (Normal(0, POSITIVE), 1, "lower"),
        (Exponential(POSITIVE), 10**9, "upper"),
        (Gamma(0.05, POSITIVE), 1, "two-sided"),
        (Uniform(high=POSITIVE), 1000, "upper"),
    ],
)
def test_invariant_priors_cover_exactly(model, k, side):
    assert coverage(model, reference_prior(model), 3e-4, k, 0.9, side) == pytest.approx(
        0.9, abs=1e-7
    )


def test_informative_prior_undercovers():
    half = stats.norm.ppf(0.975) * np.sqrt(2)
    wanted = stats.norm.cdf(3 + half) - stats.norm.cdf(3 - half)
    assert coverage(Normal(LINE, 1), stats.norm(), 3) == pytest.approx(wanted, abs=1e-9)


def test_few_outcomes_are_listed_and_many_are_sampled():
    model = genotypes()
    listed, sampled = (coverage(model, reference_prior(model), 0.3, k) for k in (40, 10**5))
    assert (listed, listed.standard_error) == pytest.approx(
        (binomial_coverage(0.3, 80), 0), abs=1e-9
    )
    assert sampled.standard_error == pytest.approx(0.0022, abs=2e-4)
    assert sampled == pytest.approx(0.95, abs=3 * sampled.standard_error)


@pytest.mark.parametrize(("law", "k"), [(stats.cauchy, 3), (stats.laplace, 100), (stats.expon, 4)])
def test_location_models_by_sampling(law, k):
    model = channels.from_distribution(lambda m: law(m), {"m": LINE})
    result = coverage(model, reference_prior(Normal(LINE, 1)), 7, k, 0.5, samples=1000)
    assert result == pytest.approx(0.5, abs=3 * result.standard_error)


def test_repeats_of_a_curve_with_normal_noise():
    model = channels.from_mean(lambda a: a * np.array([1.0, 2.0]), {"a": LINE}, [1, 3])
    result = coverage(model, stats.norm(0, 0.01), 0.02, k=10**4, samples=2000)
    information = 10**4 * (1 + 4 / 9)
    ends = (200 + np.array([-1.96, 1.96]) * np.sqrt(information + 1e4)) / np.sqrt(information)
    assert result == pytest.approx(np.diff(stats.norm.cdf(ends))[0], abs=0.03)


def test_distance_against_the_beta_law():
    t, x = np.linspace(-2, 3, 50_001), np.arange(11)[:, None]
    cells = (
        np.diff(stats.beta.cdf(t, x + 0.5, 10.5 - x)),
        np.diff(stats.norm.cdf(t, x / 10, 0.021**0.5)),
    )
    wanted = stats.binom.pmf(x[:, 0], 10, 0.3) @ (1 - np.minimum(*cells).sum(axis=1))
    prior = reference_prior(Bernoulli())
    assert distance_to_normal(Bernoulli(), prior, 0.3, 10) == pytest.approx(wanted, abs=1e-5)
    assert distance_to_normal(genotypes(), prior, 0.3, 5) == pytest.approx(wanted, abs=1e-5)


def test_distance_falls_as_the_root_of_k_where_the_theorem_holds():
    prior, model = reference_prior(Bernoulli()), Normal(LINE, 2)
    near, far = (distance_to_normal(Bernoulli(), prior, 0.3, k) for k in (10**4, 10**8))
    assert near / far == pytest.approx(100, rel=1e-3)
    assert distance_to_normal(model, reference_prior(model), 1, 10) < 1e-6
    # Half the posterior lies at the mirror image of θ.
    model = channels.from_distribution(lambda f: stats.bernoulli(np.cos(f / 2) ** 2), {"f": (0, 6)})
    assert distance_to_normal(model, stats.uniform(0, 6), 1, 10**4) == pytest.approx(0.5, abs=1e-4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: coverage(Bernoulli(), stats.uniform(), 0.5, level=95), "level"),
        (lambda: coverage(Bernoulli(), stats.uniform(), 0.5, side="both"), "side"),
        (lambda: coverage(Bernoulli(), stats.uniform(), 1.5), "outside"),
        (lambda: coverage(Bernoulli(), stats.uniform(), 0.5, k=2.5), "k is a count"),
        (lambda: coverage(Normal((0, 1), (1, 2)), stats.uniform(), [0, 1]), "one parameter"),
        (
            lambda: coverage(Poisson(POSITIVE), reference_prior(Exponential(POSITIVE)), 2),
            "improper",
        ),
        (lambda: distance_to_normal(Uniform(high=(1, 2)), stats.expon(), 1.5, 9), "Fisher"),
        (lambda: distance_to_normal(Bernoulli(), stats.uniform(), 0, 9), "Fisher"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("k", [10, 700])
def test_values_of_theta_that_share_their_data_sets(k):
    p = np.r_[0.3, 1e-7, 1 - 1e-7, np.linspace(0.3, 0.001, 40), 0.97]
    found = coverage(Bernoulli(), reference_prior(Bernoulli()), p, k)
    assert found == pytest.approx([binomial_coverage(each, k) for each in p], abs=1e-10)


def test_a_phase_with_many_equal_modes():
    fringes, k, x = 10, 10**4, np.arange(10**4 + 1)
    model = channels.from_distribution(
        lambda f: stats.bernoulli(np.cos(fringes * f / 2) ** 2), {"f": (0, np.pi)}
    )
    # θ is in the sixth of ten modes, each of which is a beta law.
    p = np.sin(0.2 * np.pi) ** 2
    wanted = stats.binom.pmf(x, k, p) @ (stats.beta.cdf(p, x + 0.5, k - x + 0.5) <= 0.9)
    found = coverage(model, stats.uniform(0, np.pi), 0.54 * np.pi, k, 0.59, "upper")
    assert found == pytest.approx(wanted, abs=1e-9)
