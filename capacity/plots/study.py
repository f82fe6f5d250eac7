"""The three pictures of a convergence study."""

from functools import partial
from typing import TYPE_CHECKING, Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, PowerNorm
from matplotlib.patches import Patch

from capacity.plots.canvas import BLUE, GREEN, GREY, ORANGE, RED, parameter_axis, plain, tidy
from capacity.plots.solution import bin_edges
from capacity.results.solution import NATS_PER_BIT, Solution
from channels.arrays import Floats

if TYPE_CHECKING:
    from capacity.study import Study

MOST_CURVES = 5
STRIP_BINS = 120
# The most bins that an atom is spread over, on each side.
SPREAD = 1.5
# Draws that stand in for the first parameter's marginal of a limit in several.
DRAWS = 20_000
LEGEND: dict[str, Any] = {"frameon": False, "fontsize": "small"}


def plot_study(study: "Study", ax: Any) -> Any:
    panels = three_axes(ax)
    solutions = sorted(study.solutions, key=lambda solution: solution.k)
    if study.model.space.dimension > 1:
        solutions[-1].plot(panels[0])
    else:
        plot_atoms_by_k(panels[0], study, solutions)
    plot_cdfs(panels[1], study, solutions)
    plot_bounds(panels[2], study)
    if ax is None:
        panels[0].figure.suptitle(plain(study.model), usetex=False)
    return panels


def three_axes(ax: Any) -> Any:
    if ax is None:
        panels = plt.subplots(1, 3, figsize=(13, 4.2), layout="constrained")[1]
        return np.array([tidy(panel) for panel in panels])
    if isinstance(ax, Axes):
        ax.set_axis_off()
        return np.array([ax.inset_axes((0.36 * i, 0, 0.27, 1)) for i in range(3)])
    if np.size(ax) != 3:
        raise ValueError(f"A study has three pictures, so ax must be 3 axes, not {np.size(ax)}.")
    return np.ravel(ax)


def first_parameter(solution: Solution) -> Floats:
    """The first coordinate of each atom; for a matrix model, its row."""
    atoms, model = solution.prior.atoms, solution.model
    if model is not None and model.finite_inputs:
        return np.arange(len(atoms), dtype=np.float64)
    return atoms.reshape(len(atoms), -1)[:, 0]


def drawn_ends(ax: Axes, study: "Study") -> tuple[float, float]:
    """The horizontal axis, wide enough for nearly all of every prior's finite mass."""
    atoms = [
        first_parameter(s)[s.prior.weights > 0.1 / len(s.prior.weights)] for s in study.solutions
    ]
    return parameter_axis(ax, study.model.space, np.concatenate(atoms))


def plot_atoms_by_k(ax: Axes, study: "Study", solutions: list[Solution]) -> None:
    ends, ks = drawn_ends(ax, study), np.unique([solution.k for solution in solutions])
    # Each k's marks stay clear of its neighbours'.
    decades = np.log10(ks[-1] / ks[0]) or 1.0
    room = np.diff(np.log10(ks), prepend=-np.inf, append=np.inf) / decades
    room = dict(zip(ks, np.minimum(np.minimum(room[1:], room[:-1]), 0.06), strict=True))
    size = 380 if len(ks) <= 12 else 90
    shades = LinearSegmentedColormap.from_list("mass", ["white", "#333333"])
    for solution in solutions:
        atoms, weights = np.clip(first_parameter(solution), *ends), solution.prior.weights
        if solution.prior.resolved:
            heights = np.full(len(atoms), solution.k)
            ax.scatter(atoms, heights, size * weights, color=BLUE, linewidths=0, zorder=3)
            continue
        edges = bin_edges(ax, ends, STRIP_BINS)
        mass = in_bins(np.interp(atoms, edges, np.arange(len(edges))), weights)
        band = solution.k * 10 ** (decades * room[solution.k] * np.array([-0.4, 0.4]))
        norm = PowerNorm(0.6, 0, 5 / STRIP_BINS)
        ax.pcolormesh(edges, band, mass[None], cmap=shades, norm=norm, rasterized=True)
    handles: list[Any] = []
    if any(solution.prior.resolved for solution in solutions):
        handles.append(
            plt.Line2D([], [], ls="", marker="o", color=BLUE, label="atom (area: weight)")
        )
    if not all(solution.prior.resolved for solution in solutions):
        handles.append(Patch(color=GREY, label="mass (atoms unresolved)"))
    ax.set_yscale("log")
    ax.set_ylim(ks[0] / 10 ** (0.07 * decades), ks[-1] * 10 ** (0.18 * decades))
    ax.use_sticky_edges = False
    ax.autoscale(axis="x")
    ax.set_ylabel("observations, k")
    ax.set_title("The optimal prior at each k", fontsize="medium")
    ax.legend(handles=handles, loc="upper center", ncols=2, columnspacing=1, **LEGEND)


