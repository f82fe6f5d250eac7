"""A prior's log density in PyTensor, for its C, Numba and JAX back ends."""

import math
from typing import Any

import jax
import numba
import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType, grad_not_implemented
from pytensor.graph import Apply
from pytensor.link.jax.ops import JAXOp
from pytensor.link.numba.dispatch import numba_funcify

from capacity.adapters.support import interior
from capacity.adapters.worker import ForkSafe
from capacity.priors import Prior, ScalarPrior
from capacity.priors.line.panels import DEGREE
from channels.arrays import Floats


def scalar_log_density(prior: ScalarPrior, value: Any) -> Any:
    """The prior's interpolant as a graph, so that a sampler never calls back into Python."""
    curve, axis, wide = prior.curve, prior.curve.axis, pt.cast(value, "float64")
    (low,), (high,) = interior(prior.space, value.dtype)
    theta = pt.clip(wide, _constant(low), _constant(high))
    if axis.is_line:
        u = pt.arcsinh((theta - _constant(axis.pivot)) / _constant(axis.scale))
    else:
        u = sum(
            sign * pt.log((theta - _constant(end)) / _constant(axis.pivot - end))
            for sign, end in ((1, axis.lower), (-1, axis.upper))
            if math.isfinite(end)
        )
    edges = curve.body.edges
    index = pt.searchsorted(edges, u, side="right")
    centre, inverse, level, powers = (pt.as_tensor(column)[index] for column in _table(prior))
    # PyMC rewrites this graph at every run, so it is kept small: Horner's rule would not be.
    x = (u - centre) * inverse
    total = level + (powers * x[..., None] ** np.arange(1.0, DEGREE + 1)).sum(axis=-1)
    for tail, side, edge in zip(curve.tails, (-1, 1), edges[[0, -1]], strict=True):
        if tail.bend:
            beyond = pt.maximum(side * (u - _constant(edge)), 0)
            total += _constant(tail.bend) * pt.expm1(_constant(tail.rate) * beyond)
    lower, upper = np.array([axis.lower, axis.upper], value.dtype)
    return pt.cast(pt.switch((value >= lower) & (value <= upper), total, -np.inf), value.dtype)


def _table(prior: ScalarPrior) -> tuple[Floats, Floats, Floats, Floats]:
    """Each panel's centre, inverse half-width, value there and higher coefficients.

    The straight part of each tail is one more panel.
    """
    body, tails = prior.curve.body, prior.curve.tails
    ends, powers = body.edges[[0, -1]], np.pad(body.powers.T, ((1, 1), (0, 0)))
    powers[[0, -1], 0] = body(ends)
    powers[[0, -1], 1] = np.nan_to_num([-tails[0].slope, tails[1].slope], posinf=0, neginf=0)
    centres = np.r_[ends[0], (body.edges[:-1] + body.edges[1:]) / 2, ends[1]]
    levels = powers[:, 0] - (prior.log_normalizer if prior.proper else 0)
    return centres, np.r_[1, 2 / np.diff(body.edges), 1], levels, powers[:, 1:].copy()


def joint_log_density(prior: Prior, value: Any) -> Any:
    return Pointwise(prior).make_node(value).outputs[0]


def _constant(number: float) -> Any:
    """In float64, whatever PyTensor's default precision is."""
    return pt.constant(np.float64(number))


class Pointwise(JAXOp):
    """The log density and its gradient at points (…, d).

    The JAX back end takes any `JAXOp` as it is. Registering an operation of our own there would
    import a module that changes JAX's precision.
    """

    __props__: Any = ("prior",)

    def __init__(self, prior: Prior) -> None:
        self.prior, self.evaluate, self.name = prior, ForkSafe(prior), None

    def __repr__(self) -> str:
        return "Pointwise"

    def make_node(self, *inputs: Any) -> Apply:
        points = pt.as_tensor(inputs[0])
        values = pt.tensor(dtype=points.dtype, shape=points.type.shape[:-1])
        return Apply(self, [points], [values, points.type()])

    def both(self, points: Floats) -> tuple[Floats, Floats]:
        values, slopes = self.evaluate(points.reshape(-1, points.shape[-1]).astype(np.float64))
        with np.errstate(over="ignore"):
            return (
                np.array(values.reshape(points.shape[:-1]), points.dtype, order="C"),
                np.array(slopes.reshape(points.shape), points.dtype, order="C"),
            )

    def perform(self, node: Any, inputs: Any, outputs: Any) -> None:
        outputs[0][0], outputs[1][0] = self.both(inputs[0])

    def perform_jax(self, *inputs: Any) -> Any:
        values, pull = jax.vjp(self.prior.logpdf, *inputs)
        return values, pull(jax.numpy.ones_like(values))[0]

    def connection_pattern(self, node: Any) -> list[list[bool]]:
        return [[True, True]]

    def pullback(self, inputs: Any, outputs: Any, output_gradients: Any) -> Any:
        if not isinstance(output_gradients[1].type, DisconnectedType):
            return [grad_not_implemented(self, 0, inputs[0])]
        return [output_gradients[0][..., None] * outputs[1]]

    # PyTensor 2's name for the same method.
    L_op: Any = pullback


@numba_funcify.register(Pointwise)
def _in_numba(op: Pointwise, node: Any, **options: Any) -> Any:
    both = op.both
    kinds = [
        numba.types.Array(numba.from_dtype(np.dtype(o.dtype)), o.ndim, "C") for o in node.outputs
    ]
    first, second = kinds

    def evaluate(points: Floats) -> tuple[Floats, Floats]:
        return both(points)

    @numba.njit
    def compiled(points: Floats) -> tuple[Floats, Floats]:
        with numba.objmode(values=first, slopes=second):
            values, slopes = evaluate(points)
        return values, slopes

    return compiled
