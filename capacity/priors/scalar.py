"""A density of one parameter."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from capacity.priors.axis import Axis
from capacity.priors.line import panels as pieces
from capacity.priors.line.curve import PROBES, TOLERANCE, LogCurve, trace
from capacity.priors.line.mass import Mass
from capacity.priors.line.mending import NARROW, mend
from capacity.priors.line.reader import LogDensity, Reader
from capacity.priors.prior import Prior, as_floats
from channels.arguments import count, read_seed
from channels.arrays import Floats
from channels.space import Space

# Where unresolved panels hold more of the mass than this, a pole inside the range may hold it all.
UNRESOLVED_MASS = 1e-3
# A tail whose exponent is this unsure would be a guess.
ERRATIC = 0.3
# The distance in u over which the error of a tail is counted.
ONWARD = 10
# An improper density this many nats below its value at the pivot is faint.
FAINT = 10
# The largest u at which θ is still a normal float.
LAST_FLOAT = 690
# The share of the mass that a plot leaves out at an end where the density runs off.
PLOT_MARGIN = 0.005


@dataclass(frozen=True, eq=False, repr=False)
class ScalarPrior(Prior):
    """An interpolated log density. It keeps no reference to the function that it came from."""

    curve: LogCurve
    mass: Mass | None
    is_proper: bool | None
    estimated_error: float

    @classmethod
    def of(
        cls,
        space: Space,
        log_density: LogDensity,
        title: str,
        *,
        axis: Axis | None = None,
        probes: int = PROBES,
        tolerance: float = TOLERANCE,
        slow: bool = False,
    ) -> Self:
        """The density proportional to exp(log_density), a NumPy function of points (n, 1).

        The search for its mass starts at the pivot of `axis`, if given. `probes` even points check
        for features between the panels' nodes. A `slow` function is not followed far along a
        power law.
        """
        read = Reader(axis or Axis.of(space.lower[0], space.upper[0]), log_density, slow)
        with np.errstate(all="ignore"):
            curve, notes = mend(trace(read, space.names[0], probes, tolerance), space.names[0])
        prior = cls.from_curve(space, curve, title)
        return replace(prior, notes=(*prior.notes, *notes))

    @classmethod
    def from_curve(cls, space: Space, curve: LogCurve, title: str) -> Self:
        """Decide whether the curve has a finite integral, and if so take it."""
        name, ends = space.names[0], (curve.axis.lower, curve.axis.upper)
        with np.errstate(all="ignore"):
            panels = pieces.between(curve.body.edges)
            logs = curve.in_u(pieces.place(panels, pieces.NODES[1:-1])).max(axis=1)
            if logs.max() == -np.inf:
                raise ValueError(
                    f"The density is zero all over {space}: the model does not depend on {name}, "
                    "or does so only at a scale far from 1. Check the model, or narrow the range."
                )
            shares = np.exp(logs - logs.max()) * np.diff(panels)[:, 0]
            doubts = shares / shares.sum() * np.minimum(curve.errors, 1)
            verdicts = [
                t.is_integrable(math.isfinite(e)) for t, e in zip(curve.tails, ends, strict=True)
            ]
            for tail, verdict, edge in zip(
                curve.tails, verdicts, curve.axis.theta(curve.body.edges[[0, -1]]), strict=True
            ):
                if verdict is None and tail.error > ERRATIC:
                    raise ValueError(
                        f"The density cannot be followed past {name}={edge:.6g}: "
                        "it oscillates, or the model has lost its digits. End the range there."
                    )
            notes = [
                f"Its integral {does} as {name} goes to {' or '.join(at)}."
                for verdict, does in ((False, "diverges"), (None, "may diverge"))
                if (at := [f"{e:g}" for e, v in zip(ends, verdicts, strict=True) if v is verdict])
            ]
            if doubts.sum() > UNRESOLVED_MASS and all(verdicts):
                pole = curve.axis.theta(panels[np.argmax(doubts)])[0]
                verdicts.append(None)
                notes.append(f"Its integral cannot be resolved near {name}={pole:.6g}.")
            proper = False if False in verdicts else None if None in verdicts else True
            mass = Mass.of(curve) if proper else None
            error = _error(curve, logs, doubts.sum(), mass)
        return cls(space, title, tuple(notes), curve, mass, proper, error)

    @property
    def proper(self) -> bool | None:
        return self.is_proper

    @property
    def error(self) -> float:
        return self.estimated_error

    @property
    def log_normalizer(self) -> float:
        if self.mass:
            return self.mass.log_total
        return math.nan if self.proper is None else math.inf

    def log_density(self, points: Floats) -> Floats:
        # NumPy's scalars are much quicker than its arrays of one number.
        theta = points[0, 0] if len(points) == 1 else points[:, 0]
        with np.errstate(all="ignore"):
            return self._evaluate(theta, np).reshape(-1)

    def log_density_and_gradient(self, points: Floats) -> tuple[Floats, Floats]:
        axis, values = self.curve.axis, self.log_density(points)
        with np.errstate(all="ignore"):
            u = axis.stretch(points[:, 0])
            slopes = self.curve.slope(u) * np.exp(-axis.log_slope(u))
        return values, np.where(np.isfinite(values), slopes, 0)[:, None]

    def _traced(self, theta: jax.Array) -> jax.Array:
        return self._compiled(theta)

    @cached_property
    def _compiled(self) -> Any:
        plain = partial(self._evaluate, xp=jnp)
        function = jax.custom_jvp(lambda theta: plain(theta))

        # A slope taken forwards compiles into the same loop as the value, and stores nothing.
        @function.defjvp
        def with_slope(primals: Any, tangents: Any) -> Any:
            values, slopes = jax.jvp(plain, primals, (jnp.ones_like(primals[0]),))
            return values, slopes * tangents[0]

        return jax.jit(function)

    def _evaluate(self, theta: Any, xp: Any) -> Any:
        axis = self.curve.axis
        outside = (theta < axis.lower) | (theta > axis.upper) | xp.isinf(theta)
        u = axis.stretch(xp.where(outside, axis.pivot, theta), xp)
        values = self.curve(u, xp) - (self.mass.log_total if self.mass else 0.0)
        for tail, end in zip(self.curve.tails, (axis.lower, axis.upper), strict=True):
            if tail.growth() and math.isfinite(end):
                values = xp.where(theta == end, math.copysign(math.inf, tail.growth()), values)
        return xp.where(outside, -math.inf, values)

    def cdf(self, theta: ArrayLike) -> Any:
        """P(θ ≤ theta)."""
        mass, axis, points = self._mass("cdf"), self.curve.axis, as_floats("theta", theta)
        if np.isnan(points).any():
            raise ValueError("theta holds NaN, where the CDF has no value. Give numbers.")
        with np.errstate(all="ignore"):
            inner = mass.cdf(axis.stretch(points))
        return np.where(points <= axis.lower, 0, np.where(points >= axis.upper, 1, inner))[()]

    def ppf(self, q: ArrayLike) -> Any:
        """The θ below which the prior has probability q."""
        mass, axis, levels = self._mass("ppf"), self.curve.axis, as_floats("q", q)
        if (illegal := ~((levels >= 0) & (levels <= 1))).any():
            raise ValueError(f"q is a probability, from 0 to 1, but holds {levels[illegal][0]}.")
        with np.errstate(all="ignore"):
            inner = axis.theta(mass.quantile(levels.ravel())).reshape(levels.shape)
        return np.where(levels == 0, axis.lower, np.where(levels == 1, axis.upper, inner))[()]

    def sample(self, n: int, seed: Any = 0) -> Floats:
        self._require_proper("sample")
        return self.ppf(np.random.default_rng(read_seed(seed)).random(count("n", n)))

    def rule(self) -> tuple[Floats, Floats]:
        """Points (n, 1) and weights that sum to one, for expectations of smooth functions."""
        mass = self._mass("An expectation")
        with np.errstate(all="ignore"):
            u, log_weights = mass.rule()
            weights = np.exp(self.curve.in_u(u) + log_weights - mass.log_total)
        axis = self.curve.axis
        # Mass beyond the last float is put there, and not on an end where a function is infinite.
        u = np.clip(u, -LAST_FLOAT, LAST_FLOAT)
        return axis.theta(u[weights > 0])[:, None], weights[weights > 0]

    def plot(self, ax: Any = None, **style: Any) -> Any:
        """Draw the density, on `ax` or on new axes, and return the axes."""
        from capacity.plots.canvas import axes, plain

        ax = axes(ax)
        axis, shares = self.curve.axis, np.linspace(0, 1, 801)
        ends = self.ppf([PLOT_MARGIN, 1 - PLOT_MARGIN]) if self.proper else None
        if ends is None:
            ends = axis.theta(np.array([-2.5, 2.5]))
        elif np.ptp(ends) > (axis.upper - axis.lower) / 2:
            ends = np.array([axis.lower, axis.upper])
        theta = ends[0] + np.ptp(ends) * shares[1:-1]
        if self.proper:
            theta = np.union1d(theta, np.clip(self.ppf(shares), theta[0], theta[-1]))
        ax.plot(theta, self.pdf(theta), **{"label": self.title} | style)
        ax.set_xlabel(plain(self.space.names[0]), usetex=False)
        ax.set_ylabel("density" if self.proper else "density, unnormalized")
        ax.set_ylim(bottom=0, auto=None)
        return ax

    def _mass(self, call: str) -> Mass:
        self._require_proper(call)
        assert self.mass is not None
        return self.mass

    def _summary(self) -> list[str]:
        lines = super()._summary()
        if self.proper:
            low, median, high = self.ppf([0.025, 0.5, 0.975])
            lines = [f"proper; median {median:.6g}, central 95% from {low:.6g} to {high:.6g}"]
        return [*lines, f"estimated error of the log density: {self.error:.0e}"]


def _error(curve: LogCurve, logs: Floats, mean: float, mass: Mass | None) -> float:
    """The `mean` error under a proper density, and otherwise the largest where it is not faint.

    `logs` holds each panel's greatest log density in u.
    """
    edges, tails = curve.body.edges, np.minimum([tail.error for tail in curve.tails], 1)
    ends = curve.in_u(edges[[0, -1]])
    if mass:
        return float(mean + ONWARD * np.minimum(np.exp(ends - mass.log_total), 1) @ tails)
    floor = logs[np.argmin(abs(edges[:-1]))] - FAINT
    seen = (logs > floor) & (np.diff(edges) > NARROW)
    return float(
        max(mean, curve.errors.max(where=seen, initial=0)) + ONWARD * (ends > floor) @ tails
    )
