"""Capacities over two and three parameters, against known values and an independent checker."""

import math
import pickle

import numpy as np
import pytest
import scipy

import channels
from capacity import AtMost, Equal, NotConverged, solve
from channels import (
    Categorical,
    Gamma,
    Normal,
    Poisson,
    from_distribution,
    from_mean,
    from_probabilities,
    reparameterize,
)
from tests import random_regions
from tests.region_checker import bounds, gaussian_redundancy, highest, multinomial, table_redundancy

UNIT = (0, 1)
TIMES = np.array([1.0, 3.0])
CHECKER = 1e-12


def plane(function):
    return from_mean(lambda a, b: np.array(function(a, b)), {"a": UNIT, "b": UNIT}, noise=1)


def sloppy(a, b):
    return 5 * (a + b), 5 * (a**3 + b**3)


def bump(x, centre, width):
    return np.exp(-(((x - centre) / width) ** 2))


def line(length, k=1):
    return solve(Normal((0, length), 1), k)


def categories(k, size):
    rows = multinomial(k, size)
    return lambda theta: rows(np.column_stack([theta, 1 - theta.sum(axis=1)]))


def brackets(solution, value, error=1e-9):
    return solution.lower - error <= value <= solution.upper + error


@pytest.mark.parametrize(
    ("k", "value", "atoms"),
    [(1, 1.098612288668, 3), (2, 1.216395324324, 6), (3, 1.419221193259, 7)],
)
def test_three_categories_match_the_reference_values(k, value, atoms):
    best = solve(Categorical(3), k)
    assert brackets(best, value, 1e-12)
    assert best.gap <= 1e-6
    assert (best.guarantee, best.prior.resolved, len(best.prior.weights)) == ("smooth", True, atoms)


@pytest.mark.parametrize(("k", "tol"), [(30, 1e-6), (140, 1e-3)])
def test_three_categories_pass_the_checker(k, tol):
    rows = categories(k, 3)
    best = solve(Categorical(3), k, tol=tol)
    curve = table_redundancy(rows(best.prior.atoms), best.prior.weights)
    points = np.random.default_rng(0).dirichlet([0.3] * 3, 1500)[:, :2]
    values = curve(rows(points))
    assert best.gap <= tol
    assert best.lower <= best.prior.weights @ curve(rows(best.prior.atoms)) + 1e-11
    assert best.lower - 1e-3 < values.max() <= best.upper
    np.testing.assert_allclose(best.redundancy(points), values, atol=tol / 10)


@pytest.mark.parametrize("k", [5, 20])
def test_four_categories_pass_the_checker(k):
    best, rows = solve(Categorical(4), k), categories(k, 4)
    curve = table_redundancy(rows(best.prior.atoms), best.prior.weights)

    def on_the_cube(points):
        return curve(rows(-np.diff(np.cumprod(np.cos(points) ** 2, axis=1), prepend=1)))

    worst = highest(on_the_cube, [(0, np.pi / 2)] * 3, side=15, starts=4)
    information = best.prior.weights @ curve(rows(best.prior.atoms))
    assert best.gap <= 1e-3
    assert best.lower - CHECKER <= information <= worst + 1e-9
    assert worst <= best.upper + CHECKER


def test_the_sloppy_model_puts_its_weight_on_the_edges():
    model = from_mean(lambda a, b: (a**TIMES + b**TIMES) / 2, {"a": UNIT, "b": UNIT}, noise=0.1)
    best = solve(model)
    (a, b), weights = best.prior.atoms.T, best.prior.weights
    assert 2.3982 < best.bits < 2.3988
    assert weights[(a * b * (1 - a) * (1 - b) == 0) | (np.abs(a - b) < 1e-3)].sum() > 0.99
    assert len(weights) == 11
    assert not best.prior.resolved


