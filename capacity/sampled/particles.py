"""Atoms on the surface of a model's predictions, and their steps up the redundancy."""

import math
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from capacity.pricing import costs_at
from capacity.request import Request
from channels.arrays import Floats, Ints
from channels.backends import Array, dots
from channels.cube import Cube
from channels.sampled.kernels import HOST_BATCH, has_accelerator
from channels.sampled.likelihoods import whitened_means

# The step of a difference in the unit cube. Slopes only steer, so their error costs nothing.
STEP = 1e-7
# A step's damping falls and rises by these factors as it succeeds or fails, within these limits.
EASED, STIFFENED, DAMPINGS = 0.4, 6.0, (1e-10, 1e12)
# The fewest and the most data sets for each atom in one step.
FEWEST, MOST = 4, 128
# The fewest points that share a matrix product.
LEAST_ROWS = 16


class Particles(NamedTuple):
    """Points of the unit cube, their predictions and spending, and how much each step is damped."""

    places: Floats
    means: Floats
    spending: Floats
    damping: Floats

    def take(self, rows: Ints) -> "Particles":
        return Particles(*(field[rows] for field in self))

    def joined(self, other: "Particles") -> "Particles":
        return Particles(*map(np.concatenate, zip(self, other, strict=True)))


@dataclass(frozen=True)
class Surface:
    """The predictions of k repeats in units of their noise, over the unit cube."""

    request: Request

    def at(self, places: Floats) -> Particles:
        request, space = self.request, self.request.model.space
        theta = Cube(space).backward(places)
        means = whitened_means(request.model, theta)
        assert means is not None
        if not (finite := np.isfinite(means).all(axis=1)).all():
            raise ValueError(
                f"The predictions are not finite at {space.describe(theta[finite.argmin()])}. "
                "Narrow the ranges to where they are."
            )
        spending = np.empty((len(theta), 0))
        if request.constraints:
            spending = costs_at(request.constraints, space, theta).spending.T
        return Particles(places, math.sqrt(request.k) * means, spending, np.ones(len(places)))

    def climb(self, particles: Particles, pull: Floats, prices: Floats) -> Particles:
        """A damped Gauss-Newton step that lowers ½|Δmeans − pull|² + prices·Δspending, if it does.

        Steps are measured in predictions, since a sloppy model's parameters differ in their effect
        by many orders of magnitude.
        """
        places, means, spending, damping = particles
        (n, d), steps = places.shape, np.where(places < 0.5, STEP, -STEP)
        nudged = self.at((places[:, None] + steps[:, None] * np.eye(d)).reshape(-1, d))
        slopes = (nudged.means.reshape(n, d, -1) - means[:, None]) / steps[..., None]
        dearer = (nudged.spending @ prices).reshape(n, d) - (spending @ prices)[:, None]
        force = dots(slopes, pull[:, None]) - dearer / steps
        free = np.where(force > 0, places < 1, places > 0)
        slopes *= free[..., None]
        system = slopes @ slopes.swapaxes(1, 2)
        diagonal = damping[:, None] + DAMPINGS[0] * dots(slopes, slopes)
        system += diagonal[..., None] * np.eye(d)
        step = np.linalg.solve(system, (force * free)[..., None])[..., 0]
        moved = self.at(np.clip(places + step, 0, 1))
        shift = moved.means - means
        better = dots(shift, pull - shift / 2) >= (moved.spending - spending) @ prices
        chosen = particles.joined(moved).take(np.arange(n) + n * better)
        return chosen._replace(
            damping=np.clip(damping * np.where(better, EASED, STIFFENED), *DAMPINGS)
        )


def redundancy_and_slope(
    points: Floats, atoms: Floats, log_weights: Floats, pairs: int, generator: np.random.Generator
) -> tuple[Floats, Floats]:
    """Rough values of D(μ) = KL(N(μ, I) ‖ the atoms' mixture) at the points, and its gradient."""
    half = np.clip(pairs // (len(points) * len(atoms)), FEWEST, MOST) // 2
    # All points share the noise, which comes in opposite pairs: both cancel errors between them.
    noise = generator.standard_normal((half, points.shape[1]))
    noise, origin = np.vstack([noise, -noise]), atoms.mean(axis=0)
    rows = (
        len(points)
        if has_accelerator()
        else max(HOST_BATCH // (len(noise) * len(atoms)), LEAST_ROWS)
    )
    with jax.enable_x64(True):
        return jax.device_get(_sampled(points - origin, atoms - origin, log_weights, noise, rows))


@partial(jax.jit, static_argnums=4)
def _sampled(
    points: Array, atoms: Array, log_weights: Array, noise: Array, rows: int
) -> tuple[Array, Array]:
    """The gradient of D is the mean of μ less the posterior mean of the atoms."""
    # Differences are formed in float64; the many exponentials need only float32.
    shifts, own = (noise @ atoms.T).astype(jnp.float32), log_weights - dots(atoms, atoms) / 2

    def at(point: Array) -> tuple[Array, Array]:
        logs = own + atoms @ point - point @ point / 2
        terms = (logs - logs.max()).astype(jnp.float32) + shifts
        top = terms.max(axis=1, keepdims=True)
        joint = jnp.exp(terms - top)
        mixture = joint.sum(axis=1, keepdims=True)
        posterior = (joint / mixture).sum(axis=0).astype(atoms.dtype)
        value = -(top + jnp.log(mixture)).mean() - logs.max()
        return value, point - posterior @ atoms / posterior.sum()

    return jax.lax.map(at, points, batch_size=rows)
