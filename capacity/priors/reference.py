"""The reference prior."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from capacity.constraints import read_constraints
from capacity.priors.checks import (
    require_continuous,
    require_identifiable,
    require_one_parameter,
    require_regular,
)
from capacity.priors.coordinates import Frame
from capacity.priors.effort import fisher_cost
from capacity.priors.jeffreys import jeffreys_prior
from capacity.priors.joint.factors import Product
from capacity.priors.joint.prior import JointPrior
from capacity.priors.limit.prior import limit_prior
from capacity.priors.ordered.boxes import read_boxes
from capacity.priors.prior import MOST_SHOWN, Prior
from capacity.priors.tilt import tilt
from capacity.priors.units import natural_axes
from channels.arguments import read_seed
from channels.arrays import Floats, Ints
from channels.calculus import fisher_factor, irregularity
from channels.model import Model
from channels.space import Space

TITLE = "Reference prior"
METHODS = ("auto", "fisher", "limit")


def reference_prior(
    model: Model,
    order: Any = None,
    *,
    method: str = "auto",
    constraints: Any = (),
    boxes: Any = None,
    seed: Any = 0,
) -> Prior:
    """The limit, as k grows, of the prior that maximizes the information I(θ; Tᵏ).

    For one parameter it is Jeffreys' prior where the model is regular. Otherwise, or with
    `method="limit"`, it is the limit of the reference functions f_k; `seed` fixes what of that is
    sampled.

    For several parameters the limit is taken group by group. `order` lists names, or lists of
    names, from the most important. An unbounded range is the limit of growing boxes in the
    declared coordinates, unless `boxes` gives others: a function from a size L to a dict of
    ranges, such as `lambda L: {"a": (0, L), "b": (0, L)}`. An end may be a function of parameters
    earlier in the order, and a reparameterized pair's ranges may be those of the old parameters.

    Under `constraints`, AtMost(g, b) or Equal(g, b), it is the prior nearest the unconstrained one
    in KL divergence that meets them: that prior times exp(Σ λ_i g_i(θ)).

    >>> from channels import Normal
    >>> prior = reference_prior(Normal(mean=(-5, 5), sd=(0.1, 10)), order=["mean", "sd"])
    >>> round(float(prior.pdf([0, 1]) / prior.pdf([0, 2])), 9)
    2.0
    """
    require_continuous(model)
    if not isinstance(method, str) or method not in METHODS:
        raise ValueError(f"method must be one of {', '.join(METHODS)}, but is {method!r}.")
    if method == "limit":
        require_one_parameter(model, 'method="limit"')
    seed = read_seed(seed)
    conditions, groups = read_constraints(constraints), _read_order(order, model.space)
    if len(groups) > 1:
        prior = _ordered(model, groups, boxes)
    elif (
        model.space.dimension == 1
        and method != "fisher"
        and (method == "limit" or irregularity(model))
    ):
        prior = limit_prior(model, seed)
    else:
        prior = replace(jeffreys_prior(model), title=TITLE)
    return tilt(prior, conditions, natural_axes(model)) if conditions else prior


def _ordered(model: Model, groups: list[list[int]], boxes: Any) -> Prior:
    require_regular(model, "An ordered reference prior")
    require_identifiable(model)
    frame = Frame(model.space, [i for group in groups for i in group], natural_axes(model))
    numbers = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
    with np.errstate(all="ignore"):
        bounds = read_boxes(boxes, model, frame)
        terms = partial(_terms, model, frame, numbers)
        parts = Product.of(frame, terms, numbers, bounds, fisher_cost(model))
    shown = _abridged([", ".join(_abridged([model.space.names[i] for i in g])) for g in groups])
    prior = JointPrior.from_parts(parts, f"{TITLE} in the order ({'; '.join(shown)})", model)
    if boxes is None and parts.has_improper_conditional(numbers):
        caveat = (
            "It is a limit over growing boxes in the declared coordinates. A later parameter's "
            "prior is improper, so sets of another shape can give another limit: see `boxes`."
        )
        return replace(prior, notes=(*prior.notes, caveat))
    return prior


def _abridged(items: list[str]) -> list[str]:
    return items if len(items) <= MOST_SHOWN else [*items[:3], "…", items[-1]]


def _terms(model: Model, frame: Frame, groups: Ints, coordinates: Floats) -> Floats:
    """½ log det h_j for each group j: its information, less what the later groups could mimic."""
    points, log_slopes = frame.to_space(coordinates)
    # With the last parameter's column first, the triangle's diagonal holds the Schur complements.
    triangle = np.linalg.qr(fisher_factor(model, points)[:, :, frame.order[::-1]], mode="r")
    logs = np.log(abs(np.diagonal(triangle, axis1=1, axis2=2)))[:, ::-1] + log_slopes
    return np.add.reduceat(logs, np.unique(groups, return_index=True)[1], axis=1)


def _read_order(order: Any, space: Space) -> list[list[int]]:
    """The positions of each group's parameters."""
    names = list(space.names)
    if order is None and len(names) == 1:
        return [[0]]
    rest = repr(names[1:]) if len(names) <= 6 else f"[{names[1]!r}, …, {names[-1]!r}]"
    example = (
        f"List them from the most important, singly or in groups: order=[{names[0]!r}, {rest}] "
        f"if {names[0]} is what you want to learn and the rest are nuisance. One group that holds "
        "them all gives Jeffreys' prior."
    )
    if order is None:
        raise ValueError(
            f"A reference prior for {len(names)} parameters depends on which matter most, so it "
            f"needs order. {example}"
        )
    order = [order] if isinstance(order, str) else order
    if isinstance(order, set | frozenset | dict) or not np.iterable(order):
        raise TypeError(f"order must be a list, but is {order!r}. {example}")
    groups = [[x] if isinstance(x, str) or not np.iterable(x) else list(x) for x in order]
    given = [name for group in groups for name in group]
    faults = [
        *(f"names {name!r}, which is not a parameter" for name in given if name not in names),
        *(f"names {name!r} twice" for name in names if given.count(name) > 1),
        *(f"leaves out {name!r}" for name in names if name not in given),
        *("has an empty group" for group in groups if not group),
    ]
    if faults:
        raise ValueError(f"order {faults[0]}. The parameters are {', '.join(names)}. {example}")
    return [sorted(names.index(name) for name in group) for group in groups]
