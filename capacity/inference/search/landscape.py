"""Where a posterior has its mass: its support, its peaks and its mode."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import scipy

from capacity.inference.likelihood import Likelihood
from capacity.inference.quadrature.nested import DEPTH
from capacity.inference.search.climbing import PROBES, Peaks, climb, distinct, starts
from capacity.inference.stretching import LogDensity, Stretching
from capacity.priors.coordinates import from_stretched, to_stretched
from channels.arrays import Floats, frozen
from channels.space import Space

STEPS = 100
# On the whole line, a stretch is straight for this many standard deviations, and so is a ridge.
STRAIGHT = 4.0
# A cliff beyond this u is likelier an overflow than the end of a support.
OVERFLOW = 200.0
# A log density within this of the highest found is as high: the rest is rounding.
LEVEL = 1e-9


class Landscape(NamedTuple):
    """The `summits` (m, d) of the mass, the greatest first, and each parameter's spread there."""

    space: Space
    summits: Floats
    scales: Floats

    @classmethod
    def of(cls, space: Space, height: LogDensity, likelihood: Likelihood) -> Self:
        stretch = Stretching.of(space)
        trials = _trials(stretch, likelihood.outcomes)
        found = starts(stretch.pull(height), trials)
        if not len(found):
            found = _allowed(stretch, trials, likelihood)[None]
        if not np.isfinite(stretch.pull(height)(found)).any():
            raise _impossible(space, stretch.points(trials), likelihood)
        # The first stretch may be far too coarse, so the peaks are found again in their own.
        for _ in range(2):
            peaks = _settle(stretch, height, found)
            summits = stretch.points(np.clip(peaks.u, *stretch.reach))
            slopes = [line.log_slope(peaks.u[:1, j])[0] for j, line in enumerate(stretch.axes)]
            spreads = np.linalg.norm(peaks.root[0], axis=1) * np.exp(np.clip(slopes, -300, 300))
            landscape = cls(space, summits, np.maximum(STRAIGHT * spreads, 1e-150))
            stretch = landscape.stretch()
            found = stretch.coordinates(summits)
        return landscape

    def stretch(self, first: int = 0) -> Stretching:
        return Stretching.of(self.space, first, self.summits[0], self.scales)

    def peaks(self, stretch: Stretching, height: LogDensity) -> Peaks:
        return _settle(stretch, height, stretch.coordinates(self.summits))

    def narrowed(self, height: LogDensity) -> Self:
        """For one parameter, with the range cut back to the cliffs beyond which `height` is −∞."""
        stretch, ends = self.stretch(), [self.space.lower[0], self.space.upper[0]]
        for index, reach in enumerate(np.clip(stretch.reach[:, 0], -OVERFLOW, OVERFLOW)):
            theta = stretch.points(np.append(0, np.geomspace(reach / 1e15, reach, 512))[:, None])
            theta = np.sort(np.vstack([theta, self.summits]), axis=0)[:: 1 if index else -1]
            while True:
                last = np.flatnonzero(height(theta) != -np.inf).max(initial=0)
                if last == len(theta) - 1:
                    break
                ends[index], beyond = theta[last : last + 2, 0]
                if np.nextafter(ends[index], beyond) == beyond:
                    break
                theta = np.linspace(ends[index], beyond, 64)[:, None]
        if not ends[0] < ends[1]:
            raise ValueError(
                f"The data allow only {self.space.describe(ends[0])}, so the posterior has no "
                "density. Widen the model's range."
            )
        return self._replace(
            space=replace(self.space, lower=frozen(ends[:1]), upper=frozen(ends[1:]))
        )


def _settle(stretch: Stretching, height: LogDensity, u: Floats) -> Peaks:
    """The distinct peaks that lie above the points, the one with the most mass first."""
    d = u.shape[1]
    peaks = climb(stretch.pull(height), u, np.tile(np.eye(d) / 4, (len(u), 1, 1)), STEPS)
    kept = np.flatnonzero(distinct(peaks.in_one_row(), DEPTH)[0])
    return peaks.pick(kept[np.argsort(-peaks.log_masses()[kept])])


