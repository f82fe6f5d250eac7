"""The channel over a region: its coordinates, rows, regret and identifiability."""

import math

import numpy as np
import pytest
import scipy

from channels import (
    Categorical,
    Normal,
    discretize,
    from_distribution,
    from_mean,
    from_probabilities,
)
from channels.cube import Cube, scan
from channels.few_parameters import find_region
from channels.few_parameters.quadratic import Quadratics
from channels.few_parameters.tiled import Tiled
from channels.forms import Dense
from channels.refusals import NoRoute
from channels.space import Space

UNIT = {"a": (0, 1), "b": (0, 1)}


@pytest.mark.parametrize(
    "space",
    [Categorical(4).space, Space.of({"a": (-np.inf, 3), "b": (-np.inf, np.inf), "c": (2, np.inf)})],
)
def test_the_cube_is_a_chart_with_the_stated_volume(space):
    cube, points = Cube(space), 0.1 + 0.8 * scan(3, 4)
    np.testing.assert_allclose(cube.forward(cube.backward(points)), points, atol=1e-12)
    steps = 1e-6 * np.eye(3)
    slopes = (
        cube.backward(points[:, None] + steps) - cube.backward(points[:, None] - steps)
    ) / 2e-6
    np.testing.assert_allclose(cube.volume(points), np.abs(np.linalg.det(slopes)), rtol=1e-6)


@pytest.mark.parametrize("dimension", [2, 3])
def test_the_top_of_a_quadratic_is_not_below_any_of_its_values(dimension):
    random = np.random.default_rng(0)
    fit = Quadratics.through(random.normal(size=(200, 3**dimension)), dimension)
    tops, places = fit.tops()
    assert (fit.at(2 * scan(dimension, 9).T[..., None] - 1).max(axis=0) <= tops + 1e-12).all()
    np.testing.assert_allclose(fit.at(places.T[:, None])[0], tops)


def test_tiles_act_as_the_matrix_that_they_hold():
    region, random = find_region(Categorical(3), 200, tol=1e-3), np.random.default_rng(0)
    form = region.at(region.grid(side=2))
    assert isinstance(form, Tiled)
    dense, weights = Dense(form.toarray()), random.dirichlet(np.ones(form.shape[0]))
    mixture, rhs = dense.mix(weights), random.normal(size=len(weights))
    np.testing.assert_allclose(form.mix(weights), mixture, atol=1e-15)
    np.testing.assert_allclose(form.divergence(mixture), dense.divergence(mixture), atol=1e-11)
    steps = (each.newton(mixture, 0.1 / weights)(rhs) for each in (form, dense))
    np.testing.assert_allclose(*steps, atol=1e-6)
    np.testing.assert_array_equal(form.take(np.array([3, 90])).toarray(), dense.matrix[[3, 90]])


def test_discretize_gives_the_multinomial_law():
    channel = discretize(Categorical(3), 4, points=[[0.2, 0.3]])
    expected = scipy.stats.multinomial.pmf(channel.outcomes, 4, [0.2, 0.3, 0.5])
    np.testing.assert_allclose(channel.matrix[0], expected, atol=1e-14)


def test_shtarkov_by_formula_and_by_fitting():
    assert find_region(Categorical(4), 20).shtarkov() > find_region(Categorical(3), 20).shtarkov()
    stick = from_probabilities(lambda a, b: [a, (1 - a) * b, (1 - a) * (1 - b)], UNIT)
    assert find_region(stick, 10).shtarkov() == pytest.approx(2.68513740849, abs=1e-7)
    box = from_mean(lambda a, b: np.array([3 * a, 7 * b]), UNIT, noise=1)
    expected = sum(math.log1p(side / math.sqrt(2 * math.pi)) for side in (3, 7))
    assert find_region(box, 1).shtarkov() == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("mean", "identifiable"),
    [
        (lambda a, b: np.array([a, a + b**3]), True),
        (lambda a, b: np.array([a + b, a**3 + b**3]), False),
        (lambda a, b: np.array([a, (b - 0.1) ** 2]), False),
        (lambda a, b: a + b, False),
    ],
)
def test_folds_and_flat_directions_are_noticed(mean, identifiable):
    assert find_region(from_mean(mean, UNIT, noise=0.2), 1).channel.identifiable is identifiable


def test_built_in_families_are_identifiable():
    assert find_region(Categorical(3), 7).channel.identifiable
    assert find_region(Normal((-5, 5), (0.1, 10)), 1).channel.identifiable


@pytest.mark.parametrize("slant", [0, 0.3])
def test_a_wide_jump_has_no_route(slant):
    model = from_mean(lambda a, b: np.array([a + 4 * (a + slant * b > 0.7), b]), UNIT, noise=1)
    with pytest.raises(NoRoute, match="jumps"):
        find_region(model, 1)


def test_repeated_continuous_outcomes_have_no_route():
    model = from_distribution(lambda a, b: scipy.stats.cauchy(a, 1 + b), UNIT)
    with pytest.raises(NoRoute, match="sufficient statistic"):
        find_region(model, 5)
