"""Directions in which a model's law does not change."""

import numpy as np

from channels.arrays import Floats
from channels.calculus.information import fisher_factor
from channels.calculus.probes import once_per_model, probes
from channels.model import Model

PROBES = 9
# With its columns at unit length, a factor whose least singular value is below this is singular
# to rounding. Sloppy models come within a few digits of it.
SINGULAR = 5e-15
# Differences are less exact. Up to here a singular value is rounding too, if it is erratic:
# if moving θ by NUDGE, a change that the model cannot feel, changes it by the share ERRATIC.
DOUBTFUL = 1e-8
NUDGE = 1e-9
ERRATIC = 0.1
# Their truncation error is not erratic. But it leaves a gap, which a sloppy spectrum has not.
TRUNCATION = 1e-11
GAP = 1e-7


class NotIdentifiable(ValueError):
    """The Fisher information is singular: the data cannot tell some parameter values apart."""


def flat_directions(model: Model, points: Floats) -> Floats:
    """At each point a direction without information, (n, d), or zeros where there is none."""

    def least(at: Floats) -> tuple[Floats, Floats]:
        factor = fisher_factor(model, at)
        factor[~np.isfinite(factor).all(axis=(1, 2))] = np.eye(at.shape[1])
        lengths = np.abs(factor).max(axis=1)
        lengths[lengths == 0] = 1
        _, values, vectors = np.linalg.svd(factor / lengths[:, None])
        gap = (values[:, 1:] < GAP * values[:, :-1]).any(axis=1)
        return np.where(gap & (values[:, -1] < TRUNCATION), 0, values[:, -1]), vectors[
            :, -1
        ] / lengths

    value, direction = least(points)
    flat = value < SINGULAR
    if (doubtful := ~flat & (value < DOUBTFUL)).any():
        inside, at = probes(model.space, 2), points[doubtful]
        others = [least(at + share * NUDGE * (inside[0] - at))[0] for share in (1, 2, 3)]
        flat[doubtful] = np.abs(np.array(others) / value[doubtful] - 1).max(axis=0) > ERRATIC
    return np.where(flat[:, None], direction, 0)


def describe_flat(model: Model, point: Floats, direction: Floats) -> str:
    space = model.space
    where = space.describe(point)
    if space.dimension == 1:
        return f"at {where} its law does not change with {space.names[0]}"
    direction = np.round(direction / np.abs(direction).max(), 4)
    direction = direction * np.sign(direction[np.flatnonzero(direction)[0]]) + 0.0
    return (
        f"at {where} its law does not change along the direction "
        f"({', '.join(f'{entry:.4g}' for entry in direction)}) of ({', '.join(space.names)})"
    )


@once_per_model
def unidentified(model: Model) -> str | None:
    """A direction in words, if the Fisher information is singular everywhere; otherwise None."""
    points = probes(model.space, PROBES)
    directions = flat_directions(model, points)
    return describe_flat(model, points[0], directions[0]) if directions.any(axis=1).all() else None
