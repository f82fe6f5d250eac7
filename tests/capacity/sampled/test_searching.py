import math

import numpy as np
import pytest
import scipy

import capacity
from channels import from_distribution, from_mean
from tests.capacity.sampled.disguises import product

# Of a normal mean with unit noise, by amplitude.
CAPACITIES = {1: 0.336830820347, 2: 0.65286881178}


def test_a_product_has_the_sum_of_its_capacities():
    amplitudes = [1, 2, 1, 2]
    best, exact = capacity.solve(product(amplitudes)), sum(map(CAPACITIES.get, amplitudes))
    assert (best.route, best.guarantee) == ("search", "search")
    assert best.standard_error <= 0.01
    assert best.lower <= exact <= best.upper < exact + 0.05
    assert best.capacity == pytest.approx(exact, abs=4 * best.standard_error)
    # The weak channels are used at their ends only.
    assert best.prior.weights @ (np.abs(best.prior.atoms[:, 0]) > 0.99) > 0.99
    assert best.redundancy([1, 2, -1, 2]) == pytest.approx(exact, abs=0.05)


def test_a_power_limit():
    power = capacity.AtMost(lambda theta: theta @ theta, 2)
    best = capacity.solve(product([6] * 4), constraints=power, tol=0.02)
    assert best.capacity == pytest.approx(2 * math.log(1.5), abs=0.03)
    assert best.prior.weights @ (best.prior.atoms**2).sum(axis=1) <= 2 + 1e-9


def test_eight_exponentials_gain_most_from_simpler_models():
    times, ranges = np.linspace(0.5, 5, 10), {f"r{index}": (-3, 3) for index in range(8)}
    model = from_mean(
        lambda **logs: sum(np.exp(-np.exp(each) * times) for each in logs.values()) / 8, ranges, 0.1
    )
    best = capacity.solve(model, tol=0.02)
    assert 2.69 < best.capacity < best.upper < 2.85
    assert best.prior.weights @ (np.abs(best.prior.atoms) == 3).any(axis=1) > 0.6


def test_refusals():
    names = dict.fromkeys("abcd", (1, 2))
    counts = from_distribution(lambda a, b, c, d: scipy.stats.poisson([a, b, c, d]), names)
    with pytest.raises(ValueError, match="from_mean"):
        capacity.solve(counts)
    with pytest.raises(ValueError, match="too large"):
        capacity.solve(product([30] * 5))
