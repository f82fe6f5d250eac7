import numpy as np
import pytest

from benchmarks import cases
from capacity.finite import Costs, maximize, steps
from channels.forms import Banded, Dense
from tests import checker, nasty


def clustered_bumps():
    """A smooth band with rows down to 1e-5 of a bump's width apart."""
    clusters = (np.array([[2.718], [4.89], [6.8]]) + np.array([0, 1e-5, 1e-3, -1e-2])).ravel()
    centres = np.sort(np.r_[np.linspace(0, 60, 121), clusters, 60 - clusters])
    first = (centres / 0.25).astype(int)
    nodes = 0.25 * (first[:, None] + np.arange(80) - 40)
    return Banded(first, nasty.normalized(np.exp(-((nodes - centres[:, None]) ** 2) / 2)), 320)


class Bare:
    """A form with nothing but what the protocol asks for."""

    def __init__(self, form):
        self.shape, self.mix, self.divergence = form.shape, form.mix, form.divergence
        self.newton, self.toarray = form.newton, form.toarray


def test_nearly_equal_rows_reach_1e_13():
    form = clustered_bumps()
    best = maximize(form, 1e-13)
    information, worst = checker.bounds(form.toarray(), best.weights)
    assert best.converged
    assert worst - information < 1.2e-13
    assert (best.weights > 0).all()


def test_rounding_ends_a_solve_promptly_and_without_raising():
    best = maximize(clustered_bumps(), -1.0)
    assert not best.converged
    assert best.upper - best.lower < 1e-13
    assert len(best.history.lower) < 50


def test_a_warm_start_with_zeros_saves_steps():
    form = clustered_bumps()
    rough = maximize(form, 1e-7, exact_zeros=True).weights
    assert (rough == 0).any()
    cold, warm = maximize(form, 1e-10), maximize(form, 1e-10, start=rough)
    assert warm.converged
    assert len(warm.history.lower) < len(cold.history.lower) / 2


@pytest.mark.parametrize("exact_zeros", [False, True])
def test_the_protocol_is_enough(exact_zeros):
    form = clustered_bumps()
    costs = Costs(np.linspace(0, 1, form.shape[0])[None], np.array([0.2]), np.array([False]))
    for each in None, costs:
        bare = maximize(Bare(form), 1e-10, costs=each, exact_zeros=exact_zeros)
        assert bare.converged
        assert bare.lower == pytest.approx(maximize(form, 1e-10, costs=each).lower, abs=1e-10)


def test_cautious_steps_finish_when_bold_ones_go_nowhere(monkeypatch):
    advance = steps.advance

    def only_cautious(weights, slack, excess, solve, cautious):
        return advance(weights, slack, excess, solve, True) if cautious else (weights, slack, 1.0)

    monkeypatch.setattr(steps, "advance", only_cautious)
    assert maximize(Dense(cases.binomial(30, 101)), 1e-9).converged


def test_multipliers_hold_the_rows_that_an_edge_rules_out():
    values = np.array([[0.0, 0, 1, 2]])
    costs = Costs(values, np.zeros(1), np.array([False]))
    best = maximize(Dense(0.8 * np.eye(4) + 0.05), 1e-10, costs=costs)
    np.testing.assert_array_equal(best.allowed, [0, 1])
    assert (best.redundancy - best.multipliers @ values).max() == pytest.approx(best.upper)
