"""The posterior under a prior made of atoms."""

from dataclasses import dataclass
from typing import Any, NoReturn, Self

import numpy as np
import scipy

from capacity.inference.arguments import position, probabilities
from capacity.inference.likelihood import Likelihood
from capacity.results.atoms import AtomicPrior
from channels.arrays import merged


@dataclass(frozen=True, eq=False, repr=False)
class AtomicPosterior(AtomicPrior):
    """The prior's atoms, weighted by the likelihood."""

    names: tuple[str, ...]
    proper = True

    @classmethod
    def of(cls, prior: AtomicPrior, likelihood: Likelihood) -> Self:
        space, rows = likelihood.model.space, likelihood.model.finite_inputs
        places = np.arange(rows) if rows == len(prior.weights) else prior.atoms
        logs = np.log(prior.weights) + likelihood(space.points(places)[0])
        logs = np.where(prior.weights > 0, logs, -np.inf)
        if not np.isfinite(logs.max()):
            raise ValueError(
                "No atom of the prior gives the data a finite, positive likelihood. Check the "
                "data, or use a prior with a density, such as capacity.reference_prior(model)."
            )
        return cls(prior.atoms, scipy.special.softmax(logs), prior.resolved, space.names)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.atoms, self.weights, self.resolved, self.names)

    def mode(self) -> Any:
        """The most probable atom."""
        return self.atoms[self.weights.argmax()]

    def mean(self) -> Any:
        """The atoms' weighted mean."""
        held = self.weights > 0
        return self.weights[held] @ self.atoms[held]

    def interval(self, level: float = 0.95, side: str = "two-sided") -> Any:
        """Atoms (low, high) between which, inclusive, the probability is at least `level`."""
        held, levels = self.weights > 0, probabilities(level, side)
        atoms, weights = self.atoms[held], self.weights[held]
        return np.quantile(atoms, levels, axis=0, weights=weights, method="inverted_cdf").T

    def marginal(self, name: str) -> "AtomicPosterior":
        """The posterior of one parameter."""
        column = self.atoms.reshape(len(self.weights), -1)[:, position(self.names, name)]
        return AtomicPosterior(*merged(column, self.weights), self.resolved, (name,))

    def plot(self, ax: Any = None, **style: Any) -> Any:
        """Draw the weights of one parameter's atoms, and return the axes."""
        from capacity.plots.canvas import axes, plain

        if len(self.names) > 1:
            raise ValueError(f"Plot one parameter, as in marginal({self.names[0]!r}).plot().")
        ax, numeric = axes(ax), self.atoms.dtype.kind in "iuf"
        ax.vlines(self.atoms if numeric else np.arange(len(self.atoms)), 0, self.weights, **style)
        ax.set_xlabel(plain(self.names[0]), usetex=False)
        ax.set(ylabel="probability", ylim=(0, None))
        return ax

    def logpdf(self, *arguments: Any, **options: Any) -> NoReturn:
        """Refused, as are `pdf` and the adapters: atoms have no density."""
        raise ValueError(
            f"This posterior is {np.count_nonzero(self.weights)} atoms, as its prior was, so it "
            "has no density for logpdf, pdf or a sampler. Use its atoms and weights, or sample(n); "
            "or start from a prior with a density, such as capacity.reference_prior(model)."
        )

    pdf = to_scipy = to_numpyro = to_pymc = logpdf
