"""Adaptive quadrature for many positive integrands at once, in logarithms.

Each integral is cut into pieces, and each piece is covered by panels that grow outward for as long
as there is mass. A panel is split until a polynomial resolves the integrand on it.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from channels.arrays import Bools, Floats, Ints

NODES = 32
# A panel is resolved when the last terms of its polynomial are this small, relative to its own
# mass or to the whole integral. The quadrature is far better: it is exact to twice the degree.
RELATIVE = 1e-9
ABSOLUTE = 1e-14
# The log of the share of the mass at which a tail ends.
NEGLIGIBLE = np.log(1e-20)
# An integrand that needs more panels than this is left as it is, to fail its normalization.
MAX_PANELS = 1500
# After this many splits that helped nowhere, an error up to LOUD is taken for rounding too.
PATIENCE, LOUD = 5, 1e-2
# A smooth integrand is resolved long before this many splits, unless it has a very narrow mode.
SUSPICIOUS_DEPTH = 8
# A peak that rises this many nats between neighbouring nodes may hide a mode of any mass.
HIDDEN_PEAK = 2.0

# From outcomes (r, k), and the integral to which each row belongs, to log values (r, k).
Integrand = Callable[[Floats, Ints], Floats]


class Placed(NamedTuple):
    """Panels' nodes: ∫ f = Σ weights · exp(log_stretch) · f(nodes), with relative `rounding`."""

    nodes: Floats
    log_stretch: Floats
    weights: Floats
    rounding: Floats | float


class Pieces(Protocol):
    """Stretches of outcomes, each with a coordinate that runs from zero out to `limit`."""

    owner: Ints
    limit: Floats
    negligible: Floats
    starts_at_peak: bool
    # How far a thorough search goes, how often it may split, and what may pass for rounding.
    horizon: float
    max_depth: int
    noise: float

    def place(self, piece: Ints, low: Floats, high: Floats) -> Placed: ...

    def residual(self, values: Floats, width: Floats) -> Floats:
        """The size of the last terms of the polynomial through each panel's values."""

    def parts(self, width: Floats) -> Ints:
        """Into how many equal parts panels split."""

    def after(self, piece: Ints, low: Floats) -> Floats:
        """The end of the panel that starts at `low`."""


class Panels(NamedTuple):
    """Resolved panels, whose node j has mass exp(log_values[:, j]) · weights[:, j]."""

    piece: Ints
    low: Floats
    high: Floats
    nodes: Floats
    log_densities: Floats
    log_values: Floats
    weights: Floats
    log_error: Floats
    # Where splitting went deep and ended, as it does at a kink.
    suspicious: Bools


def clean(log_values: Floats) -> Floats:
    """Far in a tail a formula overflows. Any mass lost by ignoring that shows in the total."""
    return np.where(log_values < np.inf, log_values, -np.inf)


