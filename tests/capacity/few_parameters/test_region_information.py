"""The information and the redundancy of given priors, against the Dirichlet mixture's formulas."""

import itertools
import math

import numpy as np
import pytest
import scipy
from scipy.special import digamma, gammaln

from capacity import converge, jeffreys_prior, mutual_information, redundancy, solve
from capacity.results.atoms import AtomicPrior
from channels import Categorical, Normal, from_mean


def dirichlet_mixture(alpha, k):
    """Every type, the log of its number of sequences, and each sequence's log probability."""
    heads = [c for c in itertools.product(range(k + 1), repeat=len(alpha) - 1) if sum(c) <= k]
    counts = np.column_stack([heads, k - np.sum(heads, axis=1)])
    logs = (
        (gammaln(counts + alpha) - gammaln(alpha)).sum(axis=1)
        + gammaln(sum(alpha))
        - gammaln(k + sum(alpha))
    )
    return counts, gammaln(k + 1) - gammaln(counts + 1).sum(axis=1), logs


def dirichlet_information(alpha, k):
    alpha, (_, ways, logs) = np.array(alpha), dirichlet_mixture(alpha, k)
    return (
        k * alpha @ (digamma(alpha + 1) - digamma(alpha.sum() + 1)) / alpha.sum()
        - np.exp(ways + logs) @ logs
    )


@pytest.mark.parametrize(
    ("alpha", "k"),
    [([2.3, 1, 0.7], 10), ([0.2, 0.3, 0.2], 5), ([3000, 2000, 900], 10), ([0.5] * 4, 3)],
)
def test_information_under_a_dirichlet_prior(alpha, k):
    value = mutual_information(Categorical(len(alpha)), scipy.stats.dirichlet(alpha), k)
    assert value == pytest.approx(dirichlet_information(alpha, k), abs=1e-6)


def test_redundancy_of_the_jeffreys_mixture():
    model, (counts, ways, logs) = Categorical(3), dirichlet_mixture([0.5] * 3, 12)
    points = np.array([[0.2, 0.3], [0, 0.6], [1, 0]])
    chances = np.column_stack([points, 1 - points.sum(axis=1)])
    rows = np.exp(ways + scipy.special.xlogy(counts, chances[:, None]).sum(axis=2))
    expected = scipy.special.rel_entr(rows, np.exp(ways + logs)).sum(axis=1)
    np.testing.assert_allclose(
        redundancy(model, jeffreys_prior(model), points, 12), expected, atol=1e-6
    )


def test_a_study_has_every_bound_beside_the_capacity():
    table = converge(Categorical(3), [10, 11]).table
    assert table["asymptote"][0] == pytest.approx(math.log(10) - 1, abs=1e-6)
    assert table["shtarkov"][0] == pytest.approx(2.68513740849, abs=1e-9)
    assert table["jeffreys_information"][0] == pytest.approx(
        dirichlet_information([0.5] * 3, 10), abs=1e-6
    )
    assert table["jeffreys_worst_redundancy"][0] == pytest.approx(math.log(21), abs=1e-6)
    assert (table["jeffreys_information"] < table["capacity"]).all()
    assert (table["upper"] < table["shtarkov"]).all()


def test_a_normal_prior_on_normal_means():
    model = from_mean(lambda a, b: np.array([a, b]), {"a": (-8, 8), "b": (-4, 4)}, noise=1)
    covariance = np.array([[1.2, 0.3], [0.3, 0.25]])
    value = mutual_information(model, scipy.stats.multivariate_normal(cov=covariance), 2)
    assert value == pytest.approx(np.linalg.slogdet(np.eye(2) + 2 * covariance)[1] / 2, abs=1e-6)
    with pytest.raises(ValueError, match="outside the model's range"):
        mutual_information(model, scipy.stats.multivariate_normal(cov=9 * covariance))


def test_a_solution_achieves_its_own_capacity():
    best = solve(model := Normal((-1, 1), (1, 2)), 5)
    assert best.lower <= mutual_information(model, best.prior, 5) + 1e-9 <= best.upper + 2e-9


def test_redundancy_far_from_the_atoms():
    atom = AtomicPrior(np.array([[0.0, 1.0]]), np.ones(1), resolved=True)
    far = redundancy(Normal((-np.inf, np.inf), (0, np.inf)), atom, [20, 0.5], k=3)
    assert far == pytest.approx(3 * (math.log(2) + (0.25 + 400 - 1) / 2), rel=1e-8)
    values = redundancy(Categorical(3), atom, [[0, 1], [0.1, 0.9]], k=3)
    np.testing.assert_allclose(values, [0, np.inf], atol=1e-12)
