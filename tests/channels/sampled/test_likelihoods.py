import math

import numpy as np
import pytest
import scipy

from capacity import solve
from channels import Bernoulli, Gamma, Normal, discretize, from_distribution, from_mean
from channels.sampled import kernels, sampled_channel
from channels.sampled.estimates import information
from channels.sampled.likelihoods import Counted, Gaussian, Observed, likelihood
from channels.sampled.randomness import Host
from channels.sampled.sampler import Sampler
from channels.sampled.tiles import Tile, lay_out

ENDS = np.array([[2.0], [2.5]])
# KL(Gamma(2) ‖ Gamma(2.5))
DIVERGENCE = math.lgamma(2.5) - scipy.special.digamma(2) / 2


@pytest.mark.parametrize(("k", "raw"), [(1, False), (60, False), (10**7, False), (5, True)])
def test_mean_log_ratio_is_the_divergence(k, raw):
    model = Gamma(shape=(1, 5), rate=1)
    found = Observed(model, ENDS, k) if raw else likelihood(model, k, ENDS, 0.002)[0]
    assert isinstance(found, Observed if raw else Counted)
    logs = found.aimed(np.array([0]), np.arange(2)).draw(np.zeros(4000, dtype=int), Host(0))
    ratios = (logs[:, 0] - logs[:, 1]) / k
    assert abs(ratios.mean() - DIVERGENCE) < 4 * ratios.std() / math.sqrt(4000) + 1e-5


def test_an_outcome_with_no_quadrature_is_taken_one_observation_at_a_time():
    model = from_distribution(
        lambda v: scipy.stats.multivariate_normal(np.zeros(8), v * np.eye(8)), {"v": (1, 2)}
    )
    rows, weights, theta = np.arange(2), np.full(2, 0.5), np.array([[1.0], [2.0]])
    assert isinstance(likelihood(model, 2, theta, 0.002)[0], Observed)
    found = information(Sampler(model, 2, theta, [Tile(rows, rows)], 0.005, seed=0), weights)
    exact = solve(discretize(Normal(0, (1, 2)), 16, np.sqrt([1, 2]))).capacity
    assert abs(found.value - exact) < 4 * found.standard_error


def test_windows_reach_across_a_fold_and_no_further():
    model = from_mean(lambda t: abs(t), {"t": (-50, 50)}, noise=1)
    theta = np.linspace(-50, 50, 401)[:, None]
    layout = lay_out(model, 1, theta, np.arange(401)[:, None], 16, 7)
    assert np.array_equal(np.sort(np.hstack([t.sources for t in layout.tiles])), np.arange(401))
    for sources, window in layout.tiles:
        apart = np.abs(np.abs(theta) - np.abs(theta[sources, 0])).min(axis=1)
        assert np.isin(np.flatnonzero(apart < 6), window).all()
        assert apart[window].max() < 12


def test_an_explicit_channel_has_nearly_the_exact_capacity():
    form = sampled_channel(Bernoulli(), 10, np.array([0, 0.2208464, 0.5, 0.7791536, 1]))
    assert form.toarray().sum(axis=1) == pytest.approx(1)
    assert solve(form.toarray()).capacity == pytest.approx(1.232456612204, abs=0.005)


@pytest.mark.parametrize(
    ("model", "kind"),
    [(Normal((-1, 1), 1), Counted), (from_mean(lambda t: t, {"t": (-1, 1)}, 1), Gaussian)],
)
def test_compiled_kernels_agree_with_exact_values(model, kind, monkeypatch):
    monkeypatch.setattr(kernels, "has_accelerator", lambda: True)
    monkeypatch.setattr(kernels, "WORTH_A_DEVICE", 0)
    monkeypatch.setattr(kernels, "DEVICE_BATCH", 2**19)
    rows, weights = np.arange(3), np.array([0.4310615, 0.1378769, 0.4310615])
    sampler = Sampler(model, 4, np.array([[-1.0], [0], [1]]), [Tile(rows, rows)], 0.01, seed=0)
    compiled = kernels.compiled._cache_size()
    found = information(sampler, weights)
    assert abs(found.value - 0.65286881178) < 4 * found.standard_error

    (job,) = sampler.jobs(weights, np.array([1500]), "")
    sums = kernels.total(kernels.divergences, job, (1500 * weights, weights), 1, repeats=16)
    assert sums.mean(axis=0) == pytest.approx(np.repeat([[1], [0.65286881178]], 3, 1), abs=0.03)
    assert len(np.unique(sums[:, 0, 0])) == 16
    assert isinstance(job.likelihood, kind)
    assert kernels.compiled._cache_size() == compiled + 2
