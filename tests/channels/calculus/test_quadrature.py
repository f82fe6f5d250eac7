import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from channels.calculus.differences import differentiate
from channels.calculus.quadrature import Quadrature
from channels.space import Space

LEVELS = np.array([0.001, 0.2, 0.45, 0.77, 0.999])


@pytest.fixture(autouse=True)
def quiet():
    with np.errstate(all="ignore"):
        yield


@pytest.mark.parametrize(
    ("law", "kinks"),
    [
        (stats.norm(1e9), []),
        (stats.norm(0, 1e-9), []),
        (stats.norm(5, 1e12), []),
        (stats.t(0.2), []),
        (stats.lognorm(8), []),
        (stats.beta(0.5, 0.5), []),
        (stats.gennorm(30), []),
        (stats.laplace(), [0]),
        (stats.triang(0.3), [0.3]),
        (stats.dweibull(0.5, 1), [1]),
        (stats.rv_histogram(([1, 3], [0, 0.7, 2]), density=False), [0.7]),
    ],
)
def test_densities(law, kinks):
    found = Quadrature.around_kinks(
        lambda x, _: law.logpdf(x), np.array([law.support()]), least_depth=2
    )
    assert abs(found.log_total[0]) < 1e-9
    assert_allclose(found.breaks[0, 1:-1], kinks, atol=1e-13)
    assert_allclose(law.cdf(found.quantiles(LEVELS)[0]), LEVELS, atol=2e-6)


@pytest.mark.parametrize(
    "law",
    [
        stats.poisson(5),
        stats.poisson(1e4),
        stats.dlaplace(0.01),
        stats.geom(1e-4),
        stats.binom(10**5, 1 - 1e-4),
    ],
)
def test_counts(law):
    found = Quadrature(
        lambda x, _: law.logpmf(x), np.array([law.support()], dtype=float), discrete=True
    )
    nodes, log_weights = found.rule
    assert abs(found.log_total[0]) < 1e-9
    assert (np.exp(log_weights) * (nodes - law.mean()) ** 2).sum() == pytest.approx(
        law.var(), rel=1e-9
    )
    assert_allclose(found.quantiles(LEVELS)[0], law.ppf(LEVELS), rtol=1e-4, atol=0)


def test_a_heavy_tail_of_counts():
    found = Quadrature(lambda x, _: -1.3 * np.log(x), np.array([[1, np.inf]]), discrete=True)
    assert found.log_total[0] == pytest.approx(-stats.zipf.logpmf(1, 1.3), abs=1e-11)


def test_a_point_with_an_empty_range():
    found = Quadrature(lambda x, _: -x, np.array([[0, np.inf], [2, 2]]))
    assert found.log_total == pytest.approx([0, -np.inf], abs=1e-14)


@pytest.mark.parametrize(
    ("function", "span", "at", "slope"),
    [
        (np.log, (0, 1), 1e-200, 1e200),
        (np.exp, (1, 9), 1 + 1e-13, np.exp(1 + 1e-13)),
        (np.abs, (-1, 1), 1e-9, 1),
        (lambda t: np.tanh(1e7 * t), (-1, 1), 0, 1e7),
        (lambda t: np.exp(-((1e4 * t) ** 2)), (-1, 1), 1e-4, -2e4 / np.e),
        (lambda t: np.sin(t), (0, 2e4 * np.pi), 3e4, np.cos(3e4)),
        (lambda t: 1 + t / 1e9, (0, np.inf), 1, 1e-9),
    ],
)
def test_differences_find_their_own_step(function, span, at, slope):
    found = differentiate(
        lambda t, *_: function(t), np.array([[at + 0.0]]), Space.of({"t": span}), [0]
    )
    assert_allclose(found.item(), slope, 1e-9)