HARD = {
    "fold": (sloppy, []),
    "sharp fold": (lambda a, b: 3 * np.array(sloppy(a, b)), []),
    "ridge": (lambda a, b: (3 * a + 4 * bump(a, 0.3137, 5e-4), 2 * b), [(0.3137, 0), (0.3137, 1)]),
    "spike": (
        lambda a, b: (3 * a + 5 * bump(a, 0.613, 5e-3) * bump(b, 0.377, 5e-3), 3 * b),
        [(0.613, 0.377)],
    ),
    "faint spike": (lambda a, b: (2 * a, 2 * b + 0.05 * bump(a, 0.997, 2e-3)), [(0.997, 1)]),
    "ridge that hides in the curvature": (
        lambda a, b: (
            4 * a + np.sin(3 * b + 2 * a) + 1.2e-3 * bump(b, 0.5132, 5e-4),
            4 * b + np.cos(4 * a - b),
        ),
        [(1, 0.5132)],
    ),
    "slanted ridge": (
        lambda a, b: (3 * a + 4 * bump(a + 0.7 * b, 0.9, 0.01), 3 * b),
        [(0.9, 0), (0.2, 1)],
    ),
    "kinks": (lambda a, b: (6 * np.abs(a - 0.37), 4 * b + 3 * np.abs(a - 0.71)), []),
    "slanted kink": (lambda a, b: (6 * np.abs(a - 0.8 * b - 0.1), 4 * (a + b)), []),
    "flat kink": (lambda a, b: (6 * np.abs(a - 0.8 * b - 0.1), 0 * a), []),
    "cone": (lambda a, b: (8 * np.hypot(a - 0.4, b - 0.55), 2 * a), [(0.4, 0.55)]),
    "cusp": (lambda a, b: (4 * np.sqrt(np.abs(a - 0.3)), 4 * b), [(0.3, 0), (0.3, 1)]),
    "steep ends": (lambda a, b: (5 * np.sqrt(a), 4 * (b * (1 - a)) ** 0.3), []),
    "step": (lambda a, b: (3 * a - 0.5 * (a > 0.9), 3 * b), [(0.9, 0), (0.9, 1)]),
    "slanted step": (
        lambda a, b: (3 * a - 0.8 * (a + 0.3 * b > 1.1), 2 * b),
        [(0.8, 1), (1, 1 / 3)],
    ),
    "winding": (lambda a, b: ((2 + 2 * a) * np.cos(20 * b), (2 + 2 * a) * np.sin(20 * b)), []),
    "far away": (lambda a, b: (1e6 + 4 * a, 3 * a * b - 1e6), []),
}


@pytest.mark.parametrize("case", HARD)
def test_bounds_hold_on_what_fools_a_grid(case):
    function, spots = HARD[case]
    best = solve(plane(function))
    information, worst = bounds(
        lambda points: np.column_stack(function(*points.T)),
        gaussian_redundancy,
        best.prior,
        [UNIT, UNIT],
        side=81,
        extra=spots,
        starts=25,
    )
    assert best.gap <= 1e-6
    assert best.lower - CHECKER <= information <= worst <= best.upper + CHECKER


@pytest.mark.parametrize("seed", [0, 1, 2, 3, 4, 5, 6, 7, 9])
def test_bounds_hold_on_random_models_of_two_and_three_parameters(seed):
    case = random_regions.draw(seed)
    best = solve(case.model, case.k)
    assert best.gap <= case.tol
    case.check(best)


def test_points_reveal_a_spike_that_no_scan_finds():
    spot = (0.61371, 0.37713)
    model = plane(lambda a, b: (a + 9 * bump(a, spot[0], 1e-6) * bump(b, spot[1], 1e-6), b))
    best = solve(model, points=[spot])
    assert best.capacity > math.log(2)
    assert np.abs(best.prior.atoms - spot).max(axis=1).min() < 1e-6


@pytest.mark.parametrize(
    ("mean", "ends"),
    [
        (lambda a: 6 * a * np.exp(1 - a), (0, 1e6)),
        (lambda a: 6e-7 * a * np.exp(1 - 1e-7 * a), (0, np.inf)),
        (lambda a: np.log10(a) / 5, (1e-30, 1)),
    ],
    ids=["near an end", "far out", "in every decade"],
)
def test_a_model_is_found_wherever_in_its_range_it_changes(mean, ends):
    both = from_mean(lambda a, b: np.array([mean(a), 3 * b]), {"a": ends, "b": UNIT}, noise=1)
    assert brackets(solve(both), line(6).capacity + line(3).capacity)
    alone = from_mean(lambda a: mean(a) * np.array([0.6, 0.8]), {"a": ends}, noise=1)
    assert brackets(solve(alone), line(6).capacity)


