"""Where a posterior has its mass: its support and its peaks."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
import scipy

from capacity.inference.likelihood import Likelihood
from capacity.inference.log_posterior import LogPosterior
from capacity.inference.search.climbing import DEPTH, Peaks, distinct, known, summits_above
from capacity.inference.search.mode import least
from capacity.inference.search.ripples import summits_of_ripples
from capacity.inference.stretching import Stretching
from capacity.priors.coordinates import to_stretched
from capacity.priors.line.reader import LogDensity
from channels.arrays import Floats, frozen
from channels.space import Space

# A scattered search reads this many points for each dimension, and climbs from STARTS of them.
PROBES, STARTS = 1024, 32
# Ripples are searched with the other parameters as at this many peaks: a phase needs several.
SECTIONS = 5
# On the whole line, u is straight for this many standard deviations, and so is a ridge.
STRAIGHT = 4.0
# A cliff beyond this u is likelier an overflow than the end of a support.
OVERFLOW = 200.0


class Landscape(NamedTuple):
    """The `summits` (m, d) of the mass, the greatest first, and each parameter's spread there.

    A point `beside` each summit, one standard deviation away, gives its size in any coordinates.
    """

    space: Space
    summits: Floats
    beside: Floats
    scales: Floats

    @classmethod
    def of(cls, height: LogPosterior) -> Self:
        space = height.prior.space
        stretch, likelihood = Stretching.of(space), height.likelihood
        trials = _trials(stretch, likelihood.outcomes)
        height = height.sparing(stretch.points(trials))
        found = _starts(stretch.pull(height), trials)
        if not len(found):
            found = _allowed(stretch, trials, likelihood)[None]
        if not np.isfinite(stretch.pull(height)(found)).any():
            raise _impossible(space, stretch.points(trials), likelihood)
        peaks = _greatest(summits_above(stretch.pull(height), found), np.inf)
        others = stretch.points(np.clip(peaks.u[1:SECTIONS], *stretch.reach))
        landscape = cls._at(stretch, _greatest(peaks))

        # The first coordinates may be far too coarse, so the peaks are found again in their own.
        stretch = landscape.stretch()
        peaks, pulled = landscape.peaks(stretch, height), stretch.pull(height)
        sections = np.clip(np.vstack([peaks.u[:1], stretch.coordinates(others)]), *stretch.reach)
        prior = stretch.pull(height.log_prior)
        u, steps = summits_of_ripples(stretch, pulled, prior, sections, likelihood.outcomes)
        if len(u):
            peaks = _greatest(peaks.joined(summits_above(pulled, u, steps)))
        return cls._at(stretch, peaks)

    @classmethod
    def _at(cls, stretch: Stretching, peaks: Peaks) -> Self:
        widths = np.linalg.norm(peaks.root, axis=2)
        places = (stretch.points(np.clip(u, *stretch.reach)) for u in (peaks.u, peaks.u + widths))
        slopes = [axis.log_slope(peaks.u[:1, j])[0] for j, axis in enumerate(stretch.axes)]
        scales = STRAIGHT * widths[0] * np.exp(np.clip(slopes, -300, 300))
        return cls(stretch.frame.space, next(places), next(places), np.maximum(scales, 1e-150))

    def stretch(self, first: int = 0) -> Stretching:
        return Stretching.of(self.space, first, self.summits[0], self.scales)

    def peaks(self, stretch: Stretching, height: LogDensity) -> Peaks:
        u = stretch.coordinates(self.summits)
        widths = abs(stretch.coordinates(self.beside) - u)
        return _greatest(summits_above(stretch.pull(height), u, widths))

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


def _greatest(peaks: Peaks, depth: float = DEPTH) -> Peaks:
    """The distinct peaks, the one with the most mass first."""
    kept = np.flatnonzero(distinct(peaks.in_one_row(), depth)[0])
    return peaks.pick(kept[np.argsort(-peaks.log_masses()[kept])])


def _starts(height: LogDensity, probes: Floats) -> Floats:
    """The best of the probes that stand higher than their neighbours."""
    values, d = known(height(probes)), probes.shape[1]
    # Ranks put the probes on an even footing, however their coordinates are stretched.
    ranks = scipy.stats.rankdata(probes, axis=0)
    near = scipy.spatial.KDTree(ranks).query(ranks, 3 * d + 1)[1]
    summits = np.flatnonzero((values >= values[near].max(axis=1)) & np.isfinite(values))
    return probes[summits[np.argsort(-values[summits])[:STARTS]]]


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

    return least(lambda u: excess(u)[0], trials[excess(trials).argmin()], 1e-16)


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
