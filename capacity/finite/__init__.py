"""Solvers for channels with finitely many inputs and outcomes."""

from capacity.finite.batch import solve_batch
from capacity.finite.feasibility import Costs, Infeasible
from capacity.finite.matrix import solve_matrix
from capacity.finite.solver import Iterate, maximize
from capacity.finite.textbook import sweep_matrix
from capacity.finite.threads import one_blas_thread

__all__ = [
    "Costs",
    "Infeasible",
    "Iterate",
    "maximize",
    "one_blas_thread",
    "solve_batch",
    "solve_matrix",
    "sweep_matrix",
]
