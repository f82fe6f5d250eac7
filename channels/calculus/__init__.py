"""The local geometry of a model: derivatives, integrals over outcomes, Fisher information."""

from channels.calculus.factors import (
    fisher_factor,
    fisher_matrix,
    log_factor_diagonal,
    log_root_det_fisher,
)
from channels.calculus.hellinger import squared_hellinger
from channels.calculus.regularity import NotRegular, irregularity

__all__ = [
    "NotRegular",
    "fisher_factor",
    "fisher_matrix",
    "irregularity",
    "log_factor_diagonal",
    "log_root_det_fisher",
    "squared_hellinger",
]
