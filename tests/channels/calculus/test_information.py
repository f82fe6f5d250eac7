import math

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from channels import (
    Bernoulli,
    Categorical,
    Interval,
    Normal,
    from_distribution,
    from_log_prob,
    from_mean,
    from_probabilities,
)
from channels.calculus import (
    fisher_factor,
    log_root_det_fisher,
    log_root_det_fisher_and_gradient,
    unidentified,
)

INF = math.inf


def column(*values):
    return np.array(values, dtype=float)[:, None]


def exponentials(xp):
    times = np.linspace(0.5, 5, 10)

    def mean(**log_rates):
        return xp.exp(-xp.exp(xp.array(list(log_rates.values())))[:, None] * times).mean(axis=0)

    return from_mean(mean, {f"r{j}": (-1, 1) for j in range(8)}, noise=0.1)


@pytest.mark.parametrize("logcdf", [stats.norm.logcdf, jax.scipy.stats.norm.logcdf])
def test_far_into_the_tails(logcdf):
    model = from_log_prob(lambda x, z: logcdf((2 * x - 1) * z), {"z": (-INF, INF)}, [0, 1])
    found = 2 * log_root_det_fisher(model, column(5, 9, 30, -100))
    beyond_float64 = 2 * stats.norm.logpdf(100) - stats.norm.logcdf(-100)
    assert_allclose(found, [-11.7729, -39.2097, -447.5166, beyond_float64], atol=1e-4, rtol=0)


def test_a_tail_at_the_end_of_the_range():
    model = from_log_prob(lambda x, z: stats.norm.logcdf(z if x else -z), {"z": (-100, 1)}, [0, 1])
    exact = stats.norm.logpdf(100) - stats.norm.logcdf(-100) / 2
    assert log_root_det_fisher(model, column(-100))[0] == pytest.approx(exact, abs=1e-8)


def test_rows_of_very_different_size():
    model = from_distribution(
        lambda a, b: dist.Bernoulli(logits=a + b * np.array([3.0, 1.0])),
        {"a": (-INF, INF), "b": (-INF, INF)},
    )
    slopes = np.array([50, 300, 720, 2000, 1e6])
    found = log_root_det_fisher(model, np.c_[0 * slopes, slopes].astype(float))
    assert_allclose(found, np.log(2) - 2 * slopes, 1e-12)


def test_rows_that_no_one_scale_can_hold():
    x = np.array([1.0, 2.0, 3.0, 3.001, 9.0])
    model = from_distribution(
        lambda a, b, c: dist.Bernoulli(logits=a + b * x + c * x**2),
        dict.fromkeys("abc", (-INF, INF)),
    )
    # By the Cauchy-Binet formula, over the two triples of doses that count.
    exact = np.logaddexp(2 * np.log(2) - 12000, 2 * np.log(2.001 * 1.001) - 12002) / 2
    found = log_root_det_fisher(model, np.array([[0, 2000.0, 0]]))
    assert found[0] == pytest.approx(exact, abs=1e-8)


@pytest.mark.parametrize("xp", [np, jnp], ids=["numpy", "jax"])
def test_a_sloppy_model_keeps_its_digits(xp):
    model = exponentials(xp)
    found = log_root_det_fisher(model, np.log(np.linspace(0.5, 1.2, 8))[None])
    assert found[0] == pytest.approx(-61.74280, abs=1e-5)
    assert unidentified(model) is None


def test_the_factor_is_triangular():
    points = np.array([[0.2, 0.5]])
    (factor,) = fisher_factor(Categorical(3), points)
    assert factor[1, 0] == 0
    assert_allclose(factor.T @ factor, np.diag([5, 2]) + 1 / 0.3)


def test_limits_at_ends():
    assert log_root_det_fisher(Bernoulli(), column(0, 1)).tolist() == [INF, INF]
    assert log_root_det_fisher(Categorical(3), np.array([[0, 0.5], [0.5, 0.5]])).tolist() == [
        INF,
        INF,
    ]
    cancels = from_probabilities(lambda t: [1 - t, 1 - (1 - t)], {"t": (0, 1)})
    assert_allclose(
        log_root_det_fisher(cancels, column(1e-13, 1e-200)), np.log([1e13, 1e200]) / 2, 1e-10
    )
    # A feature finer than the ladder's first rungs is not extrapolated away.
    fine = from_distribution(lambda s: stats.poisson(s + 1e-12), {"s": (0, 1)})
    assert_allclose(log_root_det_fisher(fine, column(0, 1e-12)), np.log([1e12, 5e11]) / 2, 1e-10)


