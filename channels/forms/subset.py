"""Some rows of a form that cannot copy them out."""

from typing import Any, NamedTuple

import numpy as np

from channels.arrays import Floats, Ints
from channels.forms.form import Solver

# On the Newton system's diagonal, this holds a row's step at zero.
HELD = 1e100
# Outcomes that only held rows reach get this probability, so that HELD still outweighs 1/q.
REACHED = 1e-60


class Subset(NamedTuple):
    """These rows of `whole`. The others stay in its arithmetic, with no weight."""

    whole: Any
    rows: Ints

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), self.whole.shape[1]

    def _spread(self, values: Floats, filler: float = 0.0) -> Floats:
        spread = np.full(self.whole.shape[0], filler)
        spread[self.rows] = values
        return spread

    def mix(self, weights: Floats) -> Floats:
        return self.whole.mix(self._spread(weights))

    def expect(self, values: Floats) -> Floats:
        return self.whole.expect(values)[self.rows]

    def divergence(self, mixture: Floats) -> Floats:
        return self.whole.divergence(mixture)[self.rows]

    def newton(self, mixture: Floats, diagonal: Floats) -> Solver:
        solve = self.whole.newton(np.maximum(mixture, REACHED), self._spread(diagonal, HELD))
        return lambda rhs: solve(self._spread(rhs))[self.rows]

    def take(self, rows: Ints) -> Any:
        return take(self.whole, self.rows[rows])

    def toarray(self) -> Floats:
        return self.whole.toarray()[self.rows]


def take(form: Any, rows: Ints) -> Any:
    """These rows of any form."""
    return form.take(rows) if hasattr(form, "take") else Subset(form, rows)
