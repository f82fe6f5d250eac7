"""Every kind of model keeps the contract of `Model`, and all its routes agree."""

import functools
import pickle
from concurrent.futures import ThreadPoolExecutor

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from channels import (
    Exponential,
    Integers,
    Interval,
    Normal,
    Poisson,
    censor,
    from_distribution,
    from_log_prob,
    from_mean,
    from_probabilities,
    marginalize,
    reparameterize,
    with_covariate,
)
from channels.calculus import fisher_matrix, squared_hellinger

SPAN = {"t": (0.2, 0.8)}


def gumbel(x, t):
    return t - x - jnp.exp(t - x)


def geometric(x, t):
    return np.log(t) + x * np.log1p(-t)


def student(t):
    return stats.t(3, t)


def response(dose):
    return from_distribution(lambda t: stats.bernoulli(stats.norm.cdf(t * dose)), SPAN)


MODELS = {
    "jax density": lambda: from_log_prob(gumbel, SPAN, Interval()),
    "counts": lambda: from_log_prob(geometric, SPAN, Integers()),
    "values": lambda: from_log_prob(
        lambda x, t: np.log({-1: t / 2, 0.5: t / 2, 7: 1 - t}[x]), SPAN, [7, -1, 0.5]
    ),
    "words": lambda: from_log_prob(
        lambda x, t: np.log(t if x == "up" else 1 - t), SPAN, ["up", "down"]
    ),
    "probabilities": lambda: from_probabilities(
        lambda t: [t * t, 2 * t * (1 - t), 0, (1 - t) ** 2], SPAN
    ),
    "scipy": lambda: from_distribution(student, SPAN),
    "table": lambda: from_distribution(
        lambda t: stats.rv_discrete(values=([1, 4], [t, 1 - t])), SPAN
    ),
    "design": lambda: from_distribution(lambda t: stats.binom([[2, 3]], [[t], [t * t]]), SPAN),
    "multinomial": lambda: from_distribution(
        lambda t: stats.multinomial(4, [t / 2, t / 2, 1 - t]), SPAN
    ),
    "dirichlet": lambda: from_distribution(lambda t: stats.dirichlet([2 + t, 2, 9 * t]), SPAN),
    "gaussian": lambda: from_distribution(
        lambda t: stats.multivariate_normal([t, 0], [[1, t], [t, 2]]), SPAN
    ),
    "mean": lambda: from_mean(lambda t: [t, t * t], SPAN, [[1, 0.5], [0.5, 2]]),
    "reparameterized": lambda: reparameterize(
        Normal((0, 1), (0, 2)), lambda t: {"sd": 2 * t, "mean": t}, SPAN
    ),
    "censored": lambda: censor(Exponential((0.2, 0.8)), 0.3, 2),
    "censored counts": lambda: censor(Poisson((0.2, 0.8)), upper=1.5),
    "censored design": lambda: censor(from_mean(lambda t: [t, -t], SPAN, 1), lower=[0, -1]),
    "covariate": lambda: with_covariate(response, stats.norm(1)),
    "covariate table": lambda: with_covariate(lambda a: Normal((0.2, 0.8), a), [1, 1, 3]),
    "marginal": lambda: marginalize(Poisson((0.2, 0.8), (0, np.inf)), "background", stats.gamma(2)),
    "marginal counts": lambda: marginalize(
        from_distribution(lambda t, b: stats.poisson([t + b, b]), SPAN | {"b": (0, 9)}),
        "b",
        [0.5, 1, 2],
    ),
    "marginal pair": lambda: marginalize(
        from_mean(lambda t, u: [t + u, u], SPAN | {"u": (-np.inf, np.inf)}, 1), "u", stats.norm()
    ),
}
THETA = np.array([[0.4], [0.41]])


@functools.cache
def built(name):
    return MODELS[name]()


