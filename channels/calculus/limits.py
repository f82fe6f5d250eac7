"""Limits at the ends of ranges, and wherever else a formula gives 0/0.

A quantity is sampled on a ladder of distances δ that halve, and fitted as δ^α times a smooth
function. The fit gives the limit. It also stands in next to an end where the formula has lost its
digits, as 1 − cos²φ has at φ = 1e-9.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from channels.arrays import Floats
from channels.calculus.probes import extent, probes
from channels.space import Space

RUNGS = 64
# Rungs evaluated at once.
FLIGHT = 8
# A fit takes this many neighbouring rungs: one for α, and the rest for a polynomial.
WINDOW = 7
# The first rung as a share of the range. Its many binary digits keep rounding errors visible.
FIRST_RUNG = 0.8 * np.euler_gamma
# Neighbouring fits that agree this well are as good as the derivatives that went into them.
CLEAN = 1e-9
# Past this disagreement the quantity is no power of δ, and a fit tells only which way it goes.
USABLE = 1e-4

# From points (n, d) to log|v| and the sign of v, both (n, c); NaN where the formula fails.
Quantity = Callable[[Floats], tuple[Floats, Floats]]


class Approach(NamedTuple):
    """log|v| ≈ power·log(δ/unit) + polynomial(δ/unit), for each point and component."""

    power: Floats
    polynomial: Floats
    unit: Floats
    sign: Floats
    error: Floats
    lost_below: Floats  # the distance under which the formula itself is rounding error

    def at(self, distance: Floats | float) -> Floats:
        ratio = distance / self.unit
        smooth = np.polynomial.polynomial.polyval(
            ratio, np.moveaxis(self.polynomial, -1, 0), tensor=False
        )
        return np.add(smooth, np.where(self.power == 0, 0, self.power * np.log(ratio)))


def ladder(space: Space, points: Floats, shares: Floats) -> tuple[Floats, Floats]:
    """Points (n, r, d) that close in on each point from inside, and their distances (n, r)."""
    inside = probes(space, 1)
    infinite = np.isinf(points)
    reach = extent(space, np.where(infinite, inside, points))
    on_end = (points == space.lower) | (points == space.upper)
    if space.simplex:
        direction = inside - points
    else:
        moves = on_end | ~on_end.any(axis=1, keepdims=True)
        slant = np.linspace(1, np.euler_gamma, space.dimension)
        direction = (
            np.where(points - space.lower > space.upper - points, -reach, reach) * slant * moves
        )
    shares = shares[:, None]
    rungs = np.where(
        infinite[:, None],
        inside + (np.sign(points) * reach)[:, None] / shares,
        points[:, None] + direction[:, None] * shares,
    )
    moved = np.where(infinite[:, None], shares, np.abs(rungs - points[:, None])).max(axis=-1)
    # Distances of a few units in the last place no longer halve.
    grain = np.where(infinite | (direction == 0), 0, np.spacing(np.abs(points))).max(axis=1)
    return rungs, np.where(moved > 8 * grain[:, None], moved, np.nan)


def distance_to_end(space: Space, points: Floats, end: float) -> tuple[Floats, float]:
    """For one parameter, the distances (n, 1) that a ladder to this end uses, and their unit."""
    inside = probes(space, 1)
    if np.isfinite(end):
        return np.abs(points - end), extent(space, np.array([end])).item()
    ahead = np.sign(end) * (points - inside)
    return np.where(ahead > 0, extent(space, inside) / ahead, np.inf), 1.0


def approach(quantity: Quantity, space: Space, points: Floats) -> Approach:
    """How a quantity behaves on the way to each point."""
    rungs, distances = ladder(space, points, FIRST_RUNG * 0.5 ** np.arange(RUNGS))
    real = np.isfinite(distances)
    logs = signs = np.empty(0)
    going = np.ones(len(points), dtype=bool)
    for start in range(0, RUNGS, FLIGHT):
        chosen = real & going[:, None] & (np.arange(RUNGS) // FLIGHT == start // FLIGHT)
        if start and not chosen.any():
            break
        try:
            found = quantity(rungs[chosen] if chosen.any() else rungs[0, :1])
        except ValueError:
            # Nobody asked for these rungs, so a model's refusal only ends the ladder.
            if not start:
                raise
            break
        if not start:
            logs, signs = np.full((2, *real.shape, found[0].shape[1]), np.nan)
        logs[chosen], signs[chosen] = found
        # Where float64 has given out, further rungs would be as slow as they are useless.
        going[:] = ~np.isnan(logs[:, start + FLIGHT - 1]).all(axis=1)
    logs, signs = logs.swapaxes(1, 2), signs.swapaxes(1, 2)
    # Once the formula has broken down, whatever it gives further in is an accident.
    finite = np.isfinite(logs)
    broken = np.logical_or.accumulate(np.logical_or.accumulate(finite, -1) & ~finite, -1)
    vanishes = (logs == -np.inf).any(axis=-1)
    logs = np.where(finite & ~broken, logs, np.nan)

    windows = np.lib.stride_tricks.sliding_window_view
    values, spans = windows(logs, WINDOW, -1), windows(distances, WINDOW, -1)
    ratios = spans / spans[..., :1]
    ratios = np.where(np.isnan(ratios).any(-1, keepdims=True), 0.5 ** np.arange(WINDOW), ratios)
    monomials = ratios[..., None] ** np.arange(WINDOW)
    basis = np.concatenate([np.log(ratios)[..., None], monomials[..., :-1]], axis=-1)
    powers = np.einsum("nwk,ncwk->ncw", np.linalg.inv(basis)[:, :, 0], values - values[..., :1])
    change = np.abs(np.diff(powers, axis=-1))
    errors = np.nan_to_num(np.maximum(change[..., 1:], change[..., :-1]), nan=np.inf, posinf=np.inf)

    # The innermost run of clean fits counts: an outer one may hide a finer feature.
    index = np.arange(errors.shape[-1])
    clean = errors <= np.maximum(CLEAN, 10 * errors.min(axis=-1, keepdims=True))
    last = np.where(clean, index, 0).max(axis=-1, keepdims=True)
    gap = np.where((errors > USABLE) & (index < last), index, -1).max(axis=-1, keepdims=True)
    best = np.where((index > gap) & (index <= last), errors, np.inf).argmin(axis=-1)
    point, component = np.indices(best.shape)
    error, power = errors[point, component, best], powers[point, component, best + 1]
    halves = np.round(2 * power) / 2
    power = np.where(np.abs(power - halves) < np.clip(100 * error, 1e-7, 1e-2), halves, power)
    smooth = values[point, component, best + 1] - power[..., None] * np.log(ratios[point, best + 1])
    polynomial = (np.linalg.pinv(monomials[..., :-1])[point, best + 1] @ smooth[..., None])[..., 0]

    # With no power law to fit, the innermost values still tell growth from decay.
    innermost = np.where(np.isfinite(logs), np.arange(RUNGS), 1).max(axis=-1)
    final = logs[point, component, innermost]
    slope = np.round((logs[point, component, innermost - 1] - final) / np.log(2), 1)
    fitted = error < USABLE
    # A fall to zero from a level value is an overflow, not the limit.
    vanishes &= ~(slope <= 0) | (innermost < 2)
    # Values that give out far from a finite point say nothing about it.
    final[(innermost < 2 * WINDOW) & np.isfinite(points).all(axis=1, keepdims=True)] = np.nan
    polynomial[~fitted] = 0
    polynomial[..., 0] += np.where(fitted, 0, np.where(vanishes, -np.inf, final))
    holds_to_the_end = last[..., 0] + WINDOW + 2 >= real.sum(axis=1, keepdims=True)
    lost_below = np.minimum(spans[point, last[..., 0], -1], spans[point, best + 1, 0])
    return Approach(
        power=np.where(fitted, power, np.where(vanishes, 0, slope)),
        polynomial=polynomial,
        unit=np.nan_to_num(spans[point, best + 1, 0], nan=1),
        sign=np.nan_to_num(signs[point, component, np.where(fitted, best + WINDOW, innermost)]),
        error=error,
        lost_below=np.where(fitted & ~holds_to_the_end, lost_below, 0),
    )
