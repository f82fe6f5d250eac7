"""The point of greatest density."""

from functools import partial

import numpy as np
import scipy

from capacity.inference.search.climbing import distinct, summits_above
from capacity.inference.stretching import Stretching
from capacity.priors.coordinates import from_stretched
from capacity.priors.line.reader import LogDensity
from channels.arrays import Floats

# A log density within this of the highest found is as high: the rest is rounding.
LEVEL = 1e-9
# Climbing stops just short, so of the peaks that are nearly the highest, this many may win.
RIVALS = 8


def least(function: LogDensity, start: Floats, tolerance: float) -> Floats:
    """Nelder and Mead's search, which needs no slopes and so finds a kink or a cliff too."""
    options = {
        "initial_simplex": start + np.vstack([0 * start, np.eye(len(start))]) / 2,
        "xatol": tolerance,
        "fatol": np.inf,
        "maxfev": 400 * len(start),
    }
    return scipy.optimize.minimize(function, start, method="Nelder-Mead", options=options).x


@np.errstate(all="ignore")
def highest(stretch: Stretching, log_density: LogDensity, u: Floats) -> Floats:
    """The point of greatest density, searching from each of the coordinates `u`."""
    d, pulled = u.shape[1], stretch.pull(log_density, volume=False)

    def height(u: Floats) -> Floats:
        return np.nan_to_num(pulled(np.clip(u, *stretch.reach)), nan=-np.inf, neginf=-np.inf)

    def depth(centre: Floats, root: Floats, z: Floats) -> Floats:
        return -height((centre + root @ z)[None])[0]

    peaks = summits_above(height, u)
    close = distinct(peaks.in_one_row(), np.inf)[0] & (peaks.heights > peaks.heights.max() - 1)
    peaks, found = peaks.pick(close), []
    for centre, root, _ in zip(*peaks.pick(np.argsort(-peaks.heights)[:RIVALS]), strict=True):
        for _ in range(2):
            centre = centre + root @ least(partial(depth, centre, root), np.zeros(d), 1e-8)
        found.append(np.clip(centre, *stretch.reach))
    best = found[int(height(np.array(found)).argmax())]
    box, ends = from_stretched(stretch.axes, best[None])[0], stretch.frame.box
    for j in range(d):
        for reach, end in zip(stretch.reach[:, j], (ends.lower[j], ends.upper[j]), strict=True):
            moved = np.where(np.arange(d) == j, reach, best)
            if np.isfinite(end) and np.diff(height(np.array([best, moved])))[0] > -LEVEL:
                best, box[0, j] = moved, end
    return stretch.frame.to_space(box)[0][0]
