"""Moment constraints: the prior nearest another in KL divergence that meets them.

It is π(θ)·exp(λ·g(θ)), where λ minimizes the convex log ∫ π exp(λ·(g − b)), with λ ≤ 0 for AtMost.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy

from capacity.constraints import AtMost, Constraint
from capacity.finite import Infeasible
from capacity.pricing import cost_function
from capacity.priors.axis import Axis
from capacity.priors.coordinates import Frame, from_stretched
from capacity.priors.integrals.nested import ACCURACY, AFFORDABLE, Nest
from capacity.priors.joint.prior import JointPrior
from capacity.priors.prior import Prior
from capacity.priors.scalar import ScalarPrior
from capacity.priors.units import axes_of
from channels.arrays import Floats

# A first λ comes from boxes of these half-widths in the stretched coordinates, on this many points.
SIZES, POINTS = (2, 5, 12, 30, 100), 4096
MAX_STEPS, MAX_HALVINGS = 80, 12
# The last Newton step, in standard deviations of the costs. Its square is the error that it leaves.
TOLERANCE = 1e-6
# A prior this many nats from where the search began has collapsed: the constraints cannot be met.
COLLAPSED = 1e4
# Keeps Newton's system solvable when two constraints have the same cost.
RIDGE = 1e-10


class Moments(NamedTuple):
    """The log of the tilted prior's integral, and the mean and covariance of g − b under it."""

    log_total: float
    mean: Floats
    covariance: Floats


# The moments for some λ, or None where they are not finite.
Measure = Callable[[Floats], Moments | None]


@dataclass(frozen=True, eq=False)
class Tilted:
    """log π + λ·(g − b)."""

    base: Prior
    frame: Frame
    costs: list[Callable[[Floats], Floats]]
    budgets: Floats
    multipliers: Floats

    def excess(self, points: Floats) -> Floats:
        return np.column_stack([cost(points) for cost in self.costs]) - self.budgets

    def __call__(self, points: Floats) -> Floats:
        terms = np.where(self.multipliers == 0, 0, self.excess(points) * self.multipliers)
        return self.base.log_density(points) + terms.sum(axis=1)

    def prior(self, title: str) -> Prior:
        space, lines = self.base.space, self.frame.lines
        if space.dimension == 1:
            return ScalarPrior.of(space, self, title, axis=lines[0])
        return JointPrior.of(space, self, title, lines=lines)


def tilt(base: Prior, constraints: Sequence[Constraint], lines: Sequence[Axis]) -> Prior:
    """The tilted prior, which is proper even where `base` is not. `lines` are the model's axes."""
    constraints = [constraint for constraint in constraints if constraint.b < math.inf]
    if not constraints:
        return base
    costs = [cost_function(constraint, base.space) for constraint in constraints]
    budgets = np.array([constraint.b for constraint in constraints])
    ceiling = np.array([0 if isinstance(c, AtMost) else np.inf for c in constraints], dtype=float)

    def sizes(points: Floats) -> Floats:
        logs = np.log(np.hypot([g(points) for g in costs], budgets[:, None])).sum(axis=0)
        return np.broadcast_to(logs[:, None], points.shape)

    # The costs bend where they meet their budgets, which is where the tilted prior has its mass.
    frame = Frame.of(base.space, axes_of(base.space, sizes, lines))
    tilted = partial(Tilted, base, frame, costs, budgets)
    moments = _scalar_moments if isinstance(base, ScalarPrior) else _joint_moments
    feasible, start = False, np.zeros(len(budgets))
    with np.errstate(all="ignore"):
        for size in (*SIZES, None):
            if size:
                rough = _minimize(_on_box(tilted(0 * start), size), 0 * start, ceiling)
                if rough is None:
                    continue
                feasible, start = True, rough
            found = _minimize(lambda multipliers: moments(tilted(multipliers)), start, ceiling)
            if found is not None:
                break
        else:
            raise _refusal(base, feasible)
    prior = tilted(found).prior(f"{base.title}, constrained,")
    shown = ", ".join(f"{multiplier:.10g}" for multiplier in found)
    return replace(prior, notes=(*prior.notes, f"Tilted by exp(λ·g), with λ = {shown}."))


