"""Finding the peaks of a log density, and how wide they are."""

import itertools
from typing import Any, NamedTuple

import numpy as np

from capacity.priors.line.reader import LogDensity
from channels.arrays import Bools, Floats

# Differences are taken this many standard deviations apart.
PROBE = 0.5
# The multiples of a Newton step that are tried.
STRIDES = np.array([8.0, 1.0, 0.3, 0.05])
# In one step a width grows by at most 4, and shrinks by at most 1000.
CURVATURES = 1 / 16, 1e6
# Far from a peak, widths stay above 1/FAR of the step, or rounding would swamp the differences.
FAR = 30.0
# A peak is found when a step gains less than this, and its widths are right to a factor of two.
GAIN = 0.05
# No feature in a stretched coordinate is wider, and no step needs to be longer.
WIDEST, LONGEST = 8.0, 40.0
# A climb starts with this width unless a smaller one is known, and takes this many steps at most.
FIRST_WIDTH, STEPS = 0.25, 100
# Peaks within this many standard deviations are one. Each is compared with so many neighbours.
SAME, NEIGHBOURS = 2.0, 32
# Peaks this far below the highest are left out.
DEPTH = 30.0


class Peaks(NamedTuple):
    """Normal laws: about `u`, its last k coordinates vary as `root` (…, k, k) times N(0, I)."""

    u: Floats
    root: Floats
    heights: Floats

    def pick(self, index: Any) -> "Peaks":
        return Peaks(self.u[index], self.root[index], self.heights[index])

    def joined(self, other: "Peaks") -> "Peaks":
        return Peaks(*map(np.concatenate, zip(self, other, strict=True)))

    def massless_at(self, u: Floats) -> "Peaks":
        """More places to start from, of the first peak's widths."""
        root = np.tile(np.diag(np.diag(self.root[0])), (len(u), 1, 1))
        return Peaks(u, root, np.full(len(u), -np.inf))

    def in_one_row(self) -> "Peaks":
        return Peaks(self.u[None], self.root[None], self.heights[None])

    def log_masses(self) -> Floats:
        return self.heights + np.linalg.slogdet(self.root).logabsdet


def summits_above(height: LogDensity, u: Floats, widths: Floats | float = FIRST_WIDTH) -> Peaks:
    """The peak above each point. Among ripples, small `widths` keep a climb on its own."""
    widths = np.where((widths > 0) & (widths < FIRST_WIDTH), widths, np.full(u.shape, FIRST_WIDTH))
    return climb(height, u, widths[..., None] * np.eye(u.shape[1]), STEPS)


