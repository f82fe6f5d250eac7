"""Refusing a posterior that has no integral."""

from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from capacity.inference.log_posterior import LogPosterior
from capacity.inference.quadrature.nested import Nest
from capacity.inference.search.climbing import DEPTH
from capacity.inference.search.landscape import Landscape
from capacity.inference.search.ripples import TooRough
from capacity.inference.stretching import Stretching
from capacity.priors.axis import Axis
from capacity.priors.coordinates import subspace
from capacity.priors.line.curve import LogCurve, trace
from capacity.priors.line.reader import LogDensity, Reader, attempt
from capacity.priors.scalar import ScalarPrior
from channels.arrays import Floats
from channels.space import Space

# A search that ends beyond e to this power has found no peak, only the end of the floats.
RUNAWAY = 150
# Following a density along an axis is given up after this many points.
MOST_POINTS = 10_000
# A likelihood that falls by a higher power has not levelled off, and the prior need not be read.
STEEP = 1.5
# A tail is wrong if it is too high by INVENTED at all these distances in u from its start.
BEYOND, INVENTED = np.array([1.0, 2.0, 4.0]), 5.0


def require_falling(height: LogPosterior, landscape: Landscape) -> None:
    """Refuse a posterior that levels off along an axis, however far below its peak."""
    stretch, space = landscape.stretch(), landscape.space
    peaks = landscape.peaks(stretch, height)
    runaway = (abs(np.arcsinh(landscape.summits[0])) > RUNAWAY) & np.isinf(
        space.upper - space.lower
    )
    if runaway.any():
        raise improper(space, f"Its mass runs off as {space.names[runaway.argmax()]} grows.")
    # Not through the peak itself: a single line may diverge where the whole does not.
    through = np.clip(peaks.u[0] + peaks.root[0] @ np.full(space.dimension, 0.37), *stretch.reach)
    for j in range(space.dimension):
        with suppress(ValueError, TooRough):
            alone = _along(partial(attempt, height.likelihood), stretch, through, j)
            if all(tail.growth() < -STEEP for tail in alone.tails):
                continue
        try:
            curve = _along(height, stretch, through, j)
            section = ScalarPrior.from_curve(subspace(stretch.frame.box, [j]), curve, "")
        except (ValueError, TooRough):
            continue
        if section.proper is False:
            raise improper(space, " ".join(section.notes))


def _along(height: LogDensity, stretch: Stretching, through: Floats, j: int) -> LogCurve:
    frame = stretch.frame

    def section(theta: Floats) -> Floats:
        box = np.repeat(frame.to_box(stretch.points(through[None]))[0], len(theta), axis=0)
        box[:, j] = theta[:, 0]
        points, log_shares = frame.to_space(box)
        return height(points) + log_shares.sum(axis=1)

    return followed(stretch.axes[j], section, MOST_POINTS, probes=1, tolerance=1e-6)


def followed(axis: Axis, height: LogDensity, limit: float, **options: Any) -> LogCurve:
    """A log density of one parameter, interpolated as far as it can be and continued from there."""
    read = Reader(axis, Nest(height, 0.0, limit=limit).read)
    curve = trace(read, "θ", **options)
    # Fine ripples look like the end of a model's digits, and their flanks like a tail.
    u = np.clip(curve.body.edges[[0, -1], None] + np.outer([-1, 1], BEYOND), *axis.reach())
    u, values = read(u)
    top = curve.in_u(curve.body.edges).max()
    invented = (curve(u) > values + INVENTED) & (values > -np.inf) & (curve.in_u(u) > top - DEPTH)
    if invented.all(axis=1).any():
        raise TooRough
    return curve


def improper(space: Space, cause: str) -> ValueError:
    return ValueError(
        f"The posterior is improper on {space}. {cause} Give more data, bound the range, or use a "
        "proper prior."
    )


def unresolved(space: Space, cause: str) -> ValueError:
    return ValueError(
        f"The posterior on {space} cannot be normalized: {cause}. It may be improper, or the data "
        "may leave a direction undetermined. Narrow the ranges, or reparameterize."
    )
