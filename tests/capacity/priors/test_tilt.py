"""Reference priors under moment constraints."""

import numpy as np
import pytest
from numpy import inf
from scipy import special, stats

from capacity import AtMost, Equal, reference_prior
from channels import Bernoulli, Categorical, Exponential, Normal, Poisson


@pytest.mark.parametrize(
    "constraints",
    [
        Equal(lambda p: p, 0.3),
        [AtMost(lambda p: p, 0.3), AtMost(lambda p: p, 0.4), AtMost(lambda p: -p, -0.1)],
        [Equal(lambda p: max(p, 0), 0.3)],
    ],
)
def test_bernoulli_with_a_mean(constraints):
    prior, p = reference_prior(Bernoulli(), constraints=constraints), np.array([1e-9, 0.2, 0.9])
    tilt = prior.logpdf(p) - stats.beta(0.5, 0.5).logpdf(p)
    np.testing.assert_allclose(np.diff(tilt) / np.diff(p), -1.7481598347242078, rtol=1e-9)


def test_a_slack_constraint_changes_nothing():
    prior = reference_prior(Bernoulli(), constraints=[AtMost(lambda p: p, 0.7)])
    assert prior.cdf(0.01) == pytest.approx(stats.beta(0.5, 0.5).cdf(0.01), rel=1e-11)


@pytest.mark.parametrize(
    ("model", "constraints", "law"),
    [
        (Poisson((0, inf)), [AtMost(lambda s: s, 2000)], stats.gamma(0.5, scale=4000)),
        (Normal((-inf, inf), 1), [Equal(lambda m: m, 3), Equal(np.square, 13)], stats.norm(3, 2)),
        (
            Exponential((0, inf)),
            [Equal(lambda r: r, 0.7), Equal(np.log, special.digamma(0.7))],
            stats.gamma(0.7),
        ),
        (
            Normal((0, 1), 1),
            [Equal(lambda m: m, 0.3), Equal(lambda m: (m - 0.3) ** 2, 1e-10)],
            stats.norm(0.3, 1e-5),
        ),
    ],
)
def test_the_tilt_gives_the_known_exponential_family(model, constraints, law):
    levels = np.array([0.01, 0.3, 0.95])
    prior = reference_prior(model, constraints=constraints)
    np.testing.assert_allclose(prior.cdf(law.ppf(levels)), levels, atol=1e-8)


def test_a_probability_can_be_constrained():
    prior = reference_prior(Bernoulli(), constraints=[Equal(lambda p: 1 if p < 0.1 else 0, 0.5)])
    assert prior.cdf(0.1) == pytest.approx(0.5, abs=1e-9)


def test_several_parameters():
    # E log p1 under Dirichlet(2, 1/2, 1/2).
    constraint = Equal(lambda p: np.log(p[..., 0]), special.digamma(2) - special.digamma(3))
    prior = reference_prior(Categorical(3), [["p1", "p2"]], constraints=[constraint])
    expected = stats.dirichlet([2, 0.5, 0.5]).logpdf([0.2, 0.3, 0.5])
    assert prior.logpdf([0.2, 0.3]) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("model", "constraints", "message"),
    [
        (Bernoulli(), [Equal(lambda p: p, 1.3)], "infeasible"),
        (Bernoulli(), [Equal(lambda p: p, 0.3), AtMost(lambda p: p, 0.2)], "infeasible"),
        (Normal((-inf, inf), 1), [Equal(lambda m: m, 3)], "escape to an end"),
        (Exponential((0, inf)), [Equal(lambda r: r, 3)], "escape to an end"),
    ],
)
def test_refuses_what_no_prior_meets(model, constraints, message):
    with pytest.raises(ValueError, match=message):
        reference_prior(model, constraints=constraints)
