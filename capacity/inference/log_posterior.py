"""The function that every step of a posterior's computation reads."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from capacity.inference.likelihood import Likelihood
from capacity.priors.line.reader import attempt
from capacity.priors.prior_density import PriorDensity
from channels.arrays import Floats

# No prior makes up for a likelihood this far down.
HOPELESS = 300.0
# The likeliest points, at which the prior is read to learn how high the posterior is at least.
LIKELIEST = 16
# A prior that is not read counts as this much lower than it is at the best of those.
UNREAD = 1000.0


@dataclass(frozen=True, eq=False)
class LogPosterior:
    """The log of the prior times the likelihood.

    Where the log likelihood is under `floor`, the log prior is taken to be `level`, less what
    makes it proper, so that no search runs off.
    """

    prior: PriorDensity
    likelihood: Likelihood
    floor: float = -np.inf
    level: float = 0.0

    def __call__(self, points: Floats) -> Floats:
        logs = attempt(self.likelihood, points)
        priors = self.level - 2 * abs(np.arcsinh(points)).sum(axis=1)
        if (possible := logs > self.floor).any():
            priors[possible] = self.log_prior(points[possible])
        return logs + priors

    def log_prior(self, points: Floats) -> Floats:
        return attempt(self.prior.log_density, points)

    def sparing(self, points: Floats) -> Self:
        """For a search from these points: far out, a joint Jeffreys prior can take seconds."""
        if self.prior.proper or self.prior.space.dimension == 1:
            return self
        logs = np.nan_to_num(attempt(self.likelihood, points), nan=-np.inf, posinf=-np.inf)
        likeliest = np.argsort(-logs)[:LIKELIEST]
        priors = self.log_prior(points[likeliest])
        if not np.isfinite(heights := logs[likeliest] + priors).all():
            return self
        level = priors[heights.argmax()]
        return replace(self, floor=heights.max() - max(level, 0) - HOPELESS, level=level - UNREAD)
