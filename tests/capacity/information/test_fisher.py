import math

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from capacity import cramer_rao_bound, fisher_information
from channels import (
    Bernoulli,
    Categorical,
    Integers,
    Interval,
    Normal,
    Poisson,
    Uniform,
    from_distribution,
    from_log_prob,
    from_matrix,
    from_mean,
    from_probabilities,
    reparameterize,
)
from channels.calculus import NotIdentifiable, NotRegular

INF = math.inf
LINE = Interval(-INF, INF)


def poisson_with_a_branch(x, rate):
    if x == 0:
        return -rate
    return x * math.log(rate) - rate - math.log(math.factorial(x))


def poisson_in_jax(x, rate):
    return x * jnp.log(rate) - rate - jax.scipy.special.gammaln(x + 1)


@pytest.mark.parametrize(
    "build",
    [
        lambda ranges: from_distribution(lambda rate: stats.poisson(rate), ranges),
        lambda ranges: from_distribution(lambda rate: dist.Poisson(rate), ranges),
        lambda ranges: from_log_prob(poisson_with_a_branch, ranges, Integers(0, INF)),
        lambda ranges: from_log_prob(poisson_in_jax, ranges, Integers(0, INF)),
    ],
    ids=["scipy", "numpyro", "math", "jax"],
)
def test_poisson_in_every_form(build):
    model = build({"rate": (0, 9)})
    assert_allclose(
        fisher_information(model, [0, 1e-30, 1, 4, 9]), [INF, 1e30, 1, 1 / 4, 1 / 9], 1e-9
    )


@pytest.mark.parametrize(
    "build",
    [
        lambda r: from_probabilities(
            lambda phi: [np.cos(phi / 2) ** 2, 1 - np.cos(phi / 2) ** 2], r
        ),
        lambda r: from_distribution(lambda phi: stats.bernoulli(math.cos(phi / 2) ** 2), r),
        lambda r: reparameterize(Bernoulli(), lambda phi: jnp.cos(phi / 2) ** 2, r),
        lambda r: from_log_prob(
            lambda x, phi: np.log(np.abs(1 - x - np.cos(phi / 2) ** 2)), r, [0, 1]
        ),
        lambda r: from_probabilities(
            lambda phi: [math.cos(phi / 2) ** 2, math.sin(phi / 2) ** 2], r
        ),
        lambda r: from_log_prob(
            lambda x, phi: jnp.log(jnp.abs(1 - x - jnp.cos(phi / 2) ** 2)), r, [0, 1]
        ),
    ],
    ids=["probabilities", "distribution", "reparameterized", "log_prob", "math", "jax"],
)
def test_a_probability_that_touches_one(build):
    ends = fisher_information(build({"phi": (0, 2 * np.pi)}), [0, 1e-9, 1e-5, 1, 2 * np.pi])
    assert_allclose(ends, 1, 1e-8)
    assert fisher_information(build({"phi": (-1, 2)}), 0) == pytest.approx(1, rel=1e-8)


def test_branch_length_from_zero_to_infinity():
    model = from_distribution(
        lambda t: stats.bernoulli(0.75 * (1 - np.exp(-4 * t / 3))), {"t": (0, INF)}
    )
    t = np.array([1e-12, 0.3, 40])
    p = -0.75 * np.expm1(-4 * t / 3)
    assert_allclose(fisher_information(model, t), np.exp(-8 * t / 3) / p / (1 - p), 1e-9)
    assert fisher_information(model, [0, INF]).tolist() == [INF, 0]


