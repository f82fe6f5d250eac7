"""Weighted scores, reduced to a triangular factor without forming their sum.

Forming I = Σ w s sᵀ squares the condition number, and sloppy models have no digits to spare. So I
is held as its factor, and every size as a logarithm.
"""

import numpy as np

from channels.arrays import Bools, Floats
from channels.calculus.quadrature import log_sum
from channels.model import WeightedScores

# A scaled diagonal entry below this may come from rows that have underflowed.
UNDERFLOWS = 1e-290
# A row this many nats smaller than another is far below that one's rounding error.
WIDE_GAP = 50.0


def condense(terms: WeightedScores) -> WeightedScores:
    """The same information in as many terms as there are parameters."""
    _, m, d = terms.scores.shape
    if m == d:
        return terms
    factor, log_scales = triangulate(terms)
    top = np.nan_to_num(log_scales.max(axis=1, keepdims=True), posinf=0)
    shares = np.exp(log_scales - top)
    top[saturated(*terms)] = -np.inf
    top[np.isnan(terms.log_weights).any(axis=1)] = np.nan
    return WeightedScores(factor * shares[:, None], (2 * top).repeat(d, axis=1))


def revised(terms: WeightedScores, rows: Bools, better: WeightedScores) -> WeightedScores:
    """The terms, with those of some points replaced."""
    scores, log_weights = condense(terms)
    scores[rows], log_weights[rows] = condense(better)
    return WeightedScores(scores, log_weights)


def log_squares(terms: WeightedScores) -> Floats:
    """The logarithm of what each term adds to the information about each parameter."""
    return 2 * np.log(np.abs(terms.scores)) + terms.log_weights[..., None]


def share_of(terms: WeightedScores, chosen: Bools) -> Floats:
    """The largest share of any parameter's information that lies in the chosen terms, (n,)."""
    logs = np.fmax(log_squares(terms), -np.inf)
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
    logs = np.log(np.diagonal(factor, axis1=1, axis2=2)) + log_scales
    # An entry is about as large as the rows that it came from, or their rounding error.
    above = (levels + lifts)[:, None] > logs[..., None] - WIDE_GAP / 5
    return logs - np.where(above, lifts[:, None], 0).max(axis=2)


def saturated(scores: Floats, log_weights: Floats) -> Bools:
    """The points where an outcome is on the verge of the possible, rather than a formula wrong."""
    return (~np.isfinite(scores).all(axis=2) & (log_weights == -np.inf)).any(axis=1)
