"""A user's growing compact sets, as bounds on each parameter given the earlier ones."""

import inspect
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from capacity.priors.coordinates import Frame
from capacity.priors.integrals.nested import Bounds
from channels.arrays import Bools, Floats
from channels.model import Model
from channels.user import Reparameterized

EXAMPLE = 'boxes=lambda L: {"a": (0, L), "b": (1 / L, L)}'
# Points in the stretched coordinate that find a set's section, and halvings that find its ends.
SCAN, HALVINGS = np.sinh(np.linspace(-5, 5, 161)), 50


def read_boxes(boxes: Any, model: Model, frame: Frame) -> dict[int, Bounds]:
    """Bounds by position in the frame. The first parameter's cancel out of the prior's ratios."""
    if boxes is None:
        return {}
    if not callable(boxes) or not isinstance(ranges := boxes(10.0), Mapping):
        raise TypeError(
            f"boxes must be a function from a size to a dict of ranges, such as {EXAMPLE}, but is "
            f"{boxes!r}."
        )
    if model.space.simplex:
        raise ValueError(
            "boxes is for ranges that are boxes, and this model's is a simplex. Leave it out."
        )
    for name, pair in ranges.items():
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise TypeError(f"boxes must give {name} a pair (low, high), but gives {pair!r}.")
    names = frame.box.names
    if set(ranges) <= set(names):
        for name, end in ((name, end) for name, pair in ranges.items() for end in pair):
            earlier = names[: names.index(name)]
            if callable(end) and not set(inspect.signature(end).parameters) <= set(earlier):
                raise ValueError(
                    f"In boxes, an end of {name}'s range may depend only on parameters before it "
                    f"in the order ({', '.join(earlier) or 'none'}), but takes "
                    f"{inspect.signature(end)}."
                )
        return {
            j: partial(_given, boxes, names, j) for j in range(1, len(names)) if names[j] in ranges
        }
    if not isinstance(model, Reparameterized) or not set(ranges) <= set(model.base.space.names):
        raise ValueError(
            f"boxes gives ranges for {', '.join(map(str, ranges))}, but the parameters are "
            f"{', '.join(names)}. Name those, or only a reparameterized model's old ones."
        )
    if len(names) > 2:
        raise ValueError(
            f"boxes in the old coordinates are for two parameters, and there are {len(names)}. "
            "Give each new parameter's ends as functions of the earlier ones."
        )
    return {1: partial(_section, boxes, model, frame)}


def _given(boxes: Any, names: tuple[str, ...], j: int, earlier: Floats, size: float) -> Floats:
    def values(end: Any) -> Floats:
        if not callable(end):
            return np.full(len(earlier), float(end))
        used = {name: names.index(name) for name in inspect.signature(end).parameters}
        return np.array([float(end(**{n: row[i] for n, i in used.items()})) for row in earlier])

    bounds = np.column_stack([values(end) for end in boxes(size)[names[j]]])
    return np.where(bounds[:, :1] < bounds[:, 1:], bounds, np.nan)


def _section(
    boxes: Any, model: Reparameterized, frame: Frame, earlier: Floats, size: float
) -> Floats:
    """The ends of the second parameter's values for which the old ones lie in their box."""
    ranges, axis = boxes(size), frame.box.lines[1]
    low, high = np.array([ranges.get(n, (-np.inf, np.inf)) for n in model.base.space.names]).T

    def holds(u: Floats) -> Bools:
        coordinates = np.column_stack([np.repeat(earlier, u.shape[1]), axis.theta(u).ravel()])
        old = model.to_old(frame.to_space(coordinates)[0])
        return ((old >= low) & (old <= high)).all(axis=1).reshape(u.shape)

    scan = np.clip(SCAN, *axis.reach())
    found = holds(np.tile(scan, (len(earlier), 1)))
    ends = np.column_stack([found.argmax(axis=1), len(scan) - 1 - found[:, ::-1].argmax(axis=1)])
    inside, outside = scan[ends], scan[np.clip(ends + np.array([-1, 1]), 0, len(scan) - 1)]
    unbounded = inside == outside
    for _ in range(HALVINGS):
        middle = (inside + outside) / 2
        within = holds(middle)
        inside, outside = np.where(within, middle, inside), np.where(within, outside, middle)
    bounds = np.where(unbounded, [axis.lower, axis.upper], axis.theta(inside))
    return np.where(found.any(axis=1, keepdims=True), bounds, np.nan)
