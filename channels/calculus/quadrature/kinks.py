"""Locating a jump, kink or cusp that adaptive quadrature has run into."""

import numpy as np

from channels.arrays import EPSILON, Floats, Ints
from channels.calculus.quadrature.panels import NODES, Integrand, clean, pack

# Each round narrows a bracket eight times: from a deep panel to the spacing of floats.
ROUNDS = 17
# On a step 16 times shorter, a second difference shrinks 256 times if the density is smooth,
# and at most 16 times at a kink.
SHORTER, SHRINKS = 16, 64
# That test is made this much closer than the panel's width, to tell a cusp from its flanks.
CLOSE = 256
# Kinks that were found follow a line to this share, if they follow one.
AFFINE = 1e-13


def find_kinks(integrand: Integrand, owner: Ints, count: int, nodes: Floats) -> Floats:
    """The breaks inside some panels, for each of `count` owners: (count, b), padded with NaN."""

    def bends(x: Floats) -> tuple[Floats, Floats]:
        logs = clean(integrand(x, owner))
        top = np.nan_to_num(logs.max(axis=1, keepdims=True), neginf=0)
        floored = np.maximum(logs, top + np.log(EPSILON) * NODES)
        return np.abs(np.diff(floored, 2, axis=1)), NODES * EPSILON * (1 + np.abs(top[:, 0]))

    place, width = (nodes[:, 0] + nodes[:, -1]) / 2, np.abs(nodes[:, -1] - nodes[:, 0])
    step = 1.2 * width / NODES
    for _ in range(ROUNDS):
        x = place[:, None] + step[:, None] * (np.arange(NODES) - NODES // 2)
        sizes, rounding = bends(x)
        sharpest = x[np.arange(len(x)), sizes.argmax(axis=1) + 1]
        place = np.where(sizes.max(axis=1) > rounding, sharpest, place)
        step = np.maximum(step / 8, np.spacing(np.abs(place)))
    # Floats crowd around zero without end, and the rounding of a density hides them.
    place = np.where(np.abs(place) < 1e-7 * width, 0, place)

    step = np.maximum(width / CLOSE, 4 * SHORTER * np.spacing(np.abs(place)))
    sizes, rounding = bends(place[:, None] + np.outer(step, np.kron([1, 1 / SHORTER], [-1, 0, 1])))
    real = sizes[:, 3] > np.maximum(sizes[:, 0] / SHRINKS, rounding)
    order = np.lexsort((place, owner))
    order = order[real[order]]
    owner, place, width = owner[order], place[order], width[order]
    new = (np.diff(owner, prepend=-1) > 0) | (np.diff(place, prepend=-np.inf) > width / 4)
    return pack(owner[new], count, place[new], np.nan)


def affine_map(points: Floats, kinks: Floats) -> Floats | None:
    """Coefficients (1 + d, b) that give the kinks from the points, if there are any."""
    offsets = points - points[0]
    slopes, _, rank, _ = np.linalg.lstsq(offsets, kinks - kinks[0])
    if rank and len(points) < rank + 3:
        return None
    size = np.abs(kinks).max() + np.abs(points @ slopes).max()
    # A cusp must be hit exactly, which round coefficients do.
    for digits in (6, 15):
        rounded = np.round(slopes, digits)
        intercepts = np.round(np.median(kinks - points @ rounded, axis=0), digits)
        if np.abs(intercepts + points @ rounded - kinks).max() <= AFFINE * size:
            return np.vstack([intercepts, rounded])
    return None