def test_capacity_adds_over_independent_means_and_atoms_multiply():
    best, parts = solve(plane(lambda a, b: (3 * a, 6 * b))), [line(3), line(6)]
    assert brackets(best, sum(part.capacity for part in parts))
    assert best.prior.resolved
    places = [[a / 3, b / 6] for a in parts[0].prior.atoms for b in parts[1].prior.atoms]
    order = np.lexsort(best.prior.atoms.round(4).T[::-1])
    np.testing.assert_allclose(best.prior.atoms[order], places, atol=1e-5)
    weights = np.outer(*(part.prior.weights for part in parts)).ravel()
    np.testing.assert_allclose(best.prior.weights[order], weights, atol=1e-5)


def test_three_means_mixed_into_many_predictions():
    mixing = np.linalg.qr(np.random.default_rng(0).normal(size=(40, 3)))[0]
    ranges = {"a": (0, 1), "b": (0, 3), "c": (0, 2)}
    best = solve(from_mean(lambda a, b, c: mixing @ np.array([a, b, c]), ranges, noise=1), k=4)
    assert brackets(best, sum(line(length, 4).capacity for length in (1, 3, 2)))
    assert best.gap <= 1e-3


def test_a_ring_of_optimal_atoms_is_not_called_resolved():
    disc = plane(lambda a, b: (2 * a * np.cos(2 * np.pi * b), 2 * a * np.sin(2 * np.pi * b)))
    assert not solve(disc).prior.resolved


@pytest.mark.parametrize(
    ("law", "single"),
    [
        (lambda a, b: scipy.stats.norm(a + b), Normal((0, 7), 1)),
        (lambda a, b: scipy.stats.poisson(a + b), Poisson((0, 7))),
    ],
)
def test_a_model_of_rank_one_has_the_capacity_of_its_image(law, single):
    best = solve(from_distribution(law, {"a": (0, 3), "b": (0, 4)}), 3)
    assert brackets(best, solve(single, 3).capacity)
    assert not best.prior.resolved


@pytest.mark.parametrize("k", [1, 2, 7])
def test_normal_with_both_parameters_passes_the_checker(k):
    best = solve(Normal((-1, 2), (0.7, 2)), k)
    means = np.arange(-16, 17, 0.2 / math.sqrt(k))
    logs = np.arange(-48 / (k - 1) - 1, 6, 0.3 / math.sqrt(k)) if k > 1 else np.full(1, -99.0)

    def rows(theta):
        mean, sd = theta.T[..., None]
        first = scipy.stats.norm.pdf(means, mean, sd / math.sqrt(k))
        ratio = np.exp(logs) / sd**2
        second = ratio ** ((k - 1) / 2) * np.exp(-ratio / 2)
        table = (first[:, :, None] * second[:, None]).reshape(len(theta), -1) + 1e-300
        return table / table.sum(axis=1, keepdims=True)

    ranges = [(-1, 2), (0.7, 2)]
    information, worst = bounds(rows, table_redundancy, best.prior, ranges, side=9, starts=1)
    assert best.lower - 1e-9 <= information <= worst + 1e-9 <= best.upper + 2e-9
    assert best.gap <= 1e-6


def test_the_dose_response_design_passes_the_checker():
    doses = np.array([-1.5, -0.5, 0.5, 1.5])
    ranges = {"a": (-3, 3), "b": (0, 5)}
    model = from_distribution(
        lambda a, b: scipy.stats.binom(5, scipy.special.expit(a + b * doses)), ranges
    )

    def rows(theta):
        chances = scipy.special.expit(theta[:, :1] + theta[:, 1:] * doses)
        tables = scipy.stats.binom.pmf(np.arange(6), 5, chances.T[..., None])
        return np.einsum("na,nb,nc,nd->nabcd", *tables).reshape(len(theta), -1)

    best = solve(model)
    information, worst = bounds(
        rows, table_redundancy, best.prior, list(ranges.values()), side=31, starts=10
    )
    assert best.lower - CHECKER <= information <= worst + CHECKER <= best.upper + 2 * CHECKER


def test_types_of_two_coins_add_up():
    def cells(a, b):
        return [a * b, a * (1 - b), (1 - a) * b, (1 - a) * (1 - b)]

    best = solve(from_probabilities(cells, {"a": UNIT, "b": UNIT}), 5)
    assert best.route == "types"
    assert brackets(best, 2 * solve(Categorical(2), 5).capacity)


