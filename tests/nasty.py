"""Random channels of the kinds that break solvers. Each kind makes a stack of shape (B, N, M)."""

import numpy as np


def normalized(rows):
    rows = rows + (rows.sum(axis=-1, keepdims=True) == 0)
    return rows / rows.sum(axis=-1, keepdims=True)


def _scales(rng, shape, least, most=0):
    return 10 ** rng.uniform(least, most, (shape[0], 1, 1))


def plain(rng, shape):
    return normalized(rng.exponential(size=shape) ** _scales(rng, shape, -0.5, 1.2))


def counts(rng, shape):
    return normalized(np.floor(rng.exponential(size=shape) * _scales(rng, shape, 0, 1.3)))


def sparse(rng, shape):
    return normalized(plain(rng, shape) * (rng.random(shape) < _scales(rng, shape, -1)))


def tiny_entries(rng, shape):
    small = 10 ** (-300 * rng.random(shape) ** _scales(rng, shape, 0, 0.7))
    return normalized(sparse(rng, shape) + small * (rng.random(shape) < 0.5))


def near_duplicates(rng, shape):
    picks = rng.integers(shape[1] // 2 + 1, size=(*shape[:2], 1)) % shape[1]
    rows = np.take_along_axis(plain(rng, shape), picks, axis=1)
    return normalized(rows * (1 + _scales(rng, shape, -17, -1) * rng.random(shape)))


def nearly_singular(rng, shape):
    size, inputs, outcomes = shape
    rank = int(rng.integers(1, min(inputs, outcomes) + 1))
    product = sparse(rng, (size, inputs, rank)) @ plain(rng, (size, rank, outcomes))
    return normalized(product + _scales(rng, shape, -18, -2) * sparse(rng, shape))


def weak(rng, shape):
    common = sparse(rng, (shape[0], 1, shape[2]))
    return normalized(common + _scales(rng, shape, -12, -1) * sparse(rng, shape))


def nearly_noiseless(rng, shape):
    certain = np.eye(shape[2])[rng.integers(shape[2], size=shape[:2])]
    return normalized(certain + _scales(rng, shape, -15) * sparse(rng, shape))


def private_outcomes(rng, shape):
    """Rows that alone reach an outcome, faintly: their weights are positive but very small."""
    rows = plain(rng, shape)
    own = np.eye(*shape[1:])[:, ::-1] * 10 ** (-8 * rng.random((*shape[:2], 1)) ** 2)
    return normalized(np.where(np.arange(shape[2]) >= (shape[2] + 1) // 2, own, rows))


def bumps(rng, shape):
    distances = rng.random((*shape[:2], 1)) - np.linspace(0, 1, shape[2])
    return normalized(np.exp(-((distances / _scales(rng, shape, -1.7)) ** 2)))


KINDS = (
    plain,
    counts,
    sparse,
    tiny_entries,
    near_duplicates,
    nearly_singular,
    weak,
    nearly_noiseless,
    private_outcomes,
    bumps,
)


def budgets(rng, inputs):
    """Costs (c, N), budgets and which are equalities, all met by some prior: often only just."""
    count = int(rng.integers(1, 4))
    values = rng.exponential(size=(count, inputs)) ** rng.choice([1, 3])
    values = np.floor(3 * values) if rng.random() < 0.5 else values
    if count > 1 and rng.random() < 0.2:
        values[1] = rng.choice([-1, 2]) * values[0]
    values = values * 2.0 ** rng.integers(-30, 30, (count, 1))
    cheapest = values[0] == values[0].min()
    prior = rng.exponential(size=inputs) ** 4 * np.where(
        cheapest, 1, rng.choice([1, 1, 1e-3, 1e-9, 0])
    )
    equal = rng.random(count) < 0.4
    spare = np.where(equal, 0, rng.choice([0, 0, 0.1], count) * np.ptp(values, axis=1))
    return values, (values @ normalized(prior.astype(np.longdouble))).astype(float) + spare, equal
