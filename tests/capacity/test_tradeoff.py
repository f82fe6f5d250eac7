"""Models under constraints, and the capacity-cost curve."""

import math

import numpy as np
import pytest
import scipy.stats as st

from capacity import AtMost, Equal, capacity_cost_curve, solve
from channels import Bernoulli, Normal, Poisson, discretize, from_distribution
from tests import known
from tests.checker import bounds


def test_rate_coding_with_a_cost():
    best = solve(Poisson((0, 30)), constraints=[AtMost(lambda rate: rate, 2)])
    assert 1.15865 < best.bits < 1.15873
    assert best.gap <= 1e-9
    assert best.prior.weights @ best.prior.atoms == pytest.approx(2, abs=1e-13)
    rates = np.linspace(0, 30, 3001)
    assert (best.redundancy(rates) - best.multipliers[0] * (rates - 2)).max() <= best.upper
    rows = st.poisson.pmf(np.arange(130), best.prior.atoms[:, None])
    assert bounds(rows, best.prior.weights)[0] == pytest.approx(best.lower, abs=1e-12)


@pytest.mark.parametrize(("kind", "amplitude", "power"), [(AtMost, 20, 3), (Equal, 100, 1)])
def test_a_power_limit_gives_shannons_formula(kind, amplitude, power):
    best = solve(Normal((-amplitude, amplitude), 1), constraints=kind(lambda x: x * x, power))
    assert best.lower - 1e-13 <= math.log1p(power) / 2 <= best.upper + 1e-13
    assert best.gap <= 1e-9


def test_a_budget_that_does_not_bind_changes_nothing():
    best = solve(Bernoulli(), 20, constraints=AtMost(lambda p: p, 0.9))
    np.testing.assert_allclose(best.prior.atoms, known.BERNOULLI_BY_K[20].atoms, atol=1e-5)


def test_budgets_on_the_edge_of_feasibility():
    assert solve(Bernoulli(), 20, constraints=AtMost(lambda p: p, 0)).upper < 1e-12
    ends_only = solve(Bernoulli(), 20, constraints=Equal(lambda p: p * (1 - p), 0))
    assert ends_only.capacity == pytest.approx(math.log(2))
    assert solve(Bernoulli(), 20, constraints=AtMost(lambda p: (p - 0.3137) ** 2, 1e-8)).lower > 0


def test_an_infeasible_budget_is_refused():
    with pytest.raises(ValueError, match="infeasible"):
        solve(Bernoulli(), constraints=Equal(lambda p: p, 1.5))


def test_a_cost_tells_apart_values_that_have_one_law():
    folded = from_distribution(lambda t: st.bernoulli(t * t), {"t": (-1, 1)})
    best = solve(folded, 10, constraints=AtMost(lambda t: t > 0, 0.01))
    assert best.capacity == pytest.approx(known.BERNOULLI_BY_K[10].capacity, abs=1e-9)


def test_the_curve_is_concave_and_matches_single_solves():
    model, budgets = Poisson((0, 30)), np.arange(1.0, 18, 2)
    curve = capacity_cost_curve(model, lambda rate: rate, budgets)
    assert (np.diff(curve.capacity, 2) < 1e-9).all()
    assert curve.capacity[-1] == pytest.approx(solve(model).capacity, abs=1e-9)
    single = solve(model, constraints=AtMost(lambda rate: rate, 5))
    assert curve.capacity[2] == pytest.approx(single.capacity, abs=1e-9)
    assert curve.slope[3] < (curve.capacity[3] - curve.capacity[2]) / 2 < curve.slope[2]
    grid = discretize(model, points=200)
    for channel, cost in (grid, lambda rate: rate), (grid.matrix, grid.inputs):
        coarse = capacity_cost_curve(channel, cost, budgets).capacity
        np.testing.assert_allclose(coarse, curve.capacity, atol=1e-4)


def test_a_failed_curve_hands_back_what_it_finished():
    with pytest.raises(ValueError, match="infeasible") as caught:
        capacity_cost_curve([[1, 0], [0, 1]], [1, 2], [1.25, 0.5])
    assert caught.value.curve.capacity == pytest.approx([st.entropy([0.75, 0.25])])