def test_quadrature_agrees_with_the_exact_route():
    def log_prob(x, mean, sd):
        return -(((x - mean) / sd) ** 2) / 2 - np.log(sd * np.sqrt(2 * np.pi))

    ranges = {"mean": (-2, 2), "sd": (0.5, 3)}
    best = solve(channels.from_log_prob(log_prob, ranges, channels.Interval(-np.inf, np.inf)))
    exact = solve(Normal(**ranges))
    assert (best.route, exact.route) == ("quadrature", "exact")
    assert brackets(best, exact.capacity, 1e-6)
    assert solve(Gamma((1, 5), (0.5, 2))).gap <= 1e-6


def test_capacity_survives_an_unbounded_reparameterization():
    rates = {"r": (0, np.inf), "s": (0, np.inf)}
    best = solve(reparameterize(plane(sloppy), lambda r, s: (np.exp(-r), np.exp(-s)), rates))
    assert brackets(best, solve(plane(sloppy)).capacity, 1e-6)
    assert np.isinf(best.prior.atoms).all(axis=1).any()
    assert best.redundancy([np.inf, np.inf]) == pytest.approx(best.capacity, abs=1e-6)


def test_a_weak_channel_is_solved_to_a_share_of_its_capacity():
    best = solve(plane(lambda a, b: (0.05 * a, 0.08 * b)))
    assert best.gap <= 1e-7 * best.capacity
    assert brackets(best, line(0.05).capacity + line(0.08).capacity, 1e-12)


@pytest.mark.parametrize("kind", [AtMost, Equal])
def test_a_budget_on_one_parameter_leaves_the_other_alone(kind):
    best = solve(plane(lambda a, b: (6 * a, 3 * b)), constraints=kind(lambda a, b: 6 * a, 1.0))
    single = solve(Normal((0, 6), 1), constraints=kind(lambda mean: mean, 1.0))
    assert brackets(best, single.capacity + line(3).capacity)
    assert best.prior.weights @ best.prior.atoms[:, 0] == pytest.approx(1 / 6, abs=1e-9)
    assert best.multipliers == pytest.approx(single.multipliers, abs=1e-3)


def test_a_power_limit_on_a_wide_square_gives_the_gaussian_formula():
    model = plane(lambda a, b: (10 * a - 5, 10 * b - 5))
    power = AtMost(lambda a, b: (10 * a - 5) ** 2 + (10 * b - 5) ** 2, 1.0)
    assert brackets(solve(model, tol=1e-4, constraints=power), math.log(1.5), 1e-6)


def test_budgets_that_are_slack_on_the_edge_or_infeasible():
    model = Categorical(3)
    slack, edge = (solve(model, 4, constraints=AtMost(lambda p, q: p, b)) for b in (0.9, 0))
    assert brackets(slack, solve(model, 4).capacity)
    assert brackets(edge, solve(Categorical(2), 4).capacity)
    with pytest.raises(ValueError, match=r"(?i)infeasible|no prior"):
        solve(model, 4, constraints=AtMost(lambda p, q: p + q, -0.1))


def test_stopping_short_keeps_valid_bounds_and_a_start_saves_rounds():
    model = plane(sloppy)
    best = solve(model)
    with pytest.raises(NotConverged, match="max_iter=1") as caught:
        solve(model, max_iter=1)
    assert brackets(caught.value.solution, best.capacity, 1e-6)
    assert len(solve(model, start=best).history.lower) < len(best.history.lower)


def test_a_solution_pickles():
    best = solve(Categorical(3), 5)
    assert pickle.loads(pickle.dumps(best)).redundancy([0.2, 0.3]) == best.redundancy([0.2, 0.3])


@pytest.mark.parametrize(
    ("model", "k", "message"),
    [
        (Normal((0, np.inf), (1, 2)), 1, "infinite"),
        (Normal((0, 1), (0, 2)), 1, "infinite"),
        (Categorical(3), 10**9, "too large"),
        (Normal((-5, 5), (0.1, 10)), 10**4, "too large"),
    ],
)
def test_what_cannot_be_solved_is_refused(model, k, message):
    with pytest.raises(ValueError, match=message):
        solve(model, k)
