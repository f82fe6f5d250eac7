import pickle

import mpmath
import numpy as np
import pytest
import scipy.stats as st

from channels import (
    Bernoulli,
    Binomial,
    Categorical,
    Exponential,
    Gamma,
    NegativeBinomial,
    Normal,
    Poisson,
    Uniform,
)

# One row for each family: a model, a point, and the same law from SciPy.
FAMILIES = [
    (Bernoulli(), [0.3], st.bernoulli(0.3)),
    (Binomial(12), [0.8], st.binom(12, 0.8)),
    (Binomial(5000), [0.97], st.binom(5000, 0.97)),
    (NegativeBinomial(2.5, (0.01, 1)), [0.02], st.nbinom(2.5, 0.02)),
    (Poisson((0, 500), background=3), [40], st.poisson(43)),
    (Poisson(2, background=(0, 1)), [0.5], st.poisson(2.5)),
    (Exponential((0.5, 8)), [3], st.expon(scale=1 / 3)),
    (Gamma(0.3, (1, 5)), [2], st.gamma(0.3, scale=0.5)),
    (Gamma((1, 50), (1, 5)), [30, 2], st.gamma(30, scale=0.5)),
    (Normal((-5, 5), 2), [1], st.norm(1, 2)),
    (Normal(1, (1, 10)), [3], st.norm(1, 3)),
    (Normal((-5, 5), (0.1, 10)), [-1, 3], st.norm(-1, 3)),
    (Uniform(high=(1, 2)), [1.5], st.uniform(0, 1.5)),
    (Categorical(3), [0.2, 0.3], st.rv_discrete(values=([0, 1, 2], [0.2, 0.3, 0.5]))),
]
each_family = pytest.mark.parametrize(
    ("model", "point", "law"), FAMILIES, ids=[repr(row[0]) for row in FAMILIES]
)


@each_family
def test_log_prob_is_scipys(model, point, law):
    x = np.append(law.ppf([0.01, 0.3, 0.9, 0.9999]), -1.0)
    expected = law.logpmf(x) if hasattr(law, "pmf") else law.logpdf(x)
    np.testing.assert_allclose(
        model.log_prob(x[None], np.array([point], float))[0], expected, 1e-11
    )


@each_family
def test_rule_gives_the_moments(model, point, law):
    (nodes,), (log_weights,) = model.rule(np.array([point], float))
    moments = [np.exp(log_weights) @ nodes**power for power in range(3)]
    np.testing.assert_allclose(moments, [1, law.mean(), law.var() + law.mean() ** 2], 1e-12)


@each_family
def test_score_is_the_slope_of_log_prob(model, point, law):
    x, theta = law.ppf([[0.1, 0.6, 0.95]]).astype(float), np.array([point], float)
    steps = 1e-6 * np.diag(theta[0])
    slopes = (model.log_prob(x, theta + steps) - model.log_prob(x, theta - steps)).T
    np.testing.assert_allclose(model.score(x, theta)[0], slopes / (2e-6 * theta), 1e-6, 1e-7)


@each_family
def test_draws_follow_the_law(model, point, law):
    (draws,) = model.draw(np.array([point], float), 4000, seed=1)
    levels = law.ppf([0.2, 0.5, 0.8])
    np.testing.assert_allclose((draws <= levels[:, None]).mean(axis=1), law.cdf(levels), atol=0.03)


@each_family
def test_repr_and_pickle_rebuild_the_model(model, point, law):
    assert repr(eval(repr(model))) == repr(model) == repr(pickle.loads(pickle.dumps(model)))


@pytest.mark.parametrize("n", [10**3, 10**6, 10**9])
def test_large_counts_keep_their_digits(n):
    x = np.round(n / 4 + np.sqrt(n) * np.array([-3, -0.5, 0, 1, 2]))
    with mpmath.workdps(40):
        quarter = mpmath.mpf(1) / 4
        binomial = [
            mpmath.binomial(n, int(c)) * quarter ** int(c) * (1 - quarter) ** int(n - c) for c in x
        ]
        poisson = [
            (n * quarter) ** int(c) * mpmath.exp(-n * quarter) / mpmath.factorial(int(c)) for c in x
        ]
        expected = [[float(mpmath.log(p)) for p in law] for law in (binomial, poisson)]
    found = [
        Binomial(n).log_prob(x[None], np.array([[0.25]]))[0],
        Poisson((0, n)).log_prob(x[None], np.array([[n / 4]]))[0],
    ]
    np.testing.assert_allclose(found, expected, rtol=0, atol=2e-11)


@pytest.mark.parametrize(
    ("build", "error", "words"),
    [
        (lambda: Bernoulli((1, 0)), ValueError, "reversed"),
        (lambda: Bernoulli((0, 1.5)), ValueError, "cannot take"),
        (lambda: Bernoulli((0.5, 0.5)), ValueError, "single point"),
        (lambda: Bernoulli(0.5), ValueError, "no free parameter"),
        (lambda: Bernoulli((0, np.nan)), ValueError, "NaN"),
        (lambda: Bernoulli((0, 0.5, 1)), TypeError, "pair"),
        (lambda: Bernoulli("01"), TypeError, "real number"),
        (lambda: Binomial(2.5), ValueError, "whole number"),
        (lambda: Binomial(10**13), ValueError, "past the limit"),
        (lambda: NegativeBinomial(0), ValueError, "above zero"),
        (lambda: Poisson((-1, 3)), ValueError, "cannot take"),
        (lambda: Poisson((0, 3), background=-1), ValueError, "background cannot be fixed"),
        (lambda: Normal((0, 1), sd=0), ValueError, "sd cannot be fixed"),
        (lambda: Uniform(1.5, (1, 2)), ValueError, "above high"),
        (lambda: Categorical(1), ValueError, "from 2"),
    ],
)
def test_bad_settings_name_the_cause(build, error, words):
    with pytest.raises(error, match=words):
        build()


def test_ranges_come_in_any_ordinary_form():
    forms = [0, 20], np.array([0, 20]), (np.float32(0), np.int64(20)), range(0, 21, 20)
    assert {repr(Poisson(form, np.array(3.0))) for form in forms} == {
        "Poisson(rate=(0, 20), background=3)"
    }
