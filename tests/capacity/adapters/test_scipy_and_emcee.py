import pickle

import emcee
import numpy as np
import pytest
import scipy.stats

import capacity
from channels import Bernoulli, Categorical, Normal, Poisson, Uniform


def test_bernoulli_prior_is_the_arcsine_law():
    law = pickle.loads(pickle.dumps(capacity.reference_prior(Bernoulli()).to_scipy()))
    arcsine = scipy.stats.arcsine()
    assert isinstance(law.dist, scipy.stats.rv_continuous)
    assert law.support() == (0, 1)
    assert law.cdf(0.01) == pytest.approx(0.06377, abs=5e-6)
    assert law.logpdf([-1, 0.2]) == pytest.approx(arcsine.logpdf([-1, 0.2]))
    assert law.stats("mvsk") == pytest.approx(arcsine.stats("mvsk"), abs=1e-9)
    assert scipy.stats.kstest(law.rvs(2000, random_state=0), arcsine.cdf).pvalue > 0.01
    assert capacity.posterior(Bernoulli(), law, [0] * 10).ppf(0.95) == pytest.approx(0.1708, 3e-4)


def test_moments_of_narrow_and_heavy_posteriors():
    model = Normal((-np.inf, np.inf), 1e-3)
    narrow = capacity.posterior(model, capacity.jeffreys_prior(model), 1e6).to_scipy()
    assert (narrow.mean() - 1e6, narrow.std()) == pytest.approx((0, 1e-3), abs=1e-9)
    model = Uniform(high=(0, np.inf))
    one, two = (
        capacity.posterior(model, capacity.reference_prior(model), data).to_scipy()
        for data in ([3], [1, 3])
    )
    assert (one.mean(), two.var()) == (np.inf, np.inf)
    assert two.mean() == pytest.approx(6, rel=1e-4)


def test_upper_tail_and_entropy():
    model = Poisson((0, np.inf))
    law = capacity.posterior(model, capacity.jeffreys_prior(model), 3).to_scipy()
    wanted, x = scipy.stats.gamma(3.5), np.array([0.1, 3, 60])
    assert law.logsf(x) == pytest.approx(wanted.logsf(x), abs=1e-9)
    assert law.isf(wanted.sf(x)) == pytest.approx(x, rel=1e-8)
    assert scipy.stats.make_distribution(law.dist)().median() == pytest.approx(wanted.median())
    model = Normal((-np.inf, np.inf), 1e-3)
    narrow = capacity.posterior(model, capacity.jeffreys_prior(model), 1e6).to_scipy()
    assert narrow.entropy() == pytest.approx(scipy.stats.norm(0, 1e-3).entropy(), abs=1e-6)


def test_improper_prior_has_a_density_and_no_draws():
    law = capacity.jeffreys_prior(Poisson((0, np.inf))).to_scipy()
    assert law.pdf(1) / law.pdf(4) == pytest.approx(2)
    for call in law.rvs, law.mean, law.median, lambda: law.cdf(1):
        with pytest.raises(ValueError, match="improper"):
            call()


def test_several_parameters():
    law = capacity.jeffreys_prior(Categorical(3)).to_scipy()
    assert law.logpdf([0.2, 0.3]) == pytest.approx(
        scipy.stats.dirichlet([0.5] * 3).logpdf([0.2, 0.3])
    )
    assert law.rvs(random_state=0).shape == (2,)
    assert law.rvs((50, 80), random_state=0).mean(axis=(0, 1)) == pytest.approx(1 / 3, abs=0.02)


@pytest.mark.parametrize("vectorize", [False, True])
def test_logpdf_goes_straight_into_emcee(vectorize):
    prior = capacity.reference_prior(Bernoulli())
    target = capacity.posterior(Bernoulli(), prior, [0] * 7 + [1] * 3)
    sampler = emcee.EnsembleSampler(16, 1, target.logpdf, vectorize=vectorize)
    start = emcee.State(
        prior.sample(16)[:, None], random_state=np.random.RandomState(0).get_state()
    )
    sampler.run_mcmc(start, 400)
    assert sampler.get_chain(discard=100).mean() == pytest.approx(3.5 / 11, abs=0.03)
