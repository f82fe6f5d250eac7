"""Both bounds of a prior over two or three parameters, with none of the library's code."""

import itertools

import numpy as np
import scipy

# The trapezoid rule's step, in standard deviations, by the number of means.
STEPS = {2: 5 / 32, 3: 1 / 4}


def gaussian_redundancy(means, weights):
    """The redundancy, as a function of two or three unit-noise means, on a fine fixed lattice."""
    dimension = means.shape[1]
    step, built = STEPS[dimension], {}

    def bumps(axes, at):
        return [
            np.exp(-((z - m[:, None]) ** 2) / 2) * step / np.sqrt(2 * np.pi)
            for z, m in zip(axes, at.T, strict=True)
        ]

    def curve(points):
        both = np.vstack([means, points])
        ends = tuple(zip(np.floor(both.min(axis=0)), np.ceil(both.max(axis=0)), strict=True))
        if ends not in built:
            axes = [np.arange(low - 9, high + 9, step) for low, high in ends]
            terms = itertools.chain(*((b, [0, 1 + i]) for i, b in enumerate(bumps(axes, means))))
            mixture = np.einsum(weights, [0], *terms, range(1, 1 + dimension), optimize=True)
            built[ends] = axes, np.log(np.maximum(mixture / step**dimension, 1e-300))
        axes, logs = built[ends]
        first, *others = bumps(axes, points)
        sums = first @ logs.reshape(len(logs), -1)
        for own in others:
            sums = (own[:, None] @ sums.reshape(*own.shape, -1))[:, 0]
        return -dimension / 2 * np.log(2 * np.pi * np.e) - sums[:, 0]

    return curve


def table_redundancy(rows, weights):
    """The redundancy, as a function of rows of probabilities."""
    return lambda others: scipy.special.rel_entr(others, weights @ rows).sum(axis=1)


def multinomial(k, size):
    """From probabilities (n, size) to the rows of their counts in k draws."""
    every = itertools.product(range(k + 1), repeat=size - 1)
    counts = np.array([(*each, k - sum(each)) for each in every if sum(each) <= k])
    ways = scipy.special.gammaln(k + 1) - scipy.special.gammaln(counts + 1).sum(axis=1)
    return lambda chances: np.exp(np.log(chances.clip(1e-300)) @ counts.T + ways)


def highest(curve, ranges, side=161, extra=(), starts=60):
    """The top of a function on a box: a fine grid, then ever finer ones around its best points."""
    low, high = np.transpose(ranges).astype(float)
    dimension = len(low)

    def mesh(axes):
        return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, dimension)

    def at(points):
        return np.concatenate(
            [curve(part) for part in np.array_split(points, 1 + len(points) // 4096)]
        )

    points = mesh(np.linspace(low, high, side).T)
    values = at(points)
    peaks = values >= scipy.ndimage.maximum_filter(values.reshape([side] * dimension), 3).ravel()
    best = points[peaks][np.argsort(-values[peaks])[:starts]]
    best = np.vstack([best, np.reshape(extra, (-1, dimension))])
    offsets = mesh([np.linspace(-1, 1, 11 - 2 * dimension)] * dimension) * (high - low) / side
    for level in range(14):
        near = np.clip(best[:, None] + 2 * offsets / 2.2**level, low, high)
        found = at(near.reshape(-1, dimension)).reshape(len(best), -1)
        best = near[np.arange(len(best)), found.argmax(axis=1)]
    return max(found.max(), values.max())


def bounds(law, redundancy, prior, ranges, **options):
    """The information of a prior and its worst redundancy; `law` maps points to means or rows."""
    curve = redundancy(law(prior.atoms), prior.weights)
    information = prior.weights @ curve(law(prior.atoms))
    return information, highest(lambda points: curve(law(points)), ranges, **options)
