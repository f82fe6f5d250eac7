"""Capacities and atoms of the built-in families over their continuous ranges."""

import math
import pickle

import numpy as np
import pytest
import scipy.stats as st

from capacity import NotConverged, blahut_arimoto, solve
from channels import (
    Bernoulli,
    Binomial,
    Exponential,
    Gamma,
    NegativeBinomial,
    Normal,
    Poisson,
    Uniform,
)
from tests import known
from tests.model_checker import check, counts, line, log_gamma

KNOWN = [
    *((Bernoulli(), k, answer) for k, answer in known.BERNOULLI_BY_K.items()),
    *((Normal((-a, a), 1), 1, answer) for a, answer in known.NORMAL_BY_AMPLITUDE.items()),
    *((Poisson((0, p), b), 1, x) for (b, p), x in known.POISSON_BY_BACKGROUND_AND_PEAK.items()),
]
# One row for each family: the model, k, and its statistic's law from SciPy.
CHECKED = [
    (Bernoulli(), 700, counts(lambda p: st.binom(700, p), 700)),
    (Binomial(7, (0.2, 0.9)), 60, counts(lambda p: st.binom(420, p), 420)),
    (NegativeBinomial(3, (0.3, 0.95)), 10, counts(lambda p: st.nbinom(30, p), 500)),
    (NegativeBinomial(0.4, (0.02, 1)), 1, counts(lambda p: st.nbinom(0.4, p), 2000)),
    (Poisson((0, 20), 3), 40, counts(lambda rate: st.poisson(40 * (rate + 3)), 1300)),
    (Exponential((0.01, 100)), 1, log_gamma(1, np.log, -45, 10)),
    (Gamma(2, (1, 5)), 300, log_gamma(600, np.log, 4, 7)),
    (Normal((-5, 5), 2), 100, line(lambda mean: st.norm(mean, 0.2), -8, 8)),
    (Normal(0, (1, 10)), 5, log_gamma(2.5, lambda sd: -2 * np.log(sd), -17, 10)),
]


@pytest.mark.parametrize(("model", "k", "answer"), KNOWN, ids=lambda value: str(value)[:40])
def test_known_capacities_and_atoms(model, k, answer):
    best = solve(model, k)
    digits = max(1e-11, 0.5 * 10.0 ** -len(repr(answer.capacity).split(".")[1]))
    assert best.lower - digits <= answer.capacity <= best.upper + digits
    assert best.gap <= 1e-9
    assert (best.guarantee, best.route, best.converged) == ("smooth", "exact", True)
    assert sum(best.errors) == pytest.approx(best.gap, abs=1e-15)
    if answer.atoms:
        assert best.prior.resolved
        np.testing.assert_allclose(best.prior.atoms, answer.atoms, atol=1e-5)
        np.testing.assert_allclose(best.prior.weights, answer.weights, atol=1e-5)


@pytest.mark.parametrize(("k", "capacity"), known.BERNOULLI_TO_1E_9.items())
def test_many_observations(k, capacity):
    best = solve(Bernoulli(), k)
    assert best.gap <= 1e-9
    assert best.lower - 1e-9 <= capacity <= best.upper + 1e-9
    assert not best.prior.resolved


@pytest.mark.parametrize(
    ("model", "length", "edges"),
    [
        (Bernoulli(), math.pi, 4.050),
        (Normal((0, 3), 1), 3, 3.9816),
        (Poisson((0, 2)), 8**0.5, 4.016),
    ],
)
def test_the_edge_correction_far_out(model, length, edges):
    best = solve(model, 10**7, tol=1e-8)
    found = math.exp(best.capacity) * math.sqrt(2 * math.pi * math.e) - length * 10**3.5
    assert found == pytest.approx(edges, abs=1e-3)


@pytest.mark.parametrize(("model", "k", "rows"), CHECKED, ids=[repr(row[0]) for row in CHECKED])
def test_bounds_against_an_independent_checker(model, k, rows):
    best = solve(model, k)
    (low,), (high,) = model.space.lower, model.space.upper
    probes = low + (high - low) * np.sin(np.linspace(0, np.pi / 2, 1001)) ** 2
    check(best, rows, np.clip(probes, low, high))
    assert best.gap <= 1e-9
    assert best.prior.weights @ best.redundancy(best.prior.atoms) == pytest.approx(
        best.lower, abs=1e-10
    )


@pytest.mark.parametrize("model", [row[0] for row in CHECKED] + [Uniform(high=(1, 2))], ids=repr)
def test_the_textbook_iteration_with_its_defaults(model):
    rough, best = blahut_arimoto(model, 10), solve(model, 10)
    assert rough.gap <= 1e-4
    assert best.lower - 1e-3 < rough.lower < best.upper
    assert (np.diff(rough.history.lower) > -1e-12).all()