@pytest.mark.parametrize(
    ("distribution", "span", "theta", "exact"),
    [
        (lambda t: stats.laplace(t), (-3, 3), 0.3, 1),
        (lambda t: stats.cauchy(t, 2), (-3, 3), 3, 1 / 8),
        (lambda t: stats.t(0.3, t), (-3, 3), 0, 1.3 / 3.3),
        (lambda t: stats.logistic(1e12, t), (0, INF), 1e-9, (np.pi**2 + 3) / 9e-18),
        (lambda t: stats.triang(t), (0, 1), 0.01, 1 / 0.0099),
        (lambda t: stats.triang(t), (0, 1), 1e-12, 1e12),
        (lambda t: stats.gamma(t), (0, INF), 0.01, special.polygamma(1, 0.01)),
        (lambda t: stats.beta(2, t), (0, 9), 0.1, special.polygamma(1, [0.1, 2.1]) @ [1, -1]),
        (lambda t: stats.gamma(2.5, t), (-1, 1), 0, 2),
        (lambda t: stats.dweibull(2.07, t), (-1, 1), 0, 1.07**2 * special.gamma(1 - 2 / 2.07)),
        (lambda t: stats.truncnorm(-t, INF, t), (-3, 3), 0, 1 - 2 / np.pi),
        (lambda t: stats.geom(t), (0, 1), 1e-9, 1e18 / (1 - 1e-9)),
        (lambda t: stats.dlaplace(t), (0, 9), 0.01, np.cosh(0.01) / np.sinh(0.01) ** 2),
        (lambda t: stats.Normal(mu=t, sigma=2), (-1, 1), 0, 1 / 4),
        (lambda t: 2 * stats.Logistic() + t, (-1, 1), 0, 1 / 12),
        (lambda t: dist.HalfCauchy(t * np.array([1.0, 2.0])), (0.1, 9), 2, 1 / 4),
        (
            lambda t: stats.multivariate_normal([0, 0], [[1, t], [t, 1]]),
            (-1, 1),
            0.9,
            1.81 / 0.19**2,
        ),
        (
            lambda t: stats.multinomial(7, [t * t, 2 * t * (1 - t), (1 - t) ** 2]),
            (0, 1),
            0.3,
            14 / 0.21,
        ),
    ],
)
def test_against_closed_forms(distribution, span, theta, exact):
    model = from_distribution(distribution, {"t": span})
    assert fisher_information(model, theta) == pytest.approx(exact, rel=1e-8, abs=0)


def normal(x, mean, sd):
    return -(((x - mean) / sd) ** 2) / 2 - np.log(sd * np.sqrt(2 * np.pi))


@pytest.mark.parametrize(
    ("log_prob", "span", "theta", "exact"),
    [
        (lambda x, t: -np.abs(x - t) - np.log(2), (-3, 3), 0, 1),
        (lambda x, t: normal(x, t, 1e-9), (0, 1e-6), 3e-7, 1e18),
        (lambda x, t: normal(x, t, 1e-6), (0, 1), 0.5, 1e12),
        (lambda x, t: stats.norm.logpdf(x, math.fabs(t), 1e12), (0, INF), 1e12, 1e-24),
        (lambda x, t: stats.norm.logpdf(x, math.fabs(t), 1e12), (0, INF), 1, 1e-24),
        (lambda x, t: normal(x, t, 1), (1e9, 1e9 + 5), 1e9 + 1, 1),
        (lambda x, t: stats.norm.logpdf(x, 0, math.fabs(t)), (1, 1 + 1e-12), 1, 2),
        (lambda x, t: np.log(np.exp(normal(x, t, 1))), (500, 600), 550, 1),
        (
            lambda x, t: np.logaddexp(normal(x, 0, 1), normal(x, 3 * t, 0.1)) - np.log(2),
            (50, 1e4),
            999,
            450,
        ),
        (lambda x, t: normal(x, 0, 1) + np.log1p(t * np.sin(40 * x)), (-0.5, 0.5), 0, 1 / 2),
        (lambda x, t: normal(x, 0, 1) + np.log1p(t * np.sign(x)), (-0.5, 0.5), 0, 1),
    ],
    ids=[
        "kink",
        "narrow",
        "narrow in a wide range",
        "wide",
        "wide, near an end",
        "far",
        "tiny range",
        "underflows",
        "two modes",
        "ripples",
        "step",
    ],
)
def test_densities_that_fool_a_grid(log_prob, span, theta, exact):
    model = from_log_prob(log_prob, {"t": span}, LINE)
    assert_allclose(fisher_information(model, theta), exact, 1e-8)


def test_a_heavy_tail_far_from_the_origin():
    model = from_log_prob(
        lambda x, t: -np.log(np.pi * (1 + (x - t) ** 2)), {"t": (-INF, INF)}, LINE
    )
    assert_allclose(fisher_information(model, [50, 1e6, -1e8, 1e100]), 0.5, 1e-8)


