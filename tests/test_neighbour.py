"""The library leaves its host program as it found it."""

import gc
import os
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import capacity
import channels

ROOT = Path(__file__).parent.parent
UNTOUCHED = """
import sys, threading, warnings
import jax, numpy as np, scipy.linalg, scipy.optimize, scipy.stats, threadpoolctl

def state():
    pools = [pool["num_threads"] for pool in threadpoolctl.threadpool_info()]
    return (jax.config.jax_enable_x64, np.geterr(), np.get_printoptions(), list(warnings.filters),
            np.random.get_state()[1].tolist(), threading.active_count(), pools)

before = state()
import channels
assert "capacity" not in sys.modules
import capacity
study = capacity.converge(channels.Bernoulli(), [3])
capacity.blahut_arimoto(channels.from_distribution(lambda t: scipy.stats.poisson(t), {"t": (0, 3)}))
assert not {"matplotlib", "pandas", "numpyro", "pymc"} & set(sys.modules)
assert state() == before

import matplotlib.pyplot as plt
plt.switch_backend("Agg")
style = dict(plt.rcParams)
study.plot()
assert dict(plt.rcParams) == style
"""


def test_importing_and_calling_change_no_global_state():
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "2"}
    subprocess.run([sys.executable, "-c", UNTOUCHED], check=True, cwd=ROOT, env=environment)


def jax_model():
    return channels.from_probabilities(
        lambda t: jax.nn.softmax(jnp.array([0, t, t * t / 3])), {"t": (-2, 2)}
    )


def answers(model):
    return (
        capacity.solve(model, 7).capacity,
        capacity.blahut_arimoto(model, 2).capacity,
        capacity.fisher_information(model, 0.3),
        capacity.reference_prior(model).cdf(0.5),
    )


@pytest.fixture(scope="module")
def expected():
    with jax.enable_x64(True):
        return answers(jax_model())


def test_the_callers_precision_does_not_matter(expected):
    with jax.enable_x64(False):
        assert answers(jax_model()) == expected


def test_threads_may_share_a_model(expected):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(answers, [jax_model()] * 4)) == [expected] * 4


def test_memory_does_not_grow_with_the_number_of_solves():
    def work(first):
        for index in range(first, first + 60):
            capacity.solve(channels.Poisson((0, 1 + index / 100)))
            capacity.solve(np.random.default_rng(index).dirichlet(np.ones(4), 3))
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        before = work(0)
        assert work(60) - before < 50_000
    finally:
        tracemalloc.stop()
