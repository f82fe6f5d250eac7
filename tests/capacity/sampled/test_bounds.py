import numpy as np
import pytest

from capacity.sampled.bounds import between


@pytest.mark.parametrize("peak", [0.3, 2.5, 4.9, 8.6])
def test_a_peak_between_grid_points_is_covered_without_much_to_spare(peak):
    line = np.cos((np.arange(10) - peak) / 2)
    plane = line[:, None] + line
    assert 1 <= (line + between(line)).max() < 1.025
    assert 2 <= (plane + between(plane)).max() < 2.05
