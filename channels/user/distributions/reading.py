"""Reading the distribution objects of scipy.stats and NumPyro.

A standard distribution is read as a name and its arguments, in SciPy's terms. Any other is used
through its own log density and support.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
import scipy

from channels.user.distributions.stand_ins import is_standard, logits_of
from channels.user.formulas.outcomes import Integers, Interval
from channels.user.functions.calling import tracing_namespace


class Described(NamedTuple):
    name: str
    arguments: list[Any]


def _probabilities(d: Any) -> Any:
    return d.probs if "Probs" in type(d).__name__ else jax.nn.softmax(d.logits)


def _negative_binomial(d: Any) -> tuple[Any, ...]:
    return "mean_nbinom", d.concentration, d.concentration / d.rate, 0


def _normal_vector(d: Any) -> tuple[Any, ...]:
    return "multivariate_normal", d.loc, d.covariance_matrix


# From the exact name of a class to SciPy's name, shapes, location and scale.
NUMPYRO: dict[str, Callable[[Any], tuple[Any, ...]]] = {
    "BernoulliLogits": lambda d: ("logit_binom", 1, d.logits, 0),
    "BernoulliProbs": lambda d: ("binom", 1, d.probs, 0),
    "Beta": lambda d: ("beta", d.concentration1, d.concentration0, 0, 1),
    "BetaBinomial": lambda d: ("betabinom", d.total_count, d.concentration1, d.concentration0, 0),
    "BinomialLogits": lambda d: ("logit_binom", d.total_count, d.logits, 0),
    "BinomialProbs": lambda d: ("binom", d.total_count, d.probs, 0),
    "CategoricalLogits": lambda d: ("categorical", 1, _probabilities(d)),
    "CategoricalProbs": lambda d: ("categorical", 1, d.probs),
    "Cauchy": lambda d: ("cauchy", d.loc, d.scale),
    "Chi2": lambda d: ("chi2", d.df, 0, 1),
    "Dirichlet": lambda d: ("dirichlet", d.concentration),
    "Exponential": lambda d: ("expon", 0, 1 / d.rate),
    "Gamma": lambda d: ("gamma", d.concentration, 0, 1 / d.rate),
    "GammaPoisson": _negative_binomial,
    "GeometricLogits": lambda d: ("mean_nbinom", 1, jax.numpy.exp(-d.logits), 0),
    "GeometricProbs": lambda d: ("nbinom", 1, d.probs, 0),
    "Gumbel": lambda d: ("gumbel_r", d.loc, d.scale),
    "HalfNormal": lambda d: ("halfnorm", 0, d.scale),
    "InverseGamma": lambda d: ("invgamma", d.concentration, 0, d.rate),
    "Laplace": lambda d: ("laplace", d.loc, d.scale),
    "Logistic": lambda d: ("logistic", d.loc, d.scale),
    "LogNormal": lambda d: ("lognorm", d.scale, 0, jax.numpy.exp(d.loc)),
    "LowRankMultivariateNormal": _normal_vector,
    "MultinomialLogits": lambda d: ("multinomial", d.total_count, _probabilities(d)),
    "MultinomialProbs": lambda d: ("multinomial", d.total_count, d.probs),
    "MultivariateNormal": _normal_vector,
    "NegativeBinomial2": _negative_binomial,
    "NegativeBinomialLogits": _negative_binomial,
    "NegativeBinomialProbs": _negative_binomial,
    "Normal": lambda d: ("norm", d.loc, d.scale),
    "Poisson": lambda d: ("poisson", d.rate, 0),
    "StudentT": lambda d: ("t", d.df, d.loc, d.scale),
    "Uniform": lambda d: ("uniform", d.low, d.high - d.low),
    "VonMises": lambda d: ("vonmises", d.concentration, d.loc, 1),
    "Weibull": lambda d: ("weibull_min", d.concentration, 0, d.scale),
}
SCIPY: dict[str, Callable[[Any], tuple[Any, ...]]] = {
    "Binomial": lambda d: ("binom", d.n, d.p, 0),
    "Normal": lambda d: ("norm", d.mu, d.sigma),
    "Uniform": lambda d: ("uniform", d.a, d.b - d.a),
    "UnfrozenMultinomial": lambda d: ("multinomial", d.n, d.p),
    "dirichlet_frozen": lambda d: ("dirichlet", d.alpha),
    "multinomial_frozen": lambda d: ("multinomial", d.n, d.p),
    "multivariate_normal_frozen": lambda d: ("multivariate_normal", d.mean, d.cov),
}


def library(value: Any) -> str:
    return type(value).__module__.partition(".")[0]


def is_numpyro(distribution: Any) -> bool:
    return hasattr(distribution, "batch_shape") and hasattr(distribution, "log_prob")


def argument_names(family: Any) -> list[str]:
    scale = ["scale"] if isinstance(family, scipy.stats.rv_continuous) else []
    return [*(family.shapes or "").replace(",", " ").split(), "loc", *scale]


def unwrapped(distribution: Any) -> tuple[Any, tuple[int, ...]]:
    """A NumPyro distribution without `expand` and `to_event`, and the shape that they give it."""
    if not is_numpyro(distribution):
        return distribution, ()
    shape = distribution.shape()
    while type(distribution).__name__ in ("Independent", "ExpandedDistribution"):
        distribution = distribution.base_dist
    return distribution, shape[: len(shape) - len(distribution.event_shape)]


def describe(distribution: Any) -> Described | None:
    """A standard distribution's name and arguments."""
    distribution = unwrapped(distribution)[0]
    table = {"numpyro": NUMPYRO, "scipy": SCIPY, "channels": SCIPY}.get(library(distribution), {})
    if type(distribution).__name__ in table:
        name, *values = table[type(distribution).__name__](distribution)
    elif is_standard(getattr(distribution, "dist", None)):
        family = distribution.dist
        names = argument_names(family)
        given = {"loc": 0, "scale": 1} | dict(zip(names, distribution.args, strict=False))
        name, values = family.name, [(given | distribution.kwds)[key] for key in names]
        if name == "bernoulli":
            name, values = "binom", [1, *values]
        elif name == "geom":
            name, values = "nbinom", [1, values[0], values[1] + 1]
    else:
        return None
    if name == "binom" and (logits := logits_of(values[1])) is not None:
        name, values[1] = "logit_binom", logits
    xp = tracing_namespace(*jax.tree.leaves(values))
    return Described(name, [xp.asarray(value) for value in values])


