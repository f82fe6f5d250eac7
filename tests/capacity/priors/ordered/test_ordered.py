"""Ordered reference priors, against published forms and brute force."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy import inf
from scipy import special, stats

import channels
from capacity import reference_prior
from capacity.priors.coordinates import Frame
from capacity.priors.integrals.nested import Nest
from capacity.priors.ordered.density import ordered_density
from channels import from_distribution, from_mean, reparameterize
from channels.space import Space

POINTS = np.array([[1, 1], [2, 0.5], [0.5, 3]])
LINE, POSITIVE = (-inf, inf), (0, inf)
NORMAL = channels.Normal(LINE, POSITIVE)


def ratios(prior, points=POINTS):
    return prior.pdf(points) / prior.pdf(points[0])


@pytest.mark.parametrize(
    ("model", "order", "expected"),
    [
        (NORMAL, ["mean", "sd"], [1, 2, 1 / 3]),
        (NORMAL, ["sd", "mean"], [1, 2, 1 / 3]),
        (NORMAL, [["mean", "sd"]], [1, 4, 1 / 9]),
        (channels.Gamma(POSITIVE, POSITIVE), ["shape", "rate"], [1, 0.948107487, 0.711066968]),
    ],
)
def test_built_in_families(model, order, expected):
    prior = reference_prior(model, order)
    np.testing.assert_allclose(ratios(prior), expected, rtol=1e-8)
    assert prior.proper is False


def test_a_standardized_mean():
    model = from_distribution(lambda f, s: stats.norm(f * s, s), {"f": LINE, "s": POSITIVE})
    np.testing.assert_allclose(ratios(reference_prior(model, ["f", "s"])), [1, 2**0.5, 0.384900179])


def test_cells_of_a_simplex_one_at_a_time():
    prior = reference_prior(channels.Categorical(4), ["p1", "p2", "p3"])
    points = np.array([[0.25, 0.25, 0.25], [0.1, 0.2, 0.3], [0.6, 0.1, 0.1]])
    np.testing.assert_allclose(ratios(prior, points), [1, 0.984282482, 3.189439769])
    assert prior.pdf(points[0]) == pytest.approx(np.pi**-3 / np.sqrt(0.25**4 * 0.75 * 0.5))
    np.testing.assert_allclose(prior.sample(20_000).mean(axis=0), [0.5, 0.25, 0.125], atol=0.01)
    slopes = jax.grad(prior.logpdf)(jnp.asarray(points[0]))
    np.testing.assert_allclose(slopes, [5 / 3, 1, 0], atol=1e-5)
    assert prior.logpdf([0.5, 0.4, 0.3]) == -inf
    assert pickle.loads(pickle.dumps(prior)).logpdf(points[1]) == prior.logpdf(points[1])


@pytest.mark.parametrize(
    ("boxes", "last"),
    [
        (None, 1.433720878),
        (lambda L: {"a": (0, L), "b": (0, L)}, 2.150581317),
        (lambda L: {"r": (lambda p: p**0.5 / L, lambda p: L / p**0.5)}, 2.150581317),
    ],
)
def test_a_product_of_means_depends_on_the_boxes(boxes, last):
    means = from_mean(lambda a, b: np.array([a, b]), {"a": POSITIVE, "b": POSITIVE}, noise=1)
    model = reparameterize(
        means, lambda p, r: {"a": p**0.5 / r, "b": p**0.5 * r}, {"p": POSITIVE, "r": POSITIVE}
    )
    prior = reference_prior(model, ["p", "r"], boxes=boxes)
    np.testing.assert_allclose(
        ratios(prior.in_original_coordinates()), [1, 1.457737974, last], 1e-6
    )
    assert ("boxes" in repr(prior)) == (boxes is None)


def test_neyman_scott_with_fifty_means():
    names = [f"m{i}" for i in range(50)]

    def pairs(s, **means):
        return stats.norm(np.repeat([means[name] for name in names], 2), s)

    prior = reference_prior(
        from_distribution(pairs, {"s": POSITIVE} | dict.fromkeys(names, LINE)), ["s", *names]
    )
    points = np.column_stack([[1, 2, 0.5], np.random.default_rng(0).normal(0, 9, (3, 50))])
    np.testing.assert_allclose(ratios(prior, points), [1, 0.5, 2], rtol=1e-6)
    assert len(repr(prior)) < 700


def by_brute_force(information, ranges, point, nodes):
    """Berger and Bernardo's log density, one parameter at a time, on a grid through `point`."""
    x, w = np.polynomial.legendre.leggauss(nodes)
    grids = [
        np.append(t, low + (high - low) * (x + 1) / 2)
        for t, (low, high) in zip(point, ranges, strict=True)
    ]
    matrices = information(np.stack(np.meshgrid(*grids, indexing="ij"), axis=-1))
    minors = [np.linalg.slogdet(matrices[..., j:, j:])[1] for j in range(len(point) + 1)]
    terms, total, w = list(-np.diff(minors, axis=0) / 2), 0, np.append(0, w)
    while terms:
        weights = np.exp(terms.pop())
        weights /= (weights @ w)[..., None]
        total += np.log(weights.flat[0])
        terms = [(term * weights) @ w for term in terms]
    return total - np.log(np.ptp(ranges, axis=1) / 2).sum()


