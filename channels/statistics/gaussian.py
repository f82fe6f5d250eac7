"""Normal observations: a mean of any shape with known noise, or one mean with an unknown sd."""

import math
from collections.abc import Callable

import numpy as np
import scipy

from channels.arrays import Floats
from channels.statistics.law import MAX_PRODUCT, RATE, Fineness, Law, Product, Statistic

LOG_HEIGHT = -0.5 * math.log(2 * math.pi)
# A direction in which the means span less than this many deviations gets Gauss-Hermite nodes.
THIN = 2.2
# They number this many for each step of the span, and a few more.
THIN_NODES = 2.2
# A short Gauss rule of order n errs by under span^2n over this. Two atoms at the ends are worst.
CUMULANTS = {2: 30.0, 3: 100.0, 4: 300.0}
# A divergence below this is held to a share of itself.
WEAK = 0.01


class Means(Statistic):
    """A standard normal vector about `means(θ)`, of which only the part in their span matters."""

    def __init__(self, means: Callable[[Floats], Floats]) -> None:
        self.means = means

    def features(self, theta: Floats) -> Floats:
        return self.means(theta)

    def law(self, theta: Floats, fineness: Fineness) -> Law:
        means = self.means(theta)
        origin = means.mean(axis=0)
        means = means - origin
        axes = principal_axes(means)
        along = means @ axes.T
        spans = np.ptp(along, axis=0)
        # Directions in which two means differ by r add at most r²/2 to a divergence.
        outside = 2 * np.sum((means - along @ axes) ** 2, axis=1).max()
        left_out = np.append(np.cumsum(spans[::-1] ** 2 / 2)[::-1], 0) + outside
        allowed = math.exp(-RATE / fineness.step) * min(1, left_out[0] / WEAK)
        rank = int(np.clip(np.count_nonzero(left_out > allowed), 1, len(axes)))
        axes, middles = axes[:rank], along[:, :rank].min(axis=0) + spans[:rank] / 2
        rules = [normal_nodes(span, fineness, allowed) for span in spans[:rank]]
        nodes, logs, errors = zip(*rules, strict=True)
        owners = np.repeat(np.arange(rank), [len(own) for own in nodes])
        places, heights = np.concatenate(nodes), np.concatenate(logs)

        def tables(at: Floats) -> Floats:
            apart = ((self.means(at) - origin) @ axes.T - middles).take(owners, axis=1) - places
            return heights - apart * apart / 2

        fineness.afford(math.prod(map(len, nodes)), MAX_PRODUCT)
        return Product.of(tables, nodes, dropped=float(left_out[rank] + sum(errors)))


def principal_axes(means: Floats) -> Floats:
    """Orthonormal rows that span centred points, the widest first."""
    axes = np.linalg.svd(np.linalg.qr(means, mode="r"), full_matrices=False)[2]
    return axes[np.argsort(-np.ptp(means @ axes.T, axis=0), kind="stable")]


def normal_nodes(span: float, fineness: Fineness, allowed: float) -> tuple[Floats, Floats, float]:
    """Nodes for means within ±span/2, the log of the mass that each has when the mean is on it,
    and a bound on their error where finer nodes would be the same.
    """
    step, cut, refinements = fineness
    if span >= THIN:
        last = math.ceil((span / 2 + math.sqrt(2 * cut) - 0.8) / step)
        fineness.afford(2 * last)
        nodes = step * np.arange(-last, last + 1.0)
        return nodes, np.full_like(nodes, LOG_HEIGHT + math.log(step)), 0.0
    # Gauss's rule of order n misses only the cumulants of the mean from the 2n-th on.
    few = [(n, error) for n, by in CUMULANTS.items() if (error := span ** (2 * n) / by) <= allowed]
    order, error = few[0] if few else (5 + refinements + int(THIN_NODES * span / step), 0.0)
    nodes, weights = scipy.special.roots_hermitenorm(order)
    return nodes, np.log(weights / weights.sum()) + nodes**2 / 2, error


