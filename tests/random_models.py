"""Random one-parameter models of the kinds that fool a grid, each with independent rows."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.special
import scipy.stats as st

import channels
from tests.model_checker import check, counts, line, log_gamma


class Case(NamedTuple):
    model: channels.Model
    k: int
    rows: Callable
    probes: np.ndarray
    slack: float = 1e-11
    tol: float = 1e-9

    def check(self, solution):
        check(solution, self.rows, self.probes, self.slack)


def wander(random):
    """A function from [0, 1] into (−1, 1), with folds, a kink or a spike, and probes for it."""
    waves, phases = random.normal(size=3) * [1, 0.5, 0.2], random.uniform(0, 6, 3)
    kink, spike = random.normal(size=2) * (random.random(2) < 0.4)
    corner, centre = random.uniform(0.02, 0.98, 2)
    width = 10 ** random.uniform(-3.3, -1.5)

    def curve(t):
        smooth = sum(waves[j] * np.sin(2 * (j + 1) * t + phases[j]) for j in range(3))
        bump = np.maximum(0, 1 - ((t - centre) / width) ** 2) ** 2
        return np.tanh(smooth + 2 * kink * np.abs(t - corner) + spike * bump)

    probes = [np.linspace(0, 1, 801), centre + width * np.linspace(-1, 1, 201), [corner]]
    return curve, np.clip(np.concatenate(probes), 0, 1)


def built_in(random):
    k, (low, high) = int(10 ** random.uniform(0, 2.3)), np.sort(random.random(2))
    high = low + (high - low) * 10.0 ** -random.choice([0, 0, 0, 2, 6, 11])
    low, shape = low * (random.random() < 0.7), 10 ** random.uniform(-0.5, 1)
    total, unit = k * shape, 10 ** random.uniform(-9, 12)
    rates = unit * np.exp(5 * np.array([low, high]))
    reach = np.log(total) + np.array([-5 - 40 / total - 9 / total**0.5, 9 / max(total, 4) ** 0.5])
    match random.integers(5):
        case 0:
            model, rows = (
                channels.Binomial(3, (low, high)),
                counts(lambda p: st.binom(3 * k, p), 3 * k),
            )
        case 1:
            model = channels.Poisson((5 * low, 5 * high), shape / 3)
            rows = counts(lambda rate: st.poisson(k * (rate + shape / 3)), 11 * k + 80)
        case 2:
            model = channels.NegativeBinomial(shape, (0.4 + 0.6 * low, 0.4 + 0.6 * high))
            rows = counts(lambda p: st.nbinom(total, p), int(2.5 * total) + 200)
        case 3:
            model = channels.Gamma(shape, rates)
            rows = log_gamma(total, lambda rate: np.log(rate / unit), *reach)
        case _:
            model = channels.Normal(unit * np.array([low, high]), unit / 3)
            rows = line(lambda mean: st.norm(mean / unit * 3 * k**0.5), -10, 10 + 3 * k**0.5, 701)
    ends = model.space.lower[0], model.space.upper[0]
    return Case(model, k, rows, np.clip(np.linspace(*ends, 801), *ends))


def disguised(random):
    (curve, probes), k = wander(random), int(10 ** random.uniform(0, 2))
    if random.random() < 0.5:
        model = channels.from_distribution(
            lambda t: st.bernoulli((1 + curve(t)) / 2), {"t": (0, 1)}
        )
        return Case(model, k, counts(lambda t: st.binom(k, (1 + curve(t)) / 2), k), probes)
    model = channels.from_distribution(lambda t: st.poisson(np.exp(curve(t))), {"t": (0, 1)})
    return Case(model, k, counts(lambda t: st.poisson(k * np.exp(curve(t))), 4 * k + 60), probes)


def few_outcomes(random):
    curves, probes = zip(*(wander(random) for _ in range(random.integers(3, 5))), strict=True)
    k, sharpness = int(random.integers(1, 9)), random.choice([0.01, 1, 2, 6])

    def chances(t):
        return scipy.special.softmax(sharpness * np.stack([c(t) for c in curves], axis=-1), axis=-1)

    every = itertools.product(range(k + 1), repeat=len(curves))
    types = np.array([each for each in every if sum(each) == k])
    model = channels.from_probabilities(lambda t: list(chances(t).T), {"t": (0, 1)})
    return Case(
        model,
        k,
        lambda t: st.multinomial.pmf(types, k, chances(t)[:, None]),
        np.concatenate(probes),
    )


def continuous(random):
    """One or two modes with light or very heavy tails, on any scale and far from the origin."""
    (curve, probes), degrees = wander(random), random.choice([0.5, 1, 3, 30])
    unit, origin = random.choice([1e-9, 1, 1e12]), random.choice([0, 0, 1e4])
    reach, apart, share = random.uniform(0.1, 4), random.uniform(2, 12), random.choice([0, 0.3])
    constant = scipy.special.betaln(degrees / 2, 0.5) + np.log(degrees) / 2

    def density(z, t):
        def mode(at):
            return (1 + (z - at) ** 2 / degrees) ** (-(degrees + 1) / 2) / np.exp(constant)

        return (1 - share) * mode(reach * curve(t)) + share * mode(apart - t)

    model = channels.from_log_prob(
        lambda x, t: np.log(density(x / unit - origin, t) / unit),
        {"t": (0, 1)},
        outcomes=channels.Interval(-np.inf, np.inf),
    )
    u = np.linspace(-5, 5, 4001)
    z, measure = 4 + 6 * np.sinh(np.sinh(u)), np.cosh(np.sinh(u)) * np.cosh(u)
    return Case(model, 1, lambda t: density(z, t[:, None]) * measure, probes[::2])


KINDS = built_in, disguised, few_outcomes, built_in, continuous


def draw(seed):
    return KINDS[seed % len(KINDS)](np.random.default_rng(seed))
