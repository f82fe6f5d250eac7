"""Panels on the real line, between the places where a density starts, ends or breaks.

Each segment is covered from its peak outward, through the map x = peak ± scale · sinh t. Toward a
finite end the map slows down exponentially, so a power of the distance to that end is smooth in t.
"""

import functools
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre

from channels.arrays import Bools, Floats, Ints
from channels.calculus.quadrature.panels import NEGLIGIBLE, NODES, Integrand, Placed, clean

# The map is nearly straight over this many standard deviations, so the first panel reaches
# eleven of them, past all of a normal law. Later panels double.
STRETCH = 3.0
FIRST_PANEL = 2.0
# Panels stop this many floats short of an end, so that distances to it keep four digits.
MARGIN_FLOATS = 2.0**14
# Or at this share of the way to an end that moves, so that differences in θ have room.
MOVING_MARGIN = 1e-7
# A score grows toward a moving end as 1/distance, which makes this much less mass matter.
NEGLIGIBLE_IF_MOVING = NEGLIGIBLE + 2 * np.log(MOVING_MARGIN)
FEWEST_FLOATS = 256
TINY, HUGE = 1e-280, 1e300
# The search for a peak starts on e^±8, narrows fifteen times a round, and ends on this many
# points within a nat of the top. A thorough one starts on e^±40, in steps of 2%.
SEARCH, SEARCH_ROUNDS, ON_TOP = 8.0, 60, 3
WIDE_SEARCH = np.linspace(-40, 40, 4096)
# Pieces meet this many scales off the peak, where a kink would go unnoticed.
OFF_PEAK = 0.1 * np.euler_gamma


class Lobatto(NamedTuple):
    """The Gauss-Lobatto rule on [0, 1], and matrices that act on values at its nodes."""

    nodes: Floats
    partial: Floats
    derivative: Floats
    last_terms: Floats


@functools.cache
def lobatto() -> Lobatto:
    """With nodes at a panel's very ends, no kink can hide beside them."""
    nodes = np.r_[-1, legendre.Legendre.basis(NODES - 1).deriv().roots().real, 1]
    coefficients = np.linalg.inv(legendre.legvander(nodes, NODES - 1))
    partial = legendre.legval(nodes, legendre.legint(coefficients, lbnd=-1)).T / 2
    derivative = 2 * legendre.legval(nodes, legendre.legder(coefficients)).T
    return Lobatto((nodes + 1) / 2, partial, derivative, coefficients[-3:].astype(float))


def segments(breaks: Floats) -> Bools:
    """Which gaps between breaks hold enough floats to integrate over."""
    lows, highs = breaks[:, :-1], breaks[:, 1:]
    grain = np.nan_to_num(np.spacing(np.minimum(np.abs(lows), np.abs(highs))))
    return highs - lows > FEWEST_FLOATS * np.maximum(grain, TINY)