def test_the_median_effective_dose():
    doses, ranges = np.array([-1.5, -0.5, 0.5, 1.5]), {"ed50": (-2, 2), "slope": (0, 5)}
    logistic = from_distribution(
        lambda a, b: stats.binom(5, special.expit(a + b * doses)), {"a": LINE, "b": POSITIVE}
    )
    model = reparameterize(logistic, lambda ed50, slope: {"a": -ed50 * slope, "b": slope}, ranges)

    def information(theta):
        gap, slope = doses - theta[..., :1], theta[..., 1:]
        rows = np.stack([-slope + 0 * gap, gap], axis=-1) / np.cosh(slope * gap / 2)[..., None]
        return rows.mT @ rows

    prior = reference_prior(model, ["ed50", "slope"])
    for point in ([0.3, 2], [-1.9, 0.6]):
        expected = by_brute_force(information, list(ranges.values()), point, 200)
        assert prior.logpdf(point) == pytest.approx(expected, abs=1e-4)


def test_a_logistic_regression_on_the_whole_space():
    x, y = np.array([[0, 1, 0], [0, 0, 1]])
    model = from_distribution(
        lambda a, b, c: stats.bernoulli(special.expit(a + b * x + c * y)),
        dict.fromkeys("abc", LINE),
    )
    a, b, c = points = np.array([[0.2, 1.7], [0, 1], [0, -3]])
    # With as many observations as parameters, each has Jeffreys' prior of its own log odds.
    expected = 1 / np.cosh(np.array([a, a + b, a + c]) / 2).prod(axis=0)
    prior = reference_prior(model, ["a", ["b", "c"]])
    np.testing.assert_allclose(ratios(prior, points.T), expected / expected[0], rtol=prior.error)


@pytest.mark.parametrize("d", [3, 4])
def test_where_nothing_factorizes(d):
    design, names = np.random.default_rng(d).normal(size=(7, d)), "abcd"[:d]

    def predictions(**theta):
        return jnp.exp(design @ jnp.array([theta[name] for name in names]) / 2)

    def information(theta):
        rows = np.exp(theta @ design.T / 2)[..., None] * design
        return rows.mT @ rows

    prior = reference_prior(from_mean(predictions, dict.fromkeys(names, (-1, 1)), 1), list(names))
    point = [0.3, -0.8, 0.5, 0.9][:d]
    assert prior.logpdf(point) == pytest.approx(
        by_brute_force(information, [(-1, 1)] * d, point, 16), abs=1e-5
    )


def beta(least):
    return from_distribution(lambda a, b: stats.beta(a, b), {"a": POSITIVE, "b": (least, inf)})


def test_information_by_quadrature_on_unbounded_ranges():
    prior, (a, b) = reference_prior(beta(0.1), ["a", "b"]), np.array([[1.1, 2, 4], [1, 0.5, 30]])
    # The conditional prior of b tends to √a/b, and takes all its mass to infinity.
    trigamma = partial(special.polygamma, 1)
    expected = np.sqrt((trigamma(a) - 1 / a) / a * (trigamma(b) - trigamma(a + b)))
    np.testing.assert_allclose(ratios(prior, np.c_[a, b]), expected / expected[0], rtol=1e-4)
    assert prior.proper is False


