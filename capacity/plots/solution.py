"""The picture of one solution's prior."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from capacity.plots.canvas import BLUE, GREY, axes, parameter_axis, plain
from channels.arrays import Floats

if TYPE_CHECKING:
    from capacity.results.solution import Solution

MOST_LABELS = 30
# Atoms that are not determined are pooled into this many bins.
BINS = 60


def plot_solution(solution: "Solution", ax: Axes | None, view: str) -> Axes:
    """Stems at the atoms; where those are not determined, the mass in bins instead."""
    prior, model = solution.prior, solution.model
    if prior.atoms.ndim > 1:
        from capacity.plots.atoms import plot_atoms

        return plot_atoms(solution, ax, view)
    if view != "parameters":
        raise ValueError(f"view={view!r} is for several parameters. Leave it out.")
    ax = axes(ax)
    title = f"{solution.capacity:.6g} nats ({solution.bits:.6g} bits)"
    if model is None or model.finite_inputs:
        stems(ax, np.arange(float(len(prior.weights))), prior.weights)
        ax.set_xlabel("input")
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
        if len(prior.atoms) <= MOST_LABELS:
            ax.set_xticks(range(len(prior.atoms)), list(map(plain, prior.atoms)), usetex=False)
    else:
        title = f"k = {solution.k:,}: {title}"
        ends = parameter_axis(ax, model.space, prior.atoms)
        atoms = np.clip(prior.atoms, *ends)
        if prior.resolved or solution.guarantee == "finite":
            stems(ax, atoms, prior.weights)
        else:
            edges = bin_edges(ax, ends, BINS)
            mass = np.histogram(atoms, edges, weights=prior.weights)[0]
            ax.stairs(
                mass, edges, fill=True, color=GREY, label="mass in bins: atoms not determined"
            )
            ax.legend(frameon=False, fontsize="small")
    ax.set_ylabel("prior probability")
    ax.set_ylim(bottom=0)
    ax.set_title(title, fontsize="medium")
    return ax


def stems(ax: Axes, atoms: Floats, weights: Floats) -> None:
    atoms, weights = atoms[weights > 0], weights[weights > 0]
    ax.vlines(atoms, 0, weights, color=BLUE, linewidth=1.2)
    if len(atoms) <= 2 * MOST_LABELS:
        ax.plot(atoms, weights, "o", color=BLUE, markersize=4)


def bin_edges(ax: Axes, ends: tuple[float, float], bins: int) -> Floats:
    """Bins that look equally wide on the horizontal axis."""
    return (np.geomspace if ax.get_xscale() == "log" else np.linspace)(*ends, bins + 1)