def test_a_narrow_line_on_a_background():
    def spectrum(x, share):
        return np.log((1 - share) * np.exp(-x / 50) / 50 + share * np.exp(normal(x, 125, 0.05)))

    model = from_log_prob(spectrum, {"share": (0, 1)}, Interval(0, INF))
    exact = 50 * np.exp(2.5 + (0.05 / 50) ** 2 / 4) / (0.1 * np.sqrt(np.pi)) - 1
    assert_allclose(fisher_information(model, 0), exact, 1e-7)


def test_information_in_a_tail_without_mass():
    def mixture(x, share):
        return np.log((1 - share) * np.exp(normal(x, 0, 1)) + share * np.exp(normal(x, 4.5, 1)))

    model = from_log_prob(mixture, {"share": (0, 1)}, LINE)
    assert_allclose(fisher_information(model, 0), np.expm1(4.5**2), 1e-8)
    with pytest.raises(ValueError, match="six digits"):
        fisher_information(from_distribution(lambda t: stats.lognorm(2, t), {"t": (0, 1)}), 0.5)


def test_counts_with_two_distant_modes():
    def inflated(x, rate):
        return np.logaddexp(np.log(0.3 * (x == 0)), np.log(0.7) + stats.poisson.logpmf(x, rate))

    model = from_log_prob(inflated, {"rate": (100, 1e6)}, Integers(0, INF))
    assert_allclose(fisher_information(model, [100, 5e5]), [0.7 / 100, 0.7 / 5e5], 1e-8)


@pytest.mark.parametrize("xp", [jnp, np], ids=["jax", "numpy"])
def test_generalized_pareto_with_a_special_case(xp):
    def log_prob(x, sigma, xi):
        general = -(1 + 1 / xi) * xp.log1p(xi * x / sigma)
        return xp.where(xi == 0, -x / sigma, general) - xp.log(sigma)

    model = from_log_prob(log_prob, {"sigma": (0.1, 10), "xi": (-0.45, 1)}, Interval(0, INF))
    for xi in (0, 1e-9, 0.3, -0.4):
        exact = np.array([[1 + xi, 1], [1, 2]]) / (1 + xi) / (1 + 2 * xi)
        assert_allclose(fisher_information(model, [1, xi]), exact, 1e-8)


def test_dose_response():
    doses = np.array([-1.5, -0.5, 0.5, 1.5])
    model = from_distribution(
        lambda a, b: stats.binom(5, special.expit(a + b * doses)),
        {"a": (-INF, INF), "b": (-INF, INF)},
    )
    logs = np.linalg.slogdet(fisher_information(model, [[0, 2], [0, 0], [0, 30]]))[1] / 2
    assert logs[0] - logs[1] == pytest.approx(-1.07417, abs=1e-5)
    assert logs[2] == pytest.approx(np.log(5) - 15, abs=1e-5)


def test_dirichlet():
    model = from_distribution(
        lambda a, b, c: stats.dirichlet([a, b, c]), dict.fromkeys("abc", (0, INF))
    )
    alpha = np.array([0.05, 2, 30])
    exact = np.diag(special.polygamma(1, alpha)) - special.polygamma(1, alpha.sum())
    assert_allclose(fisher_information(model, alpha), exact, 1e-8)


def test_neyman_scott():
    ranges = {"sd": (0, INF)} | {f"m{j}": (-INF, INF) for j in range(50)}
    model = from_distribution(
        lambda sd, **m: stats.norm(np.repeat(list(m.values()), 2), sd), ranges
    )
    found = fisher_information(model, np.r_[2, np.arange(50)])
    assert_allclose(found, np.diag([200] + [2] * 50) / 4, atol=1e-10)


def test_shapes_follow_theta():
    assert type(fisher_information(Bernoulli(), 0.5)) is float
    assert fisher_information(Bernoulli(), np.full((2, 3), 0.5)).shape == (2, 3)
    assert fisher_information(Categorical(3), np.full((4, 2), 0.3)).shape == (4, 2, 2)
    assert (
        fisher_information(Bernoulli(), []).shape == cramer_rao_bound(Bernoulli(), []).shape == (0,)
    )


