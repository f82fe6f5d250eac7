"""Posteriors with modes that no slope leads to, and densities far from the mass."""

import numpy as np
import pytest
import scipy.special
from scipy import stats

import channels
from capacity import jeffreys_prior, posterior, reference_prior
from capacity.inference.search import ripples
from channels import Normal

LINE, POSITIVE = (-np.inf, np.inf), (0, np.inf)


def sine(span):
    random = np.random.default_rng(0)
    times = span * (random.random(200) - 0.5)

    def mean(f, phase=1.0):
        return np.sin(2 * np.pi * f * times + phase)

    return mean, mean(3.92) + random.normal(size=200)


def test_hundreds_of_equal_modes():
    model = channels.from_distribution(
        lambda f: stats.bernoulli(np.cos(100 * f) ** 2), {"f": (0, np.pi)}
    )
    result, shares = (
        posterior(model, stats.uniform(0, np.pi), [1, 0, 0] * 300),
        np.arange(201) / 200,
    )
    assert result.cdf(np.pi * shares) == pytest.approx(shares, abs=1e-8)


@pytest.mark.parametrize("span", [10, 400])
def test_a_frequency_and_a_phase(span):
    mean, y = sine(span)
    model = channels.from_mean(mean, {"f": (0, 10), "phase": (-np.pi, np.pi)}, 1)
    result = posterior(model, [stats.uniform(0, 10), stats.uniform(-4, 8)], y)
    edges = 3.92 + np.linspace(-0.4, 0.4, 201) / span
    f, phase = (edges[1:] + edges[:-1])[:, None, None] / 2, np.linspace(0, 2, 41)[:, None]
    masses = scipy.special.softmax(-((y - mean(f, phase)) ** 2).sum(axis=2) / 2).sum(axis=1)
    assert result.marginal("f").cdf(edges[1:]) == pytest.approx(np.cumsum(masses), abs=2e-4)


def test_a_frequency_on_an_unbounded_range():
    mean, y = sine(100)
    whole, part = (
        posterior(channels.from_mean(lambda f: mean(f), {"f": ends}, 1), stats.expon(0, 10), y)
        for ends in (POSITIVE, (3.9, 3.94))
    )
    assert whole.cdf(part.ppf([0.1, 0.9])) == pytest.approx([0.1, 0.9], abs=1e-6)


def test_more_ripples_than_can_be_searched_are_refused(monkeypatch):
    monkeypatch.setattr(ripples, "MOST_POINTS", 5000)
    mean, y = sine(10**4)
    model = channels.from_mean(lambda f: mean(f), {"f": (0, 10)}, 1)
    with pytest.raises(ValueError, match=r"too many peaks.*Narrow"):
        posterior(model, stats.uniform(0, 10), y)


def test_a_narrow_line_of_few_events_among_many():
    random = np.random.default_rng(0)
    x = np.append(random.random(1100), random.normal(0.6133, 1e-5, 12))

    width = 1e-5 * np.sqrt(2 * np.pi)

    def log_prob(x, place, share):
        return np.log(1 - share + share * np.exp(-(((x - place) / 1e-5) ** 2) / 2) / width)

    ranges = {"place": (0.1, 0.9), "share": (0.02, 0.06)}
    model = channels.from_log_prob(log_prob, ranges, outcomes=channels.Interval(0, 1))
    whole, told = (
        posterior(model, [place, stats.uniform()], x).interval()
        for place in (stats.uniform(), stats.uniform(0.612, 0.003))
    )
    assert whole == pytest.approx(told, abs=1e-7)


def test_a_marginal_far_from_its_mass():
    model, x = Normal(LINE, POSITIVE), np.random.default_rng(0).normal(size=400)
    result = posterior(model, reference_prior(model, order=["mean", "sd"]), x).marginal("mean")
    theta = np.array([-30, -2, 0, 0.7, 1e4])
    wanted = stats.t(399, x.mean(), stats.sem(x)).logpdf(theta)
    assert result.logpdf(theta) == pytest.approx(wanted, abs=1e-5)
    assert result.logpdf(-2) == pytest.approx(wanted[1], abs=1e-5)
    near = posterior(Normal(LINE, 1), result, [0.1])
    assert near.mean() == pytest.approx(x.mean(), abs=1e-3)
    with pytest.raises(ValueError, match="all of them in one call"):
        posterior(Normal(LINE, 1e-3), result, [20])


def test_jeffreys_prior_is_not_read_where_the_data_rule_a_point_out():
    model, x = Normal(LINE, POSITIVE), np.random.default_rng(0).normal(size=100)
    prior, read = jeffreys_prior(model), []

    class Watched:
        proper = False

        def logpdf(self, points):
            read.append(points)
            return prior.logpdf(points)

    posterior(model, Watched(), x)
    assert np.mean(abs(np.log(np.vstack(read)[:, 1])) > 10) < 0.01


TIMES = np.linspace(0.1, 5, 15)


def test_two_rates_that_can_be_swapped_and_are_known_well():
    def mean(a, b):
        return np.exp(-a * TIMES) + np.exp(-b * TIMES)

    model = channels.from_mean(mean, {"a": (0, 10), "b": (0, 10)}, 1e-4)
    result = posterior(model, [stats.uniform(0, 10)] * 2, mean(0.5, 2) + 1e-4 * np.sin(9 * TIMES))
    assert result.marginal("a").cdf([0.4, 1, 2.1]) == pytest.approx([0, 0.5, 1], abs=1e-6)


def test_a_plateau_where_jeffreys_prior_vanishes():
    def mean(a, rate):
        return a * np.exp(-rate * TIMES)

    whole, part = (
        posterior(model, jeffreys_prior(model), mean(2, 1)).interval()
        for ends in (POSITIVE, (0.2, 5))
        for model in [channels.from_mean(mean, {"a": ends, "rate": ends}, 0.1)]
    )
    assert whole == pytest.approx(part, abs=1e-5)


def test_a_scale_whose_logarithm_has_a_heavy_tail():
    model = channels.from_distribution(
        lambda c, s: stats.weibull_min(c, scale=s), {"c": POSITIVE, "s": POSITIVE}
    )
    x, scale_free = np.array([90.0, 410, 730, 1500]), jeffreys_prior(Normal(0, POSITIVE))
    # The scale integrates out in closed form.
    edges = np.linspace(0, 12, 12_001)
    c = (edges[1:] + edges[:-1]) / 2
    density = c**2 * x.prod() ** c / (x ** c[:, None]).sum(axis=1) ** 4
    found = posterior(model, [scale_free] * 2, x).marginal("c").cdf(edges[1:])
    assert found == pytest.approx(np.cumsum(density) / density.sum(), abs=1e-5)
