"""The posterior of one parameter."""

import math
from dataclasses import dataclass
from typing import Any, Self

import jax
import numpy as np
from numpy.polynomial import chebyshev
from numpy.typing import ArrayLike

from capacity.inference.arguments import position, probabilities
from capacity.inference.quadrature.order import Order
from capacity.inference.quadrature.panels import ROUGH, divisible
from capacity.inference.search.mode import highest
from capacity.inference.stretching import Stretching
from capacity.priors.axis import Axis
from capacity.priors.coordinates import subspace
from capacity.priors.line import panels as pieces
from capacity.priors.line.curve import LogCurve
from capacity.priors.line.mass import Mass
from capacity.priors.line.panels import DEGREE, NODES, TO_CHEBYSHEV, TO_POWERS, Piecewise
from capacity.priors.line.reader import LogDensity
from capacity.priors.line.tails import Tail
from capacity.priors.scalar import ScalarPrior
from channels.arrays import Floats

# A tail that falls as θ^−(2 + this), or more slowly, is not told from one that has no mean.
MARGIN = 0.01
# A density with a smaller power than this at a finite end has a limit there.
NO_POWER = 1e-4
# No more of the mass than this lies beyond the last panel.
LEFT = 1e-6
# A panel whose log density is less accurate than this is not read.
TRUSTED = 1e-4
# No density shows this far down, and a polynomial that falls further loses the digits of its top.
FALL = 800.0
TO_HALVES = TO_CHEBYSHEV @ chebyshev.chebvander(np.append(NODES - 1, NODES + 1) / 2, DEGREE).T


@dataclass(frozen=True, eq=False, repr=False)
class ScalarPosterior(ScalarPrior):
    """A posterior density, which serves as the prior for further data too.

    If it is interpolated only where it has mass, `afresh` gives its log anywhere else.
    """

    afresh: LogDensity | None = None

    @classmethod
    def from_order(cls, order: Order, error: float) -> Self:
        """The density of the outermost parameter, whose log the integral's panels interpolate."""
        frame, axis, integrals = order.stretch.frame, order.stretch.axes[0], order.integral
        known = np.flatnonzero(~np.isnan(integrals.panels.logs).any(axis=1))
        panels = integrals.panels.pick(np.arange(known[0], known[-1] + 1))
        logs = panels.logs - integrals.log_totals
        # Panels stay rough only where they hold no mass, and there a chord will do.
        chords = pieces.place(logs[:, [0, -1]], NODES)
        ends, logs, errors = _gentle(
            panels.ends,
            np.where(panels.roughness[:, None] < ROUGH, logs, chords),
            panels.roughness + panels.noise,
        )
        logs -= axis.log_slope(pieces.place(ends, NODES))
        coefficients = (logs - logs[:, :1]) @ TO_CHEBYSHEV
        coefficients[~(errors < ROUGH), 2:] = 0
        powers = coefficients @ TO_POWERS
        powers[:, 0] += logs[:, 0]
        powers[~np.isfinite(logs).all(axis=1)] = [-np.inf] + [0] * DEGREE
        edges = np.append(ends[:, 0], ends[-1, 1])
        body = Piecewise(edges, powers.T.copy())
        tails = _tail(axis, body, edges[1], edges[0]), _tail(axis, body, edges[-2], edges[-1])
        curve = LogCurve(axis, body, tails, errors)
        space = subspace(frame.space, frame.order[:1])
        return cls(space, "Posterior", (), curve, Mass.of(curve), True, error, order.log_marginal)

    def logpdf(self, theta: ArrayLike) -> Any:
        """The log density, −∞ outside the range. JAX input gives JAX output, and can be traced."""
        values = super().logpdf(theta)
        if self.afresh is None or isinstance(values, jax.Array):
            return values
        points, values = np.asarray(theta, np.float64), np.array(values)
        with np.errstate(all="ignore"):
            panel = np.searchsorted(self.curve.body.edges, self.curve.axis.stretch(points))
            far = ~(np.r_[np.inf, self.curve.errors, np.inf][panel] < TRUSTED)
            if (far := far & (points > self.space.lower[0]) & (points < self.space.upper[0])).any():
                found = self.afresh(points[far][:, None])
                values[far] = np.where(np.isnan(found), values[far], found)
        return values[()]

    def mode(self) -> float:
        """The θ of greatest density. It is an end of the range where the density is infinite."""
        axis, ends = self.curve.axis, np.append(self.space.lower, self.space.upper)
        if (singular := self.logpdf(ends) == np.inf).any():
            return float(ends[singular][0])
        u = pieces.place(pieces.between(self._mass("mode").within.edges), NODES).ravel()
        stretch = Stretching.of(self.space, 0, np.array([axis.pivot]), [axis.scale])
        with np.errstate(all="ignore"):
            u = np.clip(u, *stretch.reach)
            start = u[[self.curve(u).argmax()], None]
        return float(highest(stretch, self.log_density, start)[0])

    @np.errstate(all="ignore")
    def mean(self) -> float:
        """∫ θ π(θ | data) dθ. It is refused where a tail is too heavy for it to exist."""
        axis, mass, total = self.curve.axis, self._mass("mean"), 0.0
        u, log_weights = mass.rule()
        log_weights += self.curve.in_u(u) - mass.log_total
        # Where θ overflows, its distance from the pivot is its slope in u.
        offsets = abs(axis.theta(u) - axis.pivot)
        log_offsets = np.where(offsets < np.inf, np.log(offsets), axis.log_slope(u))
        for side, tail, end in zip(
            (0, -1), self.curve.tails, (axis.lower, axis.upper), strict=True
        ):
            if math.isfinite(end):
                continue
            decay, last = -2 - tail.growth(), mass.within.edges[[side]]
            if not decay > MARGIN + 10 * tail.error * math.isfinite(decay):
                name = self.space.names[0]
                raise ValueError(
                    f"The posterior of {name} has no mean: towards {end:g} its density falls only "
                    f"as |{name}|^{tail.growth():.3g}. Use the median, ppf(0.5), or interval()."
                )
            beyond = self.curve.in_u(last) + axis.log_slope(last) - mass.log_total
            total += math.copysign(np.exp(beyond[0]) / decay, end)
        return float(axis.pivot + total + np.sign(u) @ np.exp(log_weights + log_offsets))

    def interval(self, level: float = 0.95, side: str = "two-sided") -> tuple[float, float]:
        """The ends (low, high) between which the posterior has probability `level`.

        "two-sided" leaves equal tails. For "upper", `high` is the upper limit and `low` is the
        end of the range; "lower" is the reverse.
        """
        low, high = self.ppf(probabilities(level, side))
        return float(low), float(high)

    def marginal(self, name: str) -> Self:
        """This posterior itself."""
        position(self.space.names, name)
        return self

    def quantiles_in_words(self) -> str:
        """The median and the central 95%, with enough digits to tell them apart."""
        low, median, high = self.ppf([0.025, 0.5, 0.975])
        with np.errstate(all="ignore"):
            digits = int(np.clip(np.nan_to_num(4 + np.log10(abs(median) / (high - low))), 6, 17))
        return f"median {median:.{digits}g}, central 95% from {low:.{digits}g} to {high:.{digits}g}"

    def _summary(self) -> list[str]:
        return [self.quantiles_in_words(), f"estimated error of probabilities: {self.error:.0e}"]