def test_bernoulli_has_the_right_number_of_atoms_at_every_k():
    priors = [solve(Bernoulli(), k).prior for k in range(1, 101)]
    assert all(prior.resolved for prior in priors)
    expected = 1 + np.searchsorted(known.BERNOULLI_SPLITS, range(1, 101), side="right")
    assert [len(prior.atoms) for prior in priors] == expected.tolist()


@pytest.mark.parametrize("offset", [-1e-2, -1e-4, 1e-4, 1e-2])
def test_atoms_on_both_sides_of_each_threshold(offset):
    cases = [
        (Normal((-a - offset, a + offset), 1), n)
        for n, a in known.NORMAL_AMPLITUDE_FOR_ATOMS.items()
    ]
    cases.append((Poisson((0, known.POISSON_PEAK_FOR_THREE_ATOMS + offset)), 3))
    for model, atoms in cases:
        prior = solve(model).prior
        assert (prior.resolved, len(prior.atoms)) == (True, atoms - (offset < 0))


def test_atoms_that_rounding_cannot_split_are_not_resolved():
    amplitude = known.NORMAL_AMPLITUDE_FOR_ATOMS[4] + 1e-7
    assert not solve(Normal((-amplitude, amplitude), 1)).prior.resolved


@pytest.mark.parametrize("k", [1, 7, 100, 1000])
@pytest.mark.parametrize("model", [Uniform(high=(1, 2)), Uniform((-5, -2), 1)], ids=repr)
def test_the_end_of_a_uniform_law(model, k):
    best = solve(model, k)
    assert best.lower <= math.log1p(k * math.log(2) / math.e) <= best.upper
    assert best.gap <= 1e-4
    assert not best.prior.resolved


def test_a_weak_channel_keeps_its_digits():
    best = solve(Normal((0, 1e-3), 1))
    assert best.capacity == pytest.approx(1.25e-7 * (1 - 1.25e-7), rel=2e-7, abs=0)


@pytest.mark.parametrize(("origin", "scale"), [(0, 1e-12), (0, 1e12), (2.0**20, 1)])
def test_units_and_origin_do_not_matter(origin, scale):
    best = solve(Normal((origin, origin + 6 * scale), scale))
    assert best.lower - 1e-11 <= known.NORMAL_BY_AMPLITUDE[3].capacity <= best.upper + 1e-11


def test_stopping_short_raises_with_valid_bounds():
    with pytest.raises(NotConverged, match="max_iter=2") as caught:
        solve(Bernoulli(), 1000, max_iter=2)
    partial = caught.value.solution
    assert not partial.converged
    assert partial.lower < known.BERNOULLI_TO_1E_9[1000] < partial.upper


def test_a_solution_is_immutable_and_pickles():
    best = solve(Bernoulli(), 10)
    assert pickle.loads(pickle.dumps(best)).redundancy(0.3) == best.redundancy(0.3) < best.upper
    assert "1.232456612 nats (1.778059043 bits)" in repr(best)
    with pytest.raises(ValueError, match="read-only"):
        best.prior.weights[0] = 1
    assert best.prior.cdf([-1, 0, 0.6, 1]) == pytest.approx([0, 0.2776066, 0.5542733, 1], abs=1e-6)
    assert best.prior.ppf([0.27, 0.5, 1]) == pytest.approx([0, 0.5, 1])
    assert np.mean(best.prior.sample(5000) == 0) == pytest.approx(0.2776, abs=0.02)


@pytest.mark.parametrize(
    ("model", "options", "words"),
    [
        (Bernoulli(), {"k": 0}, "k is a count"),
        (Bernoulli(), {"k": 2.5}, "k is a count"),
        (Bernoulli(), {"k": 10**13}, "past the limit"),
        (Bernoulli(), {"k": 10**12}, "too large"),
        (Bernoulli(), {"tol": 0}, "tol must be"),
        (Bernoulli(), {"points": [2]}, "outside the model's range"),
        (Normal((1e16, 1e16 + 100), 0.1), {}, "more finely than float64"),
        (Poisson((0, np.inf)), {}, "infinite.*rate goes to inf"),
        (Normal((-np.inf, 0), 1), {}, "infinite.*mean goes to -inf"),
        (Exponential((0, 1)), {}, "infinite.*rate goes to 0"),
        (NegativeBinomial(2), {}, "infinite.*p goes to 0"),
        (Uniform(high=(0, 1)), {}, "infinite.*high goes to 0"),
        ([[1, 0], [0, 1]], {"k": 2}, "from_matrix"),
    ],
)
def test_bad_input_gets_a_reason_and_no_number(model, options, words):
    with pytest.raises(ValueError, match=words):
        solve(model, **options)
