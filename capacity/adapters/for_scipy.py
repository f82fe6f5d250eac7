"""A prior as a frozen SciPy distribution."""

import math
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

    def _sf(self, x: Floats) -> Floats:
        """Counted from above, since 1 − cdf has no digits left in the upper tail."""
        prior: Any = self.prior
        mass = prior._mass("sf")
        edges = mass.within.edges
        u = np.clip(prior.curve.axis.stretch(np.asarray(x, np.float64)), *edges[[0, -1]])
        return np.maximum(mass.above[np.searchsorted(edges[1:-1], u, "right")] - mass.within(u), 0)

    def _isf(self, q: Floats) -> Floats:
        from scipy.optimize.elementwise import find_root

        prior: Any = self.prior
        mass = prior._mass("isf")
        after = np.searchsorted(-mass.above, -q).clip(1, len(mass.above) - 1)
        with np.errstate(all="ignore"):
            ends = prior.curve.axis.theta(mass.within.edges[[after - 1, after]])
            found = find_root(lambda x, q: self._sf(x) / q - 1, tuple(ends), args=(q,))
        return np.where(found.success, found.x, ends[1])

    def _entropy(self) -> float:
        """By the prior's own quadrature, as are the moments."""
        prior: Any = self.prior
        mass = prior._mass("entropy")
        with np.errstate(all="ignore"):
            u, log_weights = mass.rule()
            weights = np.exp(prior.curve.in_u(u) + log_weights - mass.log_total)
        return float(mass.log_total - weights[weights > 0] @ prior.curve(u[weights > 0]))

    def _shape_info(self) -> list[Any]:
        # `scipy.stats.make_distribution` asks for the shape parameters.
        return []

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
        # With no state given, SciPy draws from NumPy's global one, which np.random.seed sets.
        seed = np.random.randint(2**31, size=4) if random_state is None else random_state  # noqa: NPY002
        draws = self.prior.sample(max(n := math.prod(shape), 1), np.random.default_rng(seed))[:n]
        return draws.reshape(*shape, self.dim)

    def __repr__(self) -> str:
        return f"JointLaw({self.prior.title} on {self.prior.space})"


def distribution(prior: Prior) -> Any:
    space = prior.space
    if space.dimension > 1:
        return JointLaw(prior)
    return PriorLaw(prior, a=float(space.lower[0]), b=float(space.upper[0]), name="prior")()