class MeanAndSpread(Statistic):
    """The mean and the spread of k normal observations, whose `parameters` are a mean and an sd."""

    def __init__(self, parameters: Callable[[Floats], Floats], k: int) -> None:
        self.parameters, self.k = parameters, k

    def features(self, theta: Floats) -> Floats:
        mean, sd = self.parameters(theta).T
        return np.column_stack([mean, np.log(sd)])

    def distance(self, first: Floats, second: Floats) -> Floats:
        """The Fisher metric is that of the hyperbolic plane."""
        shift = (first[..., 0] - second[..., 0]) * np.exp(-(first[..., 1] + second[..., 1]) / 2)
        rise = np.sinh((first[..., 1] - second[..., 1]) / 2)
        return math.sqrt(8 * self.k) * np.arcsinh(np.sqrt(shift**2 / 8 + rise**2))

    def law(self, theta: Floats, fineness: Fineness) -> Law:
        mean, sd = self.parameters(theta).T
        origin, unit, k = (mean.min() + mean.max()) / 2, sd.min(), self.k
        half, widest = np.ptp(mean) / 2 / unit, sd.max() / unit
        levels = []
        for spread, log_weight in zip(*spread_nodes(k - 1, widest, fineness), strict=True):
            # The sds that may have given this spread, of which the least sets the nodes' spacing.
            least = np.clip(math.sqrt(spread / (k + 3 * math.sqrt(2 * k))), 1, widest) / math.sqrt(
                k
            )
            reach = math.sqrt(2 * fineness.cut / k) * widest
            nodes, log_widths = widening(half + 3 * least, least, half + reach, fineness)
            squares = k * nodes**2 + spread
            levels.append([nodes, squares, log_widths + log_weight, np.full_like(nodes, spread)])
            fineness.afford(sum(len(level[0]) for level in levels))
        nodes, squares, logs, spreads = np.hstack(levels)

        def coefficients(at: Floats) -> Floats:
            mean, sd = self.parameters(at).T
            centred, precision = (mean - origin) / unit, (unit / sd) ** 2
            level = k / 2 * (np.log(precision) - centred**2 * precision)
            return np.column_stack(
                [k * centred * precision, -precision / 2, level, np.ones(len(at))]
            )

        logs += LOG_HEIGHT + math.log(k) / 2
        statistics = np.stack([nodes, squares, np.ones_like(nodes), logs])
        outcomes = np.column_stack([origin + unit * nodes, unit * np.sqrt(spreads / k)])
        return Law(coefficients, statistics, outcomes[:, : min(k, 2)])


def spread_nodes(freedom: int, widest: float, fineness: Fineness) -> tuple[Floats, Floats]:
    """Nodes for the sum of squares, and the log of the part of their mass that is free of sd."""
    if freedom == 0:
        return np.zeros(1), np.zeros(1)
    shape, tail = freedom / 2, math.exp(-fineness.cut)
    low = math.log(2 * scipy.special.gammaincinv(shape, tail))
    high = math.log(2 * scipy.special.gammainccinv(shape, tail) * widest**2)
    # Below the least sd's own spread the mixture has no features left, and the nodes spread out.
    scale = 1 / math.sqrt(shape + 1.5)
    start = math.log(freedom) - 4 * scale
    places = np.arange(
        -math.log1p(max(start - low, 0) / scale) - 1, (high - start) / scale + 1, fineness.step
    )
    logs = start + scale * (places - np.exp(-places))
    widths = scale * fineness.step * (1 + np.exp(-places))
    return np.exp(logs), np.log(widths) + shape * (logs - math.log(2)) - math.lgamma(shape)


def widening(half: float, scale: float, last: float, fineness: Fineness) -> tuple[Floats, Floats]:
    """Nodes out to ±last and their log widths: step·scale within ±half, and growing beyond."""
    # The share of its distance by which the spacing grows, as the sd that reaches so far does.
    growth = 0.25
    inner = half / scale
    end = inner + math.log1p(growth * max(last - half, 0) / scale) / growth + 1 / growth
    step = fineness.step
    fineness.afford(2 * end / step)
    places = step * np.arange(-math.ceil(end / step), math.ceil(end / step) + 1)
    up, down = np.exp(growth * (places - inner) - 1), np.exp(-growth * (places + inner) - 1)
    return scale * (places + (up - down) / growth), np.log(scale * step * (1 + up + down))
