"""Where a model turns back on itself. The best prior has an atom there, as at an end."""

import numpy as np

from channels.arrays import Floats
from channels.model import Model
from channels.one_parameter.grid import distances

# At a turn, the laws two steps to either side are nearer than this share of the way to it.
REVERSED = 0.8
# A turn is sought among this many values, this many times.
SOUGHT, ZOOMS = 33, 2
# On a longer grid, missing a turn by half a step costs under 1e-4 nats.
MOST_POINTS = 4000


def through_turns(model: Model, axis: Floats) -> Floats:
    """An even grid, with the point nearest to each turn moved onto it."""
    if len(axis) > MOST_POINTS:
        return axis
    inner = np.arange(1, len(axis) - 1)
    before, after = axis[np.maximum(inner - 2, 0)], axis[np.minimum(inner + 2, len(axis) - 1)]
    legs = np.maximum(distances(model, before, axis[inner]), distances(model, axis[inner], after))
    with np.errstate(all="ignore"):
        ratios = np.nan_to_num(distances(model, before, after) / legs, nan=np.inf)
    beside = np.pad(ratios, 1, constant_values=np.inf)
    turns = (ratios < REVERSED) & (ratios < beside[:-2]) & (ratios <= beside[2:])
    if not turns.any():
        return axis
    index, origins = inner[turns], before[turns].repeat(SOUGHT - 2)
    low, high, rows = axis[index - 1], axis[index + 1], np.arange(len(index))
    moved = axis.copy()
    for _ in range(ZOOMS):
        tried = np.linspace(low, high, SOUGHT, axis=1)
        # A turn is where the law is farthest from one that comes before it.
        far = distances(model, origins, tried[:, 1:-1].ravel()).reshape(len(index), -1)
        best = np.nan_to_num(far).argmax(axis=1)
        low, moved[index], high = (tried[rows, best + step] for step in range(3))
    return np.sort(moved)