def test_a_formula_that_overflows_far_along_its_range():
    model = from_probabilities(
        lambda z: np.array([1, np.exp(z)]) / (1 + np.exp(z)), {"z": (-INF, INF)}
    )
    assert_allclose(
        np.exp(model.log_prob(np.ones((1, 1)), column(-INF, 800, INF))), column(0, 1, 1), atol=1e-12
    )
    assert (log_root_det_fisher(model, column(800, INF)) < -300).all()


@pytest.mark.parametrize("xp", [np, jnp], ids=["numpy", "jax"])
def test_projection_effects_and_their_gradient(xp):
    basis = np.polynomial.legendre.legvander(np.linspace(-1, 1, 40), 5)[:, 1:]
    ranges = {"amplitude": (0, INF)} | {f"b{j}": (-INF, INF) for j in range(5)}
    model = from_mean(
        lambda amplitude, **b: amplitude * (1 + basis @ xp.array(list(b.values()))), ranges, 1
    )
    points = np.array([[1, 0, 0, 0, 0, 0], [3, 0.5, -1, 2, 0, 0.1]])
    values, gradients = log_root_det_fisher_and_gradient(model, points)
    assert values[1] - values[0] == pytest.approx(5 * np.log(3), abs=1e-10)
    assert_allclose(gradients, np.outer(5 / points[:, 0], np.eye(6)[0]), atol=1e-7)


def test_the_gradient_where_autodiff_is_wrong():
    x = np.array([2.0, 3.0])

    def box_cox(power):
        return jnp.where(
            power == 0, np.log(x), jnp.expm1(power * np.log(x)) / (power + (power == 0))
        )

    values, gradients = log_root_det_fisher_and_gradient(
        from_mean(box_cox, {"power": (-1, 1)}, 1), column(0)
    )
    first, second = np.log(x) ** 2 / 2, np.log(x) ** 3 / 3
    assert values[0] == pytest.approx(np.log(first @ first) / 2, abs=1e-9)
    assert gradients[0, 0] == pytest.approx(first @ second / (first @ first), rel=1e-6)


@pytest.mark.parametrize(
    "sin", [np.sin, np.vectorize(math.sin)], ids=["complex step", "differences"]
)
def test_a_frequency_seen_over_many_periods(sin):
    times = np.linspace(0, 1000, 300)
    model = from_mean(lambda omega: sin(omega * times), {"omega": (0, 10)}, 1)
    assert_allclose(
        model.whitened_jacobian(column(7))[0, :, 0], times * np.cos(7 * times), atol=1e-6
    )


@jax.custom_vjp
def only_in_reverse(t):
    return jnp.exp(t)


only_in_reverse.defvjp(lambda t: (jnp.exp(t),) * 2, lambda value, change: (value * change,))


@pytest.mark.parametrize(
    "exp",
    [
        only_in_reverse,
        lambda t: jax.lax.while_loop(lambda s: s < 0, jnp.negative, -jnp.exp(t)),
        lambda t: jax.pure_callback(np.exp, jax.typeof(t), t, vmap_method="expand_dims"),
    ],
    ids=["reverse", "forward", "neither"],
)
def test_jax_functions_with_few_derivatives(exp):
    found = log_root_det_fisher_and_gradient(from_mean(exp, {"t": (0, 1)}, 1), column(0.3))
    assert_allclose(np.concatenate(found, axis=None), [0.3, 1], 1e-7)


def test_the_gradient_of_a_built_in():
    _, gradients = log_root_det_fisher_and_gradient(
        Normal((-5, 5), (0, INF)), np.array([[1.0, 4.0]])
    )
    assert_allclose(gradients, [[0, -0.5]], atol=1e-8)


def test_a_flat_direction_found_by_differences():
    model = from_log_prob(
        lambda x, a, b: stats.logistic.logpdf(x, math.fsum([a, 2 * b])),
        {"a": (0, 1), "b": (0, 1)},
        Interval(),
    )
    assert "(1, -0.5) of (a, b)" in unidentified(model)
    assert "does not change with t" in unidentified(from_mean(lambda t: 1.0, {"t": (0, 1)}, 1))
