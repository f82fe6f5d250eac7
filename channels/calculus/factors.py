"""Fisher information from a factorization of the weighted scores.

Forming I = Σ w s sᵀ squares the condition number, and sloppy models have no digits to spare. So I
is held as its triangular factor, and every size as a logarithm.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from channels.arrays import Bools, Floats, Ints
from channels.calculus.differences import differentiate
from channels.calculus.limits import CLEAN, USABLE, Approach, approach, distance_to_end, ladder
from channels.calculus.probes import extent, once_per_model
from channels.calculus.quadrature import log_sum
from channels.calculus.stencils import columns_of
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
# A scaled diagonal entry below this may come from rows that have underflowed.
UNDERFLOWS = 1e-290
# A row this many nats smaller than another is far below that one's rounding error.
WIDE_GAP = 50.0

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


def condense(terms: WeightedScores) -> WeightedScores:
    """The same information in as many terms as there are parameters."""
    _, m, d = terms.scores.shape
    if m == d:
        return terms
    factor, log_scales = triangulate(terms)
    top = np.nan_to_num(log_scales.max(axis=1, keepdims=True), posinf=0)
    shares = np.exp(log_scales - top)
    top[_saturated(*terms)] = -np.inf
    top[np.isnan(terms.log_weights).any(axis=1)] = np.nan
    return WeightedScores(factor * shares[:, None], (2 * top).repeat(d, axis=1))


def revised(terms: WeightedScores, rows: Bools, better: WeightedScores) -> WeightedScores:
    """The terms, with those of some points replaced."""
    scores, log_weights = condense(terms)
    scores[rows], log_weights[rows] = condense(better)
    return WeightedScores(scores, log_weights)


def share_of(terms: WeightedScores, chosen: Bools) -> Floats:
    """The largest share of any parameter's information that lies in the chosen terms, (n,)."""
    logs = np.fmax(2 * np.log(np.abs(terms.scores)) + terms.log_weights[..., None], -np.inf)
    shares = np.exp(log_sum(np.where(chosen[..., None], logs, -np.inf)) - log_sum(logs))
    return np.nan_to_num(shares).max(axis=1)


def triangulate(terms: WeightedScores, *, diagonal_only: bool = False) -> tuple[Floats, Floats]:
    """R with each column divided by a scale, and the logarithms of those scales.

    With `diagonal_only` the scales fit just the diagonal, whose entries then never underflow.
    """
    scores, log_weights = terms
    n, m, d = scores.shape
    sizes = np.log(np.abs(scores)) + log_weights[..., None] / 2
    log_scales = sizes.max(axis=1)
    log_scales[log_scales == -np.inf] = 0
    rows = np.copysign(np.exp(sizes - log_scales[:, None]), scores)
    if d == 1:
        return np.sqrt(np.einsum("nmd,nmd->nd", rows, rows))[..., None], log_scales
    # Householder reflections keep the digits of small rows only if the large rows come first.
    order = np.argsort(-np.einsum("nmd,nmd->nm", rows, rows), axis=1)
    rows = rows[np.arange(n)[:, None], order]
    if m < d:
        rows = np.concatenate([rows, np.zeros((n, d - m, d))], axis=1)
    factor = np.linalg.qr(rows, mode="r")
    diagonal = np.diagonal(factor, axis1=1, axis2=2)
    factor = factor * np.copysign(1, diagonal)[..., None]
    if diagonal_only and (lost := np.abs(diagonal).min(axis=1) < UNDERFLOWS).any():
        factor[lost] = np.eye(d)
        log_scales[lost] += _graded_diagonal(sizes[lost] - log_scales[lost, None], scores[lost])
    return factor, log_scales


def _graded_diagonal(sizes: Floats, signs: Floats) -> Floats:
    """The log diagonal of R, from the logs (n, m, d) of rows that no one scale can hold.

    Rows across a wide gap in size do not mix, so the gap can be narrowed and added back after.
    """
    order = np.argsort(-sizes.max(axis=2), axis=1)[..., None]
    sizes, signs = (np.take_along_axis(each, order, axis=1) for each in (sizes, signs))
    levels = sizes.max(axis=2)
    excess = np.nan_to_num(-np.diff(levels, axis=1, prepend=0) - WIDE_GAP, posinf=0)
    lifts = np.cumsum(np.maximum(excess, 0), axis=1)
    rows = np.copysign(np.exp(sizes + lifts[..., None]), signs)
    factor, log_scales = triangulate(WeightedScores(rows, np.zeros(levels.shape)))
    logs = _diagonal(factor, log_scales)[0]
    # An entry is about as large as the rows that it came from, or their rounding error.
    above = (levels + lifts)[:, None] > logs[..., None] - WIDE_GAP / 5
    return logs - np.where(above, lifts[:, None], 0).max(axis=2)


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


def _diagonal(factor: Floats, log_scales: Floats) -> tuple[Floats, Floats]:
    return np.log(np.diagonal(factor, axis1=1, axis2=2)) + log_scales, np.ones_like(log_scales)


def _determinant(factor: Floats, log_scales: Floats) -> tuple[Floats, Floats]:
    logs, signs = _diagonal(factor, log_scales)
    return logs.sum(axis=1, keepdims=True), signs[:, :1]


def _matrices(logs: Floats, signs: Floats, d: int) -> Floats:
    with np.errstate(over="ignore", under="ignore"):
        return np.copysign(np.exp(logs), signs).reshape(-1, d, d)


def _saturated(scores: Floats, log_weights: Floats) -> Bools:
    """The points where an outcome is on the verge of the possible, rather than a formula wrong."""
    return (~np.isfinite(scores).all(axis=2) & (log_weights == -np.inf)).any(axis=1)


def _direct(
    model: Model, read: Reading, points: Floats, *, drop_undefined: bool = False
) -> tuple[Floats, Floats]:
    """A reading of the factor at each point by the model's formulas; NaN where they fail."""
    parts, start, size = [], 0, 128
    while start < len(points):
        scores, log_weights = model.weighted_scores(points[start : start + size])
        if (undefined := ~np.isfinite(scores)).any():
            dropped = _saturated(scores, log_weights) & drop_undefined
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
        doubtful = (fit.error < USABLE) & (distance <= fit.lost_below)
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
            wanted &= on_end | ~((distance < fit.lost_below) & (fit.error < USABLE))[:, 0]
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
