"""Plain arguments, in each form that users give them."""

import jax
import numpy as np
import pytest

import capacity
from channels import Bernoulli

SEEDS = {
    "generator": np.random.default_rng,
    "sequence": np.random.SeedSequence,
    "key": jax.random.key,
    "raw key": jax.random.PRNGKey,
    "NumPy integer": np.int32,
    "whole float": float,
}


@pytest.fixture(scope="module")
def prior():
    return capacity.solve(Bernoulli(), 10).prior


@pytest.mark.parametrize("kind", SEEDS)
def test_any_seed_repeats_its_own_draws(prior, kind):
    first, again, other = (prior.sample(40, SEEDS[kind](seed)).tolist() for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize("seed", [-1, 0.5, "one"])
def test_a_bad_seed_is_named(prior, seed):
    with pytest.raises(TypeError, match="seed must be"):
        prior.sample(1, seed)


def test_a_study_cannot_be_changed_through_its_table():
    study = capacity.converge(Bernoulli(), [1, 2])
    del study.table["k"]
    assert study.table["k"].tolist() == [1, 2]
    with pytest.raises(ValueError, match="read-only"):
        study.table["capacity"][0] = 0
