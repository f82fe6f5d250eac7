"""Axes, colours and labels that all plots share."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes

from channels.space import Space

# Okabe and Ito's colours, which readers with any kind of colour vision tell apart.
BLUE, ORANGE, GREEN, RED, GREY = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#8A8A8A"
# A positive range whose ends differ by this factor is drawn on a logarithmic axis.
WIDE = 100.0


def plain(text: object) -> str:
    """Users' text, escaped so that it is drawn as it is and never read as mathematics."""
    return str(text).replace("$", r"\$")


def axes(ax: Axes | None) -> Axes:
    """The caller's axes, or new ones."""
    if ax is None:
        ax = tidy(plt.subplots(figsize=(5.5, 3.6), layout="constrained")[1])
    return ax


def tidy(ax: Axes) -> Axes:
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def parameter_axis(ax: Axes, space: Space, atoms: Any, j: int = 0) -> tuple[float, float]:
    """Label and scale the axis for the first or the second parameter, and return its drawn ends.

    An infinite end is drawn a little beyond the last finite atom, under a tick of its own.
    """
    axis = (ax.xaxis, ax.yaxis)[j]
    axis.set_label_text(plain(space.names[j]), usetex=False)
    low, high = space.lower[j], space.upper[j]
    if np.isfinite([low, high]).all():
        if high >= WIDE * low > 0:
            (ax.set_xscale, ax.set_yscale)[j]("log")
        return low, high
    finite = np.extract(np.isfinite(points := np.append(atoms, [low, high])), points)
    first, last = (finite.min(), finite.max()) if len(finite) else (0.0, 0.0)
    room = 0.2 * (last - first) or 1.0
    ends = (low if low > -np.inf else first - room), (high if high < np.inf else last + room)
    ticks = axis.get_major_locator().tick_values(first, last + 1e-9 * room)
    labels = {tick: f"{tick:g}" for tick in ticks if first <= tick <= last}
    labels |= {
        end: text
        for end, text, true in zip(ends, ("−∞", "∞"), (low, high), strict=True)
        if end != true
    }
    axis.set_ticks(list(labels), list(labels.values()))
    return ends
