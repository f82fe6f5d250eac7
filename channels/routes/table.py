"""A channel whose rows are dense, over one fixed list of outcomes."""

import math
from abc import abstractmethod

import numpy as np

from channels.arrays import Floats
from channels.forms import Dense
from channels.routes.channel import Channel, Curve, subdivide
from channels.routes.types import BLOCK, MOST_ENTRIES, probabilities

# Turns a row's missing mass into nats: no log ratio of weight in a row comes near it.
LOG_RATIO = 20.0
# A row that misses more than this is a law that the outcome nodes never saw.
UNSEEN = 1e-3
# Entries that the search for each outcome's most likely θ may look at.
SEARCHED = 1e8


def normalized(rows: Floats, theta: Floats) -> Dense:
    sums = rows.sum(axis=1, keepdims=True)
    if not np.abs(sums - 1).max() < UNSEEN:
        worst = np.argmax(np.nan_to_num(np.abs(sums - 1), nan=1))
        raise ValueError(
            f"At θ={theta[worst]:.10g} the outcomes' probabilities sum to {sums[worst, 0]:.6g}. If "
            "the model changes quickly there, pass values of θ around it as points=."
        )
    rows /= sums
    return Dense(rows)


class TableChannel(Channel):
    """All that follows from the log probability of each of `size` outcomes."""

    def __init__(self, grid: Floats, size: int) -> None:
        self.grid, self.size = grid, size
        self.most_inputs = int(8 * MOST_ENTRIES / size)

    @abstractmethod
    def log_rows(self, theta: Floats) -> Floats:
        """The log probabilities, (n, size)."""

    def blocks(self, theta: Floats) -> list[Floats]:
        """The points, in pieces whose rows are small enough to hold."""
        return np.split(theta, range(rows := BLOCK // self.size + 1, len(theta), rows))

    def at(self, theta: Floats) -> Dense:
        return normalized(probabilities(self.log_rows(theta)), theta)

    def redundancy(self, atoms: Floats, weights: Floats) -> Curve:
        blocks = self.blocks
        mixture = sum(
            self.at(a).mix(w) for a, w in zip(blocks(atoms), blocks(weights), strict=True)
        )

        def curve(theta: Floats) -> Floats:
            values = np.concatenate([[], *(self.at(t).divergence(mixture) for t in blocks(theta))])
            for index in np.flatnonzero(np.isinf(values)):
                values[index] = self._in_logarithms(theta[index : index + 1], atoms, weights)
            return values

        return curve

    def _in_logarithms(self, theta: Floats, atoms: Floats, weights: Floats) -> float:
        """One row's divergence from a mixture that is too small for floats, or truly zero."""
        log_mixture = np.full(self.size, -np.inf)
        for block, mass in zip(self.blocks(atoms), self.blocks(weights), strict=True):
            logs = self.log_rows(block) + np.log(mass)[:, None]
            log_mixture = np.logaddexp(log_mixture, np.logaddexp.reduce(logs, axis=0))
        (own,) = self.log_rows(theta)
        value = float(probabilities(own.copy()) @ (own - log_mixture))
        return value if value < 1e50 else math.inf

    def shtarkov(self) -> float:
        """Each outcome's greatest probability, from a parabola through its best three θ."""
        theta = subdivide(self.grid, int(np.clip(SEARCHED / self.size / len(self.grid), 3, 64)))
        best, rows = np.full(self.size, -np.inf), BLOCK // self.size + 1
        for top in range(0, len(theta) - 2, rows):
            block = theta[top : top + rows + 2]
            logs = self.log_rows(block)
            index = np.clip(logs.argmax(axis=0), 1, len(block) - 2) + np.array([[-1], [0], [1]])
            x, y = block[index] - block[index[1]], np.take_along_axis(logs, index, axis=0)
            with np.errstate(all="ignore"):
                slopes = np.diff(y, axis=0) / np.diff(x, axis=0)
                bend = (slopes[1] - slopes[0]) / (x[2] - x[0])
                slope = slopes[1] - bend * x[2]
                step = np.clip(-slope / (2 * bend), x[0], x[2])
                # Across a fall of several nats the log probability is no parabola.
                smooth = (bend < 0) & (np.ptp(y, axis=0) < 1)
                peak = np.where(smooth, y[1] + step * (slope + bend * step), -np.inf)
            best = np.maximum.reduce([best, logs.max(axis=0), peak])
        return float(np.logaddexp.reduce(best))
