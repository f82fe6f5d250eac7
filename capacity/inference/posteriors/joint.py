"""The posterior of two or three parameters."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from capacity.inference.arguments import position
from capacity.inference.posteriors.scalar import ScalarPosterior
from capacity.inference.quadrature.order import Order
from capacity.inference.search.mode import highest
from capacity.inference.stretching import Stretching
from capacity.priors.coordinates import from_stretched
from capacity.priors.integrals.nested import Integral
from capacity.priors.joint.coupled import Block
from capacity.priors.joint.factors import Product
from capacity.priors.joint.prior import JointPrior
from capacity.priors.line.reader import LogDensity
from channels.arguments import count, read_seed
from channels.arrays import Floats

# The step of a central difference, in conditional standard deviations.
DIFFERENCE = 1e-4
# Draws made at once, which bounds the memory.
DRAWS = 50_000
# A plot's contours enclose these probabilities, on a grid with this many points each way.
CONTOURS, GRID = (0.95, 0.68), 161


@dataclass(frozen=True, eq=False, repr=False)
class JointPosterior(JointPrior):
    """A posterior density with its `marginals`, and the `order` of integration that draws it."""

    order: Order
    marginals: tuple[ScalarPosterior, ...]

    @classmethod
    def from_order(cls, order: Order, marginals: tuple[ScalarPosterior, ...]) -> Self:
        stretch, height, log_total = order.stretch, order.height, order.log_total
        frame, d = stretch.frame, len(marginals)
        block = Block(frame.box, height, Integral(True, log_total, marginals[0].error))
        parts = Product(frame, [list(range(d))], [block])
        steps = DIFFERENCE / np.linalg.norm(np.linalg.inv(order.peaks.root), axis=1).max(axis=0)
        gradient = partial(_differentiate, height, stretch, steps)
        fields = frame.space, "Posterior", (), parts, height, gradient, log_total, None
        return cls(*fields, order, marginals)

    def marginal(self, name: str) -> ScalarPosterior:
        """The posterior of one parameter, with the others integrated out."""
        return self.marginals[position(self.space.names, name)]

    def mode(self) -> Floats:
        """The point of greatest joint density."""
        return highest(self.order.stretch, self.function, self.order.peaks.u)

    def mean(self) -> Floats:
        """Each parameter's mean. It is refused if one of them has none."""
        return np.array([marginal.mean() for marginal in self.marginals])

    def interval(self, level: float = 0.95, side: str = "two-sided") -> Floats:
        """Each parameter's marginal interval, as a row (low, high)."""
        return np.array([marginal.interval(level, side) for marginal in self.marginals])

    @np.errstate(all="ignore")
    def sample(self, n: int, seed: Any = 0) -> Floats:
        """n independent draws, (n, d), by inverting each conditional CDF in turn."""
        n, random, draws = count("n", n), np.random.default_rng(read_seed(seed)), []
        # The last sliver before a cliff may hold no mass, and is drawn from again.
        while n:
            draws.append(self.order.quantiles(random.random((min(n, DRAWS), self.space.dimension))))
            n -= len(draws[-1])
        return np.vstack(draws)

    def plot(self, ax: Any = None, names: Any = None, **style: Any) -> Any:
        """Draw the 68% and 95% regions of highest density, and return the axes.

        With three parameters, `names` chooses two, by default the first two, and draws are shown.
        """
        from capacity.plots.canvas import axes, plain

        shown = [position(self.space.names, name) for name in names or self.space.names[:2]]
        if len(set(shown)) != 2 or len(shown) != 2:
            raise ValueError(f"names must be two parameters, but is {names!r}.")
        ax = axes(ax)
        draws, ends = self.sample(4000), self.interval(0.99)[shown]
        # A region of highest density reaches beyond the marginals' quantiles on its steep side.
        ends = ends + np.diff(ends) * [-0.1, 0.1]
        ends = np.clip(ends, self.space.lower[shown, None], self.space.upper[shown, None])
        if self.space.dimension > 2:
            ax.scatter(*draws[:, shown].T, **{"s": 4, "alpha": 0.3, "linewidths": 0} | style)
        else:
            shares = np.linspace(0.001, 0.999, GRID // 2)
            x, y = (
                np.union1d(np.linspace(pair[0], pair[1], GRID // 2), self.marginals[j].ppf(shares))
                for j, pair in zip(shown, ends, strict=True)
            )
            grid = np.stack(np.meshgrid(x, y), axis=-1)[..., shown]
            levels = np.quantile(self.logpdf(draws), 1 - np.array(CONTOURS))
            logs = np.clip(self.logpdf(grid), levels[0] - 10, levels[1] + 10)
            drawn = ax.contour(x, y, logs, levels, **{"colors": "C0", "linestyles": "-"} | style)
            ax.clabel(drawn, fmt=dict(zip(levels, map("{:.0%}".format, CONTOURS), strict=True)))
        ax.set(xlim=ends[0], ylim=ends[1])
        ax.set_xlabel(plain(self.space.names[shown[0]]), usetex=False)
        ax.set_ylabel(plain(self.space.names[shown[1]]), usetex=False)
        return ax

    def _needs_one_parameter(self, call: str) -> ValueError:
        return ValueError(
            f"{call} is for one parameter, and this posterior has {self.space.dimension}. "
            f"Choose one, as in marginal({self.space.names[0]!r}).{call}."
        )

    def _summary(self) -> list[str]:
        lines = [f"{m.space.names[0]}: {m.quantiles_in_words()}" for m in self.marginals]
        return [*lines, f"estimated error of probabilities: {self.error:.0e}"]


def _differentiate(
    height: LogDensity, stretch: Stretching, steps: Floats, points: Floats
) -> tuple[Floats, Floats]:
    """The log density and its gradient, by differences on the scale of the posterior's peak."""
    frame, (n, d) = stretch.frame, points.shape
    moves = np.vstack([np.diag(steps), -np.diag(steps)])
    box = from_stretched(
        stretch.axes, (stretch.coordinates(points)[:, None] + moves).reshape(-1, d)
    )[0]
    around, log_shares = frame.to_space(box)
    values = height(np.vstack([points, around]))
    rises = np.diff((values[n:] + log_shares.sum(axis=1)).reshape(n, 2, d), axis=1)[:, 0]
    runs = np.diagonal(np.diff(box.reshape(n, 2, d, d), axis=1)[:, 0], axis1=1, axis2=2)
    return values[:n], frame.gradient(*frame.to_box(points), rises / runs)
