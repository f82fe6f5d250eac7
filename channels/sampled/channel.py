"""A sampled channel at given θ, as an explicit matrix."""

import math
from typing import Any

import numpy as np
import scipy

from channels.arrays import Floats
from channels.forms import Dense, Form
from channels.forms.sparse import Sparse
from channels.model import Model
from channels.refusals import too_large
from channels.sampled.form import sampled_form
from channels.sampled.sampler import DEFAULT_TOL, Sampler, reach_for
from channels.sampled.tiles import MOST_LANDMARKS, lay_out

# Data sets wanted, in all and for each row; the fewest; and the entries they may fill: 160 MB.
WANTED, PER_ROW, LEAST_PER_ROW, MAX_ENTRIES = 2**14, 150, 10, 2e7
# Nanoseconds that drawing them may take.
WORK = 5e9


def sampled_channel(model: Model, k: int, points: Floats, seed: Any = 0) -> Form:
    """W_ij ∝ p(x_j | θ_i) / Σ_l p(x_j | θ_l), for data sets x_j drawn at the points (n, d)."""
    n = len(points)
    if n > MOST_LANDMARKS:
        raise too_large(f"it has {n} inputs, and an explicit sampled one takes {MOST_LANDMARKS}")
    theta = points.reshape(n, -1)
    layout = lay_out(model, k, theta, np.arange(n)[:, None], 1, reach_for(DEFAULT_TOL))
    sampler = Sampler(model, k, theta, layout.tiles, DEFAULT_TOL, seed)
    window = np.mean([len(tile.window) for tile in layout.tiles])
    size = min(max(WANTED, PER_ROW * n), MAX_ENTRIES / window, WORK / sampler.cost)
    size = max(size, LEAST_PER_ROW * n)
    rows = scipy.sparse.eye_array(n, format="csc")
    matrix = sampled_form(sampler, rows, 1 / layout.crowding, size).tosparse()
    return Dense(matrix.toarray()) if math.prod(matrix.shape) <= 2 * MAX_ENTRIES else Sparse(matrix)
