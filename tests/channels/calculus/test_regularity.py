import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from channels import (
    Bernoulli,
    Gamma,
    Interval,
    Normal,
    Uniform,
    censor,
    from_distribution,
    from_log_prob,
    from_mean,
)
from channels.calculus import irregularity, squared_hellinger

SPAN = {"t": (1.5, 3)}


@pytest.mark.parametrize(
    ("distribution", "regular"),
    [
        (lambda t: stats.laplace(t), True),
        (lambda t: stats.triang(t / 4), True),
        (lambda t: stats.gamma(2.2, t), True),
        (lambda t: stats.genpareto(-0.4, scale=t), True),
        (lambda t: stats.gennorm(0.7, t), True),
        (lambda t: stats.gennorm(0.3, t), False),
        (lambda t: stats.gamma(2, t), False),
        (lambda t: stats.uniform(t, t * t - t), False),
        (lambda t: stats.pareto(3, scale=t), False),
        (lambda t: stats.expon([t, 2 * t]), False),
        (lambda t: stats.randint(0, np.floor(3 * t)), False),
    ],
)
def test_regularity(distribution, regular):
    assert (irregularity(from_distribution(distribution, SPAN)) is None) == regular


def test_edges_that_were_not_declared():
    uniform = from_log_prob(
        lambda x, t: np.where((x > 0) & (x < t), -np.log(t), -np.inf), SPAN, Interval()
    )
    assert_allclose(uniform.breaks(np.array([[2.0]]))[0, [0, -1]], [0, 2], atol=1e-14)
    assert "h^1.0" in irregularity(uniform)
    step = from_log_prob(lambda x, t: np.log(np.where(x < t, 2, 1) / (4 + t)), SPAN, Interval(0, 4))
    assert "h^1.0" in irregularity(step)


def test_ranges_that_are_narrow_or_far_out():
    assert irregularity(Uniform(0, (1, 1 + 1e-12))) is not None
    assert irregularity(from_distribution(lambda t: stats.uniform(t), {"t": (1e9, 1e9 + 5)}))
    assert (
        irregularity(from_distribution(lambda t: stats.laplace(t), {"t": (1e9, 1e9 + 5)})) is None
    )
    assert irregularity(from_distribution(lambda t: stats.laplace(t, 1e-6), SPAN)) is None


def test_censoring_can_hide_an_edge():
    assert irregularity(censor(Uniform(0, (1, 2)), upper=0.5)) is None
    assert irregularity(censor(Uniform(0, (1, 2)), lower=0.5)) is not None


@pytest.mark.parametrize(
    ("model", "affinity"),
    [
        (lambda: Normal((0, 50), 2), lambda a, b: -((a - b) ** 2) / 32),
        (lambda: Uniform(0, (0, 50)), lambda a, b: -np.log1p((b - a) / a) / 2),
        (
            lambda: from_distribution(lambda t: stats.expon(t), {"t": (0, 50)}),
            lambda a, b: (a - b) / 2,
        ),
        (
            lambda: from_distribution(lambda t: stats.laplace(t), {"t": (0, 50)}),
            lambda a, b: np.log1p((b - a) / 2) + (a - b) / 2,
        ),
        (
            lambda: from_distribution(lambda t: stats.poisson([t, t]), {"t": (0, 50)}),
            lambda a, b: -((a**0.5 - b**0.5) ** 2),
        ),
        (
            lambda: from_mean(lambda t: [t, 2 * t], {"t": (0, 50)}, 1),
            lambda a, b: -5 * (a - b) ** 2 / 8,
        ),
    ],
)
def test_hellinger_for_steps_small_and_large(model, affinity):
    a = np.full(3, 2.0)
    b = a + np.array([1e-6, 0.5, 40])
    found = squared_hellinger(model(), a[:, None], b[:, None])
    assert_allclose(found, -np.expm1(affinity(a, b)), 1e-7)


def test_a_pole_that_moves_by_a_few_floats():
    model = from_distribution(lambda t: stats.gamma(0.7, t), SPAN)
    assert squared_hellinger(model, np.array([[2 - 2e-15]]), np.array([[2.0]])) < 1e-9


def test_hellinger_between_certainties():
    assert squared_hellinger(
        Bernoulli(), np.zeros((1, 1)), np.array([[1.0], [0.5]])
    ) == pytest.approx([1, 1 - math.sqrt(0.5)])


@pytest.mark.parametrize(
    "model",
    [
        lambda: Gamma((0, 1), 1),
        lambda: from_distribution(lambda t: stats.gamma(t), {"t": (0, 1)}),
    ],
)
def test_hellinger_where_the_mass_lies_below_the_floats(model):
    a, b = np.array([[1e-4, 1e-3, 0.01, 1e-3], [1.1e-4, 1.01e-3, 0.0101, 0.5]])
    affinity = special.gammaln((a + b) / 2) - (special.gammaln(a) + special.gammaln(b)) / 2
    for rows in (slice(3), slice(4)):
        found = squared_hellinger(model(), a[rows, None], b[rows, None])
        assert_allclose(found, -np.expm1(affinity[rows]), 1e-6)


@pytest.mark.parametrize(
    ("distribution", "a", "b"),
    [
        (lambda t: stats.cauchy(t), 1e10, 1e15),
        (lambda t: stats.cauchy(0, t), 1e-100, 1e-150),
        (lambda t: stats.laplace(t), 1, 1e12),
        (lambda t: stats.lognorm(1, scale=t), 1e-100, 1e100),
    ],
)
def test_hellinger_between_laws_that_are_decades_apart(distribution, a, b):
    model = from_distribution(distribution, {"t": (0, math.inf)})
    assert squared_hellinger(model, np.full((1, 1), a, float), np.array([[b]])) == pytest.approx(1)
