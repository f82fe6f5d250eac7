"""Random models of two and three parameters, of the kinds that fool a grid, with their checker."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.special
import scipy.stats as st

import channels
from tests.region_checker import bounds, gaussian_redundancy, multinomial, table_redundancy

UNIT = {"a": (0, 1), "b": (0, 1)}


class Case(NamedTuple):
    """`law` takes points of the unit cube, and `spots` are those that a grid would miss."""

    model: channels.Model
    k: int
    law: Callable
    redundancy: Callable
    spots: np.ndarray
    slack: float = 1e-10

    @property
    def tol(self):
        return {2: 1e-6, 3: 1e-3}[self.spots.shape[1]]

    def check(self, solution):
        dimension, prior = self.spots.shape[1], solution.prior
        extra = np.vstack([self.spots, prior.atoms[:: 1 + len(prior.atoms) // 40]])
        options = {"side": {2: 61, 3: 13}[dimension], "extra": extra, "starts": 20}
        information, worst = bounds(
            self.law, self.redundancy, prior, [(0, 1)] * dimension, **options
        )
        assert solution.lower - self.slack <= information, float(solution.lower - information)
        assert worst <= solution.upper + self.slack, float(worst - solution.upper)


def surface(random, size, dimension=2):
    """`size` functions on the cube, with folds and perhaps a kink, a cusp, a ridge or a spike."""
    heights, phases = random.normal(0, 0.5, (size, 3)), random.uniform(0, 6, (size, 3))
    waves, slopes = (
        random.normal(0, 2, (dimension, size * 3)),
        random.normal(size=(dimension, size)),
    )
    centre, across = random.uniform(0.02, 0.98, dimension), random.normal(size=dimension)
    if random.random() < 0.3:
        centre[-1] = 1
    if random.random() < 0.4:
        across = np.eye(dimension)[0]
    across /= np.linalg.norm(across)
    # Faint features matter as much as plain ones, since they hide in the curvature.
    fault, kind = random.normal(size=size) * 10 ** random.uniform(-3.5, 0), random.integers(6)
    ridge = 10 ** random.uniform(-3.2 if dimension == 2 and across[0] == 1 else -2, -1.5)
    spike = random.uniform(1, 3) * {2: 0.006, 3: 0.03}[dimension]

    def function(points):
        offsets = points - centre
        feature = [
            lambda: 0 * offsets[..., 0],
            lambda: 0 * offsets[..., 0],
            lambda: np.abs(offsets @ across),
            lambda: np.sqrt(np.abs(offsets[..., 0])),
            lambda: np.exp(-((offsets @ across / ridge) ** 2)),
            lambda: np.exp(-((offsets / spike) ** 2).sum(axis=-1)),
        ][kind]()
        angles = (points @ waves).reshape(*points.shape[:-1], size, 3) + phases
        return points @ slopes + (heights * np.sin(angles)).sum(-1) + feature[..., None] * fault

    spots = np.tile(centre, (9, 1))
    spots[1:, 1] = np.linspace(0, 1, 8)
    spots[:, 0] -= (spots - centre) @ across / across[0]
    return function, spots.clip(0, 1)


def named(function):
    return lambda a, b: function(np.stack(np.broadcast_arrays(a, b), axis=-1))


def means(random):
    (function, spots), k = surface(random, 2), int(10 ** random.uniform(0, 1.2))
    unit = random.choice([1e-9, 1, 1, 1e12])
    origin = random.choice([0, 0, 1e3])
    model = channels.from_mean(named(lambda at: unit * (origin + function(at))), UNIT, unit)
    return Case(model, k, lambda at: np.sqrt(k) * function(at), gaussian_redundancy, spots)


def three_means(random):
    function, spots = surface(random, 3, 3)
    model = channels.from_mean(
        lambda a, b, c: function(np.stack([a, b, c], axis=-1)), UNIT | {"c": (0, 1)}, 0.7
    )
    return Case(model, 1, lambda at: function(at) / 0.7, gaussian_redundancy, spots, 1e-8)


def few_outcomes(random):
    size, k = int(random.integers(3, 5)), int(random.integers(1, 9))
    (function, spots), sharpness = surface(random, size), random.choice([0.02, 1, 1, 3])

    def chances(at):
        return scipy.special.softmax(sharpness * function(at), axis=-1)

    model = channels.from_probabilities(named(lambda at: list(chances(at).T)), UNIT)
    rows = multinomial(k, size)
    return Case(model, k, lambda at: rows(chances(at)), table_redundancy, spots)


def two_counts(random):
    (function, spots), k = surface(random, 2), int(random.integers(1, 4))

    def rates(at):
        return 2 * (1 + np.tanh(function(at)))

    def rows(at):
        first, second = st.poisson.pmf(np.arange(30 + 7 * k), k * rates(at).T[..., None])
        return (first[:, :, None] * second[:, None]).reshape(len(at), -1)

    model = channels.from_distribution(named(lambda at: st.poisson(rates(at))), UNIT)
    return Case(model, k, rows, table_redundancy, spots)


def heavy_tails(random):
    """One observation whose place and spread both vary, perhaps with a second mode."""
    (function, spots), degrees = surface(random, 2), random.choice([1, 3, 30])
    apart, share = random.uniform(2, 8), random.choice([0, 0.3])
    mode = functools.partial(student, degrees)

    def density(x, at):
        place, spread = np.moveaxis(np.tanh(function(at)), -1, 0)
        return (1 - share) * mode(x, 2 * place, np.exp(spread / 2)) + share * mode(x, apart, 1)

    model = channels.from_log_prob(
        lambda x, a, b: np.log(density(x, np.stack(np.broadcast_arrays(a, b), axis=-1))),
        UNIT,
        channels.Interval(-np.inf, np.inf),
    )
    u = np.linspace(-4.2, 4.2, 1201)
    x, measure = 2 + 6 * np.sinh(np.sinh(u)), 6 * np.cosh(np.sinh(u)) * np.cosh(u) * (u[1] - u[0])
    return Case(
        model, 1, lambda at: density(x, at[:, None]) * measure + 1e-300, table_redundancy, spots
    )


def student(degrees, x, place, spread):
    height = np.exp(-scipy.special.betaln(degrees / 2, 0.5)) / np.sqrt(degrees) / spread
    return height * (1 + ((x - place) / spread) ** 2 / degrees) ** (-(degrees + 1) / 2)


KINDS = means, few_outcomes, means, two_counts, three_means, means, few_outcomes, heavy_tails


def draw(seed):
    return KINDS[seed % len(KINDS)](np.random.default_rng(seed))
