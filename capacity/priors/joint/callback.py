"""A NumPy float64 function inside JAX programs of any precision."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from channels.arrays import Floats

# From points (n, d) to arrays whose first axis is n.
Evaluator = Callable[[Floats], Any]


def traceable(value: Evaluator, gradient: Evaluator, curvature: Evaluator) -> Callable[..., Any]:
    """A twice differentiable JAX function of points (..., d).

    `gradient` gives the value and the gradient, and `curvature` the Hessian.
    """

    @jax.custom_jvp
    def first(theta: jax.Array) -> Any:
        return _call(gradient, theta, [0, 1])

    @first.defjvp
    def first_jvp(primals: Any, tangents: Any) -> Any:
        values, slopes = first(*primals)
        (hessian,) = _call(lambda points: [curvature(points)], primals[0], [2])
        moved = (hessian * tangents[0][..., None, :]).sum(axis=-1)
        return [values, slopes], [(slopes * tangents[0]).sum(axis=-1), moved]

    @jax.custom_jvp
    def function(theta: jax.Array) -> Any:
        return _call(lambda points: [value(points)], theta, [0])[0]

    @function.defjvp
    def function_jvp(primals: Any, tangents: Any) -> Any:
        values, slopes = first(*primals)
        return values, (slopes * tangents[0]).sum(axis=-1)

    return jax.jit(function)


def _call(evaluate: Evaluator, theta: jax.Array, ranks: list[int]) -> list[jax.Array]:
    """Call out for results that have these numbers of parameter axes."""
    d, dtype = theta.shape[-1], theta.dtype
    # The callback's thread may have another precision than the caller's, so it is handed bits.
    words = dtype.itemsize // 4

    def on_host(bits: Any) -> list[Any]:
        points = np.ascontiguousarray(bits).view(dtype)[..., 0]
        results = evaluate(points.reshape(-1, d))
        with np.errstate(over="ignore"):
            return [
                np.ascontiguousarray(result, dtype)
                .view(np.uint32)
                .reshape(*points.shape[:-1], *[d] * rank, words)
                for result, rank in zip(results, ranks, strict=True)
            ]

    shapes = [(*theta.shape[:-1], *[d] * rank) for rank in ranks]
    bits = jax.lax.bitcast_convert_type(theta, jnp.uint32).reshape(*theta.shape, words)
    wanted = [jax.ShapeDtypeStruct((*shape, words), jnp.uint32) for shape in shapes]
    found = jax.pure_callback(on_host, wanted, bits, vmap_method="expand_dims")
    return [
        jax.lax.bitcast_convert_type(x, dtype).reshape(s)
        for x, s in zip(found, shapes, strict=True)
    ]
