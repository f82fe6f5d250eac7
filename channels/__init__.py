"""What is observed: models, and their discretization into channels."""

import importlib
from typing import Any

_HOMES = {
    "Bernoulli": "channels.families",
    "Binomial": "channels.families",
    "NegativeBinomial": "channels.families",
    "Poisson": "channels.families",
    "Exponential": "channels.families",
    "Gamma": "channels.families",
    "Normal": "channels.families",
    "Uniform": "channels.families",
    "Categorical": "channels.families",
    "from_distribution": "channels.user",
    "from_log_prob": "channels.user",
    "from_probabilities": "channels.user",
    "from_mean": "channels.user",
    "from_matrix": "channels.user",
    "reparameterize": "channels.user",
    "censor": "channels.user",
    "with_covariate": "channels.user",
    "marginalize": "channels.user",
    "Interval": "channels.user",
    "Integers": "channels.user",
    "Model": "channels.model",
    "discretize": "channels.discretization",
    "Discretized": "channels.discretization",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(name)
    return getattr(importlib.import_module(_HOMES[name]), name)
