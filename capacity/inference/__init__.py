"""From a prior to a result: posteriors, and how they behave under repeated sampling."""

from capacity.inference.bayes import posterior

__all__ = ["posterior"]
