"""A prior's atoms for several parameters: in the parameter plane, or among the predictions."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D

from capacity.plots.canvas import BLUE, GREY, axes, parameter_axis
from channels.arrays import Floats
from channels.cube import Cube, lattice, scan
from channels.model import Model
from channels.user import MeanModel

if TYPE_CHECKING:
    from capacity.results.solution import Solution

# The heaviest atom's area in square points, for a few atoms. Many share ALL_AREA.
HEAVIEST, ALL_AREA = 220.0, 5000.0
# The model is drawn as the images of this many lines across each axis, through this many points.
LINES, ALONG = 13, 97
# A second direction of the predictions under this share of the first is rounding.
FLAT = 1e-9


def plot_atoms(
    solution: "Solution",
    ax: Axes | None = None,
    view: str = "parameters",
) -> Axes:
    """Discs at the atoms, with areas in proportion to their weights.

    The view "parameters" has the first two parameters as its axes. "predictions" shows the atoms'
    mean outcomes, or probabilities, within those of the whole model: as they are if there are two,
    and otherwise along their two widest directions.
    """
    model, prior = solution.model, solution.prior
    if view not in ("parameters", "predictions"):
        raise ValueError(f"view must be 'parameters' or 'predictions', but is {view!r}.")
    if model is None or model.space.dimension < 2:
        raise ValueError("plot_atoms is for a model with several parameters. Use solution.plot().")
    atoms, weights = prior.atoms[prior.weights > 0], prior.weights[prior.weights > 0]
    if view == "parameters":
        places = parameter_plane(ax := axes(ax), model, atoms)
    else:
        predict, name = predictor(model)
        places = prediction_space(ax := axes(ax), model, atoms, predict, name)
    order = np.argsort(-weights)
    area = min(HEAVIEST / weights.max(), ALL_AREA)
    style: dict[str, Any] = {
        "color": BLUE,
        "edgecolors": "white",
        "linewidths": 0.4,
        "clip_on": False,
        "zorder": 3,
    }
    ax.scatter(places[order, 0], places[order, 1], s=area * weights[order], alpha=0.9, **style)
    keys = float(f"{weights.max():.1g}") / np.array([1, 5])
    marks = [
        Line2D([], [], ls="", marker="o", ms=(area * key) ** 0.5, color=BLUE, mew=0) for key in keys
    ]
    labels = [f"{key:.2g}" for key in keys]
    ax.legend(
        marks,
        labels,
        title="weight",
        frameon=False,
        loc="upper left",
        bbox_to_anchor=(1, 1),
        labelspacing=1,
    )
    note = "" if prior.resolved else "\none of many priors within the gap"
    ax.set_title(
        f"k = {solution.k:,}: {solution.capacity:.5g} nats ({solution.bits:.5g} bits){note}",
        fontsize="medium",
    )
    return ax


def parameter_plane(ax: Axes, model: Model, atoms: Floats) -> Floats:
    """Draw the range of the first two parameters, and return the atoms' places in it."""
    space = model.space
    ends = [parameter_axis(ax, space, atoms[:, j], j) for j in (0, 1)]
    (left, right), (bottom, top) = ends
    corners = [(left, bottom), (right, bottom), *[(right, top)] * (not space.simplex), (left, top)]
    ax.fill(*np.transpose(corners), facecolor="0.96", edgecolor=GREY, linewidth=0.8)
    if space.simplex:
        ax.set_aspect("equal")
    return np.clip(atoms[:, :2], *np.transpose(ends))


def predictor(model: Model) -> tuple[Callable[[Floats], Floats], str]:
    """What the model predicts at each θ, and a name for one such number."""
    if isinstance(model, MeanModel):
        return (
            (model.predictions, "prediction")
            if model.size <= 2
            else (model.whitened, "prediction / noise")
        )
    outcomes = model.finite_outcomes()
    if outcomes is not None and not model.event_shape:
        return lambda theta: np.exp(model.log_prob(outcomes[None], theta)), "probability"
    parts = model.components() or []
    if len(parts) < 2 or any(part.event_shape for part in parts):
        raise ValueError(
            f"view='predictions' needs a model that predicts several means or probabilities, and "
            f"{model!r} does not. Use view='parameters'."
        )

    def means(theta: Floats) -> Floats:
        rules = (part.rule(theta) for part in parts)
        return np.column_stack([np.vecdot(np.exp(logs), nodes) for nodes, logs in rules])

    return means, "prediction"


def prediction_space(
    ax: Axes, model: Model, atoms: Floats, predict: Callable[[Floats], Floats], name: str
) -> Floats:
    """Draw the model's predictions, and return the atoms' places among them."""
    cube, dimension = Cube(model.space), model.space.dimension
    own = predict(cube.backward(cube.forward(atoms)))
    lines = skeleton(dimension)
    whole = predict(cube.backward(lines.reshape(-1, dimension)))
    if own.shape[1] <= 2:
        origin, directions = 0.0, np.eye(own.shape[1], 2)
        labels = [f"{name} 1", f"{name} 2" * (own.shape[1] == 2)]
    else:
        origin = own.mean(axis=0)
        directions = np.linalg.svd(np.vstack([own, whole]) - origin, full_matrices=False)[2][:2].T
        directions = directions * np.sign(directions[np.abs(directions).argmax(axis=0), [0, 1]])
        labels = [f"{name}, principal component {number}" for number in (1, 2)]
    paths = ((whole - origin) @ directions).reshape(len(lines), -1, 2)
    spans = np.ptp(paths, axis=(0, 1))
    if spans[1] <= FLAT * spans[0]:
        directions, paths = directions * [1, 0], paths * [1, 0]
        ax.set_yticks([])
    elif spans[1] > spans[0] / 2:
        ax.set_aspect("equal")
    ax.add_collection(LineCollection(list(paths), colors=GREY, linewidths=0.4, alpha=0.5))
    ax.autoscale_view()
    ax.set(xlabel=labels[0], ylabel=labels[1])
    return (own - origin) @ directions


def skeleton(dimension: int) -> Floats:
    """Lines of the cube, (n, ALONG, d): a mesh, or in many dimensions some edges; and diagonals."""
    steps = (1 - np.cos(np.linspace(0, np.pi, ALONG))) / 2
    if dimension <= 3:
        feet = lattice(LINES if dimension == 2 else 4, dimension - 1)
    else:
        feet = np.round(scan(dimension - 1, 4))
    lines = [
        np.insert(feet[:, None].repeat(ALONG, axis=1), axis, steps, axis=2)
        for axis in range(dimension)
    ]
    # In a mixture of like terms, the simpler models are those where several parameters are equal.
    stairs = np.tri(dimension + 1, dimension, -1)[:: 1 + dimension // LINES]
    first, last = stairs[np.array(np.triu_indices(len(stairs), 1 if dimension > 2 else 2))]
    return np.concatenate([*lines, first[:, None] + steps[:, None] * (last - first)[:, None]])