def test_labelled_points_go_by_their_labels():
    model, point = Normal((-5, 5), (0, 9)), {"sd": 2, "mean": 1}
    for theta in (point, pd.Series(point), pd.DataFrame([point])):
        assert_allclose(fisher_information(model, theta)[..., 0, 0], 1 / 4)
    by_series = reparameterize(model, lambda s: pd.Series({"sd": s, "mean": 1}), {"s": (1, 3)})
    assert_allclose(fisher_information(by_series, {"s": 2}), 1 / 2)
    with pytest.raises(TypeError, match="real number"):
        fisher_information(Bernoulli(), np.array([0.5j]))


def test_the_normal_mean_and_variance():
    k, variance = 10, 3.0
    assert cramer_rao_bound(Normal((-5, 5), 2), 1, k) == pytest.approx(4 / k, rel=1e-12)
    model = reparameterize(Normal(0, (0, INF)), lambda v: np.sqrt(v), {"v": (0, INF)})
    assert cramer_rao_bound(model, variance, k) == pytest.approx(2 * variance**2 / k, rel=1e-10)
    # Σ(x − μ)²/(k + 2) has a smaller variance, and meets the bound for its bias.
    biased = cramer_rao_bound(model, variance, k, bias=lambda theta: -2 * theta / (k + 2))
    assert biased == pytest.approx(2 * k * variance**2 / (k + 2) ** 2, rel=1e-10)


@pytest.mark.parametrize(
    "bias",
    [
        lambda theta: -theta / 2,
        lambda a, b: [-a / 2, -b / 2],
        lambda theta: -0.5 * np.eye(2) @ theta,
    ],
)
def test_least_squares(bias):
    design = np.c_[np.ones(5), np.arange(5.0)]
    model = from_mean(lambda a, b: design @ np.array([a, b]), {"a": (-9, 9), "b": (-9, 9)}, 0.3)
    exact = 0.09 * np.linalg.inv(design.T @ design)
    assert_allclose(cramer_rao_bound(model, [1, 2]), exact, 1e-10)
    assert_allclose(cramer_rao_bound(model, [1, 2], bias=bias), exact / 4, 1e-10)


def test_the_bound_is_finite_where_the_information_is_not():
    assert cramer_rao_bound(Poisson((0, 5)), [0, 2]) == pytest.approx([0, 2])
    assert_allclose(cramer_rao_bound(Categorical(3), [0, 0.4]), [[0, 0], [0, 0.24]], atol=1e-9)


@pytest.mark.parametrize("call", [fisher_information, cramer_rao_bound])
def test_refusals(call):
    with pytest.raises(NotRegular, match=r"Hellinger.*h\^1\.0"):
        call(Uniform(0, (1, 2)), 1.5)
    with pytest.raises(NotRegular, match="finitely many"):
        call(from_matrix(np.eye(2)), 0)
    with pytest.raises(ValueError, match="outside"):
        call(Bernoulli(), 1.5)
    with pytest.raises(TypeError, match=r"must be a model.*from_matrix"):
        call(np.eye(2), 0)


def test_regularity_is_judged_at_the_point():
    model = from_distribution(lambda xi: stats.genpareto(xi), {"xi": (-0.9, 1)})
    assert fisher_information(model, 0) == pytest.approx(2, rel=1e-8)
    with pytest.raises(NotRegular, match=r"xi=-0\.7"):
        fisher_information(model, -0.7)


def test_a_flat_direction_is_named():
    model = from_distribution(lambda a, b: stats.norm(a + b), {"a": (0, 1), "b": (0, 1)})
    assert_allclose(fisher_information(model, [0.2, 0.5]), np.ones((2, 2)), 1e-10)
    with pytest.raises(NotIdentifiable, match=r"\(1, -1\) of \(a, b\)"):
        cramer_rao_bound(model, [0.2, 0.5])


def test_a_bad_bias():
    with pytest.raises(TypeError, match="bias must be a function"):
        cramer_rao_bound(Bernoulli(), 0.5, bias=0.1)
    with pytest.raises(ValueError, match="bias returns 2 values"):
        cramer_rao_bound(Bernoulli(), 0.5, bias=lambda p: [p, p])
