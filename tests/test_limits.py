"""Past a stated limit, the refusal comes before the memory is taken, and says what to do."""

import tracemalloc

import numpy as np
import pytest
import scipy.stats as st

import capacity
import channels
from channels import Bernoulli, Categorical, Gamma, Normal, Uniform

OVERSIZED = {
    "k": lambda: capacity.solve(Bernoulli(), 10**15),
    "Fisher length": lambda: capacity.solve(Normal((0, 1e9), 1)),
    "a band's entries": lambda: capacity.solve(Gamma(1e-7, (1, 2))),
    "a uniform end": lambda: capacity.solve(Uniform(high=(1, 2)), 10**9),
    "points": lambda: channels.discretize(Bernoulli(), points=10**9),
    "a matrix": lambda: capacity.solve(np.broadcast_to(1e-6, (10**6, 10**6))),
    "a batch": lambda: capacity.solve_batch(np.broadcast_to(1 / 16, (10**9, 16, 16))),
    "a region": lambda: capacity.solve(Categorical(3), 10**8),
    "dimension": lambda: capacity.solve(Categorical(9), 5),
    "a sampled range": lambda: capacity.solve(
        channels.from_distribution(lambda t: st.logistic(t), {"t": (0, 100)}), 10**11
    ),
}


@pytest.mark.parametrize("name", OVERSIZED)
def test_oversized_work_is_refused_before_allocating(name):
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=r"limit|too large|Past three"):
            OVERSIZED[name]()
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()