def unfold(y: Floats, low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """The real line mapped onto segments, by sinh, exp or the logistic function; and the slope."""
    width, small = high - low, np.exp(-np.abs(y))
    inward = width * small / (1 + small)
    x = np.select(
        [np.isfinite(width), np.isfinite(low), np.isfinite(high)],
        [np.where(y < 0, low + inward, high - inward), low + np.exp(y), high - np.exp(-y)],
        np.sinh(y),
    )
    unbounded = np.isinf(low) & np.isinf(high)
    return x, np.where(unbounded, np.cosh(y), 1 / (1 / (x - low) + 1 / (high - x)))


def find_peaks(
    integrand: Integrand, owner: Ints, low: Floats, high: Floats, thorough: Bools
) -> tuple[Floats, Floats]:
    """Where each segment's mass lies, and on what scale."""

    def heights(y: Floats, at: Ints) -> Floats:
        x, slope = unfold(y, low[at, None], high[at, None])
        # On the whole line the slope of the map would only drag the peak away from zero.
        bounded = np.isfinite(low[at, None]) | np.isfinite(high[at, None])
        return clean(integrand(x, owner[at]) + np.where(bounded, np.log(slope), 0))

    middle, radius = np.zeros(len(owner)), np.full(len(owner), SEARCH)
    spread, at = np.ones(len(owner)), np.arange(len(owner))
    if len(wide := at[thorough[owner]]):
        middle[wide] = WIDE_SEARCH[heights(np.tile(WIDE_SEARCH, (len(wide), 1)), wide).argmax(1)]
        radius[wide] = WIDE_SEARCH[1] - WIDE_SEARCH[0]
    for _ in range(SEARCH_ROUNDS):
        step = 2 * radius[at] / (NODES - 1)
        y = (middle[at] - radius[at])[:, None] + step[:, None] * np.arange(NODES)
        logs = heights(y, at)
        best, top = logs.argmax(axis=1), logs.max(axis=1)
        on_top = (logs > top[:, None] - 1).sum(axis=1)
        empty = top == -np.inf
        middle[at] = np.where(empty, 0, y[np.arange(len(at)), best])
        # From far away a heavy tail is nearly level, and only its slope points to the peak.
        sloping = np.where(radius[at] < SEARCH, on_top < NODES, top > logs.min(axis=1))
        outside = ((best == 0) | (best == NODES - 1)) & sloping & ~empty
        outside &= np.abs(middle[at]) + 3 * radius[at] < np.log(HUGE)
        # A normal density is within a nat of its peak over √8 standard deviations.
        spread[at] = np.where(empty, 1, np.minimum(on_top * step / np.sqrt(8), 1))
        bend = -np.diff(logs, 2, axis=1)[np.arange(len(at)), np.clip(best - 1, 0, NODES - 3)]
        sharp = (on_top < ON_TOP) | (radius[at] >= SEARCH) & (bend > 1) & (bend < np.inf)
        radius[at] = np.where(outside, 3 * radius[at], step)
        at = at[outside | sharp & ~empty]
        if not len(at):
            break
    peak, slope = unfold(middle + OFF_PEAK * spread, low, high)
    # Where the integrand only rises toward an end, the search runs into the last floats.
    inside = FEWEST_FLOATS / 4 * np.maximum(np.nan_to_num(np.spacing(np.abs([low, high]))), TINY)
    inside = np.minimum(inside, (high - low) / 4)
    peak = np.clip(peak, low + inside[0], high - inside[1])
    return peak, np.fmax(slope * spread, np.maximum(np.spacing(np.abs(peak)), TINY))


class Line:
    """The segments between sorted breaks (n, b), each as two pieces that start at its peak.

    `moving` marks the breaks that move with θ.
    """

    starts_at_peak = True
    horizon = 40.0
    max_depth = 20
    noise = 1e-6

    def __init__(
        self, integrand: Integrand, breaks: Floats, moving: Bools, thorough: Bools
    ) -> None:
        lows, highs = breaks[:, :-1], breaks[:, 1:]
        owner, segment = np.nonzero(segments(breaks))
        low, high = lows[owner, segment], highs[owner, segment]
        peak, scale = find_peaks(integrand, owner, low, high, thorough)
        self.owner, self.peak = np.tile(owner, 2), np.tile(peak, 2)
        self.end, self.direction = np.r_[low, high], np.repeat([-1.0, 1.0], len(owner))
        self.reach = np.abs(self.end - self.peak)
        self.scale = np.minimum(np.tile(STRETCH * scale, 2), self.reach)
        self.moving = np.r_[moving[owner, segment], moving[owner, segment + 1]]
        self.negligible = np.where(self.moving, NEGLIGIBLE_IF_MOVING, NEGLIGIBLE)

        floats = np.spacing(np.abs(self.end))
        margin = np.minimum(MARGIN_FLOATS * floats, MOVING_MARGIN * self.scale)
        margin = np.maximum(np.where(self.moving, MOVING_MARGIN * self.scale, margin), 32 * floats)
        margin = np.clip(margin, TINY, self.reach / 2)
        self.margin = np.abs(self.end - self.direction * margin - self.end)
        distance = np.where(np.isinf(self.end), HUGE, self.reach * np.log(self.reach / self.margin))
        self.limit = np.arcsinh(np.minimum(distance / self.scale, HUGE))

    def place(self, piece: Ints, low: Floats, high: Floats) -> Placed:
        rule, width = lobatto(), (high - low)[:, None]
        peak, scale, reach, end, direction = (
            field[piece, None]
            for field in (self.peak, self.scale, self.reach, self.end, self.direction)
        )
        t = low[:, None] + width * rule.nodes
        origin, offset, slope = peak, scale * np.sinh(t), scale * np.cosh(t)
        length = slope
        if np.isfinite(reach).any():
            decay = offset / reach
            left = np.exp(-decay)
            near = decay > 1
            bent = np.where(near, -reach * left, -reach * np.expm1(-decay))
            origin, offset = np.where(near, end, peak), np.where(decay > 0, bent, offset)
            length, slope = np.minimum(slope, reach * left), slope * left
        nodes = origin + direction * offset
        # Rounding moves each node by a known amount. The weights follow it, to first order.
        moved = direction * (nodes - origin) - offset
        weights = rule.partial[-1]
        correction = (weights * moved) @ rule.derivative / (slope * width)
        weights = weights - np.where(np.abs(correction) < weights / 2, correction, 0)
        return Placed(nodes, np.log(slope * width), weights, 4 * np.spacing(np.abs(nodes)) / length)

    def residual(self, values: Floats, width: Floats) -> Floats:
        return np.abs(values @ lobatto().last_terms.T).max(axis=1)

    def parts(self, width: Floats) -> Ints:
        return np.full(len(width), 2)

    def after(self, piece: Ints, low: Floats) -> Floats:
        return np.minimum(np.maximum(2 * low, FIRST_PANEL), self.limit[piece])

    def steps(self, piece: Ints, values: Floats, width: Floats) -> Floats:
        """The mass between each node and the next lower one."""
        between = np.diff(values @ lobatto().partial.T, axis=1)
        falling = self.direction[piece, None] < 0
        return np.where(
            falling, np.pad(between, ((0, 0), (0, 1))), np.pad(between, ((0, 0), (1, 0)))
        )
