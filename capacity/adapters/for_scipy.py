"""A prior as a frozen SciPy distribution."""

from typing import Any

import numpy as np
import scipy.stats

from capacity.priors import Prior
from channels.arrays import Floats


class PriorLaw(scipy.stats.rv_continuous):
    """The law of a one-parameter prior. If that is improper, only `logpdf` and `pdf` answer."""

    def __init__(self, prior: Prior, **options: Any) -> None:
        self.prior = prior
        super().__init__(**options)

    def _updated_ctor_param(self) -> dict[str, Any]:
        # Freezing builds a new instance from these arguments.
        return {"prior": self.prior, **super()._updated_ctor_param()}

    def _logpdf(self, x: Floats) -> Floats:
        return self.prior.logpdf(x)

    def _pdf(self, x: Floats) -> Floats:
        return self.prior.pdf(x)

    def _cdf(self, x: Floats) -> Floats:
        return self.prior.cdf(x)

    def _ppf(self, q: Floats) -> Floats:
        return self.prior.ppf(q)

    def _stats(self) -> tuple[float, ...]:
        """Moments by the prior's own quadrature, since SciPy's misses a narrow peak."""
        prior: Any = self.prior
        (points, weights), ends = prior.rule(), (self.a, self.b)
        # The n-th moment exists where the density falls faster than |θ|^−(n+1).
        tails = zip(prior.curve.tails, ends, strict=True)
        powers = [-1.01 - tail.growth() if np.isinf(end) else np.inf for tail, end in tails]
        if not min(powers) > 1:
            return sum(e for e, p in zip(ends, powers, strict=True) if not p > 1), *[np.nan] * 3
        mean = weights @ points[:, 0]
        with np.errstate(all="ignore"):
            second, third, fourth = (
                np.sum((weights ** (1 / n) * (points[:, 0] - mean)) ** n)
                if min(powers) > n
                else (np.inf if n == 2 else np.nan)
                for n in (2, 3, 4)
            )
            return mean, second, third / second**1.5, fourth / second**2 - 3


class JointLaw:
    """A prior of several parameters, with the methods of SciPy's frozen multivariate laws."""

    def __init__(self, prior: Prior) -> None:
        self.prior, self.dim = prior, prior.space.dimension

    def logpdf(self, x: Any) -> Any:
        """The log density, with the parameters along the last axis."""
        return self.prior.logpdf(np.asarray(x))

    def pdf(self, x: Any) -> Any:
        """The density."""
        return self.prior.pdf(np.asarray(x))

    def rvs(self, size: Any = None, random_state: Any = None) -> Floats:
        """Draws of shape (*size, d). As in SciPy, they differ each time unless seeded."""
        shape = () if size is None else tuple(np.atleast_1d(size))
        draws = self.prior.sample(int(np.prod(shape)), np.random.default_rng(random_state))
        return draws.reshape(*shape, self.dim)

    def __repr__(self) -> str:
        return f"JointLaw({self.prior.title} on {self.prior.space})"


def distribution(prior: Prior) -> Any:
    space = prior.space
    if space.dimension > 1:
        return JointLaw(prior)
    return PriorLaw(prior, a=float(space.lower[0]), b=float(space.upper[0]), name="prior")()
