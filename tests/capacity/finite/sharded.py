"""Run by test_devices.py in processes of their own: a matrix sharded by rows over CPU devices.

With a port and a rank, this is one of two processes that each hold half of the rows.
"""

import sys

import jax
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec

from capacity.finite import solve_matrix, sweep_matrix
from channels.forms import Dense, read_matrix, resident
from tests import checker, nasty

jax.config.update("jax_num_cpu_devices", 2 if sys.argv[1:] else 4)
if sys.argv[1:]:
    address = f"127.0.0.1:{sys.argv[1]}"
    jax.distributed.initialize(address, 2, int(sys.argv[2]), coordinator_bind_address=address)

MESH = jax.make_mesh((4,), ("rows",))


def shard(matrix):
    with jax.enable_x64(True):
        layout = NamedSharding(MESH, PartitionSpec("rows"))
        return jax.make_array_from_callback(matrix.shape, layout, matrix.__getitem__)


def agrees(matrix):
    single, sharded = solve_matrix(matrix), solve_matrix(shard(matrix))
    checker.assert_certified(matrix, sharded)
    assert abs(single.capacity - sharded.capacity) < 1e-9
    np.testing.assert_allclose(sharded.prior.weights, single.prior.weights, atol=1e-5)


def sweeps_agree(matrix):
    single, sharded = sweep_matrix(matrix, tol=3e-2), sweep_matrix(shard(matrix), tol=3e-2)
    assert len(single.history.upper) > 10
    np.testing.assert_allclose(sharded.history.upper, single.history.upper, atol=1e-12)


def nothing_is_gathered(matrix):
    array = shard(matrix)
    form = read_matrix(array).form
    pointers = [
        [part.data.unsafe_buffer_pointer() for part in each.addressable_shards]
        for each in (array, form.dense.matrix)
    ]
    assert pointers[0] == pointers[1]
    part = form.take(np.arange(100))
    assert not part.dense.matrix.is_fully_replicated
    weights, mixture = np.ones(len(matrix)), np.ones(matrix.shape[1])
    for function, *arguments in [
        (Dense.mix, form.dense, weights),
        (Dense.divergence, form.dense, mixture),
        (resident._take, form.dense, np.arange(128)),
        (Dense.newton, part.dense, mixture, np.ones(128)),
    ]:
        with form.devices.entered():
            program = jax.jit(function).lower(*arguments).compile().as_text()
        assert "f64[{},{}]".format(*matrix.shape) not in program


rng = np.random.default_rng(0)
unstructured = nasty.normalized(rng.exponential(size=(1000, 160)))
agrees(unstructured)
sweeps_agree(unstructured)
if not sys.argv[1:]:
    nothing_is_gathered(unstructured)
    smooth = np.exp(-((np.linspace(-3, 3, 400)[:, None] - np.linspace(-9, 9, 150)) ** 2) / 2)
    with jax.set_mesh(MESH):
        agrees(nasty.normalized(smooth))
    typed = unstructured.round(5).astype(np.float32)
    checker.assert_certified(typed, solve_matrix(shard(typed)))
assert not jax.config.jax_enable_x64
print("agreed")
