"""The results that solvers return."""
