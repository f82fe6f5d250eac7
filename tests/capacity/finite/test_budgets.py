import math

import numpy as np
import pandas as pd
import pytest
import scipy

import capacity
from benchmarks import cases
from capacity import AtMost, Equal
from tests import checker, nasty

LEVELS = np.arange(4.0)


def solve(matrix, *constraints):
    """A solution whose prior is feasible, and whose bounds follow from it and its multipliers."""
    solution = capacity.solve(matrix, constraints=constraints)
    weights, prices = solution.prior.weights, np.array(solution.multipliers)
    spending = np.array([each.g - each.b for each in constraints], dtype=np.longdouble)
    equal = np.array([isinstance(each, Equal) for each in constraints])
    spent = spending @ weights
    sizes = np.array([np.abs(each.g).max() for each in constraints])
    assert (np.where(equal, abs(spent), spent) <= 1e-13 * sizes).all()
    assert (prices[~equal] >= 0).all()
    assert solution.lower <= checker.bounds(matrix, weights)[0] + 1e-16
    charged = checker.redundancies(matrix, weights) - prices @ spending
    noise = (
        1e-14 * np.abs(prices) @ np.array([np.abs(each.g) + abs(each.b) for each in constraints])
    )
    # On an edge, a row that no feasible prior uses may have infinite redundancy.
    assert ((charged <= solution.upper + noise) | (np.isinf(charged) & (weights == 0))).all()
    assert solution.gap <= 1e-9
    return solution


@pytest.mark.parametrize(
    ("kind", "price"), [(AtMost, 0.7), (Equal, 0.7), (Equal, -2), (AtMost, 20)]
)
def test_a_noiseless_channel_takes_the_gibbs_law(kind, price):
    gibbs = scipy.special.softmax(-price * LEVELS)
    solution = solve(np.eye(4), kind(LEVELS, gibbs @ LEVELS))
    assert solution.capacity == pytest.approx(scipy.stats.entropy(gibbs), abs=1e-9)
    np.testing.assert_allclose(solution.prior.weights, gibbs, atol=1e-7)
    assert solution.multipliers[0] == pytest.approx(price, rel=1e-6)


@pytest.mark.parametrize("budget", [1.5, 2, 3, 1e300, math.inf])
def test_a_budget_that_does_not_bind_costs_nothing(budget):
    solution = capacity.solve(np.eye(4), constraints=AtMost(LEVELS, budget))
    assert solution.lower <= math.log(4) <= solution.upper


@pytest.mark.parametrize("unit", [1e-300, 1e300])
def test_the_unit_of_a_cost_does_not_matter(unit):
    plain, scaled = (solve(np.eye(4), AtMost(each * LEVELS, each)) for each in (1, unit))
    assert scaled.capacity == pytest.approx(plain.capacity, abs=1e-9)
    assert scaled.multipliers[0] * unit == pytest.approx(plain.multipliers[0])


def test_a_power_limited_gaussian_channel():
    solution = solve(cases.gaussian(12, 121, 150), AtMost(np.linspace(-12, 12, 121) ** 2, 3))
    assert solution.capacity == pytest.approx(math.log(1 + 3) / 2, abs=1e-8)


def test_rate_coding_with_a_cost():
    rates = np.linspace(0, 30, 601)
    matrix = scipy.stats.poisson.pmf(np.arange(100), rates[:, None])
    assert 1.15865 < solve(matrix, AtMost(rates, 2)).bits < 1.15873


EDGES = {
    "the cheapest rows": ([AtMost([1, 1, 2, 3], 1)], [0.5, 0.5, 0, 0]),
    "the dearest row": ([Equal(LEVELS, 3)], [0, 0, 0, 1]),
    "a rounded budget": ([AtMost([0.1 + 0.2, 0.3, 1, 1], 0.3)], [0.5, 0.5, 0, 0]),
    "no variance": ([Equal(LEVELS, 1), AtMost(LEVELS**2, 1)], [0, 1, 0, 0]),
    "the least variance": ([Equal(LEVELS, 1.5), AtMost(LEVELS**2, 2.5)], [0, 0.5, 0.5, 0]),
    "two sides": ([AtMost([1, 0, 0, 0], 0.1), AtMost([-1, 0, 0, 0], -0.1)], [0.1, 0.3, 0.3, 0.3]),
    "said twice": ([Equal([1, 0, 0, 0], 0.1), Equal([4, 1, 1, 1], 1.3)], [0.1, 0.3, 0.3, 0.3]),
    "a constant": ([Equal([2, 2, 2, 2], 2)], [0.25] * 4),
}


@pytest.mark.parametrize(("constraints", "weights"), EDGES.values(), ids=EDGES)
def test_budgets_on_the_edge_of_feasibility(constraints, weights):
    solution = solve(np.eye(4), *constraints)
    np.testing.assert_allclose(solution.prior.weights, weights, rtol=1e-7)
    assert solution.capacity == pytest.approx(scipy.stats.entropy(weights), abs=1e-9)


@pytest.mark.parametrize(
    "constraints",
    [
        [AtMost(LEVELS, -1e-12)],
        [Equal(LEVELS, 3.5)],
        [Equal(LEVELS, 1), Equal(LEVELS, 1 + 1e-11)],
        [AtMost(LEVELS, 1), AtMost(-LEVELS, -2)],
        [Equal(LEVELS, 1.5), AtMost(LEVELS**2, 2.49)],
    ],
)
def test_infeasible_constraints_are_refused(constraints):
    with pytest.raises(ValueError, match=r"infeasible: constraints\[0\] asks"):
        capacity.solve(np.eye(4), constraints=constraints)


@pytest.mark.parametrize("kind", nasty.KINDS)
def test_random_budgets(kind):
    rng = np.random.default_rng(nasty.KINDS.index(kind))
    for _ in range(15):
        matrix = kind(rng, (1, *rng.integers(5, 40, 2)))[0]
        drawn = zip(*nasty.budgets(rng, len(matrix)), strict=True)
        solution = solve(matrix, *((Equal if equal else AtMost)(g, b) for g, b, equal in drawn))
        assert solution.lower <= capacity.solve(matrix).upper


def test_a_series_of_costs_is_matched_by_label():
    frame = pd.DataFrame(np.eye(2), index=["off", "on"])
    solution = capacity.solve(frame, constraints=[AtMost(pd.Series({"on": 1, "off": 0}), 0.1)])
    np.testing.assert_allclose(solution.prior.weights, [0.9, 0.1])


@pytest.mark.parametrize(
    ("make", "kind", "message"),
    [
        (lambda: AtMost([1, 2], 1), ValueError, "has 4 rows"),
        (lambda: AtMost(np.square, 1), TypeError, "one value per row"),
        (lambda: AtMost(1, LEVELS), TypeError, "budget b"),
        (lambda: AtMost(2, 1), TypeError, "cost comes first"),
        (lambda: AtMost(LEVELS, np.nan), ValueError, "NaN"),
        (lambda: Equal(LEVELS, np.inf), ValueError, "infeasible"),
        (lambda: AtMost([0, 1, np.inf, 2], 1), ValueError, "row 2"),
        (lambda: [(LEVELS, 1)], TypeError, "AtMost"),
    ],
)
def test_bad_constraints_are_refused(make, kind, message):
    with pytest.raises(kind, match=message):
        capacity.solve(np.eye(4), constraints=make())


def test_dear_rows_in_a_tail_are_not_dropped_and_fetched_back():
    solution = solve(cases.gaussian(10, 300, 300), AtMost(np.linspace(-10, 10, 300) ** 2, 4))
    assert len(solution.history.lower) < 60
