"""Users' functions in every style, the traps of float32, and the checks on a new model."""

import math
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from channels import (
    Bernoulli,
    Integers,
    Interval,
    from_distribution,
    from_log_prob,
    from_matrix,
    from_mean,
    from_probabilities,
    reparameterize,
)
from channels.calculus import fisher_matrix

UNIT = {"t": (0, 1)}
THETA = np.array([[0.2], [0.7]])
GLOBAL_TIMES = np.linspace(0.1, 1, 5)


def global_decay(t):
    return jnp.exp(-t * GLOBAL_TIMES)


def decay_information(times):
    return ((times * np.exp(-THETA * times)) ** 2).sum(axis=1)


@pytest.mark.parametrize(
    "mean",
    [
        lambda t: t * np.arange(3),
        lambda t: [0, t, 2 * t],
        lambda t: {"none": 0, "once": t, "double": 2 * t},
        lambda t: (j * t for j in range(3)),
        lambda t: np.array([0 * t, t, 2 * t]),
        lambda t: np.cumsum(np.array([0, 1, 1]) * t),
        lambda t: np.sum([t, t]) * np.arange(3) / 2,
        lambda t: [0, t, math.fabs(2 * t)] if t > 0 else [0, 0, 0],
        lambda t: jnp.arange(3) * t if t > 0 else jnp.zeros(3),
    ],
)
def test_vectorizing_never_changes_the_function(mean):
    model = from_mean(mean, UNIT, 1)
    assert_allclose(model.predictions(THETA), THETA * np.arange(3))
    assert_allclose(model.whitened_jacobian(THETA)[..., 0], [[0, 1, 2]] * 2, atol=1e-11)


def test_a_function_that_broadcasts_is_called_once():
    calls = []
    model = from_distribution(lambda t: calls.append(t) or stats.cauchy(t), UNIT)
    calls.clear()
    model.log_prob(np.zeros((1, 7)), np.linspace(0, 1, 1000)[:, None])
    assert len(calls) == 1


@pytest.mark.parametrize(
    "mean",
    [
        lambda t: np.exp(t * np.arange(3)),
        lambda t: stats.norm.cdf(t * np.arange(3)),
        lambda t: np.array([t, 2 * t], dtype=float),
        lambda t: np.full_like(np.ones(2), t),
        lambda t: np.mean(t * np.arange(3), dtype=float),
    ],
)
def test_trying_a_function_neither_warns_nor_touches_the_filters(mean):
    seen = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        filters = list(warnings.filters)
        # What the function sees while it runs is what every other thread would see.
        from_mean(lambda t: seen.append(warnings.filters == filters) or mean(t), UNIT, 1)
        from_distribution(lambda t: stats.multinomial(3, [t / 2, t / 2, 1 - t]), UNIT)
    assert seen
    assert all(seen)
    assert not caught


def test_new_sizes_compile_nothing():
    traces = []
    model = from_log_prob(
        lambda x, t: traces.append(t) or jax.scipy.stats.norm.logpdf(x, t), UNIT, Interval()
    )
    traces.clear()
    for n in range(1, 20):
        model.log_prob(np.zeros((1, 10 + 7 * n)), np.full((n, 1), 0.5))
    assert not traces


def test_counts_can_index():
    def log_prob(x, t):
        return jnp.log(jnp.array([t / 2, t / 2, 1 - t])[x])

    assert_allclose(
        fisher_matrix(from_log_prob(log_prob, UNIT, Integers(0, 2)), THETA).ravel(),
        1 / np.array([0.16, 0.21]),
    )


def test_log_prob_at_an_end_is_the_limit():
    model = from_log_prob(lambda x, t: x * np.log(t) + (1 - x) * np.log(1 - t), UNIT, [0, 1])
    found = model.log_prob(np.array([[0.0, 1.0]]), np.array([[0.0], [1.0]]))
    assert_allclose(found, [[0, -np.inf], [-np.inf, 0]], atol=1e-12)
    cancels = from_mean(lambda t: (1 - np.exp(-t)) / t, UNIT, 1)
    assert cancels.predictions(np.zeros((1, 1))).item() == pytest.approx(1, rel=1e-10)


def test_a_float32_constant_is_computed_with_in_float64():
    with jax.enable_x64(False):
        sd = jnp.array(3.0)
    model = from_log_prob(
        lambda x, t: -(((x - t) / sd) ** 2) / 2 - jnp.log(sd * jnp.sqrt(2 * np.pi)),
        UNIT,
        Interval(),
    )
    assert_allclose(model.log_prob(np.ones((1, 1)), THETA), stats.norm.logpdf(1, THETA, 3), 1e-14)


@pytest.mark.parametrize("where", ["closure", "global", "jitted", "attribute"])
def test_an_array_shared_with_a_float32_program(where):
    times = GLOBAL_TIMES if where == "global" else np.linspace(0.1, 1, 5)

    class Decay:
        def __call__(self, t):
            return jnp.exp(-t * self.times)

    Decay = Decay()
    Decay.times = times

    def decay(t):
        return jnp.exp(-t * times)

    with jax.enable_x64(False):
        function = {
            "closure": decay,
            "global": global_decay,
            "jitted": jax.jit(decay),
            "attribute": Decay,
        }[where]
        live = jax.jit(function)
        live(1.0)
        model = from_mean(function, UNIT, 1)
        assert_allclose(fisher_matrix(model, THETA).ravel(), decay_information(times), 1e-14)
        assert jax.jit(lambda t: function(t) * times)(1.0).dtype == np.float32
        assert not jax.config.jax_enable_x64


