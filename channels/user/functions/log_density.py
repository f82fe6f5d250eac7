"""A user's log density: a function of one outcome and the parameters."""

import contextlib
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from channels.arrays import Floats
from channels.calculus.quadrature.panels import NODES
from channels.space import Space
from channels.user.functions.calling import (
    UNDEFINED,
    attempt,
    by_position,
    same,
    trial_points,
    user_code,
    uses_jax,
)
from channels.user.functions.closures import names_used, rebuilt
from channels.user.functions.compiled import Compiled
from channels.user.functions.function import Function
from channels.user.functions.slopes import jacobian

# Rows of a panel's width in each compiled call.
TILES = (128, 2048)
# With more parameters than this, one reverse pass is quicker than a forward pass for each.
MANY_PARAMETERS = 8
# Python's exact factorials of larger counts take milliseconds each, and soon hours.
LARGEST_FACTORIAL = 2000
# Outcomes whose limit is taken at once; each has a ladder of its own.
LIMITS_AT_ONCE = 4096


class LogDensity(Function):
    """Values are (n, m), for outcomes (n, m) or (1, m).

    `samples` are possible outcomes at the `trial_points`, to try the ways on.
    """

    def __init__(
        self, function: Any, space: Space, label: str, samples: Floats, *, whole: bool
    ) -> None:
        self.space, self.label, self.whole = space, label, whole
        self.function = by_position(rebuilt(function), space, label, leading=1)
        exact = hasattr(function, "__code__") and "factorial" in names_used(function.__code__)
        self.largest = LARGEST_FACTORIAL if exact else np.inf
        points = trial_points(space)
        in_jax = uses_jax(lambda: self.result(points[0], samples[0, 0]))
        # Counts go in as floats, which cannot overflow, unless the function indexes with them.
        kinds = (np.float64, np.int64) if whole else (np.float64,)
        if in_jax and any(self.use_compiler(kind) for kind in kinds):
            return
        with user_code():
            reference = self.singly(points, samples)
            if np.isnan(reference).all():
                raise self.complain(points[0], samples[0, 0])
            row, column = np.argwhere(~np.isnan(reference))[0]
            self.require_float64([np.asarray(self.result(points[row], samples[row, column])).dtype])
        ways: list[Callable[..., Any]] = [
            partial(way, kind) for way in (self.broadcast, self.by_rows) for kind in kinds
        ]
        working = (way for way in ways if same(attempt(partial(way, points, samples)), reference))
        way = next(working, None)
        self.vectorized = way in ways[: len(kinds)]
        self.evaluate = self.singly if way is None else partial(self.together, way)
        if way is not None and not in_jax:
            self.try_complex_step(samples)

    def __call__(self, theta: Floats, x: Floats) -> Floats:
        """The values, as limits at the ends of ranges and at isolated points where they are NaN."""
        values = self.raw(theta, x)
        if not (failed := np.isnan(values)).any():
            return values
        on_end = ((theta == self.space.lower) | (theta == self.space.upper)).any(axis=1)
        failed &= (on_end | failed.all(axis=1))[:, None] & np.isfinite(x)
        x = np.broadcast_to(x, values.shape)
        for point in np.unique(theta[failed.any(axis=1)], axis=0):
            here = failed & (theta == point).all(axis=1)[:, None]
            outcomes, index = np.unique(x[here], return_inverse=True)
            blocks = np.array_split(outcomes, -(-len(outcomes) // LIMITS_AT_ONCE))
            limits = [self.limit(point, partial(self.with_signs, block))[0] for block in blocks]
            values[here] = np.concatenate(limits)[index]
        return values

    def with_signs(self, outcomes: Floats, theta: Floats) -> tuple[Floats, Floats]:
        logs = self.raw(theta, outcomes[None])
        return logs, np.ones_like(logs)

    def result(self, point: Any, *outcome: Any) -> Any:
        if self.whole and abs(outcome[0]) > self.largest:
            raise OverflowError(f"a factorial of {outcome[0]:.0f} is too slow; use math.lgamma")
        value = self.function(int(outcome[0]) if self.whole else outcome[0], *point)
        if value is None or np.size(value) != 1:
            raise TypeError(
                f"{self.label} must return one number for one outcome, but returns {value!r}. "
                "For several observations at once, use from_distribution."
            )
        return value

    def singly(self, theta: Any, x: Floats) -> Any:
        function, rows = self.function, np.broadcast_to(x, (len(theta), x.shape[1]))
        values = np.empty(rows.shape)
        for row, point, outcomes in zip(values, theta, rows, strict=True):
            # Python's own numbers are several times quicker, but raise where NumPy's give ∞.
            if not self.whole or np.abs(outcomes).max() <= min(self.largest, 2**53):
                plain = point.tolist()
                with contextlib.suppress(*UNDEFINED, AttributeError, TypeError):
                    own = outcomes.astype(np.int64 if self.whole else np.float64).tolist()
                    row[:] = np.fromiter([function(outcome, *plain) for outcome in own], np.float64)
                    continue
            row[:] = [self.carefully(point, outcome) for outcome in outcomes]
        return values

    def carefully(self, point: Floats, outcome: float) -> float:
        try:
            return np.asarray(self.result(point, outcome)).item()
        except UNDEFINED:
            return np.nan

    def broadcast(self, kind: type, theta: Any, x: Floats) -> Any:
        values = np.empty((len(theta), x.shape[1]), dtype=theta.dtype)
        values[:] = self.function(x.astype(kind), *theta.T[..., None].copy())
        return values

    def by_rows(self, kind: type, theta: Any, x: Floats) -> Any:
        """One call for each point, on all its outcomes, for code that branches on θ alone."""
        values = np.full((len(theta), x.shape[1]), np.nan, dtype=theta.dtype)
        x = np.broadcast_to(x, values.shape)
        points, index = np.unique(theta, axis=0, return_inverse=True)
        groups = np.split(np.argsort(index), np.cumsum(np.bincount(index))[:-1])
        for point, rows in zip(points, groups, strict=True):
            try:
                found = self.function(x[rows].astype(kind).ravel(), *point)
                values[rows] = np.broadcast_to(found, x[rows].size).reshape(len(rows), -1)
            except ArithmeticError:
                continue
        return values

    def together(self, way: Callable[..., Any], theta: Any, x: Floats) -> Any:
        try:
            return way(theta, x)
        except UNDEFINED:  # one point has spoiled the call for all
            return self.singly(theta, x) if np.isrealobj(theta) else np.nan * theta[:, :1] * x

    def use_compiler(self, kind: type) -> bool:
        """Compile the function, if JAX can trace it on outcomes of this type."""
        d = self.space.dimension

        def value(point: Any, x: Any) -> Any:
            return jnp.reshape(self.function(x.astype(kind), *(point[j] for j in range(d))), ())

        def with_slope(point: Any, x: Any) -> Any:
            return value(point, x), jacobian(value, point, x, reverse=d > MANY_PARAMETERS)

        shapes = (jax.ShapeDtypeStruct(shape, np.float64) for shape in ((d,), ()))
        if (result := attempt(lambda: jax.eval_shape(lambda *both: value(*both), *shapes))) is None:
            return False
        self.require_float64([result.dtype])
        values, both = (Compiled(jax.vmap(f, (None, 0)), TILES) for f in (value, with_slope))

        def automatic(theta: Floats, axes: Sequence[int], x: Floats) -> tuple[Floats, Floats]:
            found, slopes = in_panels(both, theta, x)
            return found, slopes[..., list(axes)]

        self.evaluate, self.automatic = lambda theta, x: in_panels(values, theta, x)[0], automatic
        return True


def in_panels(compiled: Compiled, theta: Floats, x: Floats) -> list[Floats]:
    """A table of any shape, cut into rows of one width. Each row shares the work on its θ."""
    n, m = len(theta), x.shape[1]
    width = NODES if m > NODES // 4 else 2
    x = np.concatenate([x, x[:, -1:].repeat(-m % width, axis=1)], axis=1) if m % width else x
    rows = np.broadcast_to(x, (n, x.shape[1])).reshape(-1, width)
    leaves = compiled(theta.repeat(len(rows) // n, axis=0), rows)
    return [leaf.reshape(n, -1, *leaf.shape[2:])[:, :m] for leaf in leaves]
