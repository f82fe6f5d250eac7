"""Normal observations: a mean of any shape with known noise, or one mean with an unknown sd."""

import math
from collections.abc import Callable

import numpy as np
import scipy

from channels.arrays import Floats
from channels.regions.law import Fineness, Law, Product, Statistic, require_few

LOG_HEIGHT = -0.5 * math.log(2 * math.pi)
# A direction in which the means span less than this many deviations gets Gauss-Hermite nodes.
THIN = 3.0
# The span of the means is found from at most this many of them.
SPANNING = 4096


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
        # Leaving out directions in which two means differ by r moves a divergence by at most r²/2.
        outside = np.sum((means - along @ axes) ** 2, axis=1).max()
        left_out = (
            np.append(np.cumsum(np.ptp(along, axis=0)[::-1] ** 2)[::-1], 0) + 4 * outside
        ) / 2
        allowed = math.exp(-6.5 / fineness.step) * min(1, left_out[0])
        rank = max(1, min(len(axes), np.count_nonzero(left_out > allowed)))
        low, high = along[:, :rank].min(axis=0), along[:, :rank].max(axis=0)
        axes, middles = axes[:rank], (low + high) / 2

        nodes, logs = zip(*(normal_nodes(half, fineness) for half in (high - low) / 2), strict=True)
        owners = np.repeat(np.arange(rank), [len(own) for own in nodes])
        places, heights = np.concatenate(nodes), np.concatenate(logs)

        def tables(at: Floats) -> Floats:
            apart = ((self.means(at) - origin) @ axes.T - middles).take(owners, axis=1) - places
            return heights - apart * apart / 2

        return Product.of(tables, list(nodes), False, float(left_out[rank]))


def principal_axes(means: Floats) -> Floats:
    """Orthonormal rows that span centred points, the widest first."""
    some = means[:: 1 + len(means) // SPANNING]
    axes = np.linalg.svd(some, full_matrices=False)[2]
    return axes[np.argsort(-np.ptp(means @ axes.T, axis=0), kind="stable")]


def normal_nodes(half: float, fineness: Fineness) -> tuple[Floats, Floats]:
    """Nodes for means within ±half, and the log of the mass that each has when the mean is on it."""
    step, cut = fineness
    if 2 * half < THIN:
        # The log mixture has its poles π/(2·half) from the real axis, which sets the rate.
        digits = 6.5 / step + 1
        order = math.ceil(1 + digits / math.log1p(1 / max(half, 1e-3) ** 2) / 2 + digits * half / 2)
        nodes, weights = scipy.special.roots_hermitenorm(order)
        return nodes, np.log(weights / weights.sum()) + nodes**2 / 2
    last = math.ceil((half + math.sqrt(2 * cut) - 0.5) / step)
    require_few(2 * last)
    nodes = step * np.arange(-last, last + 1.0)
    return nodes, np.full_like(nodes, LOG_HEIGHT + math.log(step))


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
        step, cut = fineness
        levels = []
        for spread, log_weight in zip(*spread_nodes(k - 1, widest, fineness), strict=True):
            # The sds that may have given this spread, of which the least sets the nodes' spacing.
            least = np.clip(math.sqrt(spread / (k + 3 * math.sqrt(2 * k))), 1, widest) / math.sqrt(
                k
            )
            reach = math.sqrt(2 * cut / k) * widest
            nodes, log_widths = widening(half + 3 * least, least, half + reach, step)
            squares = k * nodes**2 + spread
            levels.append([nodes, squares, log_widths + log_weight, np.full_like(nodes, spread)])
            require_few(sum(len(level[0]) for level in levels))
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
    """Nodes S for sd²·χ², with the log of their weights times S^(freedom/2 − 1) / 2^… Γ(…)."""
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


def widening(half: float, scale: float, last: float, step: float) -> tuple[Floats, Floats]:
    """Nodes out to ±last and their log widths: step·scale within ±half, and growing beyond."""
    # The share of its distance by which the spacing grows, as the sd that reaches so far does.
    growth = 0.25
    inner = half / scale
    end = inner + math.log1p(growth * max(last - half, 0) / scale) / growth + 1 / growth
    require_few(2 * end / step)
    places = step * np.arange(-math.ceil(end / step), math.ceil(end / step) + 1)
    up, down = np.exp(growth * (places - inner) - 1), np.exp(-growth * (places + inner) - 1)
    return scale * (places + (up - down) / growth), np.log(scale * step * (1 + up + down))
