"""A prior's information and worst redundancy for a model, sharing no code with the library.

Laws come from SciPy, on every count or on a very fine even grid, and sums are in long double.
"""

import numpy as np
import scipy.stats

from tests.checker import bounds


def counts(law, largest):
    """Rows of a count, where law(θ) is the distribution of the sufficient statistic."""
    return lambda theta: law(theta[:, None]).pmf(np.arange(largest + 1))


def line(law, low, high, nodes=3001):
    """Rows of a continuous statistic whose density is smooth, and nil outside (low, high)."""
    x, step = np.linspace(low, high, nodes, retstep=True)
    return lambda theta: law(theta[:, None]).pdf(x) * step


def log_gamma(shape, log_rate, low, high):
    """Rows of the logarithm of a gamma variable."""
    return line(lambda t: scipy.stats.loggamma(shape, loc=-log_rate(t)), low, high)


def check(solution, rows, probes, slack=1e-12):
    """Assert that the bounds are those of the returned prior, and hold on these probes."""
    prior = solution.prior
    information, worst = bounds(rows(prior.atoms), prior.weights, rows(np.asarray(probes)))
    assert solution.lower - slack <= information, float(solution.lower - information)
    assert worst <= solution.upper + slack, float(worst - solution.upper)
