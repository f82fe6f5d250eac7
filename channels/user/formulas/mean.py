"""Models that predict a mean, observed with Gaussian noise of known covariance."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy

from channels.arrays import Floats, frozen
from channels.calculus.differences import CHECK_OFFSETS, agrees, check_steps
from channels.calculus.probes import probes
from channels.families import Normal
from channels.model import Model, Reduction, Rule, WeightedScores
from channels.space import Space
from channels.user.functions.calling import attempt
from channels.user.functions.compiled import Compiled
from channels.user.functions.slopes import jacobian
from channels.user.functions.vector import VectorFunction
from channels.user.kinds.composition import Arguments, Composed
from channels.user.kinds.model import MAX_NODES, UserModel
from channels.user.kinds.recipes import constructor

# Gauss-Hermite nodes for each prediction: as many as are useful, and the fewest that will do.
MOST_NODES, FEWEST_NODES = 96, 8
# A covariance that was computed, or typed in float32, is symmetric to this share.
SYMMETRIC = 1e-6
# Predictions that leave a line by less than this share of their size are on it.
ON_A_LINE = 1e-13


class NormalOutcome(UserModel):
    """A model whose outcome is an affine image of `size` independent standard normals."""

    size: int

    @abstractmethod
    def around(self, theta: Floats, standard: Floats) -> Floats:
        """Each point's outcomes, from standard ones (m, size)."""

    def rule(self, theta: Floats) -> Rule:
        order = min(MOST_NODES, int((MAX_NODES / 16) ** (1 / self.size)))
        if order < FEWEST_NODES:
            raise ValueError(
                f"An outcome of {self.size} Gaussian numbers has too many dimensions for a "
                "quadrature rule. Integrals over it must be sampled."
            )
        nodes, weights = scipy.special.roots_hermitenorm(order)
        index = np.indices([order] * self.size).reshape(self.size, -1).T
        log_weights = np.log(weights / weights.sum())[index].sum(axis=1)
        return Rule(self.around(theta, nodes[index]), np.tile(log_weights, (len(theta), 1)))

    def draw(self, theta: Floats, size: int, seed: int) -> Floats:
        return self.around(theta, np.random.default_rng(seed).standard_normal((size, self.size)))


def read_noise(noise: Any, size: int) -> Floats:
    """Standard deviations (p,), or the Cholesky factor (p, p) of a covariance matrix."""
    try:
        array = np.array(
            noise.toarray() if scipy.sparse.issparse(noise) else noise, dtype=np.float64
        )
    except (TypeError, ValueError):
        raise TypeError(
            f"noise must be one standard deviation, one for each prediction, or a covariance "
            f"matrix, but is {noise!r}. For noise that depends on θ, use from_distribution."
        ) from None
    if array.shape not in ((), (1,), (size,), (size, size)):
        raise ValueError(
            f"noise has shape {array.shape}, but there are {size} predictions. Give one standard "
            f"deviation, {size} of them, or a {size}×{size} covariance matrix."
        )
    if array.ndim < 2:
        if not ((array > 0) & (array < np.inf)).all():
            raise ValueError(f"noise must be finite and above zero, but is {noise!r}.")
        return frozen(np.broadcast_to(array, size))
    spread = np.sqrt(np.abs(np.diag(array)))
    if not (np.abs(array - array.T) <= SYMMETRIC * np.outer(spread, spread)).all():
        raise ValueError("noise is a covariance matrix, so it must be finite and symmetric.")
    try:
        return frozen(np.linalg.cholesky((array + array.T) / 2))
    except np.linalg.LinAlgError:
        raise ValueError(
            "noise is a covariance matrix, so it must be positive definite, but its least "
            f"eigenvalue is {np.linalg.eigvalsh(array)[0]:.3g}. Drop the redundant predictions."
        ) from None


