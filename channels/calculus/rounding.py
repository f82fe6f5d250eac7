"""What a model's own rounding does to its Fisher information.

If a trial meets a coarse number, the information is computed again with each such number moved by
its rounding error, and the change is the error. A small hole is then bridged from both sides.
"""

import numpy as np

from channels.arrays import Bools, Floats
from channels.calculus.information import fisher_matrix, inverse_fisher
from channels.calculus.probes import extent, once_per_model, probes, slant
from channels.calculus.trials import BLURRED, Trial
from channels.model import Model

# A value is lost at this estimated relative error, which the true one may exceed tenfold.
LOST = 1e-7
# A probability that has rounded to 1 may hide this much information, times LOST, over the extent.
FAINT = 1e-9
# Differences of values that have levelled off give out at about this information.
FAINTEST = 1e-24
# Information that is still this strong, so many halvings from where it is faint, was cut off.
ABRUPT, HALVINGS = 1e-5, 16
# Past this ratio of eigenvalues, inverting magnifies errors that would otherwise not matter.
SLOPPY = 1e-4
# A bridge rests on these multiples of each of its steps, which are shares of the extent.
OFFSETS = np.array([1.0, -1, 2, -2, 3, -3, 4, -4])
STEPS = np.euler_gamma * 0.06 * 0.4 ** np.arange(6)
# The weights that interpolate at zero from all offsets, and from the first six.
BRIDGES = np.array([[56, -28, 8, -1], [52.5, -21, 3.5, 0]]).repeat(2, axis=1) / 70


@np.errstate(all="ignore")
def checked_fisher(model: Model, points: Floats, *, inverse: bool) -> tuple[Floats, Bools]:
    """I or I⁻¹, (n, d, d), and the points where rounding has left it under about six digits."""
    matrices, errors, strengths = _read(model, inverse, points)
    errors = _relative(errors, matrices)
    faint = (strengths < FAINT) & np.isfinite(points).all(axis=1)
    if faint.any():
        faint[faint] = _blind(model, points[faint])
    for floor in (FAINT, FAINTEST):
        if len(rows := np.flatnonzero(faint & (strengths < floor) & (errors < np.inf))):
            errors[rows[_fades(model, inverse, points[rows], floor)]] = np.inf
    # Where the formulas fail at an isolated point their limit has been taken, so NaN is for good.
    errors[np.isnan(matrices).any(axis=(1, 2))] = 0
    hopeful = np.ones(len(points), dtype=bool)
    for step in STEPS:
        nodes = points + OFFSETS[:, None, None] * step * _slant(model, points)
        room = ((nodes > model.space.lower) & (nodes < model.space.upper)).all(axis=(0, 2))
        if len(rows := np.flatnonzero(room & hopeful & (errors > BLURRED))):
            found, error, hopeful[rows] = _bridge(
                model, inverse, points[rows], nodes[:, rows], matrices[rows], strengths[rows]
            )
            better = error < np.minimum(errors[rows], LOST)
            matrices[rows[better]], errors[rows[better]] = found[better], error[better]
    return matrices, errors > LOST


def _bridge(
    model: Model, inverse: bool, points: Floats, nodes: Floats, direct: Floats, strengths: Floats
) -> tuple[Floats, Floats, Bools]:
    """Values interpolated from nodes (8, n, d), their errors, and where nearer nodes may help."""
    around, noise, piers = (
        each.reshape(*nodes.shape[:2], *each.shape[1:])
        for each in _read(model, inverse, np.concatenate(list(nodes)))
    )
    firm = (piers > FAINT).all(axis=0)
    fine, rough = np.tensordot(BRIDGES, around, 1)
    rounding = np.tensordot(np.abs(BRIDGES[0]), noise, 1)
    errors = np.where(firm, _relative(np.abs(fine - rough) + rounding, fine), np.inf)
    # A zero stands if the bridge comes down to it from both sides, and at this very point.
    zero = firm & (strengths < FAINTEST)
    zero &= _relative(fine - direct, around.min(axis=0)) < 10 * BLURRED
    sizes = np.where(points == 0, extent(model.space, points), np.abs(points))
    zero &= (_offset_of_zero(around)[:, None] * (nodes[0] - points) < BLURRED * sizes).all(axis=1)
    hopeful = _relative(noise.min(axis=0), around.max(axis=0)) < LOST / 10
    return np.where(zero[:, None, None], direct, fine), np.where(zero, 0, errors), hopeful


