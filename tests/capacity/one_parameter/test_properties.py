"""What must hold for any model, on seeded random ones."""

import numpy as np
import pytest
import scipy.stats as st

from capacity import converge, mutual_information, redundancy, solve
from channels import from_distribution, reparameterize
from tests import random_models
from tests.model_checker import check


@pytest.mark.parametrize("seed", range(15))
def test_the_bounds_hold(seed):
    case = random_models.draw(seed)
    best = solve(case.model, case.k)
    assert best.gap <= 1e-9
    case.check(best)


def test_the_checker_notices_a_bound_that_is_off():
    case = random_models.draw(2)
    rough = solve(case.model, case.k, tol=1e-3)
    with pytest.raises(AssertionError):
        check(rough, lambda t: case.rows(t) ** 1.01, case.probes)


@pytest.mark.parametrize("seed", [1, 2, 6, 7])
def test_capacity_grows_with_k_and_the_range_and_ignores_the_parameterization(seed):
    model, k, *_ = random_models.draw(seed)
    best = solve(model, k)
    assert solve(model, k + 1).upper >= best.lower
    assert solve(reparameterize(model, lambda s: s, {"s": (0.2, 0.7)}), k).lower <= best.upper
    other = solve(reparameterize(model, lambda s: 1 - s**2, {"s": (0, 1)}), k)
    assert max(other.lower, best.lower) <= min(other.upper, best.upper)


@pytest.mark.parametrize("seed", [0, 1, 2, 3, 5, 8])
def test_capacity_lies_between_what_other_priors_give(seed):
    model, k, _, probes, *_ = random_models.draw(seed)
    row = {name: column[0] for name, column in converge(model, [k]).table.items()}
    assert row["jeffreys_information"] <= row["upper"]
    assert row["capacity"] <= min(row["shtarkov"], row["jeffreys_worst_redundancy"])
    prior = st.beta(*np.random.default_rng(seed).uniform(0.5, 3, 2), probes.min(), np.ptp(probes))
    assert mutual_information(model, prior, k) <= row["upper"]
    assert redundancy(model, prior, probes, k).max() >= row["capacity"]


def test_forgetting_part_of_the_outcome_never_adds_capacity():
    counted = from_distribution(lambda t: st.poisson(t), {"t": (0, 4)})
    any_at_all = from_distribution(lambda t: st.bernoulli(-np.expm1(-t)), {"t": (0, 4)})
    assert all(solve(any_at_all, k).upper < solve(counted, k).lower for k in (1, 5, 50))
