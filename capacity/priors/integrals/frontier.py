"""How far along an axis an integrand need be read, and can be.

Each end is approached one rung at a time, since far out a model is slow and then wrong. The walk
stops where the weight is negligible, or where the state has become a straight line in u.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from capacity.priors.integrals.states import MEANS, WEIGHT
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


class Route(NamedTuple):
    """For each row, the `stops` (n, 2) that a walk may not pass, and how far it must go.

    Within `near` (n,) of the pivot a weight that has died away may peak again, and within `least`
    (n, 2) a straight state may bend. A `nested` state is an integral, and rough where it is faint.
    """

    stops: Floats
    near: Floats
    least: Floats
    tolerances: Floats
    nested: bool


class Frontier:
    """For each row and end: the last `u` read, the `state` there and its outward `slope`.

    `doubt` is the error, as a share of the integral, of going on in a straight line. A
    `faint` end has no weight worth continuing.
    """

    def __init__(self, read: Read, route: Route) -> None:
        n, self.read, self.route = len(route.stops), read, route
        self.stops, self.retries = route.stops.copy(), np.zeros((n, 2), int)
        self.u = np.clip(0, self.stops[:, :1], self.stops[:, 1:]).repeat(2, axis=1)
        self.state = read(np.arange(n), self.u[:, :1], 1.0).repeat(2, axis=1)
        self.slope, self.bend = np.full_like(self.state, np.nan), np.full((n, 2), np.inf)
        (self.doubt, self.mass), self.faint = np.ones((2, n, 2)), np.zeros((n, 2), bool)
        self.peak, self.going = self.state[:, 0, WEIGHT].copy(), self.u != self.stops
        self.rungs = [np.array([self.u[:, :1], self.state[:, :1, WEIGHT]])]
        while self.going.any():
            self._advance(*np.nonzero(self.going))

    def shares(self, rows: Ints, u: Floats) -> Floats:
        """The highest weight at the rungs around each u, as a share of its row's peak."""
        places, logs = np.concatenate(self.rungs, axis=2)[:, rows, None]
        nearest = np.argsort(abs(places - u[..., None]), axis=2)[..., :2]
        around = np.take_along_axis(logs, nearest, axis=2).max(axis=2)
        return np.nan_to_num(np.exp(around - self.peak[rows, None]), nan=1)

    def _advance(self, rows: Ints, ends: Ints) -> None:
        """Read one more rung at each of these ends."""
        at, step = (rows, ends), self._step(rows, ends)
        u = self.u[at] + SIDES[ends] * step
        state = self.read(rows, u[:, None], self.mass[at][:, None])[:, 0]
        slope = (state - self.state[at]) / step[:, None]
        bend = np.nan_to_num(abs(slope - self.slope[at])[:, MEANS.start :].max(axis=1), nan=np.inf)
        failed = self._has_failed(rows, ends, u, state, bend)

        bad = rows[failed], ends[failed]
        self.stops[bad], self.retries[bad] = u[failed], self.retries[bad] + 1
        self.going[bad] = (self.doubt[bad] > CLOSE_ENOUGH) & (self.retries[bad] <= RETRIES)
        good = ~failed
        self._accept(rows[good], ends[good], u[good], state[good], slope[good], bend[good])

    def _step(self, rows: Ints, ends: Ints) -> Floats:
        at = rows, ends
        step = np.where(self.bend[at] < CALM, STEP, STEP / 2)
        falling = np.maximum(FALL / np.maximum(-self.slope[at][:, WEIGHT], 0), STEP / 64)
        step = np.where(self.mass[at] > self.route.tolerances[rows], np.fmin(step, falling), step)
        # A stop that is a failure is approached by halves.
        return np.minimum(step, abs(self.stops[at] - self.u[at]) / np.where(self.retries[at], 2, 1))

    def _has_failed(self, rows: Ints, ends: Ints, u: Floats, state: Floats, bend: Floats) -> Bools:
        """Whether the model, which had values, has none at the new rungs, or only noise."""
        at, valued = (rows, ends), np.isfinite(state).all(axis=1)
        failed = ~valued & (state[:, WEIGHT] != -np.inf) & np.isfinite(self.state[at]).all(axis=1)
        expected = np.maximum(self.bend[at], self.route.tolerances[rows])
        suspect = valued & (bend > expected) & ((self.mass[at] == 1) | (not self.route.nested))
        if suspect.any():
            around = self.read(rows[suspect], u[suspect, None] + CLUSTER, 1.0)
            noise = abs(around.sum(axis=1) - 2 * state[suspect])[:, MEANS.start :].max(axis=1)
            failed[suspect] = ~(noise < np.minimum(bend / CLEAR, NOISIEST * (1 + bend))[suspect])
        return np.asarray(failed | suspect & (bend > JUMP * expected) & (expected < CLOSE_ENOUGH))

    def _accept(
        self, rows: Ints, ends: Ints, u: Floats, state: Floats, slope: Floats, bend: Floats
    ) -> None:
        at, route, logs = (rows, ends), self.route, state[:, WEIGHT]
        np.fmax.at(self.peak, rows, logs)
        height, tolerance = np.exp(logs - self.peak[rows]), route.tolerances[rows]
        mass = np.fmin(height / np.maximum(-slope[:, WEIGHT], 0), 1)
        # A weight that has died away may level off, at its own rounding error.
        faint = (height == 0) | (self.mass[at] < tolerance) & (height < tolerance)
        mass = np.where(faint, np.minimum(height, mass), mass)
        # The bends to come shrink as the last did, and matter as far as there is mass to move.
        doubt = mass * np.fmin(bend * np.fmin(np.fmax(bend / self.bend[at], 0.1), 1), 1)
        distance = SIDES[ends] * u
        needed = np.where(mass < tolerance, route.near[rows], route.least[at])
        furthest = route.least[at] + PATIENCE * np.isfinite(logs)
        done = (doubt < tolerance) & (distance >= needed) | (distance > furthest)
        self.going[at] = ~done & (u != self.stops[at])
        self.u[at], self.state[at], self.slope[at] = u, state, slope
        self.bend[at], self.mass[at], self.doubt[at], self.faint[at] = bend, mass, doubt, faint
        self.rungs.append(np.full((2, *self.u.shape), np.nan))
        self.rungs[-1][:, rows, ends] = u, logs
