"""Positive definite systems, on LAPACK for NumPy arrays and on XLA for JAX arrays."""

import jax
import jax.numpy as jnp
import numpy as np
import scipy

from channels.arrays import Floats
from channels.forms.form import Array, Solver, namespace


def gram(rows: Floats) -> Floats:
    """The upper triangle of A Aᵀ, over zeros."""
    if rows.flags.f_contiguous:
        return scipy.linalg.blas.dsyrk(1.0, rows, lower=1).T
    return scipy.linalg.blas.dsyrk(1.0, rows.T, trans=1, lower=1).T


def gram_solver(rows: Array, diagonal: Array) -> Solver:
    """The map from b to x in (A Aᵀ + diag(diagonal)) x = b; NaN if rounding made that singular."""
    if namespace(rows) is jnp:
        factor = jnp.linalg.cholesky(rows @ rows.T + jnp.diag(diagonal), symmetrize_input=False)
        return lambda rhs: jax.scipy.linalg.cho_solve((factor, True), rhs)
    system = gram(rows)
    system.reshape(-1)[:: len(rows) + 1] += diagonal
    factor, failed = scipy.linalg.lapack.dpotrf(system.T, lower=1, overwrite_a=1, clean=0)
    return singular if failed else lambda rhs: scipy.linalg.lapack.dpotrs(factor, rhs, lower=1)[0]


def band_solver(band: Floats) -> Solver:
    """The same for a symmetric matrix whose entry (i, i + d) is band[i, d], which is overwritten."""
    factor, failed = scipy.linalg.lapack.dpbtrf(band.T, lower=1, overwrite_ab=1)
    return singular if failed else lambda rhs: scipy.linalg.lapack.dpbtrs(factor, rhs, lower=1)[0]


def singular(rhs: Floats) -> Floats:
    return np.full_like(rhs, np.nan)