def in_bins(places: Floats, weights: Floats) -> Floats:
    """The mass in each unit bin, spread a little towards neighbours so that no grid shows."""
    halves = np.minimum(np.diff(places) / 2, SPREAD)
    spans = np.column_stack([places - np.append(0, halves), places + np.append(halves, 0)])
    levels = np.repeat(np.append(0, np.cumsum(weights)), 2)[1:-1]
    inner = np.interp(np.arange(1, STRIP_BINS), spans.ravel(), levels)
    return np.diff(inner, prepend=0, append=1)


def plot_cdfs(ax: Axes, study: "Study", solutions: list[Solution]) -> None:
    ends = drawn_ends(ax, study)
    logs = np.log([solution.k for solution in solutions])
    wanted = np.linspace(logs[0], logs[-1], MOST_CURVES)
    chosen = np.unique(np.abs(logs - wanted[:, None]).argmin(axis=1))
    chosen = np.arange(len(logs)) if len(logs) <= MOST_CURVES else chosen
    colours = plt.get_cmap("viridis")(np.linspace(0.85, 0.15, len(chosen)))
    for index, colour in zip(chosen, colours, strict=True):
        solution = solutions[index]
        atoms = np.clip(first_parameter(solution), *ends)
        levels = np.cumsum(solution.prior.weights[np.argsort(atoms)])
        theta, levels = np.r_[ends[0], np.sort(atoms), ends[1]], np.r_[0, levels, 1]
        ax.step(theta, levels, where="post", color=colour, lw=1.3, label=f"k = {solution.k:,}")
    if (limit := study.limit) is not None:
        theta = bin_edges(ax, ends, 400)
        if study.model.space.dimension == 1:
            theta = np.union1d(theta, np.clip(limit.ppf(np.linspace(0, 1, 200)), *ends))
            levels = limit.cdf(theta)
        else:
            levels = np.searchsorted(np.sort(limit.sample(DRAWS)[:, 0]), theta) / DRAWS
        ax.plot(theta, levels, "k--", lw=1.2, label=limit.title)
    ax.set_ylabel("cumulative probability")
    ax.set_title("Their CDFs, and the limit's", fontsize="medium")
    ax.legend(**LEGEND)


def plot_bounds(ax: Axes, study: "Study") -> None:
    order = np.argsort(study.table["k"])
    table = {name: column[order] for name, column in study.table.items()}
    k, below = table["k"], table["jeffreys_information"]
    above = np.fmin(table["shtarkov"], table["jeffreys_worst_redundancy"])
    ax.fill_between(k, below, above, color=BLUE, alpha=0.1, linewidth=0)
    thin: dict[str, Any] = {"lw": 1.1}
    bold: dict[str, Any] = {"lw": 1.8, "marker": "o" if len(k) <= 12 else "", "ms": 4, "zorder": 3}
    curves: list[tuple[str, str, dict[str, Any]]] = [
        ("jeffreys_worst_redundancy", "Jeffreys' worst redundancy", thin | {"color": RED}),
        ("shtarkov", "Shtarkov's regret", thin | {"color": ORANGE}),
        ("capacity", "capacity", bold | {"color": BLUE}),
        ("jeffreys_information", "Jeffreys' information", thin | {"color": GREEN}),
        ("asymptote", "Clarke–Barron asymptote", thin | {"color": "black", "ls": ":"}),
    ]
    for name, label, style in curves:
        if known := np.count_nonzero(~np.isnan(table[name])):
            # A line through a single point would not show.
            lone: dict[str, Any] = {"marker": "." if known < max(len(k), 2) else ""}
            ax.plot(k, table[name], label=label, **lone | style)
    if table["standard_error"].any():
        ax.vlines(k, table["upper"] - table["gap"], table["upper"], color=BLUE)
    ax.set_xscale("log")
    ax.set_ylim(bottom=0)
    ax.set_xlabel("observations, k")
    ax.set_ylabel("information (nats)")
    bits = ax.secondary_yaxis(
        "right", (partial(np.multiply, 1 / NATS_PER_BIT), partial(np.multiply, NATS_PER_BIT))
    )
    bits.set_ylabel("bits")
    ax.set_title("Capacity between its bounds", fontsize="medium")
    ax.legend(loc="upper left", **LEGEND)
