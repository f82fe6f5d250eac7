"""A dense channel that stays where JAX holds it: on an accelerator, or sharded over devices."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from channels.arrays import Floats, Ints
from channels.backends import Array, bucket
from channels.forms.algebra import conjugate_solver
from channels.forms.dense import MAX_FACTORED, Dense
from channels.forms.form import Solver
from channels.forms.subset import Subset

AXIS = "devices"
WHOLE = PartitionSpec()
BY_ROWS = PartitionSpec(AXIS)
BY_COLUMNS = PartitionSpec(None, AXIS)


class Devices:
    """The devices that hold an array, and compiled calls on them."""

    def __init__(self, array: jax.Array) -> None:
        mesh = getattr(array.sharding, "mesh", None)
        self.mesh = Mesh(np.ravel(mesh.devices if mesh else list(array.devices())), AXIS)

    @contextmanager
    def entered(self) -> Iterator[None]:
        with jax.enable_x64(True), jax.set_mesh(self.mesh):
            yield

    def adopt(self, matrix: jax.Array) -> jax.Array:
        """The matrix on our mesh, whose layouts the compiler infers. Sharded rows do not move."""
        inputs, outcomes = (size % self.mesh.size for size in matrix.shape)
        layout = BY_ROWS if not inputs else BY_COLUMNS if not outcomes else WHOLE
        with self.entered():
            return jax.device_put(matrix, NamedSharding(self.mesh, layout))

    def run(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """The function's result, left on the devices."""
        with self.entered():
            return _compiled(function, None)(*arguments)

    def fetch(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """The function's result as NumPy arrays, the same in every process."""
        with self.entered():
            return jax.device_get(_compiled(function, WHOLE)(*arguments))


@functools.cache
def _compiled(function: Callable[..., Any], layout: PartitionSpec | None) -> Callable[..., Any]:
    return jax.jit(function) if layout is None else jax.jit(function, out_shardings=layout)


class Resident:
    """The first `inputs` rows of a `Dense` on devices. Only vectors pass to and from the host."""

    def __init__(self, devices: Devices, dense: Dense, inputs: int) -> None:
        self.devices = devices
        self.dense = dense
        self.inputs = inputs

    @property
    def shape(self) -> tuple[int, int]:
        return self.inputs, self.dense.shape[1]

    def _pad(self, values: Array, filler: float = 0) -> Array:
        return np.pad(values, (0, self.dense.shape[0] - self.inputs), constant_values=filler)

    def mix(self, weights: Floats) -> Floats:
        return self.devices.fetch(Dense.mix, self.dense, self._pad(weights))

    def expect(self, values: Floats) -> Floats:
        return self.devices.fetch(Dense.expect, self.dense, values)[: self.inputs]

    def divergence(self, mixture: Floats) -> Floats:
        return self.devices.fetch(Dense.divergence, self.dense, mixture)[: self.inputs]

    def newton(self, mixture: Floats, diagonal: Floats) -> Solver:
        if min(self.shape) > MAX_FACTORED:
            return conjugate_solver(self, mixture, diagonal, np.exp(self.divergence(mixture)))
        solve = self.devices.run(Dense.newton, self.dense, mixture, self._pad(diagonal, 1))
        return lambda rhs: self.devices.fetch(_apply, solve, self._pad(rhs))[: self.inputs]

    def take(self, rows: Ints) -> Any:
        # Every new shape is compiled anew, which a small cut does not repay.
        if 2 * bucket(len(rows)) > self.dense.shape[0]:
            return Subset(self, rows)
        index = np.pad(rows, (0, bucket(len(rows)) - len(rows)), constant_values=-1)
        return Resident(self.devices, self.devices.run(_take, self.dense, index), len(rows))

    def toarray(self) -> Floats:
        return self.devices.fetch(_matrix, self.dense)[: self.inputs]

    def padded(self) -> Dense:
        return self.dense


def _apply(solve: Solver, rhs: Array) -> Array:
    return solve(rhs)


def _matrix(dense: Dense) -> Array:
    return dense.matrix


def _take(dense: Dense, index: Array) -> Dense:
    """These rows, with zeros where the index is negative."""
    rows, kept = dense.take(index), index >= 0
    # With the long axis split, each device adds its part of the Newton system, and no rows travel.
    layout = BY_COLUMNS if len(index) <= dense.shape[1] else BY_ROWS
    matrix = jax.lax.with_sharding_constraint(rows.matrix * kept[:, None], layout)
    return Dense(matrix, rows.entropies * kept)