class MeanModel(NormalOutcome):
    """x ~ N(predictions(θ), Σ). In units of the noise the model is a surface in Euclidean space."""

    def __init__(self, function: VectorFunction, noise: Any) -> None:
        self.space, self.function, self.size = function.space, function, function.size
        self.event_shape = () if function.shapes == [()] else (self.size,)
        self.root = read_noise(noise, self.size)
        diagonal = self.root if self.root.ndim == 1 else np.diag(self.root)
        self.log_height = -np.log(diagonal * np.sqrt(2 * np.pi)).sum()
        self.weights = diagonal.min() / diagonal
        self.inverse_root = 1 / self.root if self.root.ndim == 1 else np.linalg.inv(self.root)
        points, values = function.survey()
        if (infinite := np.isinf(values).any(axis=1)).any():
            raise function.complain(points[infinite][0], fault="is infinite")

    def whiten(self, vectors: Any) -> Any:
        """Vectors along the last axis, in units of the noise."""
        # JAX must not remember our own array at the precision of its first trace either.
        inverse = self.inverse_root.copy() if isinstance(vectors, jax.Array) else self.inverse_root
        return vectors * inverse if inverse.ndim == 1 else vectors @ inverse.T

    def predictions(self, theta: Floats) -> Floats:
        """The mean outcome at each point, (n, p)."""
        return self.function(theta)

    @np.errstate(all="ignore")
    def whitened(self, theta: Floats) -> Floats:
        """The predictions in units of the noise, (n, p)."""
        return self.whiten(self.function(theta))

    @np.errstate(all="ignore")
    def whitened_jacobian(self, theta: Floats, axes: Sequence[int] | None = None) -> Floats:
        """The Jacobian of `whitened`, (n, p, d)."""
        axes = range(self.space.dimension) if axes is None else axes
        slopes = self.function.slopes(theta, axes, weights=self.weights)
        return self.whiten(slopes.swapaxes(1, 2)).swapaxes(1, 2)

    @np.errstate(all="ignore")
    def log_prob(self, x: Floats, theta: Floats) -> Floats:
        x, means = x.reshape(*x.shape[:2], self.size), self.function(theta)
        if len(x) == 1 and self.size > 1 and len(means):
            origin = np.nan_to_num(means[0], posinf=0, neginf=0)
            pair = self.whiten(means - origin), self.whiten(x[0] - origin)
            return self.log_height - scipy.spatial.distance.cdist(*pair, "sqeuclidean") / 2
        residuals = self.whiten(x - means[:, None])
        return self.log_height - np.einsum("nmp,nmp->nm", residuals, residuals) / 2

    def around(self, theta: Floats, standard: Floats) -> Floats:
        noise = standard * self.root if self.root.ndim == 1 else standard @ self.root.T
        return (self.function(theta)[:, None] + noise).reshape(len(theta), -1, *self.event_shape)

    def breaks(self, theta: Floats) -> Floats | None:
        return None if self.event_shape else np.tile([-np.inf, np.inf], (len(theta), 1))

    def score_in(
        self, x: Floats, theta: Floats, axes: Sequence[int], log_weights: Floats | None = None
    ) -> Floats:
        residuals = x.reshape(*x.shape[:2], self.size) - self.function(theta)[:, None]
        return self.whiten(residuals) @ self.whitened_jacobian(theta, axes)

    def weighted_scores_in(self, theta: Floats, axes: Sequence[int]) -> WeightedScores:
        return WeightedScores(
            self.whitened_jacobian(theta, axes), np.zeros((len(theta), self.size))
        )

    def components(self) -> list[Model] | None:
        if self.root.ndim > 1 or not self.event_shape:
            return None
        line = Space.of({"mean": (-np.inf, np.inf)})
        means = Arguments(self.function, line, np.arange(self.size)[:, None])
        return [
            Composed(Normal((-np.inf, np.inf), sd), means.only(j)) for j, sd in enumerate(self.root)
        ]

    def hellinger(self, a: Floats, b: Floats) -> Floats:
        return -np.expm1(-(self.whiten(self.function(a) - self.function(b)) ** 2).sum(axis=1) / 8)

    @cached_property
    def volume(self) -> Compiled | None:
        """½ log det JᵀJ and its gradient in one checked call, if JAX can differentiate twice."""
        if not self.function.compiled or self.size < self.space.dimension:
            return None

        def row(point: Any, step: Any) -> Any:
            slopes, backward = jax.vjp(partial(jacobian, self.function.traced), point)
            q, r = jnp.linalg.qr(self.whiten(slopes.T).T)
            # The derivative of ½ log det JᵀJ with respect to J is J (JᵀJ)⁻¹ = Q R⁻ᵀ.
            inverse = jax.scipy.linalg.solve_triangular(r, q.T)
            (cotangent,) = jax.linear_transpose(self.whiten, inverse)(inverse)
            offsets = np.r_[CHECK_OFFSETS, 0][:, None]
            around = jax.vmap(self.function.traced)(point + offsets * step)
            fine = agrees(
                around[:4, None], around[4:], slopes[None], step[None], self.weights.copy(), jnp
            )
            gradient = backward(cotangent.T)[0]
            value = jnp.log(jnp.abs(jnp.diag(r))).sum()
            return jnp.r_[
                jnp.where(fine[0] & jnp.isfinite(gradient).all(), value, jnp.nan), gradient
            ]

        compiled = Compiled(row, sorted({1, min(64, self.function.tiles()[-1])}))
        point = probes(self.space, 1)
        return None if attempt(lambda: compiled(point, 0 * point)) is None else compiled

    def volume_and_gradient(self, theta: Floats) -> tuple[Floats, Floats] | None:
        if self.volume is None:
            return None
        with np.errstate(all="ignore"):
            (both,) = self.volume(theta, check_steps(self.space, theta, range(theta.shape[1])))
        return both[:, 0], both[:, 1:]

    def recognize(self) -> Reduction | None:
        """Predictions on a line are one normal mean, the distance along it."""
        if self.size == 1:
            return Reduction(Normal((-np.inf, np.inf), self.root.item()), self.function)
        values = self.whiten(self.function.survey()[1])
        offsets = values - values[0]
        farthest = offsets[np.linalg.norm(offsets, axis=1).argmax()]
        if not farthest.any():
            return None
        direction = farthest / np.linalg.norm(farthest)

        def on_line(whitened: Floats) -> bool:
            moved = whitened - values[0]
            off = np.abs(moved - np.outer(moved @ direction, direction)).max(axis=1)
            return not (
                off > ON_A_LINE * np.abs(whitened).max(axis=1).clip(np.abs(values).max())
            ).any()

        @np.errstate(all="ignore")
        def to_family(theta: Floats) -> Floats:
            if not on_line(whitened := self.whitened(theta)):
                raise ValueError(
                    f"The predictions of {self!r} lie on a line, but for a feature too narrow to "
                    "find. Narrow the range around it."
                )
            used = direction != 0
            return whitened[:, used] @ direction[used, None]

        return Reduction(Normal((-np.inf, np.inf), 1), to_family) if on_line(values) else None


@constructor
def from_mean(mean: Callable[..., Any], ranges: Mapping[str, Any], noise: Any) -> Model:
    """The model x ~ N(mean(**θ), Σ), whose Fisher information is Jᵀ Σ⁻¹ J.

    `noise` is one standard deviation, one for each prediction, or the covariance matrix Σ.

    >>> t = np.array([1.0, 3.0])
    >>> from_mean(lambda rate: np.exp(-rate * t), {"rate": (0, 5)}, noise=0.1)
    from_mean(rate in [0, 5])
    """
    return MeanModel(VectorFunction(mean, Space.of(ranges), "mean"), noise)
