"""How far along an axis a costly integrand need be read, and can be."""

from collections.abc import Callable

import numpy as np

from channels.arrays import Bools, Floats, Ints

# The distance between rungs in u, and the least at which a straight line is taken to go on.
STEP, TAIL = 2.0, 8.0
# Three points this close lie on a line, but for noise.
CLUSTER = np.array([0, -1e-4, 1e-4])
# A bend that moves an integral by less than this is none.
STRAIGHT = 3e-6
# A bend within this factor of the noise is noise, and so is one that has grown this much in a rung.
CLEAR, JUMP = 30, 1e3
# Past this noise a state has no useful digits, however it bends.
NOISIEST = 1e-4
# Where the model gives out with more than this still to come, the rest would be a guess.
GUESS = 1e-3


def reach(read: Callable[[Ints, Floats], Floats], limits: Floats, free: Bools) -> Floats:
    """The `free` limits (n, 2), drawn in to where the state is straight; NaN if it is lost first.

    `read` gives the states of some rows at values of u, with the log weight last. Far out, a
    quadrature is slow and then wrong, so each end is approached one rung at a time.
    """
    sides, found = np.array([-1, 1]), limits.copy()
    going = free & (sides * limits > 0).all(axis=1, keepdims=True)
    middle = read(np.arange(len(limits)), np.clip(0, limits[:, :1], limits[:, 1:]))
    last, peak = middle.repeat(2, axis=1), middle[:, 0, -1].copy()
    rises, (bends, doubts) = np.full_like(last, np.inf), np.full((2, *limits.shape), np.inf)
    for distance in np.arange(STEP, abs(limits).max(), STEP):
        going &= distance < sides * limits
        if not going.any():
            break
        rows, ends = at = np.nonzero(going)
        states = read(rows, (sides[ends] * distance)[:, None] + CLUSTER)
        here, noise = states[:, 0], abs(states[:, 1] + states[:, 2] - 2 * states[:, 0]).max(axis=1)
        rise = here - last[at]
        bend = abs(rise - rises[at]).max(axis=1)
        lost = ~(noise < np.minimum(np.maximum(bend, STRAIGHT) / CLEAR, NOISIEST))
        lost |= (bend > JUMP * np.maximum(bends[at], STRAIGHT)) & (distance > TAIL)
        np.fmax.at(peak, rows[~lost], here[~lost, -1])
        # The bends to come, weighed by the mass that they move, add up to a geometric series.
        fall = np.exp(np.minimum(rise[:, -1], 0))
        ratio = fall * (np.fmin(bend / bends[at], 0.9) if distance > 2 * STEP else 0.9)
        doubt = bend * np.maximum(ratio / (1 - ratio), 0.3) ** 2
        doubt *= np.where(fall < 1, np.exp(here[:, -1] - peak[rows]), 1)
        straight = ~lost & (doubt < STRAIGHT) & (distance >= TAIL)
        before = np.where(doubts[at] < GUESS, distance - STEP, np.nan)
        found[at] = np.select(
            [lost, straight], [sides[ends] * before, sides[ends] * distance], found[at]
        )
        last[at], rises[at], bends[at], doubts[at] = here, rise, bend, doubt
        going[at] = ~(lost | straight)
    # An end that still bends this far out has no line to follow.
    unsettled = (found == limits) & (abs(limits) > 2 * TAIL) & (doubts > GUESS) & (doubts < np.inf)
    return np.where(unsettled, np.nan, found)