@pytest.mark.parametrize("name", MODELS)
def test_rule_score_and_distance_agree(name):
    model, theta = built(name), THETA[:1]
    nodes, log_weights = model.rule(theta)
    assert nodes.shape == log_weights.shape + model.event_shape
    weights, information = np.exp(log_weights), fisher_matrix(model, theta).item()
    assert weights.sum() == pytest.approx(1, abs=1e-12)
    used = weights[0] > 1e-14
    nodes, weights = nodes[:, used], weights[0, used]
    scores = model.score(nodes, theta)[0, :, 0]
    assert weights @ scores**2 == pytest.approx(information, rel=1e-7)
    assert weights @ np.exp(np.diff(model.log_prob(nodes, THETA), axis=0))[0] == pytest.approx(
        1, abs=1e-8
    )
    assert 2e8 * squared_hellinger(model, theta - 1e-4, theta + 1e-4)[0] == pytest.approx(
        information, rel=1e-6
    )
    if (outcomes := model.finite_outcomes()) is not None:
        assert_allclose(np.exp(model.log_prob(outcomes[None], THETA)).sum(axis=1), 1, 1e-12)


@pytest.mark.parametrize("name", MODELS)
def test_draws_follow_the_law_and_share_their_random_numbers(name):
    model, size = built(name), 4000
    x = model.draw(THETA, size, seed=1)
    assert x.shape == (2, size, *model.event_shape)
    assert model.admits(x).all()
    assert_allclose(model.draw(THETA[:1], size, seed=1)[0], x[0], rtol=1e-6, atol=1e-6)
    scores = model.score(x, THETA)[..., 0]
    information = fisher_matrix(model, THETA[:1]).item()
    assert abs(scores[0].mean()) < 4 * np.sqrt(information / size)
    assert (scores[0] ** 2).mean() == pytest.approx(information, rel=0.15)
    assert np.corrcoef(scores)[0, 1] > 0.9


@pytest.mark.parametrize("name", ["counts", "values", "probabilities", "table", "censored counts"])
def test_impossible_outcomes(name):
    assert (built(name).log_prob(np.array([[-2, 0.25, np.inf]]), THETA) == -np.inf).all()


@pytest.mark.parametrize("name", ["jax density", "scipy", "censored", "covariate", "marginal"])
def test_pickling(name):
    model = built(name)
    copy, x = pickle.loads(pickle.dumps(model)), model.draw(THETA, 5, 0)
    assert repr(copy) == repr(model)
    assert_allclose(copy.log_prob(x, THETA), model.log_prob(x, THETA), 1e-14)


@pytest.mark.parametrize("name", MODELS)
def test_no_points_at_all(name):
    model, none = built(name), THETA[:0]
    assert model.log_prob(model.draw(THETA[:1], 3, 0), none).shape == (0, 3)
    assert (breaks := model.breaks(none)) is None or len(breaks) == 0
    assert (known := model.reduction()) is None or len(known.to_family(none)) == 0


def test_reprs():
    assert repr(built("scipy")) == "from_distribution(student, t in [0.2, 0.8])"
    assert repr(built("censored")) == "censor(Exponential(rate=(0.2, 0.8)), lower=0.3, upper=2)"


def test_a_large_table_equals_its_entries():
    x, theta = np.linspace(-9, 9, 70_001)[None], np.linspace(0.2, 0.8, 3)[:, None]
    assert_allclose(built("scipy").log_prob(x, theta), stats.t.logpdf(x, 3, theta), 1e-13)
    assert_allclose(built("jax density").log_prob(x, theta), stats.gumbel_r.logpdf(x, theta), 1e-13)


def test_threads():
    shared = MODELS["jax density"]()

    def work(job):
        model = shared if job % 2 else MODELS["scipy"]()
        return fisher_matrix(model, THETA + job / 100)[0, 0, 0]

    with ThreadPoolExecutor(4) as pool:
        assert_allclose(list(pool.map(work, range(8))), [2 / 3, 1] * 4, 1e-10)
