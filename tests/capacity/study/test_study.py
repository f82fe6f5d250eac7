import math
import pickle

import jax
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import scipy.stats as st

import capacity.study.sweep
from capacity import converge, solve
from channels import (
    Bernoulli,
    Categorical,
    Exponential,
    NegativeBinomial,
    Normal,
    Poisson,
    Uniform,
    from_distribution,
)
from channels.folds import folds
from tests import known

KS = [1, 2, 10, 100, 1000]


@pytest.fixture(scope="module")
def study():
    return converge(Bernoulli(), KS)


def test_every_column_of_the_bernoulli_table(study):
    table = pd.DataFrame(study.table).set_index("k")
    for k, (information, _, shtarkov, worst) in known.BERNOULLI_BOUNDS.items():
        row = table.loc[k]
        assert row.capacity == pytest.approx(known.BERNOULLI_BY_K[k].capacity, abs=1e-9)
        assert row.jeffreys_information == pytest.approx(information, abs=1e-10)
        assert row.jeffreys_worst_redundancy == pytest.approx(worst, abs=1e-10)
        assert row.shtarkov == pytest.approx(shtarkov, abs=1e-10)
    np.testing.assert_array_equal(table.atoms, [2, 3, 5, 17, np.nan])
    np.testing.assert_allclose(table.asymptote, np.log(np.multiply(KS, math.pi / 2 / math.e)) / 2)
    np.testing.assert_allclose(table.upper - table.capacity, table.gap)
    assert not table.standard_error.any()
    assert "only their CDF has meaning" in repr(study)


def test_distances_against_a_fine_grid(study):
    levels = (np.arange(200_000) + 0.5) / 200_000
    for index, solution in enumerate(study.solutions):
        apart = np.abs(solution.prior.cdf(st.arcsine.ppf(levels)) - levels)
        assert study.table["ks_distance"][index] == pytest.approx(apart.max(), abs=1e-5)
        assert study.table["wasserstein"][index] == pytest.approx(apart.mean(), abs=1e-5)


@pytest.mark.parametrize(
    ("model", "k", "likelihood"),
    [
        (
            Bernoulli((0.2, 0.9)),
            300_000,
            lambda x: st.binom.pmf(x, 3e5, np.clip(x / 3e5, 0.2, 0.9)),
        ),
        (Poisson((0, 20), 3), 7, lambda x: st.poisson.pmf(x, np.clip(x, 21, 161))),
        (
            NegativeBinomial(2, (0.1, 0.9)),
            3,
            lambda x: st.nbinom.pmf(x, 6, np.clip(6 / (6 + x), 0.1, 0.9)),
        ),
    ],
)
def test_shtarkov_on_a_restricted_range(model, k, likelihood):
    expected = math.log(math.fsum(likelihood(np.arange(300_001.0))))
    assert converge(model, k, tol=1e-3).table["shtarkov"][0] == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(
    "model",
    [Exponential((0.5, 8)), Normal((-5, 5), 1), Normal(0, (1, 10)), Poisson((0, 20), 3)],
    ids=repr,
)
def test_capacity_lies_between_its_bounds_and_closes_on_the_limit(model):
    table = converge(model, [1, 30, 1000]).table
    assert (table["jeffreys_information"] < table["capacity"]).all()
    assert (
        table["upper"] < np.minimum(table["shtarkov"], table["jeffreys_worst_redundancy"])
    ).all()
    assert (np.diff(table["ks_distance"]) < 0).all()
    assert 0 < table["capacity"][-1] - table["asymptote"][-1] < 0.05


def test_a_model_that_is_not_regular_meets_its_own_reference_prior():
    study = converge(Uniform(high=(1, 2)), [1, 100])
    assert np.isnan(study.table["asymptote"]).all()
    assert "not regular" in repr(study)
    assert study.table["ks_distance"][1] < 0.03
    assert study.limit.cdf(2**0.5) == pytest.approx(0.5, abs=1e-4)


