"""Positive definite systems, on LAPACK for NumPy arrays and on XLA for JAX arrays.

Each function returns the map from b to x. Where rounding has made a system singular, x is NaN.
A map over JAX arrays is a `Partial`, which compiled code can return and take.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jax.tree_util import Partial

from channels.arrays import Floats
from channels.backends import Array, namespace
from channels.forms.form import Solver, Stored, inverse_root

# A Newton step this close to exact costs the solver no extra steps.
INEXACT = 1e-4
MAX_CONJUGATE_STEPS = 2000
# Ctrl-C waits for BLAS, so a product of more operations than this goes some columns at a time.
UNINTERRUPTED = 1e10
LEAST_SLICE = 256


def gram(rows: Floats) -> Floats:
    """The upper triangle of A Aᵀ, over zeros."""
    if len(rows) * rows.size > UNINTERRUPTED and rows.shape[1] > LEAST_SLICE:
        total = np.zeros((len(rows),) * 2, order="F")
        for left in range(0, rows.shape[1], LEAST_SLICE):
            part = rows[:, left : left + LEAST_SLICE]
            total = scipy.linalg.blas.dsyrk(1.0, part, 1.0, total, lower=1, overwrite_c=1)
        return total.T
    if rows.flags.f_contiguous:
        return scipy.linalg.blas.dsyrk(1.0, rows, lower=1).T
    return scipy.linalg.blas.dsyrk(1.0, rows.T, trans=1, lower=1).T


def gram_solver(rows: Array, base: Array) -> Solver:
    """For A Aᵀ + B, where `base` is B or its diagonal."""
    if namespace(rows) is jnp:
        system = rows @ rows.T + (jnp.diag(base) if base.ndim == 1 else base)
        return Partial(_substitute, jnp.linalg.cholesky(system, symmetrize_input=False))
    return sum_solver(gram(rows), base)


def sum_solver(system: Floats, base: Floats) -> Solver:
    """For an upper triangle, which is overwritten, plus B, where `base` is B or its diagonal."""
    summand = system.reshape(-1)[:: len(system) + 1] if base.ndim == 1 else system
    summand += base
    return full_solver(system)


def _substitute(factor: Array, rhs: Array) -> Array:
    return jax.scipy.linalg.cho_solve((factor, True), rhs)


def woodbury_solver(rows: Array, base: Array, diagonal: Array) -> Solver:
    """For A B⁻¹ Aᵀ + diag(diagonal), through a system with one unknown per column of A."""
    xp = namespace(rows)
    inner = gram_solver(rows.T * xp.reciprocal(xp.sqrt(diagonal)), base)
    return (partial if xp is np else Partial)(_woodbury, rows, inner, diagonal)


def _woodbury(rows: Array, inner: Solver, diagonal: Array, rhs: Array) -> Array:
    return (rhs - rows.dot(inner((rhs / diagonal).dot(rows)))) / diagonal


def full_solver(system: Floats) -> Solver:
    """For a matrix given by its upper triangle, which is overwritten."""
    factor, failed = scipy.linalg.lapack.dpotrf(system.T, lower=1, overwrite_a=1, clean=0)
    return singular if failed else lambda rhs: scipy.linalg.lapack.dpotrs(factor, rhs, lower=1)[0]


def band_solver(band: Floats) -> Solver:
    """For a matrix whose entry (i, i + d) is band[i, d], which is overwritten."""
    factor, failed = scipy.linalg.lapack.dpbtrf(band.T, lower=1, overwrite_ab=1)
    return singular if failed else lambda rhs: scipy.linalg.lapack.dpbtrs(factor, rhs, lower=1)[0]


def conjugate_solver(
    form: Stored, mixture: Floats, diagonal: Floats, own: Floats, steps: int = MAX_CONJUGATE_STEPS
) -> Solver:
    """For a Newton system, by at most so many steps of conjugate gradients.

    `own` is about the diagonal of W diag(1/q) Wᵀ.
    """
    scale, columns = 1 / np.sqrt(own + diagonal), inverse_root(mixture) ** 2

    def apply(scaled: Floats) -> Floats:
        step = scale * scaled
        return scale * (form.expect(form.mix(step) * columns) + diagonal * step)

    def solve(rhs: Floats) -> Floats:
        scaled, failed = scipy.sparse.linalg.cg(system, scale * rhs, rtol=INEXACT, maxiter=steps)
        return singular(rhs) if failed else scale * scaled

    system = scipy.sparse.linalg.LinearOperator((len(scale),) * 2, apply, dtype=np.float64)
    return solve


def singular(rhs: Floats) -> Floats:
    return np.full_like(rhs, np.nan)
