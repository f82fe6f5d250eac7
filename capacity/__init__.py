"""What follows from a model: capacities, priors and their convergence."""

from capacity.constraints import AtMost, Equal
from capacity.finite import solve_batch
from capacity.inference import coverage, distance_to_normal, posterior
from capacity.information.fisher import cramer_rao_bound, fisher_information
from capacity.information.mutual import mutual_information, redundancy
from capacity.priors import Prior, jeffreys_prior, reference_function, reference_prior
from capacity.results.atoms import AtomicPrior
from capacity.results.solution import NotConverged, Solution
from capacity.solving import blahut_arimoto, solve
from capacity.study import Study, converge
from capacity.tradeoff import CostCurve, capacity_cost_curve

__all__ = [
    "AtMost",
    "AtomicPrior",
    "CostCurve",
    "Equal",
    "NotConverged",
    "Prior",
    "Solution",
    "Study",
    "blahut_arimoto",
    "capacity_cost_curve",
    "converge",
    "coverage",
    "cramer_rao_bound",
    "distance_to_normal",
    "fisher_information",
    "jeffreys_prior",
    "mutual_information",
    "posterior",
    "redundancy",
    "reference_function",
    "reference_prior",
    "solve",
    "solve_batch",
]
