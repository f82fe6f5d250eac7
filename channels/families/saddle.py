"""Log probabilities of counts in Loader's saddle-point form, which does not cancel.

The Poisson law is log p(x | m) = log_peak(x) − deviance(x, m), and the binomial, negative binomial
and gamma laws are products and ratios of it.
"""

import numpy as np
import scipy
from numpy.typing import ArrayLike

from channels.arrays import EPSILON, Floats

# Stirling's series for log x!, in powers of 1/x²; from SERIES_FROM on it is exact to rounding.
STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156)
SERIES_FROM = 10.0


@np.errstate(divide="ignore", under="ignore")
def log_peak(x: ArrayLike) -> Floats:
    """log Poisson(x | x) = x log x − x − log x!, for real x ≥ 0."""
    x = np.asarray(x, dtype=np.float64)
    inverse = 1 / np.maximum(x, SERIES_FROM)
    remainder, square = np.full(x.shape, STIRLING[-1]), inverse * inverse
    for coefficient in STIRLING[-2::-1]:
        remainder *= square
        remainder += coefficient
    result = np.asarray(0.5 * np.log(inverse / (2 * np.pi)) - remainder * inverse)
    small = x[near := x < SERIES_FROM]
    result[near] = scipy.special.xlogy(small, small) - small - scipy.special.gammaln(small + 1)
    return result


def digamma_rest(x: Floats) -> Floats:
    """ψ(x) − log x + 1/2x, which is the slope of Stirling's remainder."""
    large, small = np.maximum(x, SERIES_FROM), np.minimum(x, SERIES_FROM)
    slopes = -np.arange(1, 2 * len(STIRLING), 2) * STIRLING
    series = np.polynomial.polynomial.polyval(large**-2.0, slopes) / large**2
    direct = scipy.special.digamma(small) - np.log(small) + 0.5 / small
    return np.where(small < SERIES_FROM, direct, series)


@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def deviance(x: Floats | float, mean: Floats, excess: Floats | None = None) -> Floats:
    """x log(x/m) + m − x. Its rounding error goes as the excess x − m, not as x."""
    excess = x - mean if excess is None else excess
    result = excess / mean
    # fmax also drops the NaN of x = m = 0.
    np.log1p(np.fmax(result, EPSILON - 1, out=result), out=result)
    result *= x
    result -= excess
    return result


def failures_peak(x: Floats, r: Floats | float) -> Floats:
    """The largest log probability of x failures before r successes."""
    return log_peak(r) + log_peak(x) - log_peak(r + x) - np.log1p(x / r)


def failures_deviance(x: Floats, r: Floats | float, p: Floats, q: Floats) -> Floats:
    """How far short of that peak they fall, at chances p of a success and q of a failure."""
    # The two excesses are opposite; taken from the smaller term, neither cancels.
    excess, trials = x * p - r * q, x + r
    return deviance(r, trials * p, -excess) + deviance(x, trials * q, excess)
