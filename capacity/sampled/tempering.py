"""Weighted draws of a prior that crowd about one θ, however thin the prior is there.

The draws are led there by sequential Monte Carlo, through the densities π(t) exp(−β D(t)) as β
rises to one, where D is about the divergence of k observations at t from those at θ. D only
steers: the weights undo it, so its errors cost efficiency and add no bias.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy

from capacity.priors.line.reader import LogDensity
from channels.arrays import EPSILON, Floats, Ints
from channels.model import Model
from channels.refusals import too_large
from channels.sampled.likelihoods import whitened_means

# Observations at θ from which D is estimated, and the most that one of them adds to it.
OBSERVATIONS, MOST_TERM = 64, 1e6
# An observation that is impossible at t counts as this many nats: one such in k is a step away.
MISSED = 1.0
# Each stage keeps this share of the draws effective, and then moves them until they keep no more
# than this correlation with where they were, or this many times.
KEPT, MEMORY, MOST_MOVES = 0.5, 0.1, 16
# Each stage gains about a nat, and the mixture is seldom thinner than this.
MOST_STAGES = 400
# The share of moves that step by a whole difference of two draws, which leads from mode to mode.
LEAPS = 0.1


def divergence_from(model: Model, k: int, point: Floats, seed: int) -> Callable[[Floats], Floats]:
    """D, a function of points (n, d) that is zero at this one."""
    if (centre := whitened_means(model, point[None])) is not None:
        means: Any = partial(whitened_means, model)
        return lambda at: k * ((means(at) - centre) ** 2).sum(axis=1) / 2
    x = model.draw(point[None], OBSERVATIONS, seed)
    own = model.log_prob(x, point[None])

    def divergence(at: Floats) -> Floats:
        ratios = own - model.log_prob(x, at)
        # The second term has mean zero, and leaves no observation's share negative.
        terms = np.minimum(ratios + np.expm1(-ratios), MOST_TERM)
        return k * np.where(np.isfinite(ratios), terms, MISSED).mean(axis=1)

    return divergence


@np.errstate(all="ignore")
def tempered(
    draws: Floats,
    log_prior: LogDensity,
    divergence: Callable[[Floats], Floats],
    generator: np.random.Generator,
) -> tuple[Floats, Floats]:
    """From independent runs of draws (runs, n, d), as many atoms and their log weights (runs, n).

    In each run, Σ weight·f(atom) estimates the prior's mean of any f that is small far from θ.
    """
    runs, n, _ = draws.shape
    values = _values(divergence, draws)
    stages, betas, log_shares = [(draws, values)], [0.0], [np.zeros(runs)]
    # Where the prior's own draws serve, no stage is needed.
    while (step := _step(values, 1 - betas[-1])) < 1 and betas[-1] < 1 - EPSILON:
        if len(stages) > MOST_STAGES:
            raise too_large("its prior is too thin at this θ for draws to reach it")
        log_shares.append(log_shares[-1] + _log_mean(-step * values))
        betas.append(betas[-1] + step)
        kept = _resampled(-step * values, n, generator)
        draws, values = draws[kept], values[kept]
        _move(draws, values, betas[-1], log_prior, divergence, generator)
        stages.append((draws, values))
    # All the stages together are draws from one mixture, whose ratio to the prior is known.
    draws, values = (np.hstack(each) for each in zip(*stages, strict=True))
    ratios = -values[..., None] * betas - np.transpose(log_shares)[:, None]
    log_weights = -scipy.special.logsumexp(ratios, axis=2) - np.log(n)
    # The posteriors of θ's data sets lie about that at β = 1, and reach out as far as that at ½.
    shares = (scipy.special.log_softmax(log_weights - beta * values, axis=1) for beta in (0.5, 1))
    chances = np.logaddexp(*shares) - np.log(2)
    kept = _resampled(chances, n, generator)
    return draws[kept], (log_weights - chances)[kept] - np.log(n)


def _values(function: LogDensity, draws: Floats) -> Floats:
    values = function(draws.reshape(-1, draws.shape[-1])).reshape(draws.shape[:-1])
    return np.nan_to_num(values, nan=np.inf, posinf=np.inf, neginf=-np.inf)


def _log_mean(logs: Floats) -> Floats:
    return scipy.special.logsumexp(logs, axis=1) - np.log(logs.shape[1])


def _step(values: Floats, most: float) -> float:
    """The largest rise in β that keeps enough draws effective."""
    steps = most * 0.75 ** np.arange(200)
    weights = np.exp(-steps[:, None] * (values[0] - values[0].min()))
    kept = weights.mean(axis=1) ** 2 / (weights**2).mean(axis=1)
    return float(steps[np.argmax(kept > KEPT)])


def _resampled(logs: Floats, n: int, generator: np.random.Generator) -> tuple[Ints, Ints]:
    """An index that picks n of each run's draws, in proportion to exp(logs)."""
    ladders = np.cumsum(scipy.special.softmax(logs, axis=1), axis=1)
    picks = [
        np.searchsorted(each[:-1], (np.arange(n) + generator.random()) / n) for each in ladders
    ]
    return np.arange(len(logs))[:, None], np.array(picks)


def _move(
    draws: Floats,
    values: Floats,
    beta: float,
    log_prior: LogDensity,
    divergence: Callable[[Floats], Floats],
    generator: np.random.Generator,
) -> None:
    """Metropolis steps in place, of two kinds in turn, until the draws have forgotten their start.

    A fresh draw from a normal law like theirs mixes at once where they have one round mode.
    Differences of two of them follow any shape, and lead from one mode to another.
    """
    runs, n, d = draws.shape
    priors, start = _values(log_prior, draws), draws.copy()
    # All runs share the normal law, since one that is fitted to the draws it moves attracts them.
    centre = start.mean(axis=(0, 1))
    _, sizes, axes = np.linalg.svd(start.reshape(-1, d) - centre, full_matrices=False)
    sizes /= np.sqrt(runs * n)
    for move in range(MOST_MOVES):
        if move % 2:
            first, second = start.reshape(-1, d)[generator.integers(runs * n, size=(2, runs, n))]
            lengths = np.exp(generator.uniform(-2, 0.5, (runs, n, 1))) * 1.7 / np.sqrt(d)
            lengths[generator.random(lengths.shape) < LEAPS] = 1
            tried, favour = draws + lengths * (first - second), 0.0
        else:
            scores = generator.standard_normal(draws.shape)
            tried, old = centre + scores * sizes @ axes, (draws - centre) @ axes.T / sizes
            favour = (old**2 - scores**2).sum(axis=2) / 2
        logs, found = _values(log_prior, tried), np.full((runs, n), np.inf)
        if (possible := np.isfinite(logs)).any():
            found[possible] = _values(divergence, tried[possible])
        gains = logs - priors - beta * (found - values) - favour
        taken = gains > -generator.exponential(size=(runs, n))
        draws[taken], values[taken], priors[taken] = tried[taken], found[taken], logs[taken]
        if (((draws - start) @ axes.T / sizes) ** 2).mean() > 2 * (1 - MEMORY):
            break
