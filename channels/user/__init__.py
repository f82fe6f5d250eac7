"""Models from users' functions, and models built from models.

Each folder uses only those before it: functions, kinds, formulas, distributions, derived.
"""

from channels.user.derived.censoring import censor
from channels.user.derived.covariate import with_covariate
from channels.user.derived.marginal import marginalize
from channels.user.derived.reparameterization import Reparameterized, reparameterize
from channels.user.distributions.distribution import from_distribution
from channels.user.formulas.density import from_log_prob
from channels.user.formulas.matrix import MatrixModel, from_matrix
from channels.user.formulas.mean import MeanModel, from_mean
from channels.user.formulas.outcomes import Integers, Interval
from channels.user.formulas.probabilities import from_probabilities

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
