"""What `converge` returns."""

import html
import math
import textwrap
from dataclasses import dataclass
from typing import Any, NamedTuple

from capacity.priors import Prior
from capacity.results.solution import NATS_PER_BIT, Solution
from channels.arrays import Floats, frozen
from channels.model import Model

# Each printed column's heading and format. The keys, less "bits", are those of `Study.table`.
PRINTED = {
    "k": ("k", "d"),
    "capacity": ("capacity", ".9f"),
    "bits": ("in bits", ".6f"),
    "upper": ("upper", ".9f"),
    "gap": ("gap", ".0e"),
    "standard_error": ("std err", ".0e"),
    "atoms": ("atoms", ".0f"),
    "asymptote": ("asymptote", ".6f"),
    "jeffreys_information": ("Jeffreys I", ".6f"),
    "jeffreys_worst_redundancy": ("Jeffreys max", ".6f"),
    "shtarkov": ("Shtarkov", ".6f"),
    "ks_distance": ("KS", "#.3g"),
    "wasserstein": ("Wasserstein", "#.3g"),
}


class Row(NamedTuple):
    """One k's solution, its value in each column, and the reason for each that is NaN."""

    solution: Solution
    values: dict[str, float]
    missing: dict[str, str]


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """Solutions for several k, beside the limit that they approach.

    `limit` is the reference prior, or for several parameters Jeffreys', where there is one.
    """

    model: Model
    _rows: tuple[Row, ...]
    limit: Prior | None

    @property
    def solutions(self) -> tuple[Solution, ...]:
        return tuple(row.solution for row in self._rows)

    @property
    def table(self) -> dict[str, Floats]:
        """Each column's values, one for each k, in nats where they are information."""
        names = (name for name in PRINTED if name != "bits")
        return {
            name: frozen([row.values[name] for row in self._rows], int if name == "k" else float)
            for name in names
        }

    @property
    def missing(self) -> dict[str, str]:
        """For each column that holds a NaN, the reason."""
        return {name: reason for row in self._rows for name, reason in row.missing.items()}

    def plot(self, ax: Any = None) -> Any:
        """Draw the atoms by k, their CDFs, and the capacity between its bounds.

        `ax` is three axes to draw on, or one to divide. The three axes are returned.
        """
        from capacity.plots.study import plot_study

        return plot_study(self, ax)

    def _cells(self) -> list[list[str]]:
        """The printed table, by column, each with its heading first."""
        table = self.table | {"bits": self.table["capacity"] / NATS_PER_BIT}
        return [
            [heading, *("–" if math.isnan(v) else format(v, style) for v in table[name])]
            for name, (heading, style) in PRINTED.items()
            if name != "standard_error" or table[name].any()
        ]

    def _title(self) -> str:
        return f"Study of {self.model!r}, information in nats"

    def _notes(self) -> list[str]:
        reasons: dict[str, list[str]] = {}
        for name, reason in self.missing.items():
            reasons.setdefault(reason, []).append(name)
        notes = [f"NaN (–) in {', '.join(names)}: {reason}" for reason, names in reasons.items()]
        if any(s.guarantee == "finite" for s in self.solutions) and not self.model.finite_inputs:
            notes.append("The capacity and its bounds are those of a finite set of inputs.")
        if self.table["standard_error"].any():
            notes.append("Sampled rows are estimates; capacity ≤ upper holds as `guarantee` says.")
        return notes

    def __repr__(self) -> str:
        columns = [[cell.rjust(max(map(len, c))) for cell in c] for c in self._cells()]
        rows = ["  ".join(row) for row in zip(*columns, strict=True)]
        notes = [textwrap.fill(note, 100, subsequent_indent="  ") for note in self._notes()]
        return "\n".join([self._title(), *rows, *notes])

    def _repr_html_(self) -> str:
        head, *body = zip(*self._cells(), strict=True)
        rows = [f"<tr><th>{'</th><th>'.join(head)}</th></tr>"]
        rows += [f"<tr><td>{'</td><td>'.join(row)}</td></tr>" for row in body]
        notes = "".join(f"<p>{html.escape(note)}</p>" for note in self._notes())
        caption = f"<caption>{html.escape(self._title())}</caption>"
        return f"<table>{caption}{''.join(rows)}</table>{notes}"
