import math

import numpy as np
import pytest
import scipy.special
import scipy.stats as st

from capacity import jeffreys_prior, mutual_information, redundancy, reference_prior, solve
from capacity.results.atoms import AtomicPrior
from channels import Bernoulli, Exponential, Gamma, Normal, Poisson, Uniform
from tests import known


@pytest.mark.parametrize(("k", "answers"), known.BERNOULLI_BOUNDS.items())
def test_bernoulli_under_the_jeffreys_and_flat_priors(k, answers):
    model = Bernoulli()
    priors = jeffreys_prior(model), st.beta(0.5, 0.5), st.uniform(), st.Uniform(a=0.0, b=1.0)
    found = [mutual_information(model, prior, k) for prior in priors]
    assert found == pytest.approx(np.repeat(answers[:2], 2), abs=1e-10)
    assert redundancy(model, priors[0], 0, k) == pytest.approx(answers[3], abs=1e-10)


@pytest.mark.parametrize(("a", "b", "k"), [(0.05, 3, 30), (2, 0.3, 2000), (500, 500, 400)])
def test_redundancy_against_the_beta_binomial_even_far_from_the_prior(a, b, k):
    theta, counts = np.array([0, 1e-4, 0.1, 0.5, 0.97]), np.arange(k + 1)
    logs = st.binom.logpmf(counts, k, theta[:, None])
    ratios = np.where(np.isfinite(logs), logs - st.betabinom.logpmf(counts, k, a, b), 0)
    expected = (np.exp(logs) * ratios).sum(axis=1)
    np.testing.assert_allclose(
        redundancy(Bernoulli(), st.beta(a, b), theta, k), expected, 1e-9, 1e-9
    )


def test_a_normal_prior_on_an_unbounded_range():
    model, prior, k = Normal((-np.inf, np.inf), 2), st.norm(1, 3), 50
    ratio = 9 * k / 4
    assert mutual_information(model, prior, k) == pytest.approx(math.log1p(ratio) / 2, abs=1e-10)
    theta = np.array([-40.0, 1, 5, 40])
    expected = (math.log1p(ratio) + ((theta - 1) ** 2 * k / 4 - ratio) / (1 + ratio)) / 2
    np.testing.assert_allclose(redundancy(model, prior, theta, k), expected, 1e-9)


def test_a_gamma_prior_up_to_a_degenerate_end():
    found = mutual_information(Exponential((0, np.inf)), st.gamma(3))
    assert found == pytest.approx(st.lomax(3).entropy() - 1 + scipy.special.digamma(3), abs=1e-10)


def test_a_moving_support():
    model, length = Uniform(high=(1, 2)), 5 * math.log(2)
    prior = reference_prior(model)
    # With s = k log θ flat on (0, L), the outcome is s less a unit exponential variable.
    below = -math.expm1(-length) / length
    inner = scipy.integrate.quad(
        lambda t: scipy.special.entr(-math.expm1(t - length) / length), 0, length
    )
    expected = inner[0] + below * (1 - math.log(below)) - 1
    assert mutual_information(model, prior, 5) == pytest.approx(expected, abs=1e-8)


def test_priors_with_atoms():
    best = solve(Poisson((0, 9)), 4)
    assert mutual_information(Poisson((0, np.inf)), best.prior, 4) == pytest.approx(
        best.lower, abs=1e-11
    )
    assert mutual_information(Bernoulli(), st.bernoulli(0.25), 3) == pytest.approx(
        st.entropy([1, 3])
    )
    assert redundancy(Bernoulli(), AtomicPrior([0.0], [1.0], True), [0, 0.5]).tolist() == [
        0,
        np.inf,
    ]


def test_a_sampled_value_has_a_standard_error():
    found = mutual_information(Gamma((1, 3), 1), st.uniform(1, 2), 10)
    assert 0 < found.standard_error <= 0.002
    assert found < solve(Gamma((1, 3), 1), 10).lower


@pytest.mark.parametrize(
    ("model", "prior", "error", "words"),
    [
        (Bernoulli(), st.norm(0.5, 1), ValueError, "outside the model's range"),
        (Poisson((0, np.inf)), jeffreys_prior(Poisson((0, np.inf))), ValueError, "not proper"),
        (Bernoulli(), "flat", TypeError, "prior must be"),
        ([[1, 0], [0, 1]], st.uniform(), TypeError, "model must be"),
    ],
)
def test_a_prior_that_does_not_fit_is_refused(model, prior, error, words):
    with pytest.raises(error, match=words):
        mutual_information(model, prior)
