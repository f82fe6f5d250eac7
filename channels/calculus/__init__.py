"""The local geometry of a model: derivatives, integrals over outcomes, Fisher information."""

from channels.calculus.hellinger import squared_hellinger
from channels.calculus.identifiability import NotIdentifiable, unidentified
from channels.calculus.information import (
    fisher_factor,
    fisher_matrix,
    log_root_det_fisher,
    log_root_det_fisher_and_gradient,
)
from channels.calculus.regularity import NotRegular, irregularity, irregularity_at

__all__ = [
    "NotIdentifiable",
    "NotRegular",
    "fisher_factor",
    "fisher_matrix",
    "irregularity",
    "irregularity_at",
    "log_root_det_fisher",
    "log_root_det_fisher_and_gradient",
    "squared_hellinger",
    "unidentified",
]
