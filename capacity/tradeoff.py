"""Capacity as a function of a budget."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from capacity.constraints import AtMost
from capacity.progress import in_turn
from capacity.results.solution import Solution
from capacity.solving import solve
from channels.arguments import real_array
from channels.arrays import Floats, frozen


@dataclass(frozen=True, eq=False, repr=False)
class CostCurve:
    """One solution for each budget. Its arrays are in nats, in the order of `budgets`."""

    budgets: Floats
    solutions: tuple[Solution, ...]

    @property
    def capacity(self) -> Floats:
        return frozen([solution.capacity for solution in self.solutions])

    @property
    def lower(self) -> Floats:
        return frozen([solution.lower for solution in self.solutions])

    @property
    def upper(self) -> Floats:
        return frozen([solution.upper for solution in self.solutions])

    @property
    def slope(self) -> Floats:
        """The nats gained per unit of budget: the Lagrange multiplier."""
        return frozen([sum(solution.multipliers) for solution in self.solutions])

    @property
    def table(self) -> dict[str, Floats]:
        """The curve's columns, for `pandas.DataFrame`."""
        names = "capacity", "lower", "upper", "slope"
        return {"budget": self.budgets} | {name: getattr(self, name) for name in names}

    def __len__(self) -> int:
        return len(self.solutions)

    def __getitem__(self, index: int) -> Solution:
        return self.solutions[index]

    def plot(self, ax: Any = None) -> Any:
        """Draw the capacity against the budget, and return the axes."""
        from capacity.plots.canvas import BLUE, axes

        ax, order = axes(ax), np.argsort(self.budgets)
        ax.plot(self.budgets[order], self.capacity[order], "o-", color=BLUE, markersize=4)
        ax.set(xlabel="budget for the mean cost", ylabel="capacity (nats)")
        return ax

    def __repr__(self) -> str:
        lines = [f"{'budget':>12}  {'nats':>12}  {'bits':>12}  {'gap':>5}"]
        lines += [
            f"{budget:12.6g}  {s.capacity:12.9f}  {s.bits:12.9f}  {s.gap:5.0e}"
            for budget, s in zip(self.budgets, self.solutions, strict=True)
        ]
        return "\n".join(["Capacity-cost curve", *lines])


def capacity_cost_curve(
    channel: Any,
    cost: Any,
    budgets: ArrayLike,
    k: int = 1,
    *,
    tol: float | None = None,
    seed: int = 0,
) -> CostCurve:
    """C(b) = max I(θ; Tᵏ) over priors with E cost(θ) ≤ b, for each budget b.

    `cost` is a function of θ, or for a matrix one value per row. Each budget starts from the
    solution before it. If the sweep fails or is interrupted, the exception's `curve` holds the
    budgets that were finished.
    """
    amounts = np.atleast_1d(real_array("budgets", budgets))
    if amounts.ndim != 1 or not len(amounts):
        raise ValueError(f"budgets must be a list of numbers, but is {budgets!r}.")
    return in_turn(
        [AtMost(cost, budget) for budget in amounts],
        lambda budget, last: solve(channel, k, tol=tol, constraints=budget, seed=seed, start=last),
        lambda solutions: CostCurve(frozen(amounts[: len(solutions)]), tuple(solutions)),
        "curve",
    )