def refine(
    integrand: Integrand, pieces: Pieces, thorough: Bools, least_depth: Ints, log_absolute: float
) -> Panels:
    """Panels for all pieces. Integrals marked `thorough` are searched for further modes."""
    piece = np.arange(len(pieces.owner))
    low, depth = np.zeros(len(piece)), np.zeros(len(piece), dtype=np.int64)
    high, parent, inherited = pieces.after(piece, low), piece, np.full(len(piece), np.inf)
    peak, spent = np.full(len(thorough), -np.inf), np.zeros(len(thorough), dtype=np.int64)
    finished, stalls = [], depth
    while len(piece):
        owner, width = pieces.owner[piece], high - low
        nodes, log_stretch, weights, rounding = pieces.place(piece, low, high)
        log_densities = clean(integrand(nodes, owner))
        log_values = clean(log_densities + log_stretch)
        top = log_values.max(axis=1)
        values = np.exp(log_values - np.where(top > -np.inf, top, 0)[:, None])
        masses = values * weights
        mass, error = masses.sum(axis=1), pieces.residual(values, width)
        log_mass, log_error = top + np.log(mass), top + np.log(error)
        np.fmax.at(peak, owner, log_mass)
        spent += np.bincount(owner, minlength=len(spent))

        allowed = RELATIVE * mass + (masses * rounding).sum(axis=1)
        rough = (error > allowed) & (log_error > peak[owner] + log_absolute)
        # A kink spoils one part of a split panel. Rounding spoils all, and splitting is no help.
        everywhere = np.bincount(parent, ~rough)[parent] == 0
        stalls = np.where(everywhere & (error > inherited / 8 * mass), stalls + 1, 0)
        noisy = (stalls > 0) & (error < np.where(stalls < PATIENCE, pieces.noise, LOUD) * mass)
        if (searching := thorough[owner] | (not pieces.starts_at_peak)).any():
            rough |= searching & hides_peak(nodes, log_densities)
        matters = log_mass > peak[owner] + pieces.negligible[piece]
        parts = pieces.parts(width)
        split = (rough & ~noisy | matters & (depth < least_depth[owner])) & (parts > 1)
        split &= (depth < pieces.max_depth * (1 + thorough[owner])) & (spent[owner] < MAX_PANELS)
        suspicious = (depth > SUSPICIOUS_DEPTH) & ~noisy & (np.bincount(parent, split)[parent] == 0)
        panels = Panels(
            piece, low, high, nodes, log_densities, log_values, weights, log_error, suspicious
        )
        finished.append([field[~split] for field in panels])

        edge = log_values[:, -1]
        alive = (edge > peak[owner] + pieces.negligible[piece]) | (edge > log_values[:, -2])
        blind = (thorough[owner] | (peak[owner] == -np.inf)) & (high < pieces.horizon)
        grown = np.flatnonzero(
            (depth == 0)
            & (alive | blind)
            & (high < pieces.limit[piece])
            & (spent[owner] < MAX_PANELS)
        )
        child = np.repeat(np.flatnonzero(split), parts[split])
        rank, part = rank_within(child), width[child] / parts[child]
        parent, inherited = np.r_[child, len(piece) + grown], (error / mass)[np.r_[child, grown]]
        inherited[len(child) :], stalls = np.inf, stalls[np.r_[child, grown]]
        piece, low, high, depth = (
            piece[np.r_[child, grown]],
            np.r_[low[child] + rank * part, high[grown]],
            np.r_[low[child] + (rank + 1) * part, pieces.after(piece[grown], high[grown])],
            np.r_[depth[child] + 1, depth[grown]],
        )
    return Panels(*map(np.concatenate, zip(*finished, strict=True)))


def hides_peak(nodes: Floats, logs: Floats) -> Bools:
    """Whether a parabola through three neighbouring nodes peaks steeply between them."""
    steps = np.diff(nodes, axis=1)
    slopes = np.diff(logs, axis=1) / steps
    span = steps[:, 1:] + steps[:, :-1]
    bend = np.diff(slopes, axis=1) / span
    first, last = slopes[:, :-1] - bend * steps[:, :-1], slopes[:, 1:] + bend * steps[:, 1:]
    steep = np.isfinite(bend) & (bend * span**2 < -4 * HIDDEN_PEAK)
    lone = (logs[:, 1:-1] > -np.inf) & (logs[:, :-2] == -np.inf) & (logs[:, 2:] == -np.inf)
    return (steep & (first * last < 0) | lone).any(axis=1)


def rank_within(owners: Ints) -> Ints:
    """For sorted owners, how many earlier entries have the same owner."""
    return np.arange(len(owners)) - np.searchsorted(owners, owners)


def pack(owners: Ints, count: int, values: Floats, fill: float) -> Floats:
    """Rows of values laid side by side for each of `count` owners, and padded: (count, m)."""
    order = np.argsort(owners, kind="stable")
    rank = rank_within(owners[order])
    packed = np.full((count, rank.max(initial=0) + 1, *values.shape[1:]), float(fill))
    packed[owners[order], rank] = values[order]
    return packed.reshape(count, -1)
