"""Sums and integrals over one number, given only the logarithm of the integrand."""

from channels.calculus.quadrature.integrals import Quadrature, log_sum, with_breaks

__all__ = ["Quadrature", "log_sum", "with_breaks"]
