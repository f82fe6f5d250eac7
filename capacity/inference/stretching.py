"""Coordinates in which a posterior lives on the whole of ℝᵈ, with its peak at the origin."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from capacity.priors.axis import Axis
from capacity.priors.coordinates import Frame, from_stretched, to_stretched
from capacity.priors.line.reader import LogDensity
from channels.arrays import Floats
from channels.space import Space

# Nearer to an end than this share of it, θ keeps six digits of its distance, or fewer.
ROUNDED = 1e-10
# Over the dimension, the u beyond which a product of the parameters would overflow.
FARTHEST = 600.0
# Beyond the last u that can be computed, a density goes on as it did over this length.
BASELINE = 2.0


@dataclass(frozen=True, eq=False)
class Stretching:
    """One stretched coordinate for each of the frame's."""

    frame: Frame
    axes: list[Axis]

    @classmethod
    def of(
        cls,
        space: Space,
        first: int = 0,
        pivot: Floats | None = None,
        scales: Sequence[float] | Floats | None = None,
    ) -> Self:
        """Coordinates about a point, of which the first depends on parameter `first` alone."""
        d = space.dimension
        frame = Frame(space, np.roll(np.arange(d), -first).tolist())
        centre = [None] * d if pivot is None else frame.to_box(pivot[None])[0][0]
        lengths = np.ones(d) if scales is None else np.asarray(scales)[frame.order]
        ranges = zip(frame.box.lower, frame.box.upper, centre, lengths, strict=True)
        return cls(frame, [Axis.of(*each) for each in ranges])

    @cached_property
    def reach(self) -> Floats:
        """The least and the greatest u, (2, d), at which θ is good enough to evaluate a model."""
        columns, space = [], self.frame.space
        # On a simplex the last probability is the product of all the distances from 1.
        share = (ROUNDED / 100) ** (1 / space.dimension) if space.simplex else ROUNDED
        far = FARTHEST / space.dimension
        for axis in self.axes:
            ends = np.array([axis.lower, axis.upper])
            gaps = np.minimum(share * abs(ends), abs(ends - axis.pivot) / 1000)
            with np.errstate(all="ignore"):
                inner = axis.stretch(ends + [1, -1] * gaps)
            usable = np.where(np.isfinite(ends), inner, [-far, far])
            columns.append(np.clip(np.clip(usable, *axis.reach()), -far, far))
        return np.column_stack(columns)

    @property
    def mirrored(self) -> tuple[bool, ...]:
        """The coordinates in which a law much wider than the scale has a peak on either side."""
        return tuple(axis.is_line for axis in self.axes)

    def points(self, u: Floats) -> Floats:
        return self.frame.to_space(from_stretched(self.axes, u)[0])[0]

    def coordinates(self, points: Floats) -> Floats:
        return to_stretched(self.axes, self.frame.to_box(points)[0])

    def pull(self, height: LogDensity, volume: bool = True) -> LogDensity:
        """A function of θ as one of u; with `volume`, a log density of θ as that of u.

        Columns before the coordinates are passed on. NaN stands for a value that is not known.
        """
        d = len(self.axes)

        def inside(u: Floats) -> Floats:
            box, log_slope = from_stretched(self.axes, u[:, -d:])
            points, log_shares = self.frame.to_space(box)
            values = height(np.hstack([u[:, :-d], points]))
            values = np.where(values < np.inf, values, np.nan)
            return values + log_slope + log_shares.sum(axis=1) if volume else values

        def pulled(u: Floats) -> Floats:
            near = u.copy()
            near[:, -d:] = np.clip(np.nan_to_num(u[:, -d:]), *self.reach)
            edge, excess = inside(near), u - near
            values = edge.copy()
            rows, columns = np.nonzero((excess != 0) & np.isfinite(edge)[:, None])
            if len(rows):
                back, beyond = near[rows], excess[rows, columns]
                back[np.arange(len(rows)), columns] -= BASELINE * np.sign(beyond)
                np.add.at(values, rows, (edge[rows] - inside(back)) * abs(beyond) / BASELINE)
            return values

        return pulled
