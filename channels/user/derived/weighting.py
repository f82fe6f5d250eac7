"""A known distribution to average over: a covariate's law, or a nuisance parameter's prior."""

from collections.abc import Callable
from typing import Any

import numpy as np

from channels.arrays import Floats, Ints, frozen, merged
from channels.calculus.quadrature import Quadrature, log_sum
from channels.model import Model
from channels.space import Space
from channels.user.distributions.distribution import from_distribution
from channels.user.formulas.density import Density
from channels.user.formulas.outcomes import Interval

# The distribution is held as a model, at this value of a parameter that it ignores.
ANYWHERE = np.array([[0.5]])
IGNORED = {"ignored": (0, 1)}
# Halving every panel stops at this many nodes, each of which costs a call of the model.
MAX_NODES = 8192
# Nodes with less of the mass than this are left out.
LOG_NEGLIGIBLE = np.log(1e-20)
# If nodes with less than this still matter, so do those left out.
LOG_LAST = np.log(1e-18)


class Weighting:
    """A table of values, or a distribution of one number. Values are (j, q), with q = 1 for one."""

    def __init__(self, law: Any, name: str) -> None:
        self.model: Model | None = None
        self.vector = False
        self.ends = np.array([-np.inf, np.inf])
        if isinstance(getattr(law, "space", None), Space) and hasattr(law, "logpdf"):
            if law.space.dimension != 1 or not law.proper:
                raise ValueError(f"{name} must be a proper prior on one parameter, but is {law!r}.")
            outcomes = Interval(law.space.lower[0], law.space.upper[0])
            self.model = Density(lambda x, _, /: law.logpdf(x), Space.of(IGNORED), outcomes)
        elif any(hasattr(law, method) for method in ("logpdf", "logpmf", "log_prob")):
            self.model = from_distribution(lambda ignored: law, IGNORED)
            if self.model.event_shape:
                raise ValueError(
                    f"{name} is a distribution of vectors. Give a table of draws from it instead."
                )
        else:
            self.read_table(law, name)
        self.continuous = self.model is not None and self.model.breaks(ANYWHERE) is not None

    def read_table(self, law: Any, name: str) -> None:
        try:
            table = np.asarray(law, dtype=np.float64)
        except (TypeError, ValueError):
            table = np.empty(0)
        if table.ndim not in (1, 2) or not table.size or not np.isfinite(table).all():
            raise TypeError(
                f"{name} must be a distribution of scipy.stats or NumPyro, or a table of finite "
                f"values with one entry or row for each record, but is {law!r}."
            )
        values, counts = np.unique(table.reshape(len(table), -1), axis=0, return_counts=True)
        self.table, self.vector = (frozen(values), np.log(counts / len(table))), table.ndim == 2

    def log_prob(self, values: Floats) -> Floats:
        """The log density or log probability of values (..., q)."""
        flat = values.reshape(-1, values.shape[-1])
        if self.model is not None:
            return self.model.log_prob(flat.T, ANYWHERE).reshape(values.shape[:-1])
        known, log_weights = self.table
        distinct, index = np.unique(np.vstack([known, flat]), axis=0, return_inverse=True)
        logs = np.full(len(distinct), -np.inf)
        logs[index[: len(known)]] = log_weights
        return logs[index[len(known) :]].reshape(values.shape[:-1])

    def breaks(self) -> Floats:
        assert self.model is not None
        found = self.model.breaks(ANYWHERE)
        return np.clip(self.model.support(ANYWHERE) if found is None else found, *self.ends)

    @np.errstate(all="ignore")
    def nodes(self, level: int = 0) -> tuple[Floats, Floats]:
        """Values within `ends`, and their log weights. Each level doubles a density's nodes."""

        def integrand(x: Floats, rows: Ints) -> Floats:
            return self.log_prob(x[..., None])

        if self.model is None:
            values, log_weights = self.table
        else:
            if self.continuous:
                rule = Quadrature(integrand, self.breaks(), least_depth=level).rule
            else:
                rule = self.model.rule(ANYWHERE)
            distinct, weights = merged(rule.nodes[0], np.exp(rule.log_weights[0]))
            values, log_weights = distinct[:, None], np.log(weights)
        kept = (
            (log_weights > LOG_NEGLIGIBLE)
            & (self.ends[0] <= values[:, 0])
            & (values[:, 0] <= self.ends[1])
        )
        return values[kept], log_weights[kept]

    def enough_nodes(self, change: Callable[[int], float], tolerance: float) -> int | None:
        """The first level that `change` finds close enough to the next; None past the limit."""
        level = 0
        while self.continuous and not change(level) <= tolerance:
            level += 1
            if len(self.nodes(level)[0]) > MAX_NODES:
                return None
        return level


def normalized(log_weights: Floats) -> Floats:
    return log_weights - log_sum(log_weights[None])


def grouped_draws(
    log_weights: Floats, size: int, seed: int, draw: Callable[[int, int, int], Floats]
) -> tuple[Ints, Floats]:
    """Nodes chosen by weight, and for each an outcome from `draw(node, count, seed)`."""
    random = np.random.default_rng(seed)
    chosen = random.choice(len(log_weights), size, p=np.exp(normalized(log_weights)))
    nodes, counts = np.unique(chosen, return_counts=True)
    streams = random.integers(2**62, size=len(nodes))
    outcomes = np.concatenate(
        [draw(*map(int, job)) for job in zip(nodes, counts, streams, strict=True)], axis=1
    )
    return chosen, outcomes[:, np.argsort(np.argsort(chosen, kind="stable"))]
