"""Solvers for channels with finitely many inputs and outcomes."""

from capacity.finite.interior import Iterate, maximize
from capacity.finite.matrix import solve_matrix
from capacity.finite.threads import one_blas_thread

__all__ = ["Iterate", "maximize", "one_blas_thread", "solve_matrix"]
