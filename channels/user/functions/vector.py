"""A user's function from the parameters to some numbers."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from channels.arrays import Floats
from channels.calculus.probes import probes
from channels.space import Space
from channels.user.functions.calling import (
    TRIAL_POINTS,
    UNDEFINED,
    attempt,
    by_position,
    same,
    trial_points,
    user_code,
    uses_jax,
)
from channels.user.functions.closures import rebuilt
from channels.user.functions.compiled import Compiled
from channels.user.functions.function import Function
from channels.user.functions.slopes import jacobian

# The exponential of a larger parameter, or its square, may overflow.
OVERFLOWS = 300.0


def flattened(result: Any) -> list[Any]:
    """The numbers and arrays in nested containers, in the order in which they were written."""
    if isinstance(result, Mapping):
        result = list(result.values())
    if isinstance(result, list | tuple | Iterator):
        return [leaf for part in result for leaf in flattened(part)]
    return [] if result is None else [result]


class VectorFunction(Function):
    """A function of the parameters. What `read` makes of its result is flattened into a vector."""

    compiled = False

    def __init__(
        self,
        function: Any,
        space: Space,
        label: str,
        read: Callable[[Any], Any] = lambda result: result,
        *,
        as_vector: bool = False,
    ) -> None:
        self.space, self.label, self.read = space, label, read
        self.function = by_position(rebuilt(function), space, label, as_vector=as_vector)
        points = trial_points(space)
        in_jax = uses_jax(lambda: self.result(points[0]))
        if in_jax and self.traced_leaves is not None:
            self.measure(self.traced_leaves)
            self.use_compiler()
            return
        with user_code():
            try:
                self.measure([np.asarray(leaf) for leaf in self.result(points[0])])
            except UNDEFINED as error:
                raise self.complain(points[0]) from error
            reference = self.singly(points)
        self.evaluate, self.vectorized = self.singly, False
        for rank, last in ((0, False), (0, True), (1, False), (2, False)):
            if same(attempt(partial(self.broadcast, rank, last, points)), reference):
                self.evaluate, self.vectorized = partial(self.together, rank, last), True
                break
        # Single calls are quicker than the compiler for as long as the model is small.
        if not self.vectorized and self.size > TRIAL_POINTS and self.traced_leaves is not None:
            self.use_compiler()
        elif not in_jax:
            self.try_complex_step()

    def __call__(self, theta: Floats) -> Floats:
        """The values (n, size), as limits where the formula fails at an isolated point."""
        values = self.raw(theta) if len(theta) else np.empty((0, self.size))
        if not (failed := np.isnan(values)).any():
            return values
        # Far along an infinite range, e^θ / (1 + e^θ) overflows long after it reached its limit.
        ends = np.where(theta > 0, self.space.upper, self.space.lower)
        targets = np.where(np.isinf(ends) & (np.abs(theta) > OVERFLOWS), ends, theta)
        for point in np.unique(targets[failed.any(axis=1)], axis=0):
            logs, signs = self.limit(point, self.with_signs)
            here = failed & (targets == point).all(axis=1)[:, None]
            with np.errstate(all="ignore"):
                values[here] = np.broadcast_to(signs * np.exp(logs), values.shape)[here]
            if np.isnan(values[here]).any():
                raise self.complain(theta[here.any(axis=1)][0])
        return values

    def with_signs(self, theta: Floats) -> tuple[Floats, Floats]:
        values = self.raw(theta)
        return np.log(np.abs(values)), np.sign(values)

    def survey(self, width: int = 1) -> tuple[Floats, Floats]:
        """Points throughout the range, as many as are cheap, and the values there."""
        count = min(4096, 2**20 // max(self.size, width)) if self.vectorized else 256
        points = probes(self.space, max(count, TRIAL_POINTS))
        return points, self(points)

    def result(self, point: Any, *outcome: Any) -> list[Any]:
        return flattened(self.read(self.function(*point)))

    def measure(self, leaves: Sequence[Any]) -> None:
        if not leaves or any(np.dtype(leaf.dtype).kind not in "biuf" for leaf in leaves):
            raise TypeError(f"{self.label} must return real numbers, but returns {leaves!r}.")
        self.require_float64([leaf.dtype for leaf in leaves])
        self.shapes = [leaf.shape for leaf in leaves]
        self.size = sum(int(np.prod(shape)) for shape in self.shapes)

    def call(self, point: Any) -> Any:
        # Python's complex numbers refuse to be cast to float, where NumPy's only warn.
        leaves = self.result(point.tolist() if np.iscomplexobj(point) else point)
        return np.concatenate([np.asarray(leaf) for leaf in leaves], axis=None)

    def singly(self, theta: Any) -> Any:
        values = np.full((len(theta), self.size), np.nan, dtype=theta.dtype)
        for row, point in zip(values, theta, strict=True):
            try:
                row[:] = self.call(point).reshape(self.size)
            except UNDEFINED:
                continue
        return values

    def broadcast(self, rank: int, last: bool, theta: Any) -> Any:
        """One call on all points, which lie along the results' first or `last` axis."""
        n, columns = len(theta), []
        leaves = self.result(theta.T.reshape(-1, n, *[1] * rank).copy())
        for leaf, shape in zip(map(np.asarray, leaves), self.shapes, strict=True):
            if last and leaf.ndim > len(shape):
                leaf = np.moveaxis(leaf, -1, 0)
            padded = (n, *[1] * (rank - len(shape)), *shape)
            columns.append(np.broadcast_to(leaf, padded).reshape(n, -1))
        return np.concatenate(columns, axis=1, dtype=theta.dtype)

    def together(self, rank: int, last: bool, theta: Any) -> Any:
        try:
            return self.broadcast(rank, last, theta)
        except UNDEFINED:  # one point has spoiled the call for all
            return self.singly(theta)

    def traced(self, point: Any) -> Any:
        """The function from a vector (d,) to a vector, for JAX to trace."""
        leaves = self.result([point[axis] for axis in range(self.space.dimension)])
        return jnp.concatenate([jnp.ravel(jnp.asarray(leaf)) for leaf in leaves]).astype(
            point.dtype
        )

    @cached_property
    def traced_leaves(self) -> list[Any] | None:
        """The shapes and types of the results, if JAX can trace the function."""
        scalars = [jax.ShapeDtypeStruct((), np.float64)] * self.space.dimension
        return attempt(lambda: jax.eval_shape(lambda *values: self.result(values), *scalars))

    def tiles(self) -> list[int]:
        """Rows per compiled call: as many as keep a tile of Jacobians in the cache."""
        most = int(np.clip(2**18 // (self.size * self.space.dimension), 1, 4096))
        return sorted({min(most, 16), most})

    def use_compiler(self) -> None:
        values = Compiled(self.traced, self.tiles())
        both = Compiled(lambda at: (self.traced(at), jacobian(self.traced, at)), self.tiles())

        def automatic(theta: Floats, axes: Sequence[int]) -> tuple[Floats, Floats]:
            found, slopes = both(theta)
            return found, slopes[..., list(axes)]

        self.evaluate, self.automatic = lambda theta: values(theta)[0], automatic
        self.vectorized = self.compiled = True