def test_several_parameters_are_compared_with_jeffreys():
    table = converge(Categorical(3), [2, 10]).table
    assert table["shtarkov"][1] == pytest.approx(2.68513740849, abs=1e-9)
    assert table["asymptote"][1] == pytest.approx(math.log(10 / math.e), abs=1e-6)
    assert (table["jeffreys_information"] < table["capacity"]).all()
    assert (table["upper"] < table["jeffreys_worst_redundancy"]).all()
    assert np.isnan(table["ks_distance"]).all()


def test_a_sampled_study_says_what_it_cannot_fill():
    study = converge(from_distribution(lambda t: st.logistic(t), {"t": (0, 3)}), [20])
    assert 0 < study.table["standard_error"][0] <= 0.002
    assert study.table["asymptote"][0] == pytest.approx(math.log(60 / (2 * math.pi * math.e)) / 2)
    assert study.table["jeffreys_information"][0] < study.table["capacity"][0]
    assert "does not tabulate" in study.missing["shtarkov"]


@pytest.mark.parametrize(("low", "folded"), [(0.5, False), (-2, True)])
def test_folds_in_several_parameters_are_found_without_a_table(low, folded):
    model = from_distribution(lambda a, s: st.logistic(a * a, s), {"a": (low, 2), "s": (1, 2)})
    assert folds(model) == folded


def test_a_whole_study_by_the_textbook_iteration(study):
    rough = converge(Bernoulli(), KS, method="blahut_arimoto")
    assert (rough.table["gap"] <= 1e-4).all()
    np.testing.assert_allclose(rough.table["capacity"], study.table["capacity"], atol=2e-4)


def test_warm_starts_find_the_same_atoms_and_compile_nothing():
    compiled = []
    listen = lambda event, *_, **__: compiled.append(event)  # noqa: E731
    jax.monitoring.register_event_duration_secs_listener(listen)
    study = converge(Bernoulli(), range(1, 41))
    jax.monitoring.unregister_event_duration_listener(listen)
    expected = 1 + np.searchsorted(known.BERNOULLI_SPLITS, range(1, 41), side="right")
    np.testing.assert_array_equal(study.table["atoms"], expected)
    assert sum(len(solution.history.lower) for solution in study.solutions) < 80
    assert not compiled


def test_an_interrupted_sweep_hands_back_what_it_finished(monkeypatch):
    def impatient(model, k, **options):
        if k > 10:
            raise KeyboardInterrupt
        return solve(model, k, **options)

    monkeypatch.setattr(capacity.study.sweep, "solve", impatient)
    with pytest.raises(KeyboardInterrupt) as caught:
        converge(Bernoulli(), KS)
    assert caught.value.study.table["k"].tolist() == [1, 2, 10]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"ks": []}, "empty"),
        ({"ks": [1, 0]}, "k is a count"),
        ({"ks": [1], "method": "x"}, "method"),
    ],
)
def test_bad_arguments(options, words):
    with pytest.raises(ValueError, match=words):
        converge(Bernoulli(), **options)


def test_a_study_pickles(study):
    assert repr(pickle.loads(pickle.dumps(study))) == repr(study)


def test_pictures_show_the_numbers_and_keep_names_as_text():
    name = r"$\oops$ <b>"
    model = from_distribution(lambda *t: st.bernoulli(1 - np.exp(-t[0])), {name: (0, np.inf)})
    study = converge(model, [1, 10, 1000])
    figure, panels = plt.subplots(2, 3)
    atoms, cdfs, bounds = study.plot(panels[0])
    assert study.solutions[1].plot(panels[1, 0]) is panels[1, 0]
    assert study.solutions[2].plot(panels[1, 1]).get_xlabel() == r"\$\oops\$ <b>"
    assert atoms.get_xlabel() == r"\$\oops\$ <b>"
    assert len(study.plot(panels[1, 2])) == 3
    figure.canvas.draw()
    plt.close(figure)
    assert len(cdfs.lines) == 4
    drawn = {line.get_label(): line.get_ydata() for line in bounds.lines}
    np.testing.assert_array_equal(drawn["capacity"], study.table["capacity"])
    assert "<b>" not in study._repr_html_() + study.solutions[0]._repr_html_()
