"""Pictures of a prior's atoms for several parameters."""

import matplotlib.pyplot as plt
import numpy as np
import pytest

from capacity import solve
from capacity.plots.atoms import plot_atoms
from channels import Bernoulli, Categorical, Normal, from_mean


@pytest.fixture(autouse=True)
def closed():
    yield
    plt.close("all")


def discs(ax):
    scatter = ax.collections[-1]
    return np.asarray(scatter.get_offsets()), scatter.get_sizes()


def test_discs_sit_at_the_atoms_with_areas_as_their_weights():
    best, style = solve(Categorical(3), 6), dict(plt.rcParams)
    ax = best.plot()
    ax.figure.canvas.draw()
    places, areas = discs(ax)
    order = np.argsort(-best.prior.weights)
    np.testing.assert_allclose(places, best.prior.atoms[order])
    np.testing.assert_allclose(areas / areas.sum(), best.prior.weights[order])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("p1", "p2")
    assert dict(plt.rcParams) == style


def test_both_axes_keep_names_as_text():
    ranges = {r"$\oops$": (0, 1), r"$\worse$": (0, 1)}
    ax = solve(from_mean(lambda *both: np.array(both), ranges, 1)).plot()
    ax.figure.canvas.draw()
    assert (ax.get_xlabel(), ax.get_ylabel()) == (r"\$\oops\$", r"\$\worse\$")


def test_two_predictions_are_drawn_as_they_are():
    model = from_mean(lambda a, b: np.array([a + b, a * b]), {"a": (0, 1), "b": (1, 2)}, noise=0.3)
    best, own = solve(model), plt.subplots()[1]
    assert plot_atoms(best, own, view="predictions") is own
    expected = model.predictions(best.prior.atoms[np.argsort(-best.prior.weights)])
    np.testing.assert_allclose(discs(own)[0], expected)


def test_more_predictions_keep_their_distances_in_the_plane_that_they_span():
    places = discs(plot_atoms(solve(Categorical(3)), view="predictions"))[0]
    np.testing.assert_allclose(np.linalg.norm(places - np.roll(places, 1, axis=0), axis=1), 2**0.5)


def test_what_has_no_such_picture_is_refused():
    best = solve(Normal((0, 1), (1, 2)))
    for solution, view in (
        (best, "predictions"),
        (best, "sideways"),
        (solve(Bernoulli()), "parameters"),
    ):
        with pytest.raises(ValueError, match=r"view|several parameters"):
            plot_atoms(solution, view=view)
