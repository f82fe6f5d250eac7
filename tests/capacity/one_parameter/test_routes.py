"""Users' one-parameter models, by the exact, types and quadrature routes."""

import math

import numpy as np
import pandas as pd
import pytest
import scipy.stats as st

from capacity import AtMost, converge, mutual_information, solve
from channels import (
    Bernoulli,
    Exponential,
    Interval,
    Normal,
    censor,
    from_distribution,
    from_log_prob,
    from_matrix,
    from_mean,
    from_probabilities,
    reparameterize,
)
from channels.one_parameter.choice import find_route
from tests import known
from tests.model_checker import check, line


def holds(solution, capacity, digits=1e-11):
    return solution.lower - digits <= capacity <= solution.upper + digits


def hidden_normal(mean, low, high):
    """A normal law that is not recognized as one."""
    return from_log_prob(
        lambda x, t: -((x - mean(t)) ** 2) / 2 - math.log(2 * math.pi) / 2,
        {"t": (low, high)},
        outcomes=Interval(-np.inf, np.inf),
    )


def test_any_two_outcome_model_is_exact():
    best = solve(
        from_distribution(lambda t: st.bernoulli(np.sin(t) ** 2), {"t": (0, np.pi / 2)}), 10**4
    )
    assert best.route == "exact"
    assert best.gap <= 1e-9
    assert holds(best, known.BERNOULLI_TO_1E_9[10**4], 1e-9)


def test_the_rate_its_log_and_its_inverse_have_one_capacity():
    rate = Exponential((0.01, 100))
    best = solve(rate, 3)
    for model, to_rate in [
        (reparameterize(rate, lambda u: np.exp(u), {"u": np.log([0.01, 100])}), np.exp),
        (from_distribution(lambda s: st.expon(scale=s), {"s": (0.01, 100)}), np.reciprocal),
    ]:
        other = solve(model, 3)
        assert other.route == "exact"
        assert holds(other, best.capacity)
        np.testing.assert_allclose(np.sort(to_rate(other.prior.atoms)), best.prior.atoms, 1e-6)


def test_branch_length_puts_weight_at_infinity():
    model = from_distribution(
        lambda t: st.bernoulli(0.75 * (1 - np.exp(-4 * t / 3))), {"t": (0, np.inf)}
    )
    best = solve(model, 100)
    assert holds(best, 1.7999253132, 5e-11)
    assert best.prior.atoms[-1] == np.inf
    assert best.prior.weights[-1] == pytest.approx(0.14, abs=0.005)
    assert best.redundancy(np.inf) == pytest.approx(best.capacity, abs=1e-9)


@pytest.mark.parametrize(
    "model",
    [
        from_distribution(lambda t: st.binom(2, np.cos(t / 2) ** 2), {"t": (0, 2 * np.pi)}),
        from_probabilities(
            lambda t: st.binom.pmf([0, 1, 2], 2, np.cos(t / 2) ** 2), {"t": (0, 2 * np.pi)}
        ),
    ],
)
def test_a_folded_model_has_the_capacity_of_one_fold_and_no_asymptote(model):
    study = converge(model, [5])
    assert holds(study.solutions[0], known.BERNOULLI_BY_K[10].capacity)
    assert not study.solutions[0].prior.resolved
    assert np.isnan(study.table["asymptote"][0])
    assert "not identifiable" in repr(study)


def test_types_agree_with_the_exact_route_in_every_column():
    model = from_probabilities(lambda p: [p * p, 2 * p * (1 - p), (1 - p) ** 2], {"p": (0, 1)})
    study = converge(model, [50])
    assert study.solutions[0].route == "types"
    assert holds(study.solutions[0], known.BERNOULLI_BY_K[100].capacity)
    information, _, shtarkov, worst = known.BERNOULLI_BOUNDS[100]
    assert study.table["atoms"][0] == 17
    assert study.table["jeffreys_information"][0] == pytest.approx(information, abs=1e-9)
    assert study.table["jeffreys_worst_redundancy"][0] == pytest.approx(worst, abs=1e-9)
    assert study.table["shtarkov"][0] == pytest.approx(shtarkov, abs=1e-6)
    assert study.table["asymptote"][0] == pytest.approx(math.log(50 * math.pi / math.e) / 2)


@pytest.mark.parametrize("k", [1, 2])
def test_quadrature_agrees_with_the_exact_route(k):
    best = solve(hidden_normal(lambda t: t, -3, 3), k)
    assert best.route == "quadrature"
    assert best.gap <= 1e-9
    assert holds(best, solve(Normal((-3, 3), 1), k).capacity)


