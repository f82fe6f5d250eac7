import numpy as np
import pytest

from capacity.sampled.bounds import between


@pytest.mark.parametrize("peak", [0.3, 2.5, 4.9, 8.6])
def test_a_peak_between_grid_points_is_covered_without_much_to_spare(peak):
    line = np.cos((np.arange(10) - peak) / 2)
    assert 1 <= (line + between(line)).max() < 1.025


@pytest.mark.parametrize("top", [3.5, 4.2, 4.9])
def test_a_ridge_across_a_plane_is_covered(top):
    plane = -np.abs(np.arange(10) - top)[:, None] * np.ones(5)
    # The most that is spared is 9/16 of a step, where the top lies on the grid.
    assert -1e-12 <= (plane + between(plane)).max() <= 9 / 16
