"""The exact route for the end of a uniform law, whose sufficient statistic is an extreme."""

import math

import numpy as np

from channels.arrays import Floats
from channels.families.law import EndLaw
from channels.forms.nested import Nested
from channels.one_parameter.channel import LEAST_CELLS, Channel
from channels.refusals import too_large

# Atoms this far apart in k·log θ leave a gap of SPACING²/8 = 6.6e-5, within the default tolerance.
SPACING = 0.023
MAX_LENGTH = 5e4


class ExtremeChannel(Channel):
    """The outcome is the cell between two inputs that the extreme falls in. Nothing is lost by it.

    The input is θ's distance from the anchor, so that supports grow along the grid.
    """

    route = "exact"
    regular = smooth = False

    def __init__(self, law: EndLaw, near: float, far: float) -> None:
        self.law = law
        self.length = float(law.length(near, far))
        if not self.length <= MAX_LENGTH:
            raise too_large(f"k·log(far/near) is {self.length:.3g}, past {MAX_LENGTH:.0e}")
        cells = max(LEAST_CELLS, math.ceil(self.length / SPACING))
        self.grid = np.unique(np.geomspace(near, far, cells + 1))
        # A running sum loses an ulp for each term that it remembers.
        self.rounding *= min(cells, 1 / SPACING)

    def at(self, theta: Floats) -> Nested:
        return Nested.of(self.law.length(theta[:-1], theta[1:]))

    def outcomes(self, theta: Floats) -> Floats:
        return theta

    def shtarkov(self) -> float:
        """The best θ is the extreme itself, or the near end for the one cell below it."""
        return math.log1p(self.length)
