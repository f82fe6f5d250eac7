"""Both bounds of a prior over two parameters, recomputed with none of the library's code."""

import numpy as np
import scipy

STEP = 5 / 32


def gaussian_redundancy(means, weights):
    """The redundancy, as a function of unit-noise means in the plane, on a fine fixed lattice."""

    def curve(points):
        both = np.vstack([means, points])
        x, y = (np.floor(own.min()) + np.arange(-9, np.ptp(own) + 10, STEP) for own in both.T)

        def bumps(at):
            return (
                scipy.stats.norm.pdf(z - m[:, None]) * STEP
                for z, m in zip((x, y), at.T, strict=True)
            )

        across, up = bumps(means)
        logs = np.log(np.maximum((across.T * weights) @ up / STEP**2, 1e-300))
        across, up = bumps(points)
        return -np.log(2 * np.pi * np.e) - ((across @ logs) * up).sum(axis=1)

    return curve


def table_redundancy(rows, weights):
    """The redundancy, as a function of rows of probabilities."""
    return lambda others: scipy.special.rel_entr(others, weights @ rows).sum(axis=1)


def highest(curve, ranges, side=161, extra=(), starts=60):
    """The top of a function on a box: a fine grid, then ever finer ones around its best points."""
    low, high = np.transpose(ranges).astype(float)
    axes = np.linspace(low, high, side).T
    points = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
    values = curve(points.reshape(-1, 2)).reshape(side, side)
    peaks = values >= scipy.ndimage.maximum_filter(values, 3)
    best = np.vstack(
        [points[peaks][np.argsort(-values[peaks])[:starts]], np.reshape(extra, (-1, 2))]
    )
    offsets = np.stack(np.meshgrid(*[np.linspace(-1, 1, 7)] * 2), axis=-1).reshape(-1, 2)
    for level in range(12):
        near = np.clip(best[:, None] + offsets * (high - low) / side * 2 / 2.5**level, low, high)
        found = curve(near.reshape(-1, 2)).reshape(len(best), -1)
        best = near[np.arange(len(best)), found.argmax(axis=1)]
    return max(found.max(), values.max())


def bounds(law, redundancy, prior, ranges, **options):
    """The information of a prior and its worst redundancy; `law` maps points to means or rows."""
    curve = redundancy(law(prior.atoms), prior.weights)
    information = prior.weights @ curve(law(prior.atoms))
    return information, highest(lambda points: curve(law(points)), ranges, **options)
