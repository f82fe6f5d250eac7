"""A prior made of finitely many atoms."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from channels.arguments import count, read_seed
from channels.arrays import Floats, frozen, scalar_or_array

SHOWN = 12


@dataclass(frozen=True, eq=False, repr=False)
class AtomicPrior:
    """A capacity-achieving prior: `weights[i]` sits at `atoms[i]`.

    For a model, `atoms` are parameter values, (n,) or (n, d). For a matrix they are the row
    numbers, or a DataFrame's row labels, and rows off the support have weight zero.
    `resolved` is true only where the number and the places of the atoms are determined; otherwise
    these atoms are one of many priors within the gap, and only their CDF has meaning.
    """

    atoms: NDArray[Any]
    weights: Floats
    resolved: bool

    def __post_init__(self) -> None:
        object.__setattr__(self, "atoms", frozen(self.atoms, None))
        object.__setattr__(self, "weights", frozen(self.weights))
        object.__setattr__(self, "resolved", bool(self.resolved))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.atoms, self.weights, self.resolved)

    def cdf(self, theta: ArrayLike) -> Any:
        """P(θ ≤ theta), in every coordinate at once. Rows with text labels count by position."""
        points = np.asarray(theta, dtype=np.float64)
        if np.isnan(points).any():
            raise ValueError("theta holds NaN, where the CDF has no value. Give numbers.")
        numeric = self.atoms.dtype.kind in "iuf"
        places = self.atoms if numeric else np.arange(len(self.weights))
        if places.ndim == 1:
            order = np.argsort(places)
            totals = np.concatenate([[0.0], np.cumsum(self.weights[order])])
            index = np.searchsorted(places[order], points.ravel(), side="right")
            return scalar_or_array(totals[index] / totals[-1], points.shape)
        if points.shape[-1:] != places.shape[1:]:
            raise ValueError(
                f"theta has shape {points.shape}, but its last axis must hold the "
                f"{places.shape[1]} parameters."
            )
        below = (places <= points.reshape(-1, 1, places.shape[1])).all(axis=-1)
        return scalar_or_array(below @ self.weights, points.shape[:-1])

    def ppf(self, q: ArrayLike) -> Any:
        """For one parameter, the least atom at which the CDF reaches q."""
        if self.atoms.ndim > 1 or self.atoms.dtype.kind not in "iuf":
            raise ValueError("ppf needs atoms that are single numbers. Use sample(n) instead.")
        levels, held = np.asarray(q, dtype=np.float64), self.weights > 0
        if not ((levels >= 0) & (levels <= 1)).all():
            raise ValueError(f"q is a probability, so from 0 to 1, but is {q!r}.")
        return np.quantile(
            self.atoms[held], levels, weights=self.weights[held], method="inverted_cdf"
        )

    def sample(self, n: int, seed: Any = 0) -> NDArray[Any]:
        """n independent draws of an atom."""
        generator = np.random.default_rng(read_seed(seed))
        return self.atoms[generator.choice(len(self.weights), count("n", n), p=self.weights)]

    def __repr__(self) -> str:
        support = np.flatnonzero(self.weights).tolist()
        state = "resolved" if self.resolved else "not resolved: only their CDF has meaning"
        lines = [f"{type(self).__name__}: {len(support)} atom{'s' * (len(support) != 1)}, {state}"]
        if len(support) <= 2 * SHOWN:
            lines += map(self._line, support)
        else:
            lines += [*map(self._line, support[:SHOWN]), "  …", *map(self._line, support[-2:])]
        return "\n".join(lines)

    def _line(self, index: int) -> str:
        atom = self.atoms[index]
        if self.atoms.dtype.kind == "f":
            atom = ", ".join(f"{value:.7g}" for value in np.ravel(atom))
        return f"  {self.weights[index]:<12.7g} at {atom}"