def test_a_model_does_not_follow_later_changes_to_an_array():
    times = np.array([1.0, 2.0])
    model = from_mean(lambda t: t * times, UNIT, 1)
    times[:] = 0
    assert_allclose(model.predictions(THETA), THETA * [1, 2])


def test_a_rounded_constant_is_taken_out():
    model = from_log_prob(lambda x, t: -((x - t) ** 2) / 2 - 0.9189385, UNIT, Interval())
    assert_allclose(model.log_prob(np.ones((1, 1)), THETA), stats.norm.logpdf(1, THETA), 1e-13)


def test_a_matrix():
    model = from_matrix([[0.9, 0.1], [0.2, 0.8], [0, 1]])
    assert model.finite_inputs == 3
    assert model.reduction() is None
    assert_allclose(np.exp(model.rule(np.array([[2.0], [0.0]])).log_weights), model.matrix[[2, 0]])
    with pytest.raises(ValueError, match="row number"):
        model.rule(np.array([[0.5]]))


def normal(x, t):
    return stats.norm.logpdf(x, t)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (
            lambda: from_log_prob(lambda x, t: -((x - t) ** 2) / 2, UNIT, Interval()),
            r"integrates to 2\.5066.* at t=",
        ),
        (lambda: from_log_prob(normal, UNIT, Interval(0, np.inf)), r"integrates to 0\.5"),
        (lambda: from_log_prob(lambda x, t: 0 * x, UNIT, Interval()), "integrates to"),
        (lambda: from_log_prob(lambda x, t: np.log(t) * x, UNIT, Integers()), "sums to"),
        (
            lambda: from_log_prob(lambda x, t: normal(x, np.sqrt(t - 0.3)), UNIT, Interval()),
            r"NaN at t=0\.[012]",
        ),
        (
            lambda: from_log_prob(
                lambda x, t: normal(x, np.sqrt(abs(t - 0.5) - 0.01)), UNIT, Interval()
            ),
            r"NaN at t=0\.(49|50)",
        ),
        (
            lambda: from_log_prob(lambda x, t: normal(x, math.log(t - 0.3)), UNIT, Interval()),
            "raises ValueError.* at t=",
        ),
        (lambda: from_log_prob(normal, UNIT, (0, np.inf)), "write Interval"),
        (lambda: from_log_prob(normal, UNIT, (0, 5)), "Interval"),
        (lambda: from_log_prob(normal, UNIT, lambda t: [0, t]), "move with"),
        (lambda: from_probabilities(lambda t: [t, t], UNIT), "sum to .* at t="),
        (
            lambda: from_probabilities(lambda t: [2 * t, 1 - 2 * t], UNIT),
            r"negative.* at t=0\.[5-9]",
        ),
        (
            lambda: from_distribution(lambda t: stats.bernoulli(1.1 * t), UNIT),
            r"p=1\.\d+ at t=0\.9",
        ),
        (
            lambda: from_distribution(lambda t: stats.gamma(t - 0.1), UNIT),
            r"illegal gamma\(a=-.* at t=0\.0",
        ),
        (lambda: from_distribution(lambda t: stats.binom(9 * t, 0.5), UNIT), "illegal binom"),
        (lambda: from_mean(lambda t: [t, t], UNIT, [1, 2, 3]), "2 predictions"),
        (lambda: from_mean(lambda t: [t, t], UNIT, 0), "above zero"),
        (lambda: from_mean(lambda t: [t, t], UNIT, [[1, 2], [2, 1]]), "positive definite"),
        (lambda: from_mean(lambda t: np.log(t - 0.5), UNIT, 1), "NaN at t="),
        (lambda: reparameterize(Bernoulli(), lambda t: 2 * t, UNIT), r"needs p in \[0, 1\]"),
        (lambda: reparameterize(Bernoulli(), lambda t: (t, t), UNIT), "returns 2 values"),
        (lambda: Interval(2, 1), "reversed"),
    ],
)
def test_wrong_values(build, message):
    with pytest.raises(ValueError, match=message):
        build()


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: from_distribution(stats.norm(), UNIT), "must be a function"),
        (lambda: from_distribution(lambda s: stats.norm(s), UNIT), "same names"),
        (lambda: from_distribution(lambda t: t, UNIT), "must return a distribution"),
        (lambda: from_distribution(lambda t: stats.gamma, UNIT), "without its arguments"),
        (
            lambda: from_distribution(lambda t: stats.wishart(3, [[t]]), UNIT),
            "distributions of vectors",
        ),
        (lambda: from_log_prob(normal, UNIT, Interval), "is a class"),
        (lambda: from_log_prob(normal, UNIT, "real"), "outcomes must be"),
        (lambda: from_log_prob(lambda x, t: np.array([x, t]), UNIT, Interval()), "one number"),
        (lambda: from_mean(lambda t: jnp.float32(t), UNIT, 1), "float32"),
        (lambda: from_mean(lambda t: None, UNIT, 1), "real numbers"),
        (lambda: from_mean(lambda t: t, UNIT, lambda t: t), "from_distribution"),
        (lambda: reparameterize(Bernoulli(), lambda t: {"q": t}, UNIT), "parameters are p"),
    ],
)
def test_wrong_types(build, message):
    with pytest.raises(TypeError, match=message):
        build()


def test_a_function_without_argument_names():
    assert (
        reparameterize(Bernoulli(), special.expit, {"z": (-5, 5)}).to_old(np.zeros((1, 1))) == 0.5
    )


def test_too_many_parameters():
    with pytest.raises(ValueError, match="limit of 1000"):
        from_mean(lambda **b: 0, {f"b{j}": (0, 1) for j in range(1001)}, 1)
