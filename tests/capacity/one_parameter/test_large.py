"""Problems whose tables would be too large to take whole."""

import math

import numpy as np
import pytest
import scipy.stats as st

from capacity import NotConverged, converge, mutual_information, solve
from capacity.one_parameter import mixture
from channels import from_distribution
from channels.one_parameter import tabulated
from channels.one_parameter.choice import find_route


def shifted(law, low, high):
    return from_distribution(lambda t: law(loc=t), {"t": (low, high)})


def test_a_prior_is_measured_on_thinned_types_only_if_they_agree(monkeypatch):
    model, prior = shifted(st.logistic, -1, 2), st.beta(2, 3, -1, 3)
    whole = mutual_information(model, prior, 2)
    monkeypatch.setattr(mixture, "QUICK", 0)
    thin = mixture.Mixture.of(model, prior, 2, np.empty(0))
    assert isinstance(thin.route.channel, tabulated.ThinnedChannel)
    assert abs(thin.information() - whole) < 1e-10
    monkeypatch.setattr(mixture, "THINNED", 0)
    assert mutual_information(model, prior, 2) == whole


def test_a_study_says_why_a_large_mixture_is_missing(monkeypatch):
    monkeypatch.setattr(mixture, "QUICK", 0)
    monkeypatch.setattr(mixture, "MOST_WORK", 0)
    study = converge(shifted(st.logistic, 0, 1), [1])
    assert np.isnan(study.table["jeffreys_worst_redundancy"][0])
    assert "too large to tabulate" in str(study)
    assert 0 < study.table["jeffreys_information"][0] < study.table["capacity"][0]


def test_too_many_atoms_end_the_rounds_with_valid_bounds(monkeypatch):
    monkeypatch.setattr(tabulated, "MOST_CUT", 4 * 110**2)
    with pytest.raises(NotConverged, match="Raise tol, or narrow the range") as caught:
        solve(shifted(st.expon, 0, 3))
    best = caught.value.solution
    assert best.lower < math.log(1 + 3 / math.e) < best.upper < best.lower + 1e-3


@pytest.mark.parametrize(("law", "plain"), [(st.laplace, True), (st.rayleigh, False)])
def test_the_curve_on_cut_panels_is_that_of_the_whole_matrix(law, plain):
    channel = find_route(shifted(law, 0, 2), 1).channel
    atoms, weights = np.array([0.2, 0.5, 2]), np.array([0.5, 0.2, 0.3])
    theta = np.linspace(0.2, 2, 91)
    whole = tabulated.Channel.redundancy(channel, atoms, weights)(theta)
    assert channel.panels.plain == plain
    assert np.abs(channel.redundancy(atoms, weights)(theta) - whole).max() < 1e-8
