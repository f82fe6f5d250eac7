"""What the rest of the library may ask of a model.

Shapes are the same everywhere: `theta` is (n, d), also for one parameter; outcomes `x` are
(n, m, *event_shape), m of them for each point, or (1, m, *event_shape) when all points share them.
Everything is NumPy float64.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from channels.arrays import Bools, Floats
from channels.space import Space


class Rule(NamedTuple):
    """A quadrature for each point: E[f(x) | θ_i] = Σ_j exp(log_weights[i, j]) f(nodes[i, j])."""

    nodes: Floats
    log_weights: Floats


class WeightedScores(NamedTuple):
    """Fisher information as a sum: I(θ_i) = Σ_j exp(log_weights[i, j]) s_ij s_ijᵀ.

    `scores` is (n, m, d). An impossible outcome whose score is not finite marks a point where I
    exists only as a limit. A weight of NaN marks a law that float64 cannot resolve.
    """

    scores: Floats
    log_weights: Floats

    def pooled(self, n: int) -> "WeightedScores":
        """The terms of n points, from those of their independent parts."""
        d = self.scores.shape[-1]
        return WeightedScores(self.scores.reshape(n, -1, d), self.log_weights.reshape(n, -1))


class Reduction(NamedTuple):
    """A model that is a built-in family in disguise.

    One experiment at θ carries the information of `repeats` observations of `family` at
    `to_family(θ)`, which maps (n, d) to (n, d') and need not be one-to-one.
    """

    family: "Model"
    to_family: Callable[[Floats], Floats]
    repeats: int = 1


class Model(ABC):
    """The law of one experiment's outcome, for each parameter value in `space`."""

    space: Space
    event_shape: tuple[int, ...] = ()
    # Where θ is only a row number, 0, 1, …, the number of rows.
    finite_inputs: int | None = None

    @abstractmethod
    def log_prob(self, x: Floats, theta: Floats) -> Floats:
        """The log density or log probability, (n, m); −∞ where an outcome cannot occur."""

    @abstractmethod
    def rule(self, theta: Floats) -> Rule:
        """Nodes and weights for expectations under each point."""

    @abstractmethod
    def draw(self, theta: Floats, size: int, seed: int) -> Floats:
        """Outcomes (n, size, *event_shape). All points share the seed's random numbers."""

    def score(self, x: Floats, theta: Floats) -> Floats:
        """The gradient of `log_prob` in θ, (n, m, d)."""
        raise NotImplementedError

    def weighted_scores(self, theta: Floats) -> WeightedScores:
        """Terms whose sum is the Fisher information. A model with structure can give fewer."""
        nodes, log_weights = self.rule(theta)
        return WeightedScores(self.score(nodes, theta), log_weights)

    def score_in(
        self, x: Floats, theta: Floats, axes: Sequence[int], log_weights: Floats | None = None
    ) -> Floats:
        """The score's components along `axes`, as exact as the outcomes' weights call for."""
        return self.score(x, theta)[..., list(axes)]

    def weighted_scores_in(self, theta: Floats, axes: Sequence[int]) -> WeightedScores:
        """The information about the parameters on `axes`. The others need have no derivative."""
        scores, log_weights = self.weighted_scores(theta)
        return WeightedScores(scores[..., list(axes)], log_weights)

    def pulled_back(self, theta: Floats, axes: Sequence[int], jacobian: Floats) -> WeightedScores:
        """The information about other parameters, from the Jacobian (n, len(axes), d) of these."""
        scores, log_weights = self.weighted_scores_in(theta, axes)
        return WeightedScores(scores @ jacobian, log_weights)

    def finite_outcomes(self) -> Floats | None:
        """Every outcome, (m, *event_shape), where they are finitely many and can be listed."""
        return None

    def breaks(self, theta: Floats) -> Floats | None:
        """For a scalar continuous outcome, where its density starts, ends, jumps or has a kink.

        Sorted, (n, b): the first and last columns are the ends of the support, perhaps infinite.
        """
        return None

    def admits(self, x: Floats) -> Bools:
        """Which outcomes are of the right kind, whatever θ is, (n, m): 2.5 is not a count."""
        return np.isfinite(x.sum(axis=tuple(range(2, x.ndim))))

    def point_masses(self) -> Floats | None:
        """For an outcome with `breaks`, the values that have a probability, not a density."""
        return None

    def support(self, theta: Floats) -> Floats:
        """Bounds on a scalar outcome, (n, 2)."""
        breaks = self.breaks(theta)
        return np.tile([-np.inf, np.inf], (len(theta), 1)) if breaks is None else breaks[:, [0, -1]]

    def edges(self, theta: Floats) -> Floats | None:
        """The breaks of every part of the outcome, (n, e). If none moves, the model is regular."""
        return self.breaks(theta)

    def components(self) -> "list[Model] | None":
        """For a design, the independent observations that make up one experiment."""
        return None

    def hellinger(self, a: Floats, b: Floats) -> Floats | None:
        """The squared Hellinger distance, (n,), where the model's structure gives it."""
        return None

    def volume_and_gradient(self, theta: Floats) -> tuple[Floats, Floats] | None:
        """½ log det I and its gradient, where there is a quick way; NaN where that way fails."""
        return None

    def reduction(self) -> Reduction | None:
        """The built-in family that this model is, if it is one."""
        return None


def require_model(model: Any, name: str = "model") -> Model:
    """The argument, if it is a model."""
    if isinstance(model, Model):
        return model
    if isinstance(model, list | tuple) or len(getattr(model, "shape", ())) == 2:
        raise TypeError(
            f"{name} must be a model, but is a {type(model).__name__}. For a matrix with a row for "
            "each parameter value, pass channels.from_matrix(matrix)."
        )
    raise TypeError(
        f"{name} must be a model, such as channels.Bernoulli() or the result of "
        f"channels.from_distribution, but is {model!r}."
    )
