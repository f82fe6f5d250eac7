"""What is observed: models, and their discretization into channels."""

from channels.discretization import Discretized, discretize
from channels.families import (
    Bernoulli,
    Binomial,
    Categorical,
    Exponential,
    Gamma,
    NegativeBinomial,
    Normal,
    Poisson,
    Uniform,
)
from channels.model import Model
from channels.user import (
    Integers,
    Interval,
    censor,
    from_distribution,
    from_log_prob,
    from_matrix,
    from_mean,
    from_probabilities,
    marginalize,
    reparameterize,
    with_covariate,
)

__all__ = [
    "Bernoulli",
    "Binomial",
    "Categorical",
    "Discretized",
    "Exponential",
    "Gamma",
    "Integers",
    "Interval",
    "Model",
    "NegativeBinomial",
    "Normal",
    "Poisson",
    "Uniform",
    "censor",
    "discretize",
    "from_distribution",
    "from_log_prob",
    "from_matrix",
    "from_mean",
    "from_probabilities",
    "marginalize",
    "reparameterize",
    "with_covariate",
]
