"""One row of a study's table: a solution beside the bounds and the limit that it is judged by."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from capacity.few_parameters import region_worst_redundancy
from capacity.information.mutual import mutual_information
from capacity.one_parameter.mixture import Mixture
from capacity.priors import Prior, jeffreys_prior, reference_prior
from capacity.results.solution import Solution
from capacity.study.distance import distances
from capacity.study.result import Row
from channels.calculus import irregularity
from channels.few_parameters import find_region
from channels.folds import folds
from channels.model import Model
from channels.one_parameter.choice import find_route
from channels.refusals import NoRoute

SAMPLED = "sampled", "search"
UNRESOLVED = "at those k many priors lie within the gap, and only their CDF has meaning."


class Absent(Exception):
    """A value does not exist for the model or its route. The message is the reason."""


class Columns:
    """Computes the rows of one model's table."""

    def __init__(self, model: Model, seed: int) -> None:
        self.model, self.seed = model, seed

    @cached_property
    def jeffreys(self) -> Prior | str:
        """Jeffreys' prior, or why there is none to mix with."""
        if self.model.finite_inputs:
            return "the model has no continuous parameter."
        if reason := irregularity(self.model):
            return f"the model is not regular, since {reason}."
        return proper(lambda: jeffreys_prior(self.model))

    @cached_property
    def limit(self) -> Prior | str:
        if self.model.space.dimension > 1 or self.model.finite_inputs:
            return self.jeffreys
        return proper(lambda: reference_prior(self.model))

    def row(self, solution: Solution) -> Row:
        row = {name: getattr(solution, name) for name in ("k", "capacity", "upper", "gap")}
        row["standard_error"] = solution.standard_error
        missing: dict[str, str] = {}
        groups = {
            ("atoms",): self._atoms,
            ("asymptote",): self._asymptote,
            ("jeffreys_information",): self._jeffreys_information,
            ("jeffreys_worst_redundancy",): self._jeffreys_worst,
            ("shtarkov",): self._shtarkov,
            ("ks_distance", "wasserstein"): self._distances,
        }
        for names, compute in groups.items():
            try:
                row |= zip(names, compute(solution), strict=True)
            except Absent as reason:
                row |= dict.fromkeys(names, math.nan)
                missing |= dict.fromkeys(names, str(reason))
        return Row(solution, row, missing)

    def _atoms(self, solution: Solution) -> tuple[float]:
        if not solution.prior.resolved:
            raise Absent(UNRESOLVED)
        return (int(np.count_nonzero(solution.prior.weights)),)

    def _asymptote(self, solution: Solution) -> tuple[float]:
        volume = given(self.jeffreys).log_normalizer
        self._require_identifiable(solution)
        if self.model.space.dimension > 1 and not given(self.jeffreys).normalized:
            raise Absent("the integral of √det I over so many parameters is known only roughly.")
        half = self.model.space.dimension / 2
        return (half * math.log(solution.k / (2 * math.pi * math.e)) + volume,)

    def _jeffreys_information(self, solution: Solution) -> tuple[float]:
        try:
            return (
                mutual_information(self.model, given(self.jeffreys), solution.k, seed=self.seed),
            )
        except ValueError as refusal:
            raise Absent(str(refusal)) from None

    def _jeffreys_worst(self, solution: Solution) -> tuple[float]:
        prior = given(self.jeffreys)
        require_tabulated(solution)
        if self.model.space.dimension > 1:
            return (region_worst_redundancy(self.model, prior, solution.k),)
        try:
            return (Mixture.of(self.model, prior, solution.k, np.empty(0)).worst_redundancy(),)
        except NoRoute as cause:
            raise Absent(f"Jeffreys' mixture is too large to tabulate: {cause}.") from None

    def _shtarkov(self, solution: Solution) -> tuple[float]:
        require_tabulated(solution)
        if self.model.space.dimension > 1:
            return (find_region(self.model, solution.k).shtarkov(),)
        return (find_route(self.model, solution.k).channel.shtarkov(),)

    def _distances(self, solution: Solution) -> tuple[float, float]:
        if self.model.space.dimension > 1:
            raise Absent("they compare CDFs of one parameter.")
        limit = given(self.limit)
        self._require_identifiable(solution)
        return distances(solution.prior, limit)

    def _require_identifiable(self, solution: Solution) -> None:
        model = self.model
        if solution.route in SAMPLED:
            identifiable = not folds(model)
        elif model.space.dimension > 1:
            identifiable = find_region(model, solution.k).channel.identifiable
        elif model.reduction() and solution.route == "exact":
            identifiable = find_route(model, solution.k).chart.one_to_one
        else:
            identifiable = not folds(model)
        if not identifiable:
            raise Absent(
                "the model is not identifiable: different θ give one law, which Jeffreys' prior "
                "counts more than once and the capacity only once."
            )


def require_tabulated(solution: Solution) -> None:
    if solution.route in SAMPLED:
        raise Absent(f"route {solution.route!r} does not tabulate the outcomes, which this needs.")


def proper(build: Callable[[], Prior]) -> Prior | str:
    try:
        prior = build()
    except ValueError as refusal:
        return str(refusal)
    return prior if prior.proper else f"the {prior.title} is not known to be proper."


def given(prior: Prior | str) -> Prior:
    if isinstance(prior, str):
        raise Absent(prior)
    return prior