def _refusal(base: Prior, feasible: bool) -> ValueError:
    if feasible:
        return ValueError(
            f"No proper prior on {base.space} is nearest the reference prior under these "
            "constraints: they let its mass escape to an end of the range. Bound the range, or "
            "add a constraint whose cost grows there."
        )
    return Infeasible(
        f"The constraints are infeasible: no density on {base.space} meets them. Each budget b "
        "must lie strictly between the least and the greatest value of its cost g, and together "
        "they must leave some room."
    )


def _minimize(measure: Measure, multipliers: Floats, ceiling: Floats) -> Floats | None:
    """Newton's method within a trust region; None if there is no minimum."""
    if (here := measure(multipliers)) is None:
        return None
    floor, trust = here.log_total - COLLAPSED, 2.0
    for _ in range(MAX_STEPS):
        scales = np.sqrt(np.diag(here.covariance)) + 1e-14 * abs(here.mean) + 1e-300
        correlation = here.covariance / scales / scales[:, None]
        root = np.linalg.cholesky(correlation + RIDGE * np.eye(len(scales)))
        target, room = -np.linalg.solve(root, here.mean / scales), (ceiling - multipliers) * scales
        step = scipy.optimize.lsq_linear(root.T, target, (-np.inf, room), "bvls", tol=1e-14).x
        length = float(np.linalg.norm(step))
        if np.linalg.norm(root.T @ step) < TOLERANCE:
            return np.minimum(multipliers + step / scales, ceiling)
        for _ in range(MAX_HALVINGS):
            trial = np.minimum(multipliers + min(1, trust / length) * step / scales, ceiling)
            there = measure(trial)
            # The gain of a very short step is lost in the integral's own error.
            if there and (there.log_total < here.log_total or length < 1e-2):
                break
            trust = min(trust, length) / 4
        else:
            return None
        if there.log_total < floor:
            return None
        multipliers, here, trust = trial, there, 4 * min(trust, max(length, 1))
    return None


def _weigh(excess: Floats, logs: Floats) -> Moments | None:
    weights = scipy.special.softmax(logs)
    excess, weights = excess[weights > 0], weights[weights > 0]
    mean = weights @ excess
    covariance = (weights * (excess - mean).T) @ (excess - mean)
    found = Moments(float(scipy.special.logsumexp(logs)), mean, covariance)
    return found if len(weights) and np.isfinite(covariance).all() else None


def _on_box(untilted: Tilted, size: float) -> Measure:
    """Rough moments on a bounded part of the range, where every λ has them."""
    frame, lines = untilted.frame, untilted.frame.box.lines
    shares = scipy.stats.qmc.Sobol(len(lines), rng=0).random(POINTS)
    v = (2 * shares - 1) * np.arcsinh(np.minimum(size, abs(frame.box.reach).max(axis=0)))
    u = np.clip(np.sinh(v), *frame.box.reach)
    coordinates, logs = from_stretched(lines, u)
    points, log_slopes = frame.to_space(coordinates)
    logs += untilted(points) + (log_slopes + np.log(np.cosh(v))).sum(axis=1)
    excess = untilted.excess(points)
    usable = np.isfinite(logs) & np.isfinite(excess).all(axis=1)
    return lambda multipliers: _weigh(excess[usable], (logs + excess @ multipliers)[usable])


def _scalar_moments(density: Tilted) -> Moments | None:
    try:
        prior = ScalarPrior.of(density.base.space, density, "", axis=density.frame.lines[0])
    except ValueError:
        return None
    if not prior.proper:
        return None
    points, weights = prior.rule()
    return _weigh(density.excess(points), np.log(weights) + prior.log_normalizer)


def _joint_moments(density: Tilted) -> Moments | None:
    space, frame, m = density.base.space, density.frame, len(density.budgets)

    def terms(coordinates: Floats) -> Floats:
        points, log_slopes = frame.to_space(coordinates)
        excess = density.excess(points)
        products = (excess[:, None] * excess[..., None]).reshape(len(points), -1)
        return np.column_stack([excess, products, density(points) + log_slopes.sum(axis=1)])

    nest = Nest.of(frame.box, terms, [0], {})
    if space.dimension not in ACCURACY or nest.cost(0) > AFFORDABLE / 2:
        raise ValueError(
            f"constraints need integrals over all {space.dimension} parameters, which is too many: "
            "the limit is two on any range, and three or four on a bounded one. Fix some of them."
        )
    if not (integral := nest.total()) or not integral.proper:
        return None
    mean, products = integral.means[:m], integral.means[m:].reshape(m, m)
    return Moments(integral.log_total, mean, products - np.outer(mean, mean))