@once_per_model
def _trials(model: Model) -> tuple[Trial, Trial]:
    return Trial(model, shake=False), Trial(model, shake=True)


def _read(model: Model, inverse: bool, points: Floats) -> tuple[Floats, Floats, Floats]:
    """The matrices, their errors, and the least information about a parameter over its extent."""
    (plain, shaking), measure = _trials(model), inverse_fisher if inverse else fisher_matrix
    matrices = plain(measure, points)
    each = np.diagonal(matrices, axis1=1, axis2=2) ** (-1.0 if inverse else 1.0)
    strengths = (each * extent(model.space, points) ** 2).min(axis=1)
    coarse = plain.coarse or (strengths < FAINT).any() or (inverse and _ill_conditioned(matrices))
    again = shaking(measure, points) if coarse else matrices
    return matrices, np.where(again == matrices, 0, np.abs(again - matrices)), strengths


def _ill_conditioned(matrices: Floats) -> bool:
    roots = np.sqrt(np.diagonal(matrices, axis1=1, axis2=2))
    scaled = matrices / roots[:, None] / roots[..., None]
    return bool((np.linalg.eigvalsh(scaled[np.isfinite(scaled).all(axis=(1, 2))]) < SLOPPY).any())


def _relative(errors: Floats, matrices: Floats) -> Floats:
    """The largest error of an entry, as a share of the diagonal entries that bound it."""
    roots = np.sqrt(np.diagonal(matrices, axis1=1, axis2=2))
    shares = np.where(errors == 0, 0, np.abs(errors) / roots[:, None] / roots[..., None])
    return np.nan_to_num(shares, nan=np.inf, posinf=np.inf).max(axis=(1, 2))


def _slant(model: Model, points: Floats) -> Floats:
    return extent(model.space, points) * slant(points.shape[1])


def _offset_of_zero(around: Floats) -> Floats:
    """How many steps from the middle of a bridge the information vanishes.

    Around a zero at x, the odd part of its logarithm is a multiple of x/j plus a polynomial in j.
    """
    logs = np.log(np.diagonal(around, axis1=2, axis2=3))
    weights = np.linalg.inv(OFFSETS[::2, None] ** np.array([-1, 1, 3, 5]))[0]
    return np.abs(np.tensordot(weights, logs[::2] - logs[1::2], 1)).max(axis=1) / 4


def _blind(model: Model, points: Floats) -> Bools:
    """Where a term is undefined or zero, as when a probability has stopped moving."""
    scores = model.weighted_scores(points).scores
    return ~(np.abs(scores).sum(axis=2) > 0).all(axis=1)


def _fades(model: Model, inverse: bool, points: Floats, floor: float) -> Bools:
    """Whether rounding has already taken over where the information falls below a floor."""
    space, inside = model.space, probes(model.space, 9)
    # In a huge range, all the information may lie around zero.
    if space.contains(usual := slant(space.dimension)[None] / 2).all():
        inside = np.vstack([inside, usual])
    # A probability that gets there only at the very end of the range has a limit.
    inward = (points == space.lower) * 1.0 - (points == space.upper)
    far = points + STEPS[0] * inward * _slant(model, points)
    # The model may also be cut off, or underflow. What it does on the way there tells which.
    near = inside[[np.nan_to_num(_read(model, inverse, inside)[2]).argmax()]]
    for _ in range(HALVINGS):
        middle = np.sinh((np.arcsinh(near) + np.arcsinh(far)) / 2)
        strong = (_read(model, inverse, middle)[2] > floor)[:, None]
        near, far = np.where(strong, middle, near), np.where(strong, far, middle)
    matrices, errors, strengths = _read(model, inverse, near)
    return (strengths < ABRUPT) & (_relative(errors, matrices) > LOST)
