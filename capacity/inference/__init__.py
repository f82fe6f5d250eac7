"""From a prior to a result: posteriors, and how they behave under repeated sampling."""

from capacity.inference.bayes import posterior
from capacity.inference.frequentist.checks import coverage, distance_to_normal

__all__ = ["coverage", "distance_to_normal", "posterior"]