def climb(height: LogDensity, u: Floats, root: Floats, steps: int) -> Peaks:
    """Newton's method from each point at once, in its last k coordinates; `root` ends triangular.

    The differences span the peak's own width, so they work at kinks, at cliffs and under noise.
    """
    k = root.shape[-1]
    first, second = np.array(list(itertools.combinations_with_replacement(range(k), 2))).T
    directions = PROBE * np.maximum(np.eye(k)[first], np.eye(k)[second])
    u, root, heights = u.copy(), root.copy(), known(height(u))

    def tried(rows: np.ndarray, moves: Floats) -> tuple[Floats, Floats]:
        points = np.repeat(u[rows, None], moves.shape[1], axis=1)
        points[..., -k:] += moves
        return points, known(height(points.reshape(-1, u.shape[1]))).reshape(moves.shape[:2])

    rows = np.flatnonzero(np.isfinite(heights))
    for _ in range(steps):
        if not len(rows):
            break
        moves = directions @ root[rows].mT
        around, values = tried(rows, np.hstack([moves, -moves]))
        slopes, bends, whole = _differences(values - heights[rows, None])
        plain = first == second
        curvature = np.zeros((len(rows), k, k))
        mixed = (bends - bends[:, plain][:, first] - bends[:, plain][:, second]) / 2
        mixed = np.where(whole.all(axis=1, keepdims=True), mixed, 0)
        curvature[:, second, first] = np.where(plain, bends, mixed)
        sizes, turns = np.linalg.eigh(curvature)
        pulls = np.vecdot(turns.mT, slopes[:, None, plain])
        axes, newton = root[rows] @ turns, pulls / np.maximum(abs(sizes), CURVATURES[0])
        step = np.vecdot(axes, newton[:, None])
        kept = np.clip(np.minimum(abs(sizes), (FAR / newton) ** 2), *CURVATURES)
        lengths = np.linalg.norm(axes, axis=1) / np.sqrt(kept)
        root[rows] = axes / np.sqrt(kept)[:, None] * np.minimum(WIDEST / lengths, 1)[:, None]
        shaped = ((abs(np.log2(kept)) < 2) | (lengths > WIDEST)).all(axis=1)

        # Where the step is short and the shape is right, the slopes alone show the summit.
        going = ~(shaped & ((pulls**2 / kept).sum(axis=1) < 4 * GAIN))
        rows, step, shaped = rows[going], step[going], shaped[going]
        if not len(rows):
            break
        step *= np.minimum(LONGEST / STRIDES[0] / np.linalg.norm(step, axis=1), 1)[:, None]
        ahead, reached = tried(rows, STRIDES[:, None] * np.nan_to_num(step)[:, None])
        points, values = np.hstack([ahead, around[going]]), np.hstack([reached, values[going]])
        best = np.arange(len(rows)), values.argmax(axis=1)
        gains = values[best] - heights[rows]
        better = gains > 0
        u[rows[better]], heights[rows[better]] = points[best][better], values[best][better]
        rows = rows[~(shaped & (gains < GAIN))]
    lower = np.linalg.qr(root.mT).R.mT
    return Peaks(u, lower * np.where(np.diagonal(lower, 0, 1, 2) < 0, -1, 1)[:, None], heights)


def known(values: Floats) -> Floats:
    """The values, with −∞ for NaN and at a pole."""
    return np.where(values < np.inf, values, -np.inf)


def _differences(rises: Floats) -> tuple[Floats, Floats, Bools]:
    """Slopes and negated second derivatives along each direction, and where both sides exist."""
    forth, back = np.split(np.clip(rises, -1e100, 1e100), 2, axis=1)
    open_forth, open_back = np.split(np.isfinite(rises), 2, axis=1)
    # Beyond a cliff, a fall is mirrored so that it counts as a summit, and a rise is continued.
    forth, back = (
        np.where(open_forth, forth, np.where(open_back, -abs(back), -8)),
        np.where(open_back, back, np.where(open_forth, -abs(forth), -8)),
    )
    return (forth - back) / (2 * PROBE), -(forth + back) / PROBE**2, open_forth & open_back


def distinct(peaks: Peaks, depth: float) -> Bools:
    """Of each row's peaks (n, m), those that repeat no higher one and hold a share of the mass."""
    k, masses = peaks.root.shape[-1], peaks.log_masses()
    order = np.argsort(peaks.u[..., -k], axis=1)
    u, inverse, heights = (
        field[np.arange(len(order))[:, None], order]
        for field in (peaks.u[..., -k:], np.linalg.pinv(peaks.root, rtol=0), peaks.heights)
    )
    repeated = np.zeros(order.shape, bool)
    for gap in range(1, min(NEIGHBOURS + 1, order.shape[1])):
        sides = np.s_[:, :-gap], np.s_[:, gap:]
        apart = (u[sides[0]] - u[sides[1]])[..., None, :]
        scores = [np.linalg.norm(np.vecdot(inverse[side], apart), axis=-1) for side in sides]
        close, lower = np.maximum(*scores) < SAME, heights[sides[0]] < heights[sides[1]]
        repeated[sides[0]] |= close & lower
        repeated[sides[1]] |= close & ~lower
    repeated = np.take_along_axis(repeated, np.argsort(order, axis=1), axis=1)
    return ~repeated & (masses >= masses.max(axis=1, keepdims=True) - depth)
