"""Models whose exact answers are known, written so that the library cannot see them."""

import math

import numpy as np

import capacity
from capacity.request import Request
from capacity.sampled import solve_sampled
from channels import Interval, Normal, from_log_prob, from_mean


def sampled(model, k, **options):
    """The sampled route, whether or not the model has a better one."""
    return solve_sampled(Request.of(model, k, **options))


def normal_about(mean, low, high):
    def log_prob(x, t):
        return -((x - mean(t)) ** 2) / 2 - math.log(2 * math.pi) / 2

    return from_log_prob(log_prob, {"t": (low, high)}, outcomes=Interval(-np.inf, np.inf))


def uniform_up_to(low, high):
    return from_log_prob(
        lambda x, t: 0 * x - np.log(t), {"t": (low, high)}, outcomes=lambda t: Interval(0, t)
    )


def product(amplitudes):
    ranges = {f"a{index}": (-each, each) for index, each in enumerate(amplitudes)}
    return from_mean(lambda **means: np.array([means[name] for name in ranges]), ranges, noise=1)


def normal_capacity(length):
    """Of a mean whose range is this many standard deviations long."""
    return capacity.solve(Normal((0, length), 1)).capacity


def assert_agrees(solution, exact, gap):
    assert solution.lower <= exact <= solution.upper
    assert abs(solution.capacity - exact) < 4 * solution.standard_error
    assert solution.gap < gap
