"""A model with finitely many parameter values, one for each row of a matrix."""

from functools import cached_property
from typing import Any

import numpy as np

from channels.arrays import Floats, frozen
from channels.forms import read_matrix
from channels.model import Model
from channels.space import Space
from channels.user.formulas.probabilities import look_up
from channels.user.kinds.recipes import constructor
from channels.user.kinds.univariate import Univariate


class MatrixModel(Univariate):
    """θ is the row number and the outcome is the column number, both from zero."""

    discrete = True

    def __init__(self, matrix: Any) -> None:
        self.form, self.labels, self.notes = read_matrix(matrix)
        self.finite_inputs, columns = self.form.shape
        self.space = Space(("row",), frozen([0]), frozen([self.form.shape[0] - 1]))
        self.listed = frozen(np.arange(columns))

    @cached_property
    def matrix(self) -> Floats:
        """The checked and renormalized matrix."""
        return frozen(self.form.toarray())

    @np.errstate(divide="ignore")
    def log_prob(self, x: Floats, theta: Floats) -> Floats:
        if (between := theta != np.round(theta)).any():
            raise ValueError(f"theta is a row number here, but is {theta[between][0]:g}.")
        return look_up(np.log(self.matrix[theta[:, 0].astype(np.int64)]), x, -np.inf)

    def edges(self, theta: Floats) -> None:
        return None

    def reduction(self) -> None:
        """A family would have values between the rows."""
        return None

    def __repr__(self) -> str:
        return "from_matrix({} rows, {} outcomes)".format(*self.form.shape)


@constructor
def from_matrix(matrix: Any) -> Model:
    """The model with P(outcome j | θ = i) = matrix[i, j], which can be repeated k times.

    >>> from_matrix([[0.9, 0.1], [0.2, 0.8]])
    from_matrix(2 rows, 2 outcomes)
    """
    return MatrixModel(matrix)
