"""How far along an axis an integrand need be read, and can be.

Each end is approached one rung at a time, since far out a model is slow and then wrong. The walk
stops where the weight is negligible, or where the state has become a straight line in u.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from channels.arrays import Bools, Floats, Ints

SIDES = np.array([-1.0, 1.0])
# Rungs are STEP apart in u while the slope changes by less than CALM, and otherwise half as far.
STEP, CALM = 2.0, 0.3
# A falling weight loses about this many nats in a step.
FALL = 4.0
# A state that is not straight this far past the least distance never will be.
PATIENCE = 50.0
# A rung at which the model fails is halved this many times.
RETRIES = 3
# Three points this close lie on a line, but for noise.
CLUSTER = np.array([-1e-4, 1e-4])
# A bend within this factor of the noise is noise, and so is one that has grown this much in a rung.
CLEAR, JUMP = 30, 1e3
# Past this noise a state has no useful digits, however it bends.
NOISIEST = 1e-3
# Under this doubt, an end at which the model fails is not worth a closer approach.
CLOSE_ENOUGH = 1e-5

# The states of some rows (n,) at values of u (n, m), with the log weight last. The third argument
# is the share of its row's integral that each may carry, which says how rough it may be.
Read = Callable[[Ints, Floats, Floats | float], Floats]


class Frontier(NamedTuple):
    """For each row and end: the last `u` read, the `state` there and its outward `slope`.

    `doubt` is the error, as a share of the integral, of going on in a straight line. `rungs`
    holds the u and the log weight of each rung, (2, n, r), with NaN for none.
    """

    u: Floats
    state: Floats
    slope: Floats
    doubt: Floats
    rungs: Floats

    def shares(self, rows: Ints, u: Floats) -> Floats:
        """The highest weight at the rungs around each u, as a share of its row's peak."""
        places, logs = self.rungs[:, rows, None]
        nearest = np.argsort(abs(places - u[..., None]), axis=2)[..., :2]
        around = np.take_along_axis(logs, nearest, axis=2).max(axis=2)
        return np.nan_to_num(np.exp(around - np.fmax.reduce(logs, axis=2)), nan=1)


def find_frontier(
    read: Read, stops: Floats, near: Floats, least: Floats, tolerances: Floats
) -> Frontier:
    """Walk towards `stops` (n, 2), at least as far as the weight may peak again, `near` (n,).

    No straight line is trusted within `least` (n, 2) of the pivot.
    """
    n, stops = len(stops), stops.copy()
    u = np.clip(0, stops[:, :1], stops[:, 1:]).repeat(2, axis=1)
    state = read(np.arange(n), u[:, :1], 1.0).repeat(2, axis=1)
    slopes, doubts, masses = np.full_like(state, np.nan), np.ones((n, 2)), np.ones((n, 2))
    rungs = [np.array([u[:, :1], state[:, :1, -1]])]
    peak, bends = state[:, 0, -1].copy(), np.full((n, 2), np.inf)
    retries, going = np.zeros((n, 2), int), u != stops
    while going.any():
        rows, ends = at = np.nonzero(going)
        side, alive = SIDES[ends], np.isfinite(state[at]).all(axis=1)
        tolerance = tolerances[rows]
        step = np.where(bends[at] < CALM, STEP, STEP / 2)
        falling = np.maximum(FALL / np.maximum(-slopes[at][:, -1], 0), STEP / 64)
        step = np.where(masses[at] > tolerance, np.fmin(step, falling), step)
        step = np.minimum(step, abs(stops[at] - u[at]) / np.where(retries[at], 2, 1))
        there = u[at] + side * step
        new = read(rows, there[:, None], masses[at][:, None])[:, 0]
        slope = (new - state[at]) / step[:, None]
        bend = np.nan_to_num(abs(slope - slopes[at])[:, 2:].max(axis=1), nan=np.inf)

        empty = new[:, -1] == -np.inf
        failed = alive & ~empty & ~np.isfinite(new).all(axis=1)
        if (
            suspect := ~failed
            & ~empty
            & (bend > np.maximum(bends[at], tolerance))
            & (masses[at] == 1)
        ).any():
            failed[suspect] = _is_noise(
                read, rows[suspect], there[suspect], new[suspect], bend[suspect]
            )
            failed |= (
                suspect
                & (bend > JUMP * np.maximum(bends[at], tolerance))
                & (bends[at] < CLOSE_ENOUGH)
            )
        np.fmax.at(peak, rows[~failed], new[~failed, -1])
        # The bends to come shrink as the last did, and matter as far as there is mass to move.
        mass = np.exp(new[:, -1] - peak[rows]) / np.maximum(-slope[:, -1], 0)
        mass[empty & (peak[rows] > -np.inf)] = 0
        doubt = np.fmin(mass, 1) * np.fmin(bend * np.clip(bend / bends[at], 0.1, 1), 1)
        done = (doubt < tolerance) & (
            side * there >= np.where(mass < tolerance, near[rows], least[at])
        )
        done |= (there == stops[at]) | (side * there > least[at] + PATIENCE * alive)

        good, bad = (rows[~failed], ends[~failed]), (rows[failed], ends[failed])
        for field, values in zip(
            (u, state, slopes, doubts, bends, masses),
            (there, new, slope, doubt, bend, np.fmin(mass, 1)),
            strict=True,
        ):
            field[good] = values[~failed]
        stops[bad], retries[bad] = there[failed], retries[bad] + 1
        going[good], going[bad] = ~done[~failed], doubts[bad] > CLOSE_ENOUGH
        going &= retries <= RETRIES
        rungs.append(np.full((2, n, 2), np.nan))
        rungs[-1][:, *good] = u[good], state[good][:, -1]
    return Frontier(u, state, slopes, doubts, np.concatenate(rungs, axis=2))


def _is_noise(read: Read, rows: Ints, u: Floats, state: Floats, bend: Floats) -> Bools:
    noise = abs(read(rows, u[:, None] + CLUSTER, 1.0).sum(axis=1) - 2 * state)[:, 2:].max(axis=1)
    return ~(noise < np.minimum(bend / CLEAR, NOISIEST * (1 + bend)))
