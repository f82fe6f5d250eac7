"""A user's function of the parameters, evaluated on many points by the quickest way that is right.

The ways are: NumPy broadcasting, where it gives what single calls give; JAX's compiler; and single
calls. Derivatives come from JAX or from a complex step, and are checked against differences.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from channels.arrays import Floats, Ints
from channels.calculus.differences import differentiate
from channels.calculus.limits import approach, ladder
from channels.calculus.probes import extent, probes
from channels.calculus.stencils import columns_of
from channels.space import Space
from channels.user.functions.calling import TRIAL_POINTS, UNDEFINED, attempt, user_code
from channels.user.functions.sealed import Sealed

# An imaginary step so short that its square vanishes, and the derivative is exact.
IMAGINARY_STEP = 1e-30
# Near zero it is that share of θ itself, which may be in very small units, but not under this.
SMALLEST_UNIT = 1e-70
# A limit is taken only where the formula holds this close by, as a share of the range.
ISOLATED = 1e-6


class Function(ABC):
    """What a function of θ and a log density have in common. Values are (n, k) for n points."""

    space: Space
    label: str
    # Whether thousands of points cost about as much as a few.
    vectorized = True
    evaluate: Callable[..., Any]
    automatic: Callable[..., tuple[Floats, Floats]] | None = None

    @abstractmethod
    def result(self, point: Any, *outcome: Any) -> Any:
        """What the user's function returns at one point, with whatever it raises."""

    def raw(self, theta: Floats, *outcomes: Floats) -> Floats:
        """The values, with NaN where the formula fails."""
        with user_code():
            return self.evaluate(theta.astype(np.result_type(theta, float), copy=False), *outcomes)

    def complex_step(
        self, theta: Floats, axes: Sequence[int], *outcomes: Floats
    ) -> tuple[Floats, Floats]:
        room = np.minimum(theta - self.space.lower, self.space.upper - theta)
        length = np.minimum(extent(self.space, theta), np.maximum(np.abs(theta), SMALLEST_UNIT))
        steps = IMAGINARY_STEP * np.minimum(length, np.maximum(room, 1e-250))
        units = np.eye(theta.shape[1])[list(axes), None]
        moved = (theta + 1j * steps * units).reshape(-1, theta.shape[1])
        values = self.raw(theta, *outcomes)
        try:
            slopes = self.raw(moved, *(np.tile(x, (len(units), 1)) for x in outcomes)).imag
        except TypeError:  # a branch that the trial did not reach
            slopes = np.full((len(moved), values.shape[1]), np.nan)
        slopes = np.moveaxis(slopes.reshape(len(units), *values.shape), 0, -1)
        return values, slopes / steps[:, None, list(axes)]

    def try_complex_step(self, *outcomes: Floats) -> None:
        """Use complex steps if the function is analytic NumPy code, as differences will tell."""
        points, axes = probes(self.space, TRIAL_POINTS)[:3], range(self.space.dimension)
        outcomes = tuple(x[:3] for x in outcomes)
        seals = [Sealed(value) for value in points[0]]
        if attempt(lambda: self.result(seals, *(x[0, 0] for x in outcomes))) is None:
            return
        if (found := attempt(lambda: self.complex_step(points, axes, *outcomes))) is None:
            return
        expected = self.slopes(points, axes, *outcomes)
        with np.errstate(all="ignore"):
            size = np.nan_to_num(np.abs(expected)).max(axis=1, keepdims=True)
            if ((np.abs(found[1] - expected) <= 1e-6 * size) | np.isnan(expected)).all():
                self.automatic = self.complex_step

    def slopes(
        self, theta: Floats, axes: Sequence[int], *outcomes: Floats, weights: Floats | None = None
    ) -> Floats:
        """The derivatives along some axes, (n, k, len(axes))."""
        outcomes = tuple(np.broadcast_to(x, (len(theta), x.shape[1])) for x in outcomes)

        def values(moved: Floats, rows: Ints, columns: Ints | None) -> Floats:
            found = self.raw(moved, *(columns_of(x[rows], columns) for x in outcomes))
            return found if outcomes else columns_of(found, columns)

        def automatic(moved: Floats, rows: Ints) -> tuple[Floats, Floats]:
            assert self.automatic is not None
            return self.automatic(moved, axes, *(x[rows] for x in outcomes))

        exact = automatic if self.automatic else None
        return differentiate(values, theta, self.space, axes, weights=weights, automatic=exact)

    def limit(
        self, point: Floats, logs: Callable[[Floats], tuple[Floats, Floats]]
    ) -> tuple[Floats, Floats]:
        """The log size and the sign that values approach at a point where their formula fails."""
        with np.errstate(all="ignore"):
            beside = ladder(self.space, point[None], np.array([ISOLATED]))[0][0]
            if np.isfinite(point).all() and np.isnan(found := logs(beside)[0]).all():
                return found[0], found[0]
            fit = approach(logs, self.space, point[None])
            return fit.at(0.0)[0], fit.sign[0]

    def complain(self, point: Floats, *outcome: Any, fault: str = "is NaN") -> ValueError:
        """The error for a point inside the range where the function fails."""
        where = self.space.describe(point) + "".join(f", x={x:.10g}" for x in outcome)
        try:
            with user_code():
                self.result(point, *outcome)
        except UNDEFINED as error:
            fault = f"raises {error!r}"
        return ValueError(
            f"{self.label} {fault} at {where}, which is inside the range. Correct the function, or "
            "narrow the range to where it holds."
        )

    def require_float64(self, dtypes: Sequence[Any]) -> None:
        if any(np.dtype(dtype).kind == "f" and np.dtype(dtype).itemsize < 8 for dtype in dtypes):
            raise TypeError(
                f"{self.label} returns float32 from float64 arguments, which leaves too few digits "
                "for derivatives. Remove the cast to float32."
            )