def _trials(stretch: Stretching, outcomes: Floats) -> Floats:
    """Coordinates spread evenly, over many orders of magnitude, and among the data's values."""
    d, random = len(stretch.axes), np.random.default_rng(0)
    n = PROBES * d
    shares = scipy.stats.qmc.Halton(d, rng=random).random(n)
    even = np.column_stack(
        [a.even(n)[(n * s).astype(int)] for a, s in zip(stretch.axes, shares.T, strict=True)]
    )
    wide = np.sinh(8 * shares[: n // 4] - 4)
    values = np.append(np.quantile(outcomes, np.linspace(0, 1, 65)), np.ptp(outcomes))
    hints, box = random.choice(values, (n // 4, d)), stretch.frame.box
    usable = (hints > box.lower) & (hints < box.upper) & (random.random(hints.shape) < 0.75)
    hinted = np.where(usable, to_stretched(stretch.axes, hints), wide[::-1] / 4)
    return np.unique(np.clip(np.vstack([even, wide, hinted]), *stretch.reach), axis=0)


def _allowed(stretch: Stretching, trials: Floats, likelihood: Likelihood) -> Floats:
    """A point whose support holds all the data. With many data, such points are hard to hit."""
    model, x = likelihood.model, likelihood.outcomes
    if model.event_shape:
        return trials[0]

    def excess(u: Floats) -> Floats:
        low, high = model.support(stretch.points(np.clip(np.atleast_2d(u), *stretch.reach))).T
        return np.nan_to_num(np.maximum(np.maximum(low - x.min(), x.max() - high), 0), nan=np.inf)

    return _least(lambda u: excess(u)[0], trials[excess(trials).argmin()], 1e-16)


def _impossible(space: Space, points: Floats, likelihood: Likelihood) -> ValueError:
    x = likelihood.outcomes
    x = np.concatenate([x[:100], x[-100:]])
    logs = likelihood.model.log_prob(x[None], points[:: len(points) // 200])
    if (never := ~np.isfinite(logs).any(axis=0)).any():
        infinite = (logs[:, never.argmax()] == np.inf).any()
        what = "has infinite density" if infinite else "cannot occur"
        return ValueError(
            f"data holds {x[never.argmax()].tolist()}, which {what} under {likelihood.model!r} "
            f"with {space}. Check the data, and the ranges of the model and the prior."
        )
    return ValueError(
        f"No point was found, with {space}, under which the prior and all the data are possible "
        "together. Check the data, or narrow the range to where the parameters may lie."
    )


def _least(function: LogDensity, start: Floats, tolerance: float) -> Floats:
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

    peaks = climb(height, u, np.tile(np.eye(d) / 4, (len(u), 1, 1)), STEPS)
    # Climbing stops just short, so any peak that is nearly the highest may win.
    close = distinct(peaks.in_one_row(), np.inf)[0]
    found = []
    for centre, root, _ in zip(
        *peaks.pick(close & (peaks.heights > peaks.heights.max() - 1)), strict=True
    ):
        for _ in range(2):
            centre = centre + root @ _least(partial(depth, centre, root), np.zeros(d), 1e-8)
        found.append(np.clip(centre, *stretch.reach))
    best = found[int(height(np.array(found)).argmax())]
    box, ends = from_stretched(stretch.axes, best[None])[0], stretch.frame.box
    for j in range(d):
        for reach, end in zip(stretch.reach[:, j], (ends.lower[j], ends.upper[j]), strict=True):
            moved = np.where(np.arange(d) == j, reach, best)
            if np.isfinite(end) and np.diff(height(np.array([best, moved])))[0] > -LEVEL:
                best, box[0, j] = moved, end
    return stretch.frame.to_space(box)[0][0]
