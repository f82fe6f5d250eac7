"""Limits at the ends of ranges, and wherever else a formula gives 0/0.

A quantity is sampled on a ladder of distances δ that halve, and fitted as δ^α times a smooth
function. The fit gives the limit. It also stands in next to an end where the formula has lost its
digits, as 1 − cos²φ has at φ = 1e-9.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from channels.arrays import Bools, Floats
from channels.calculus.noise import OFFSETS, roughness
from channels.calculus.probes import extent, inward, probes
from channels.calculus.trials import shaken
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
SHARES = FIRST_RUNG * 0.5 ** np.arange(RUNGS)
# Values that leave a fit by this many nats follow a real bend, if their noise is this share of it.
# That is measured over steps of this share of their distance.
DEPARTURE, SMOOTH, STEP = 1e-4, 2e-3, 1e-2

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
    seen_to: Floats | float = 0  # and that under which nothing is known against it

    def replaces(self, distance: Floats | float) -> Bools:
        """Where the fit is better than the formula."""
        seen = np.logical_or(distance == 0, distance >= self.seen_to)
        return (self.error < USABLE) & (distance <= self.lost_below) & seen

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
        direction = inward(space, points) * reach * moves
    shares = shares[..., None]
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
    rungs, distances = ladder(space, points, SHARES)
    logs, signs = _descend(quantity, rungs, np.isfinite(distances))
    # Once the formula has broken down, whatever it gives further in is an accident.
    finite, last = np.isfinite(logs), np.moveaxis(logs, -1, 0)[-WINDOW:]
    broken = np.logical_or.accumulate(np.logical_or.accumulate(finite, -1) & ~finite, -1)
    vanishes = (logs == -np.inf).any(axis=-1)
    logs = np.where(finite & ~broken, logs, np.nan)
    fit = _power_law(logs, signs, distances)
    misses = np.abs(np.moveaxis(logs, -1, 0) - fit.at(distances.T[..., None]))
    fitted = (fit.error < USABLE) & ~_bends(quantity, space, points, misses, fit)[:, None]
    # A formula that still follows the fit on the last rungs may bend beyond them.
    follows = np.abs(last - fit.at(distances.T[-WINDOW:, :, None])) <= DEPARTURE

    # With no power law to fit, the innermost values still tell growth from decay.
    innermost = np.where(np.isfinite(logs), np.arange(RUNGS), 1).max(axis=-1)
    point, component = np.indices(innermost.shape)
    final = logs[point, component, innermost]
    change = logs[point, component, innermost - 1] - final
    slope = np.round(change / np.log(2), 1)
    # A fall to zero from a level value is an overflow, not the limit.
    vanishes &= ~(slope <= 0) | (innermost < 2)
    # Values that give out far from a finite point say nothing about it.
    final[(innermost < 2 * WINDOW) & np.isfinite(points).all(axis=1, keepdims=True)] = np.nan
    # The last value stands for the limit, which is about as far from it as the one before.
    final = shaken(final, lambda: (~fitted & (slope == 0)).any(), lambda: change * (slope == 0))
    level = np.zeros_like(fit.polynomial)
    level[..., 0] = np.where(vanishes, -np.inf, final)
    return Approach(
        power=np.where(fitted, fit.power, np.where(vanishes, 0, slope)),
        polynomial=np.where(fitted[..., None], fit.polynomial, level),
        unit=fit.unit,
        sign=np.nan_to_num(np.where(fitted, fit.sign, signs[point, component, innermost])),
        error=np.where(fitted, fit.error, np.inf),
        lost_below=np.where(fitted, fit.lost_below, 0),
        seen_to=np.where(follows.all(axis=0), distances[:, -1:], 0),
    )


def _descend(quantity: Quantity, rungs: Floats, real: Bools) -> tuple[Floats, Floats]:
    """The quantity down each ladder, (n, c, RUNGS), and NaN from where it gives out."""
    logs = signs = np.empty(0)
    going = np.ones(len(rungs), dtype=bool)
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
    return logs.swapaxes(1, 2), signs.swapaxes(1, 2)


def _power_law(logs: Floats, signs: Floats, distances: Floats) -> Approach:
    """The best fit to a window of rungs, with its disagreement from its neighbours as its error."""
    windows = np.lib.stride_tricks.sliding_window_view
    values, spans = windows(logs, WINDOW, -1), windows(distances, WINDOW, -1)
    ratios = spans / spans[..., :1]
    ratios = np.where(np.isnan(ratios).any(-1, keepdims=True), 0.5 ** np.arange(WINDOW), ratios)
    monomials = ratios[..., None] ** np.arange(WINDOW - 1)
    basis = np.concatenate([np.log(ratios)[..., None], monomials], axis=-1)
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
    holds_to_the_end = last[..., 0] + WINDOW + 2 >= np.isfinite(distances).sum(axis=1)[:, None]
    unit = spans[point, best + 1, 0]
    return Approach(
        power=power,
        polynomial=(np.linalg.pinv(monomials)[point, best + 1] @ smooth[..., None])[..., 0],
        unit=np.nan_to_num(unit, nan=1),
        sign=signs[point, component, best + WINDOW],
        error=error,
        lost_below=np.where(holds_to_the_end, 0, np.minimum(spans[point, last[..., 0], -1], unit)),
    )


def _bends(
    quantity: Quantity, space: Space, points: Floats, misses: Floats, fit: Approach
) -> Bools:
    """The points where values leave their fit smoothly, so that the model does and not rounding."""
    distances = ladder(space, points, SHARES)[1].T[..., None]
    departed = (misses > DEPARTURE) & (distances <= fit.lost_below) & (fit.error < USABLE)
    bends = np.array(departed.any(axis=(0, 2)))
    first = departed.any(axis=2).argmax(axis=0)
    # Rounding that takes only a few values can look smooth on one rung.
    for rung in (first, np.minimum(first + 1, RUNGS - 1)):
        if len(rows := np.flatnonzero(bends)):
            shares = SHARES[rung[rows], None] * (1 + STEP * np.r_[0, OFFSETS])
            nearby = ladder(space, points[rows], shares)[0].swapaxes(0, 1)
            found = quantity(np.concatenate(list(nearby)))[0].reshape(len(nearby), len(rows), -1)
            allowed = SMOOTH * np.minimum(misses[rung[rows], rows], 0.1)
            smooth = roughness(found[0], found[1:]) < allowed
            bends[rows] = (smooth | ~departed[first[rows], rows]).all(axis=1)
    return bends
