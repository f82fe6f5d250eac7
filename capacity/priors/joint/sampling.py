"""Draws from a proper density of several parameters, by sequential Monte Carlo."""

import itertools
import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy

from capacity.priors.coordinates import Box, from_stretched
from capacity.priors.line.reader import LogDensity
from channels.arrays import TINY, Floats, totals

PARTICLES = 2048
# Tempering keeps this share of the particles effective at each stage.
EFFECTIVE = 0.6
# Proposals are Student's t, whose tails cover the exponential ones of stretched coordinates.
FREEDOM = 4
# The log density at zero of that law with scale 2, from which tempering starts.
LOG_PEAK = (
    math.lgamma((FREEDOM + 1) / 2) - math.lgamma(FREEDOM / 2) - math.log(4 * FREEDOM * math.pi) / 2
)
# Chains are moved until their squared jumps add up to this many times each coordinate's variance:
# a little while tempering, and for the final draws enough to forget where they began.
STIR, FORGET = 2.0, 8.0
MAX_MOVES = 2000
# The first kind of move is a fresh draw from a fitted t law. The others add a multiple of the
# difference of two particles to this many coordinates, which suits ridges of any width.
MOVES = np.array([(0, 0), *itertools.product((1, 0.3, 0.1, 0.02), (1, 2, np.inf))])
# This share of the moves is spread evenly over the kinds.
EXPLORE = 0.15


@dataclass(frozen=True, eq=False)
class Population:
    """Particles in stretched coordinates, tempered by `heat` from a broad law to the density."""

    box: Box
    function: LogDensity
    particles: Floats
    log_total: float = 0.0
    heat: float = 0.0

    @classmethod
    def of(cls, box: Box, function: LogDensity) -> Self:
        random, d = np.random.default_rng(0), box.dimension
        population = cls(box, function, 2 * random.standard_t(FREEDOM, (PARTICLES, d)))
        with np.errstate(all="ignore"):
            while population.heat < 1:
                population = population._heated(random)
        return population

    def draw(self, n: int, random: np.random.Generator) -> Floats:
        """The ends of n separate Metropolis chains, each started at a particle."""
        with np.errstate(all="ignore"):
            # A few chains would not show when they have mixed.
            starts = random.choice(self.particles, max(n, 256))
            return from_stretched(self.box.lines, self._moved(starts, FORGET, random)[:n])[0]

    def _logs(self, u: Floats) -> tuple[Floats, Floats]:
        """The broad law's log density, and the log of the density's ratio to it."""
        broad = (LOG_PEAK - (FREEDOM + 1) / 2 * np.log1p((u / 2) ** 2 / FREEDOM)).sum(axis=1)
        inside = ((u > self.box.reach[0]) & (u < self.box.reach[1])).all(axis=1)
        points, log_slopes = from_stretched(self.box.lines, u[inside])
        ratios = np.full(len(u), -np.inf)
        ratios[inside] = self.function(points) + log_slopes - broad[inside]
        return broad, np.where(ratios < np.inf, ratios, -np.inf)

    def _heated(self, random: np.random.Generator) -> Self:
        ratios = self._logs(self.particles)[1]

        def surplus(log_step: float) -> float:
            weights = scipy.special.softmax(math.exp(log_step) * ratios)
            return 1 / (weights @ weights) - EFFECTIVE * np.isfinite(ratios).sum()

        step = 1 - self.heat
        if surplus(math.log(step)) < 0:
            step = math.exp(scipy.optimize.brentq(surplus, -700, math.log(step), xtol=1e-2))
        gain = float(scipy.special.logsumexp(step * ratios)) - math.log(PARTICLES)
        chosen = random.choice(self.particles, PARTICLES, p=scipy.special.softmax(step * ratios))
        heat = 1.0 if step == 1 - self.heat else self.heat + step
        warmer = replace(self, particles=chosen, log_total=self.log_total + gain, heat=heat)
        return replace(warmer, particles=warmer._moved(chosen, STIR, random))

    def _moved(self, u: Floats, distance: float, random: np.random.Generator) -> Floats:
        """Metropolis moves of several kinds, each chosen as often as it has carried chains far."""
        (n, d), u = u.shape, u.copy()
        centre, spread = self.particles.mean(axis=0), self.particles.std(axis=0)
        shape = np.corrcoef(self.particles.T).reshape(d, d) + 1e-10 * np.eye(d)
        fitted = scipy.stats.multivariate_t(shape=shape, df=FREEDOM, allow_singular=True)

        def log_target(u: Floats) -> Floats:
            broad, ratios = self._logs(u)
            return broad + self.heat * ratios

        current, travelled = log_target(u), np.zeros(d)
        gains, tries = np.full((2, len(MOVES)), 1e-9)
        for _ in range(MAX_MOVES):
            odds = (gains / tries) ** 2 + TINY
            odds = (1 - EXPLORE) * odds / odds.sum() + EXPLORE / len(MOVES)
            kinds = random.choice(np.arange(len(MOVES)), size=(n,), p=odds)
            lengths, coordinates = MOVES[kinds].T[..., None]
            first, second = random.choice(self.particles, (2, n))
            ranks = random.permuted(np.tile(np.arange(d), (n, 1)), axis=1)
            proposed, bias = u + lengths * (ranks < coordinates) * (first - second), np.zeros(n)
            if (fresh := kinds == 0).any():
                scores = fitted.rvs(fresh.sum(), random_state=random).reshape(-1, d)
                proposed[fresh] = centre + spread * scores
                bias[fresh] = fitted.logpdf((u[fresh] - centre) / spread) - fitted.logpdf(scores)
            logs = log_target(proposed)
            taken = np.log(random.random(n)) < logs - current + bias
            jumps = np.minimum(((proposed - u)[taken] / spread) ** 2, 4)
            travelled += jumps.sum(axis=0) / n
            gains += totals(kinds[taken], jumps.sum(axis=1), len(MOVES))
            tries += np.bincount(kinds, minlength=len(MOVES))
            u[taken], current[taken] = proposed[taken], logs[taken]
            if travelled.min() > distance:
                return u
        raise ValueError(
            "sample cannot explore this density: its mass lies along ridges too thin to follow. "
            "Give logpdf and its gradient to a sampler such as NUTS, through to_numpyro()."
        )
