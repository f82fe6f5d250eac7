"""Piecewise polynomials through Chebyshev points."""

from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from channels.arrays import Floats

DEGREE = 16
# Both ends are nodes, so that neighbouring panels meet and no kink can hide between them.
NODES = chebyshev.chebpts2(DEGREE + 1)
TO_CHEBYSHEV = np.linalg.inv(chebyshev.chebvander(NODES, DEGREE)).T
# Row j holds T_j in powers of x. The coefficients that we keep fall fast enough to convert.
TO_POWERS = np.array(
    [np.pad(chebyshev.cheb2poly([0] * j + [1]), (0, DEGREE - j)) for j in range(DEGREE + 1)]
)
# Too small to move a fit; it picks the smoothest one where rounding has merged some nodes.
RIDGE = 1e-9


class Piecewise(NamedTuple):
    """Between edges i and i+1, Σ_j powers[j, i] x^j, with x running from −1 to 1."""

    edges: Floats
    powers: Floats

    def __call__(self, u: Any, xp: Any = np) -> Any:
        """The value at u, which lies between the first edge and the last, in u's precision."""
        edges = xp.asarray(self.edges.astype(u.dtype, copy=False))
        search = {} if xp is np else {"method": "compare_all" if len(edges) < 256 else "scan"}
        index = xp.searchsorted(edges[1:-1], u, side="right", **search)
        left, right = edges[index], edges[index + 1]
        # In float32 the narrowest panels have no width.
        x = ((u - left) - (right - u)) / xp.where(right > left, right - left, 1)
        return horner(xp.asarray(self.powers.astype(u.dtype, copy=False))[:, index], x)

    def derivative(self) -> "Piecewise":
        slopes = np.polynomial.polynomial.polyder(np.where(np.isinf(self.powers), 0, self.powers))
        return Piecewise(self.edges, slopes * 2 / np.diff(self.edges))


def horner(powers: Any, x: Any) -> Any:
    """Σ_j powers[j] x^j, for NumPy or JAX."""
    total = powers[-1]
    for j in range(len(powers) - 2, -1, -1):
        total = total * x + powers[j]
    return total


def place(panels: Floats, x: Floats) -> Floats:
    """The points x of [−1, 1] in each of the panels (n, 2)."""
    return panels[:, :1] * (1 - x) / 2 + panels[:, 1:] * (1 + x) / 2


def local(panels: Floats, u: Floats) -> Floats:
    """The inverse of `place`."""
    return ((u - panels[:, :1]) - (panels[:, 1:] - u)) / np.diff(panels)


def between(edges: Floats) -> Floats:
    """The panels (n, 2) that sorted edges bound."""
    return np.column_stack([edges[:-1], edges[1:]])


def halves(panels: Floats) -> Floats:
    """All the left halves, then all the right ones."""
    cuts = place(panels, np.array([-1.0, 0.0, 1.0]))
    return np.concatenate([cuts[:, :2], cuts[:, 1:]])


def doubling(low: float, high: float) -> Floats:
    """Edges from low to high, at 0 and at powers of two, so that panels widen outwards."""
    steps = 2.0 ** np.arange(1, 60)
    inner = np.concatenate([-steps[::-1], [0], steps])
    return np.concatenate([[low], inner[(inner > low + 0.25) & (inner < high - 0.25)], [high]])


def fit(x: Floats, values: Floats, degree: int) -> tuple[Floats, Floats]:
    """For each row, the Chebyshev coefficients that fit best, and the largest residual."""
    basis = chebyshev.chebvander(x, degree)
    ridge = np.diag(RIDGE * (np.arange(degree + 1) / degree) ** 4)
    q, r = np.linalg.qr(np.concatenate([basis, np.tile(ridge, (len(x), 1, 1))], axis=1))
    level = values[:, x.shape[1] // 2, None]
    centred = (values - level)[..., None]
    coefficients = np.linalg.solve(r, q[:, : x.shape[1]].mT @ centred)
    residual = abs(basis @ coefficients - centred).max(axis=(1, 2))
    coefficients[:, 0] += level
    return coefficients[..., 0], residual


def roughness(coefficients: Floats) -> Floats:
    """The size of the last Chebyshev coefficients, which estimates the interpolation error."""
    return abs(coefficients[:, -3:]).max(axis=1)
