"""Models from users' functions, and models built from models."""

from channels.user.censoring import censor
from channels.user.covariate import with_covariate
from channels.user.density import from_log_prob
from channels.user.distribution import from_distribution
from channels.user.mapped import Reparameterized, reparameterize
from channels.user.marginal import marginalize
from channels.user.matrix import MatrixModel, from_matrix
from channels.user.mean import MeanModel, from_mean
from channels.user.outcomes import Integers, Interval
from channels.user.probabilities import from_probabilities

__all__ = [
    "Integers",
    "Interval",
    "MatrixModel",
    "MeanModel",
    "Reparameterized",
    "censor",
    "from_distribution",
    "from_log_prob",
    "from_matrix",
    "from_mean",
    "from_probabilities",
    "marginalize",
    "reparameterize",
    "with_covariate",
]
