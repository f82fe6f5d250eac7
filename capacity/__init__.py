"""What follows from a model: capacities, priors and their convergence."""

import importlib
from typing import Any

_HOMES = {
    "solve": "capacity.solving",
    "blahut_arimoto": "capacity.solving",
    "capacity_cost_curve": "capacity.tradeoff",
    "solve_batch": "capacity.finite",
    "AtMost": "capacity.constraints",
    "Equal": "capacity.constraints",
    "Solution": "capacity.results.solution",
    "NotConverged": "capacity.results.solution",
    "converge": "capacity.study",
    "Study": "capacity.study",
    "fisher_information": "capacity.information.fisher",
    "cramer_rao_bound": "capacity.information.fisher",
    "mutual_information": "capacity.information.mutual",
    "redundancy": "capacity.information.mutual",
    "jeffreys_prior": "capacity.priors",
    "reference_prior": "capacity.priors",
    "reference_function": "capacity.priors",
    "Prior": "capacity.priors",
    "posterior": "capacity.inference",
    "coverage": "capacity.inference",
    "distance_to_normal": "capacity.inference",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(name)
    return getattr(importlib.import_module(_HOMES[name]), name)