def test_the_dispersion_of_a_negative_binomial():
    model = from_distribution(
        lambda r, m: stats.nbinom(r, r / (r + m)), {"r": POSITIVE, "m": POSITIVE}
    )
    prior, (r, m) = reference_prior(model, ["r", "m"]), np.array([[1.1, 2, 4], [1, 0.5, 30]])
    # The mean's prior takes all its mass to infinity, where the counts are a gamma law.
    expected = np.sqrt((special.polygamma(1, r) - 1 / r) / (m * (r + m)))
    np.testing.assert_allclose(ratios(prior, np.c_[r, m]), expected / expected[0], rtol=prior.error)


def test_refuses_the_beta_whose_boxes_have_no_limit():
    # The share of the mass at b → 0, where the information about a vanishes, is 1/(1 + √a).
    with pytest.raises(ValueError, match=r"no limit.*Bound their ranges"):
        reference_prior(beta(0), ["a", "b"])


def failing_past(edge, weight):
    """The ordered density of two terms, in a model that gives NaN where b is past an edge."""

    def terms(points):
        a, b = points.T
        return np.where(b < edge, [a * np.tanh(b), weight(b)], np.nan).T

    box = Frame.of(Space.of({"a": (0, 1), "b": POSITIVE})).box
    with np.errstate(all="ignore"):
        return ordered_density(Nest.of(box, terms, [0, 1], {}))


def test_an_end_where_the_model_fails_is_not_taken_to_have_no_mass():
    with pytest.raises(ValueError, match="cannot be finished"):
        failing_past(3, lambda b: -b / 5)
    # Where the weight has become a power law by then, its mass is known.
    cut, whole = (failing_past(edge, lambda b: -1.25 * np.log1p(b))[1] for edge in (1e6, inf))
    assert cut.log_total == pytest.approx(whole.log_total, abs=cut.error)
    assert cut.error < 1e-4


def test_an_interaction_in_a_small_corner():
    def predictions(a, b):
        return np.array([a, b, 3e3 * (np.maximum(a - 0.98, 0) * np.maximum(b - 0.98, 0)) ** 1.5])

    prior = reference_prior(from_mean(predictions, {"a": (0, 1), "b": (0, 1)}, 1), ["a", "b"])
    # The information about b is 1 + (∂prediction/∂b)².
    expected = np.hypot(1, 4.5e3 * 0.019**2)
    assert prior.pdf([0.999, 0.999]) / prior.pdf([0.999, 0.5]) == pytest.approx(expected, rel=1e-6)


def test_the_inverse_gaussian():
    model = from_distribution(
        lambda m, s: stats.invgauss(m / s, scale=s), {"m": POSITIVE, "s": POSITIVE}
    )
    points = np.vstack([POINTS, [1e12, 1e-12]])
    expected = points[:, 0] ** -1.5 / points[:, 1]
    np.testing.assert_allclose(ratios(reference_prior(model, ["m", "s"]), points), expected, 1e-6)


def test_a_value_does_not_depend_on_earlier_calls_or_on_threads():
    def build():
        ranges = {"a": POSITIVE, "b": (1, 2)}
        return reference_prior(
            from_mean(lambda a, b: np.array([a * b, a - b**3]), ranges, 1), ["a", "b"]
        )

    points, prior = [[0.01, 1.2], [0.5, 1.5], [0.6, 1.9], [40, 1.1]], build()
    backwards = [prior.logpdf(point) for point in points[::-1]]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(build().logpdf, points)) == backwards[::-1]


def test_an_order_other_than_the_declared_one():
    def law(mean, t):
        return {"mean": mean, "sd": np.exp(t + mean**2)}

    model = reparameterize(NORMAL, law, {"mean": (-1, 1), "t": (-2, 2)})
    prior = reference_prior(model, ["t", "mean"])

    def information(theta):
        t, mean = np.moveaxis(theta, -1, 0)
        rows = np.moveaxis(
            np.array([[0 * t, np.exp(-t - mean**2)], [2**0.5 + 0 * t, 8**0.5 * mean]]),
            (0, 1),
            (-2, -1),
        )
        return rows.mT @ rows

    expected = by_brute_force(information, [(-2, 2), (-1, 1)], [0.7, 0.2], 300)
    assert prior.logpdf([0.2, 0.7]) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("order", "message"),
    [
        (None, r"needs order.*order=\['mean', \['sd'\]\]"),
        (["mean"], "leaves out 'sd'"),
        (["mean", "sigma"], "'sigma', which is not a parameter"),
        (["mean", ["sd", "mean"]], "'mean' twice"),
    ],
)
def test_refuses_an_incomplete_order(order, message):
    with pytest.raises(ValueError, match=message):
        reference_prior(NORMAL, order)
