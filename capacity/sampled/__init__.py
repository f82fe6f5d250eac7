"""Results that rest on sampling."""

from capacity.sampled.solving import solve_sampled

__all__ = ["solve_sampled"]
