import numpy as np
import pytest

from capacity.few_parameters.survey import survey
from channels import Normal
from channels.few_parameters import find_region


@pytest.mark.parametrize("power", [0.5, 1])
def test_the_top_of_a_cusp_is_bounded_wherever_it_lies(power):
    cells = find_region(Normal((0, 1), (1, 2)), 1).channel.cells
    # Just inside a box, a cusp leaves almost no trace in the differences.
    for centre in 0.25 + np.linspace(0.001, 0.012, 12):

        def curve(points, centre=centre):
            return points[:, 1] - 0.01 * np.abs(points[:, 0] - centre) ** power

        assert 1 - 1e-9 <= survey(curve, cells, 1 - 1e-4, 1e-7, 0.03, rough=True).upper <= 1.001
