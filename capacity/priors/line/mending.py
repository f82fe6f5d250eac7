"""Continuing a traced curve where its model has lost its digits: at an end, or inside the range."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import scipy

from capacity.priors.line import panels as pieces
from capacity.priors.line.curve import LogCurve, refine
from capacity.priors.line.extrapolation import FADED, Extrapolation, extrapolate
from capacity.priors.line.panels import NODES, Piecewise
from capacity.priors.line.reader import Reader
from capacity.priors.line.survey import UNDERFLOW, Extent
from capacity.priors.line.tails import Tail, continuation

# A panel or a tail with a larger error has begun to lose digits, and with LOST it has lost them.
NOISY, LOST = 3e-8, 1e-5
# A narrower panel closes in on a zero or a jump, and says nothing of noise.
NARROW = 1e-4
# An end is compared this far out in u, with the tail that was fitted on the spot. It is continued
# if the error is under GOOD of its fall there, and under its distance from that tail.
AHEAD, GOOD = 3.0, 3e-3
# New panels reach this far in u, where a series has died away, unless the density has by DEPTH.
ONWARD, DEPTH = 60.0, 2000.0
# Past this u the tail that was fitted on the spot is as good as any.
FAR = 40.0
# No float holds a density this many nats below its peak.
UNSEEN = 745
# New panels follow a guess far more closely than it follows the truth.
TOLERANCE = 1e-11
# A smaller error of a continuation is not worth a note.
NOTABLE = 1e-6


def mend(curve: LogCurve, name: str) -> tuple[LogCurve, list[str]]:
    """The curve with better guesses where it has none or poor ones, and notes that say where."""
    notes, peak = [], curve(curve.body.edges).max()
    for inner, last, end in list(_holes(curve)):
        if not curve(np.array([last - 1e-9 * (last - inner)])) > peak - UNSEEN:
            continue
        target = last + np.clip(end - last, -AHEAD, AHEAD)
        guess = extrapolate(curve, inner, last, target)
        error = guess.error(np.array([target])).item()
        if last in curve.body.edges[[0, -1]]:
            here, there = guess(np.array([last, target]))
            gap = abs(there - curve(np.array([target])).item())
            start = last if error < min(gap, GOOD * (1 + abs(there - here))) else None
        else:
            start = _first_worse(curve, guess, last, end)
        if start is None:
            continue
        curve = _spliced(curve, name, guess, start, end)
        if error > NOTABLE:
            here, there = curve.axis.theta(np.array([start, target]))
            notes.append(
                f"The model loses its digits past {name}={here:.4g}. The log density is continued "
                f"from there, with an error of about {error:.0e} at {name}={there:.4g}."
            )
    return curve, notes


def _first_worse(curve: LogCurve, guess: Extrapolation, last: float, end: float) -> float | None:
    """Where, between `last` and `end`, the curve's noisy values first become worse than a guess."""
    side = 1 if end > last else -1
    edges = curve.body.edges[::side]
    errors = np.where(np.isinf(curve.body.powers[0]), np.inf, curve.errors)[::side]
    inside = (side * (edges[:-1] - last) >= 0) & (side * (edges[1:] - end) <= 0)
    worse = inside & (errors > guess.error(edges[1:]))
    return float(edges[:-1][worse][0]) if worse.any() else None


def _holes(curve: LogCurve) -> Iterator[tuple[float, float, float]]:
    """For each stretch to mend: where good values begin and end, and where it ends, or ±∞."""
    edges, panels = curve.body.edges, pieces.between(curve.body.edges)
    heights = curve(pieces.place(panels, NODES[1:-1])).max(axis=1)
    depths, empty = heights.max() - heights, np.isinf(heights)
    noisy = (curve.errors > NOISY) & (np.diff(edges) > NARROW)
    holes, ends = [], np.r_[-np.inf, edges[1:-1], np.inf]
    for (run,) in scipy.ndimage.find_objects(scipy.ndimage.label(depths > FADED)[0]):
        bad = run.start + np.flatnonzero((noisy | empty)[run])
        # A density that drops to zero from a fair height, with no noise first, has really ended.
        faded = noisy[run].any() or (depths[run][~empty[run]] > UNDERFLOW).any()
        if faded and (empty[run] | noisy[run] & (curve.errors[run] > LOST)).any():
            holes.append([ends[bad[0]], ends[bad[-1] + 1]])
    cut_short = [
        _is_cut_short(tail, edge) for tail, edge in zip(curve.tails, edges[[0, -1]], strict=True)
    ]
    if cut_short[0] and not (holes and holes[0][0] == -np.inf):
        holes.insert(0, [-np.inf, edges[0]])
    if cut_short[1] and not (holes and holes[-1][1] == np.inf):
        holes.append([edges[-1], np.inf])
    for i, (low, high) in enumerate(holes):
        before = holes[i - 1][1] if i else edges[0]
        after = holes[i + 1][0] if i + 1 < len(holes) else edges[-1]
        # A hole inside the range is continued from each side, to the edge nearest its middle.
        middle = (
            edges[np.argmin(abs(edges - (low + high) / 2))] if high - low < np.inf else low + high
        )
        if -np.inf < low != middle:
            yield before, low, middle
        if np.inf > high != middle:
            yield after, high, middle


def _is_cut_short(tail: Tail, edge: float) -> bool:
    return abs(edge) < FAR and math.isfinite(tail.slope) and tail.error > NOISY


def _spliced(
    curve: LogCurve, name: str, guess: Extrapolation, start: float, end: float
) -> LogCurve:
    """The curve with the guess in place of its panels from `start` to `end`."""
    axis, side, tails = curve.axis, int(np.sign(end - start)), list(curve.tails)
    stop = end
    if math.isinf(end):
        ladder = np.clip(start + side * np.arange(1, ONWARD), *axis.reach())
        near = abs(guess(ladder) - guess(np.array([start]))) < DEPTH
        stop = ladder[min(np.cumprod(near).sum(), len(ladder) - 1)]
    low, high = sorted((start, stop))
    # Inside a hole, a density that rose again would have had digits.
    ceiling = np.inf if start in curve.body.edges[[0, -1]] else guess(np.array([start]))
    read = Reader(axis, lambda points: np.minimum(guess(axis.stretch(points[:, 0])), ceiling))
    new = refine(read, name, pieces.doubling(low, high), read(np.empty(0)), TOLERANCE)[0]
    errors = np.maximum(guess.error(new.edges[:-1]), guess.error(new.edges[1:]))

    old, (keep_below, keep_above) = curve.body, (end > -np.inf, end < np.inf)
    below, above = (old.edges[:-1] < low) & keep_below, (old.edges[1:] > high) & keep_above
    body = Piecewise(
        np.concatenate([old.edges[:-1][below], new.edges, old.edges[1:][above]]),
        np.hstack([old.powers[:, below], new.powers, old.powers[:, above]]),
    )
    if math.isinf(end):
        tail = continuation(body, read, side, Extent(stop), TOLERANCE)
        doubt = np.ptp(guess.error(np.array([stop - side, stop])))
        tails[side > 0] = tail if tail.rate > 0 else tail._replace(error=tail.error + doubt)
    errors = np.concatenate([curve.errors[below], errors, curve.errors[above]])
    return replace(curve, body=body, tails=(tails[0], tails[1]), errors=errors)
