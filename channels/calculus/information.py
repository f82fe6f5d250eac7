"""The Fisher information, its factor, inverse and determinant, as limits where formulas fail."""

from collections.abc import Callable
from functools import partial

import numpy as np

from channels.arrays import Bools, Floats, Ints
from channels.calculus.differences import differentiate
from channels.calculus.limits import CLEAN, USABLE, Approach, approach, distance_to_end, ladder
from channels.calculus.probes import extent, once_per_model
from channels.calculus.stencils import columns_of
from channels.calculus.terms import saturated, triangulate
from channels.model import Model, WeightedScores

# Scores held at once: enough to hide Python's overhead, few enough to stay in the cache.
BLOCK = 2**19
# Within this share of the range from an end, a formula may have cancelled away its digits.
NEAR_END = 1e-2
# Over this share of the range, a smooth quantity is a parabola to within rounding.
PLAIN_STEP = 1e-6
# A point where the formulas fail has a limit only if they hold this close by.
BESIDE = 1e-3
# The direct value at an end is kept where the limit confirms it to this many nats.
CONFIRMED = 1e-7
# The error allowed in the gradient of ½ log det I, which is itself made of derivatives.
GRADIENT = 1e-7

# From a scaled factor (n, d, d) and its columns' log scales (n, d) to log|v| and sign, (n, c).
Reading = Callable[[Floats, Floats], tuple[Floats, Floats]]


def fisher_factor(model: Model, points: Floats) -> Floats:
    """The upper-triangular R with I = RᵀR and no negative diagonal entry, (n, d, d)."""
    return _matrices(*_measure(model, points, _entries), points.shape[1])


def fisher_matrix(model: Model, points: Floats) -> Floats:
    """The Fisher information I, (n, d, d)."""
    return _matrices(*_measure(model, points, _products), points.shape[1])


def inverse_fisher(model: Model, points: Floats) -> Floats:
    """I⁻¹, (n, d, d). It stays finite at the ends where I does not."""
    return _matrices(*_measure(model, points, _inverse), points.shape[1])


def log_root_det_fisher(model: Model, points: Floats) -> Floats:
    """½ log det I, (n,). At an end of a range it is the limit, perhaps infinite."""
    return _measure(model, points, _determinant)[0][:, 0]


def log_root_det_fisher_and_gradient(model: Model, points: Floats) -> tuple[Floats, Floats]:
    """½ log det I, (n,), and its gradient in θ, (n, d)."""
    n, d = points.shape
    values, gradients = model.volume_and_gradient(points) or (np.full(n, np.nan), np.empty((n, d)))
    if np.isfinite(values).all():
        return values, gradients
    slow = ~np.isfinite(values)
    origins = points[slow]
    scales = extent(model.space, origins)

    def heights(moved: Floats, rows: Ints, columns: Ints | None) -> Floats:
        # A second value with a known slope says what counts as small where the prior is flat.
        yardstick = ((moved - origins[rows]) / scales[rows]).sum(axis=1)
        return columns_of(np.stack([log_root_det_fisher(model, moved), yardstick], axis=1), columns)

    values[slow] = log_root_det_fisher(model, origins)
    gradients[slow] = differentiate(heights, origins, model.space, range(d), tolerance=GRADIENT)[
        :, 0
    ]
    return values, gradients


def _entries(factor: Floats, log_scales: Floats) -> tuple[Floats, Floats]:
    logs = np.log(np.abs(factor)) + log_scales[:, None]
    return logs.reshape(len(logs), -1), np.sign(factor).reshape(len(logs), -1)


def _products(factor: Floats, log_scales: Floats) -> tuple[Floats, Floats]:
    logs, signs = _entries(factor.swapaxes(1, 2) @ factor, log_scales)
    return logs + log_scales.repeat(log_scales.shape[1], axis=1), signs


def _inverse(factor: Floats, log_scales: Floats) -> tuple[Floats, Floats]:
    identity = np.eye(factor.shape[1])
    singular = ~(np.diagonal(factor, axis1=1, axis2=2).min(axis=1) > 0)[:, None, None]
    inverse = np.linalg.inv(np.where(singular, identity, factor)).swapaxes(1, 2)
    logs, signs = _products(inverse, -log_scales)
    undefined = np.isnan(factor.sum(axis=(1, 2)))[:, None]
    return np.where(undefined, np.nan, np.where(singular[:, 0], np.inf, logs)), signs


def _determinant(factor: Floats, log_scales: Floats) -> tuple[Floats, Floats]:
    logs = np.log(np.diagonal(factor, axis1=1, axis2=2)) + log_scales
    return logs.sum(axis=1, keepdims=True), np.ones((len(logs), 1))