def is_discrete(distribution: Any) -> bool:
    if is_numpyro(distribution):
        return distribution.support.is_discrete
    if hasattr(distribution, "components"):
        return is_discrete(distribution.components[0])
    kinds = {kind.__name__ for kind in type(getattr(distribution, "dist", distribution)).__mro__}
    return bool(kinds & {"rv_discrete", "DiscreteDistribution"})


def log_density(distribution: Any, x: Any) -> Any:
    distribution = unwrapped(distribution)[0]
    if is_numpyro(distribution):
        return distribution.log_prob(x)
    return distribution.logpmf(x) if is_discrete(distribution) else distribution.logpdf(x)


def outcomes_of(distribution: Any) -> Any:
    """The outcomes of a distribution of scalars, as `from_log_prob` takes them."""
    distribution = unwrapped(distribution)[0]
    if hasattr(family := getattr(distribution, "dist", distribution), "xk"):
        return family.xk + (distribution.support()[0] - family.xk[0])
    if not is_numpyro(distribution):
        ends = distribution.support()
    elif "Boolean" in type(support := distribution.support).__name__:
        ends = 0, 1
    else:
        ends = getattr(support, "lower_bound", -np.inf), getattr(support, "upper_bound", np.inf)
    return (Integers if is_discrete(distribution) else Interval)(*ends)


def batch_shape(distribution: Any) -> tuple[int, ...]:
    """How many independent scalars a distribution that is not standard stands for."""
    inner, shape = unwrapped(distribution)
    if is_numpyro(inner) and not inner.event_shape:
        return shape
    if hasattr(inner, "logpdf") or hasattr(inner, "logpmf"):
        if callable(getattr(inner, "support", None)):
            try:
                return np.shape(log_density(inner, 0.0))
            except TypeError:
                raise TypeError(
                    "distribution returns a family of scipy.stats without its arguments. Call it "
                    "with them, as in scipy.stats.poisson(rate)."
                ) from None
    elif not is_numpyro(inner):
        raise TypeError(
            "distribution must return a distribution of scipy.stats or NumPyro, but returns "
            f"{inner!r}. For numbers, see from_log_prob, from_probabilities and from_mean."
        )
    raise TypeError(
        f"distribution returns a {type(inner).__name__}. Of the distributions of vectors, the "
        "normal, the Dirichlet and the multinomial are supported, and any independent scalars."
    )