def test_two_observations_with_heavy_tails():
    best = solve(from_distribution(lambda t: st.cauchy(t), {"t": (-4, 4)}), 2)
    angles = np.pi * ((np.arange(240) + 0.5) / 240 - 0.5)

    def rows(t):
        # The density is periodic and smooth in the angle, so even nodes converge quickly.
        one = st.cauchy.pdf(3 * np.tan(angles), t[:, None]) / np.cos(angles) ** 2
        return (one[:, :, None] * one[:, None]).reshape(len(t), -1)

    assert (best.route, best.prior.resolved) == ("quadrature", True)
    assert best.gap <= 1e-9
    check(best, rows, np.linspace(-4, 4, 21))


def test_thinned_types_of_very_many_draws():
    model = from_probabilities(lambda p: [p * p, 2 * p * (1 - p), (1 - p) ** 2], {"p": (0.3, 0.5)})
    best = solve(model, 500)
    assert best.route == "types"
    assert best.gap <= 1e-9
    assert holds(best, solve(Bernoulli((0.3, 0.5)), 1000).capacity)


@pytest.mark.parametrize(
    ("law", "ends", "regret"),
    [
        (st.laplace, (-2, 2), math.log(3)),
        (lambda t: st.pareto(2, 0, t), (1, 3), math.log(1 + 2 * math.log(3))),
        (lambda t: st.gamma(0.7, t), (0, 0.3), math.inf),
    ],
)
def test_shtarkov_where_a_kink_an_edge_or_a_pole_moves(law, ends, regret):
    channel = find_route(from_distribution(lambda t: law(t), {"t": ends}), 1).channel
    assert channel.shtarkov() == pytest.approx(regret, abs=1e-7)


def test_a_curve_of_predictions_is_exact_at_any_k():
    def predictions(rate):
        return np.exp(-rate * np.array([0.5, 2]))

    model = from_mean(predictions, {"rate": (0, np.inf)}, noise=0.3)
    best, x = solve(model, 9), np.arange(-1, 2, 0.02)

    def rows(rate):
        first, second = np.moveaxis(
            st.norm.pdf(x, predictions(rate[:, None])[..., None], 0.1), 1, 0
        )
        return (first[:, :, None] * second[:, None]).reshape(len(rate), -1)

    assert (best.route, best.prior.atoms[-1]) == ("exact", np.inf)
    assert best.gap <= 1e-9
    check(best, rows, np.geomspace(1e-3, 30, 150))


def test_heavy_tails():
    best = solve(from_distribution(lambda t: st.cauchy(t), {"t": (-4, 4)}))
    assert best.gap <= 1e-9
    assert holds(best, 0.5779824034, 1e-9)


@pytest.mark.parametrize(("width", "capacity"), [(0.5, 0.34657359028), (2.5, 1.242453324894)])
def test_uniform_noise(width, capacity):
    best = solve(from_distribution(lambda t: st.uniform(t, 1), {"t": (0, width)}))
    assert best.gap <= 1e-4
    assert holds(best, capacity)


def test_a_moving_edge_by_quadrature():
    best = solve(from_distribution(lambda t: st.expon(t), {"t": (0, 2)}))
    assert holds(best, math.log1p(2 / math.e))


def test_a_moving_kink_with_a_flat_redundancy():
    best = solve(from_distribution(lambda t: st.triang(t), {"t": (0, 1)}))
    assert best.gap <= 1e-9
    assert holds(best, math.log(2) - 0.5)


@pytest.mark.parametrize("height", [0.05, 3])
def test_a_spike_a_thousandth_of_the_range_wide(height):
    def mean(t):
        return 2 * t + (0.5 + height) * np.maximum(0, 1 - ((t - 0.7513) / 5e-4) ** 2) ** 2

    probes = np.union1d(np.linspace(0, 1, 301), np.linspace(0.7508, 0.7518, 701))
    exact = solve(from_distribution(lambda t: st.norm(mean(t)), {"t": (0, 1)}))
    tabulated = solve(hidden_normal(mean, 0, 1))
    for best in exact, tabulated:
        check(best, line(lambda t: st.norm(mean(t)), -10, 16, 601), probes)
    assert holds(tabulated, exact.capacity, 1e-9)


