"""The built-in families, each with the exact law of its sufficient statistic."""

from channels.families.binomial import Bernoulli, Binomial
from channels.families.categorical import Categorical
from channels.families.family import Family
from channels.families.gamma import Exponential, Gamma
from channels.families.negative_binomial import NegativeBinomial
from channels.families.normal import Normal
from channels.families.poisson import Poisson
from channels.families.uniform import Uniform

__all__ = [
    "Bernoulli",
    "Binomial",
    "Categorical",
    "Exponential",
    "Family",
    "Gamma",
    "NegativeBinomial",
    "Normal",
    "Poisson",
    "Uniform",
]
