"""A prior as a native object of SciPy, NumPyro or PyMC. Each library is imported when called."""

from typing import Any

from capacity.priors import Prior

__all__ = ["to_numpyro", "to_pymc", "to_scipy"]


def to_scipy(prior: Prior) -> Any:
    """A frozen `scipy.stats` distribution."""
    from capacity.adapters.for_scipy import distribution

    return distribution(prior)


def to_numpyro(prior: Prior) -> Any:
    """A NumPyro distribution, whose support tells NUTS how to unconstrain it."""
    from capacity.adapters.for_numpyro import PriorDistribution

    return PriorDistribution(prior)


def to_pymc(prior: Prior, name: str, **options: Any) -> Any:
    """A free variable of the PyMC model being built: a scalar, or a vector of the parameters.

    `options` are PyMC's, such as `shape` or `dims` for independent copies.
    """
    from capacity.adapters.for_pymc import variable

    return variable(prior, name, **options)
