"""What a solver returns."""

import html
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from numpy.typing import ArrayLike

from capacity.results.atoms import AtomicPrior
from channels.arrays import Floats
from channels.model import Model

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Guarantee = Literal["finite", "smooth", "statistical", "search"]

NATS_PER_BIT = math.log(2)


class History(NamedTuple):
    """The two bounds after each iteration, in nats."""

    lower: Floats
    upper: Floats


class Errors(NamedTuple):
    """The parts of the gap, in nats, by where they come from. They sum to the gap."""

    solver: float
    quadrature: float = 0.0
    truncation: float = 0.0
    rounding: float = 0.0
    sampling: float = 0.0


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Solution:
    """A prior, with bounds lower ≤ C ≤ upper on the capacity C, in nats.

    `lower` is the information that `prior` achieves and `upper` is its largest redundancy, both
    widened by the errors of evaluating them. `guarantee` says what the bounds rest on, and `route`
    how the law of k observations was computed. `notes` tell of anything done to the input.
    Under constraints, `multipliers` are the nats gained per unit of each budget, and `upper` is the
    largest redundancy less the price of what θ spends beyond the budgets.
    """

    lower: float
    upper: float
    prior: AtomicPrior
    guarantee: Guarantee
    converged: bool
    history: History
    errors: Errors
    route: str
    redundancy: Callable[[ArrayLike], Any]
    k: int = 1
    model: Model | None = None
    estimate: float | None = None
    standard_error: float = 0.0
    multipliers: tuple[float, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def capacity(self) -> float:
        """The lower bound, or for a sampled result the estimate."""
        return self.lower if self.estimate is None else self.estimate

    @property
    def bits(self) -> float:
        return self.capacity / NATS_PER_BIT

    @property
    def gap(self) -> float:
        return self.upper - self.lower

    def plot(self, ax: "Axes | None" = None, view: str = "parameters") -> "Axes":
        """Draw the prior's atoms, and return the axes.

        For a `from_mean` model in several parameters, `view="predictions"` draws them there.
        """
        from capacity.plots.solution import plot_solution

        return plot_solution(self, ax, view)

    def __repr__(self) -> str:
        subject = "a matrix" if self.model is None else f"{self.model!r} at k={self.k}"
        error = f" ± {self.standard_error:.2g}" if self.standard_error else ""
        between = f", from {self.lower:.5g} to {self.upper:.5g}" if self.standard_error else ""
        lines = [
            f"Solution for {subject}" + ("" if self.converged else " (NOT CONVERGED)"),
            f"capacity {self.capacity:.10g}{error} nats ({self.bits:.10g} bits)",
            f"gap {self.gap:.2g} nats{between}, guarantee {self.guarantee!r}, route {self.route!r}",
            *self.notes,
            repr(self.prior),
        ]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"


class NotConverged(RuntimeError):
    """A solver stopped short of its tolerance. `solution` is its best result, with valid bounds."""

    def __init__(self, message: str, solution: Any) -> None:
        super().__init__(message)
        self.solution = solution

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.args[0], self.solution), self.__dict__


def delivered(solution: Solution, tol: float, cause: str) -> Solution:
    """The solution if it converged; otherwise it is raised, with the cause and the remedy."""
    if solution.converged:
        return solution
    raise NotConverged(
        f"The gap is {solution.gap:.3g} nats, above tol={tol:.3g}: {cause}. The exception's "
        "`solution` holds the best result, whose bounds are valid.",
        solution,
    )