def _gentle(ends: Floats, logs: Floats, errors: Floats) -> tuple[Floats, Floats, Floats]:
    """The panels in halves, and those that fall far from a density that shows halved again."""
    split = np.ones(len(ends), bool)
    while split.any():
        halves = np.vstack(np.hsplit(logs[split] @ TO_HALVES, 2))
        ends = np.vstack([ends[~split], pieces.halves(ends[split])])
        logs, errors = (
            np.vstack([logs[~split], halves]),
            np.r_[errors[~split], *[errors[split]] * 2],
        )
        split = (logs.max(axis=1) > -FALL) & (np.ptp(logs, axis=1) > FALL)
        split &= np.isfinite(logs).all(axis=1) & divisible(ends)
    order = np.argsort(ends[:, 0])
    return ends[order], logs[order], errors[order]


def _tail(axis: Axis, body: Piecewise, inner: float, end: float) -> Tail:
    """The straight continuation of the last panel. Its error is how much that has flattened."""
    step = (end - inner) / 8
    u = end - step * np.array([7, 6, 1, 0])
    logs, volumes = body(u), axis.log_slope(u)
    before, slope = np.diff(logs)[::2] / abs(step)
    if not np.isfinite(slope):
        return Tail(-math.inf)
    # The panels end where no mass is left, perhaps on the flank of a ripple, which must not go on.
    widening = (volumes[3] - volumes[2]) / abs(step)
    if not -(slope + widening) * LEFT > np.exp(logs[3] + volumes[3]):
        return Tail(float(min(logs[3] / abs(end), -2) - 1))
    return Tail(float(slope) * (abs(slope) > NO_POWER), error=float(max(slope - before, 0)))
