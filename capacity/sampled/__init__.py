"""Results that rest on sampling."""

from capacity.sampled.priors import sampled_information, sampled_redundancy
from capacity.sampled.searching import search
from capacity.sampled.solving import solve_sampled

__all__ = ["sampled_information", "sampled_redundancy", "search", "solve_sampled"]
