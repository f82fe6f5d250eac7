"""A prior as a NumPyro distribution."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.distributions import Distribution, constraints, transforms

from capacity.adapters.support import constrain, interior, require_draws, unconstrain
from capacity.priors import Prior
from channels.space import Space


class _OfSpace:
    """A pytree with no arrays, which a space determines."""

    def __init__(self, space: Space) -> None:
        self.space = space

    def tree_flatten(self) -> Any:
        return (), ((), {"space": self.space})

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other)["space"] is self.space

    def __hash__(self) -> int:
        return hash(self.space)

    def eq(self, other: object, static: bool = False) -> bool:
        return self == other


class InSpace(_OfSpace, constraints.Constraint):
    """Vectors in a box, whose sides may be infinite, or in a simplex."""

    event_dim = 1

    def __call__(self, x: Any) -> Any:
        inside = ((x >= self.space.lower) & (x <= self.space.upper)).all(axis=-1)
        # NumPyro allows its own simplex this much rounding.
        return inside & (x.sum(axis=-1) < 1 + 1e-6) if self.space.simplex else inside

    def __repr__(self) -> str:
        return f"InSpace({self.space})"

    def feasible_like(self, prototype: Any) -> Any:
        return OntoSpace(self.space)(jnp.zeros(jnp.shape(prototype)))


class OntoSpace(_OfSpace, transforms.Transform):
    """The bijection from real vectors."""

    domain = constraints.real_vector

    @property
    def codomain(self) -> InSpace:  # type: ignore[override]
        return InSpace(self.space)

    def __call__(self, x: Any) -> Any:
        return constrain(self.space, _floats(x), jnp)[0]

    def _inverse(self, y: Any) -> Any:
        return unconstrain(self.space, _floats(y), jnp)

    def log_abs_det_jacobian(self, x: Any, y: Any, intermediates: Any = None) -> Any:
        return constrain(self.space, _floats(x), jnp)[1]


transforms.biject_to.register(InSpace, lambda constraint: OntoSpace(constraint.space))


class PriorDistribution(Distribution):
    """The event is a scalar, or the vector of the parameters in the order declared."""

    pytree_aux_fields = ("prior",)

    def __init__(self, prior: Prior) -> None:
        self.prior, d = prior, prior.space.dimension
        super().__init__(event_shape=() if d == 1 else (d,))

    @constraints.dependent_property(is_discrete=False)
    def support(self) -> Any:  # type: ignore[override]
        space = self.prior.space
        if space.dimension > 1:
            return InSpace(space)
        low, high = float(space.lower[0]), float(space.upper[0])
        if low == -math.inf:
            return constraints.real if high == math.inf else constraints.less_than(high)
        return (
            constraints.greater_than_eq(low)
            if high == math.inf
            else constraints.interval(low, high)
        )

    def log_prob(self, value: Any, intermediates: Any = None) -> Any:
        value, space = _floats(value), self.prior.space
        low, high = (end.reshape(self.event_shape) for end in interior(space, value.dtype))
        with np.errstate(over="ignore"):
            ends = np.array([space.lower, space.upper], value.dtype).reshape(2, *self.event_shape)
        moved = jnp.where(value == ends[0], low, jnp.where(value == ends[1], high, value))
        return self.prior.logpdf(moved)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Any:
        require_draws(self.prior)
        shape, dtype = (*sample_shape, *self.event_shape), jnp.result_type(float)
        words = dtype.itemsize // 4

        # The callback's thread may have another precision than the caller's, so it returns bits.
        def draw(seeds: Any) -> Any:
            batch = np.shape(seeds)[:-1]
            n = math.prod((*batch, *sample_shape))
            draws = self.prior.sample(max(n, 1), np.ravel(seeds).tolist())[:n]
            inside = np.clip(draws.astype(dtype), *interior(self.prior.space, dtype))
            return inside.view(np.uint32).reshape(*batch, *shape, words)

        wanted = jax.ShapeDtypeStruct((*shape, words), jnp.uint32)
        seeds = jax.random.bits(key, (4,), jnp.uint32)
        bits = jax.pure_callback(draw, wanted, seeds, vmap_method="expand_dims")
        return jax.lax.bitcast_convert_type(bits, dtype).reshape(shape)

    def __repr__(self) -> str:
        return f"PriorDistribution({self.prior.title} on {self.prior.space})"


def _floats(value: Any) -> jax.Array:
    value = jnp.asarray(value)
    return value.astype(jnp.result_type(value, 1.0, jnp.float32))