def test_points_find_what_is_finer_than_the_probes():
    def chance(t):
        return 0.5 * t + 0.5 * np.exp(-(((t - 0.6000123) / 1e-7) ** 2))

    model = from_distribution(lambda t: st.bernoulli(chance(t)), {"t": (0, 1)})
    assert chance(solve(model, points=[0.6000123]).prior.atoms).max() == pytest.approx(
        0.8, abs=1e-4
    )


def test_a_model_that_jumps_has_only_the_laws_that_it_reaches():
    model = from_probabilities(lambda t: [0.1, 0.9] if t < 0.3 else [0.8, 0.2], {"t": (0, 1)})
    assert holds(solve(model, 12), solve(from_matrix([[0.1, 0.9], [0.8, 0.2]]), 12).capacity, 1e-9)


def test_a_model_that_ignores_its_parameter_has_no_capacity():
    assert solve(from_distribution(lambda t: st.poisson(2 + 0 * t), {"t": (0, 1)}), 3).upper < 1e-9


@pytest.mark.parametrize("cost", [np.greater, np.greater_equal, np.not_equal])
def test_a_cost_that_steps_at_zero_is_as_good_as_one_that_steps_elsewhere(cost):
    at_zero, moved = (
        solve(
            Normal((at - 3, at + 4), 1),
            constraints=AtMost(lambda t, at=at: cost(t, at), 0.2),
            points=points,
        )
        for at, points in [(0, None), (0.3, [0.3])]
    )
    assert at_zero.gap <= 1e-9
    assert holds(at_zero, moved.capacity, 1e-9)


def test_a_density_with_a_point_mass():
    best = solve(censor(Exponential((0.1, 5)), upper=2.0))
    nodes, weights = np.polynomial.legendre.leggauss(80)

    def rows(rate):
        rate = rate[:, None]
        return np.hstack([rate * np.exp(-rate * (nodes + 1)) * weights, np.exp(-2 * rate)])

    check(best, rows, np.linspace(0.1, 5, 2000))
    assert best.gap <= 1e-9


def test_a_design_of_fixed_covariates():
    doses = np.array([-1.0, 0.3, 2.0])
    best = solve(
        from_distribution(lambda b: st.binom(3, 1 / (1 + np.exp(-b * doses))), {"b": (-3, 3)}), 2
    )
    successes = np.indices((7, 7, 7)).reshape(3, -1).T

    def rows(b):
        return st.binom.pmf(successes, 6, 1 / (1 + np.exp(-b[:, None, None] * doses))).prod(axis=2)

    check(best, rows, np.linspace(-3, 3, 1000))
    assert best.gap <= 1e-9


@pytest.mark.parametrize(
    ("law", "ends"),
    [
        (st.cauchy, (0, np.inf)),
        (lambda t: st.cauchy(0, t), (0, 4)),
        (lambda t: st.poisson(np.log1p(t)), (0, np.inf)),
        (lambda t: st.expon(0, np.sin(t)), (1, np.pi)),
        (lambda t: st.norm(0, np.abs(t * t - 2) + 1e-300), (1, 2)),
    ],
)
def test_an_endless_model_is_refused(law, ends):
    with pytest.raises(ValueError, match="capacity is infinite"):
        solve(from_distribution(lambda t: law(t), {"t": ends}))


def test_a_matrix_with_too_many_types_is_sampled_and_takes_costs_by_row():
    model = from_matrix(np.random.default_rng(0).dirichlet(np.ones(30), 3))
    limit = AtMost([1, 0, 0], 0.1)
    best = solve(model, 60, constraints=limit)
    assert best.guarantee == "statistical"
    assert holds(best, st.entropy([0.1, 0.45, 0.45]))
    assert solve(model, 2, constraints=limit).prior.weights[0] == pytest.approx(0.1)


def test_a_matrix_reaches_larger_k_as_a_model():
    frame = pd.DataFrame([[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]], index=["well", "ill"])
    model, rows = from_matrix(frame), frame.to_numpy()
    best = solve(model, 3)
    cubed = np.einsum("ia,ib,ic->iabc", rows, rows, rows).reshape(2, -1)
    assert holds(best, solve(cubed).capacity, 1e-9)
    assert best.prior.atoms.tolist() == ["well", "ill"]
    assert best.redundancy("ill") == pytest.approx(best.capacity, abs=1e-8)
    assert mutual_information(model, best.prior, 3) == pytest.approx(best.capacity, abs=1e-12)
    table = converge(model, [1, 200]).table
    assert table["capacity"][1] == pytest.approx(math.log(2), abs=1e-9)
    assert table["shtarkov"][0] == pytest.approx(math.log(1.6))
