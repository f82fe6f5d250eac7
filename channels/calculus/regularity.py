"""Whether the squared Hellinger distance from θ to θ+h goes as h²."""

import numpy as np

from channels.arrays import Bools, Floats
from channels.calculus.hellinger import squared_hellinger
from channels.calculus.probes import extent, once_per_model, probes
from channels.model import Model

PROBES = 8
# H²/h² is compared at three steps, each this much shorter, from where H² is about FIRST.
SHORTER = 30.0
FIRST = 1e-5
# It has a limit if it has settled to this share, or if its increments shrink by this much.
SETTLED = 1e-3
SHRINKING = 0.95
# The shortest step spans this many floats, even if it must leave a narrow range for that.
FEWEST_FLOATS = 4096
# A kink that was found numerically jitters by this share.
JITTER = 1e-15


class NotRegular(ValueError):
    """What was asked for rests on Fisher information, which this model does not have."""


def moves(first: Floats, second: Floats) -> Bools:
    """Which edges differ by more than rounding between two sets, (n, e)."""
    with np.errstate(invalid="ignore"):
        size = np.nan_to_num(np.abs(first), posinf=0).max(axis=1, keepdims=True)
        return (first != second) & ~(np.abs(first - second) <= JITTER * size)


@once_per_model
def has_moving_edges(model: Model) -> bool:
    """Only a density whose support, jumps or kinks move with θ can fail to be regular."""
    edges = model.edges(probes(model.space, PROBES))
    return edges is not None and bool(moves(edges, edges[:1]).any())


@once_per_model
def irregularity(model: Model) -> str | None:
    """Why a model is not regular, in words; None if it is."""
    if model.finite_inputs is not None:
        return "its parameter takes finitely many values, so there are no small steps in it"
    return irregularity_at(model, probes(model.space, PROBES))


def irregularity_at(model: Model, points: Floats) -> str | None:
    """Why a model is not regular at one of these points, in words; None if it is at all."""
    if model.finite_inputs is not None:
        return irregularity(model)
    if not has_moving_edges(model) or not len(points):
        return None
    if model.event_shape == () and model.breaks(points[:1]) is None:
        return "the set of its possible outcomes changes in steps as the parameter moves"
    space = model.space
    # One row for each point and axis, which steps toward the side with more room.
    axes = np.tile(np.eye(space.dimension), (len(points), 1))
    points = points.repeat(space.dimension, axis=0)
    below, above = points - space.lower, space.upper - points
    directions, reach = axes * np.where(above >= below, 1, -1), extent(space, points)[axes > 0]
    least = FEWEST_FLOATS * SHORTER**2 * np.spacing(np.abs(points[axes > 0]) + SETTLED * reach)
    lengths, far = np.maximum(reach * np.sqrt(FIRST), least), np.arange(len(points))
    while len(far):
        ends = points[far] + directions[far] * lengths[far, None]
        first = squared_hellinger(model, points[far], ends)
        shrinks = (first > 10 * FIRST) & (lengths[far] > least[far])
        far = far[shrinks]
        lengths[far] = np.maximum(lengths[far] * np.sqrt(FIRST / first[shrinks]), least[far])
    steps = directions * lengths[:, None]

    with np.errstate(all="ignore"):
        moved = [points + steps / SHORTER**level for level in range(3)]
        long, middle, short = (
            squared_hellinger(model, points, end) / ((end - points) ** 2).sum(axis=1)
            for end in moved
        )
        grows = (short - middle > SETTLED * short) & (short - middle > SHRINKING * (middle - long))
        power = 2 - np.log(short / middle) / np.log(SHORTER)
    if grows.any():
        row = np.where(grows, power, np.inf).argmin()
        return (
            f"an edge of its density moves with {space.names[axes[row].argmax()]}, and at "
            f"{space.describe(points[row])} the squared Hellinger distance over a step h goes as "
            f"about h^{min(power[row], 1.9):.1f}, not as h²"
        )
    return None