def _matrices(logs: Floats, signs: Floats, d: int) -> Floats:
    with np.errstate(over="ignore", under="ignore"):
        return np.copysign(np.exp(logs), signs).reshape(-1, d, d)


def _direct(
    model: Model, read: Reading, points: Floats, *, drop_undefined: bool = False
) -> tuple[Floats, Floats]:
    """A reading of the factor at each point by the model's formulas; NaN where they fail."""
    parts, start, size = [], 0, 128
    while start < len(points):
        scores, log_weights = model.weighted_scores(points[start : start + size])
        if (undefined := ~np.isfinite(scores)).any():
            dropped = saturated(scores, log_weights) & drop_undefined
            scores = np.where(undefined, np.where(dropped, 0, np.nan)[:, None, None], scores)
        terms = WeightedScores(scores, log_weights)
        parts.append(read(*triangulate(terms, diagonal_only=read is _determinant)))
        start, size = start + size, max(1, BLOCK // scores[0].size)
    logs, signs = zip(*parts, strict=True)
    return np.concatenate(logs), np.concatenate(signs)


@once_per_model
def _end(model: Model, read: Reading, end: float) -> Approach | None:
    point = np.array([[end]])
    if _is_plain(model, point)[0]:
        return None
    return approach(partial(_direct, model, read), model.space, point)


def _is_plain(model: Model, points: Floats) -> Bools:
    """Which points on ends merely cut the range short: the formulas run smoothly up to them."""
    plain = np.isfinite(points.sum(axis=1))
    if plain.any():
        beside = ladder(model.space, points[plain], np.linspace(0, 3 * PLAIN_STEP, 4))[0]
        logs = _direct(model, _determinant, beside.reshape(-1, points.shape[1]))[0].reshape(-1, 4)
        plain[plain] = np.abs(np.diff(logs, 3)[:, 0]) < CLEAN
    return plain


@np.errstate(all="ignore")
def _measure(model: Model, points: Floats, read: Reading) -> tuple[Floats, Floats]:
    """A reading of the factor at each point, as a limit where the formulas fail."""
    space, d = model.space, points.shape[1]
    width = read(np.eye(d)[None], np.zeros((1, d)))[0].shape[1]
    logs, signs = np.full((2, len(points), width), np.nan)
    on_end = ((points == space.lower) | (points == space.upper)).any(axis=1)
    if space.simplex:
        on_end |= points.sum(axis=1) >= 1

    def compute(rows: Bools, **options: bool) -> None:
        if (rows := rows & np.isfinite(points.sum(axis=1))).any():
            logs[rows], signs[rows] = _direct(model, read, points[rows], **options)

    def replace(rows: Ints, fit: Approach, distance: Floats | float) -> None:
        value, failed = fit.at(distance), np.isnan(logs[rows])
        doubtful = fit.replaces(distance)
        confirmed = (distance == 0) & (np.abs(value - logs[rows]) < CONFIRMED + fit.error)
        beyond = failed & (distance < fit.unit) & (fit.error < USABLE)
        beyond |= failed & (distance == 0) & on_end[rows, None]
        taken = beyond | doubtful & ~confirmed
        logs[rows] = np.where(taken, value, logs[rows])
        signs[rows] = np.where(taken, fit.sign, signs[rows])

    wanted, near_ends = np.ones(len(points), dtype=bool), []
    for end in (space.lower[0], space.upper[0]) if d == 1 else ():
        distance, unit = distance_to_end(space, points, end)
        near = np.flatnonzero(distance <= NEAR_END * unit)
        if len(near) and (fit := _end(model, read, end)) is not None:
            near_ends.append((near, fit, distance[near]))
            # A formula is slowest where it has broken down, so it is not asked there.
            wanted &= on_end | ~fit.replaces(distance)[:, 0]
    compute(wanted)
    for near_end in near_ends:
        replace(*near_end)

    wanted = np.isnan(logs.min(axis=1))
    wanted[on_end] = d > 1 and ~_is_plain(model, points[on_end])
    if len(pending := np.flatnonzero(wanted)):
        # Where the formulas fail all around, a probability has rounded to 0 or 1 for good.
        beside = ladder(space, points[pending], np.array([BESIDE]))[0][:, 0]
        pending = pending[~np.isnan(_direct(model, read, beside)[0]).any(axis=1)]
    size = max(1, BLOCK // (256 * width))
    for start in range(0, len(pending), size):
        rows = pending[start : start + size]
        replace(rows, approach(partial(_direct, model, read), space, points[rows]), 0.0)
    compute(np.isnan(logs.min(axis=1)), drop_undefined=True)
    return logs, signs
