"""The data sets that k observations can give at one θ: listed, sampled, or as a statistic's law."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, NoReturn

import numpy as np
import scipy

from channels.arrays import Bools, Floats, Ints
from channels.calculus import irregularity
from channels.calculus.probes import probes
from channels.families import Family
from channels.families.counts import CountLaw
from channels.families.law import STEP, EndLaw, Law
from channels.model import Model
from channels.user import MeanModel

# For data sets' numbers (n,) and points (n, 1), each set's log likelihood at its own point.
LogLikelihood = Callable[[Ints, Floats], Floats]
# From a model's θ to the parameter of the family that it is in disguise.
Inputs = Callable[[Floats], Floats]

# Less likely outcomes and data sets are left out. Together they weigh less than about 1e-9.
NEGLIGIBLE = 1e-13
# A statistic's values are searched this far in deviance, and summed one by one if so few.
DEVIANCE, FEW_COUNTS = 26.0, 300
# The most counts that several θ share, and the points at which a model is checked for folds.
MOST_SHARED, FOLD_PROBES = 2000, 512
# More data sets than this are sampled rather than listed, and more outcomes are not listed.
MOST_SETS, MOST_OUTCOMES = 40_000, 100_000
# Longer data sets of a regular model are drawn from its quadrature nodes, at no cost in k.
SHORT = 50
# Numbers drawn in all, which are then fewer data sets; the fewest sets; the most numbers in one.
DRAWS, FEWEST_SETS, LONGEST = 500_000, 1000, 5000
# Entries of a table of sets by points; and the sets to a point below which a table does not pay.
TABLE, SHARED = 2**20, 50


class Experiments(NamedTuple):
    """Data sets with their probabilities, which are equal if they were `sampled`."""

    weights: Floats
    log_likelihood: LogLikelihood
    sampled: bool = False


class Statistic(NamedTuple):
    """A sufficient statistic with too many values to list, which `places` span in even steps.

    `at(places)` is their log likelihood, `probability(a, b)` is exact, and `rule()` is a
    quadrature for functions with no jump.
    """

    places: Floats
    at: Callable[[Floats], LogLikelihood]
    probability: Callable[[float, float], float]
    rule: Callable[[], Experiments] | None = None


def experiments(
    model: Model, theta: float, k: int, samples: int, seed: int
) -> Experiments | Statistic:
    """The most exact description that the model allows."""
    point = np.array([[theta]])
    if (known := _statistic(model, point, k)) is not None:
        return known
    random = np.random.default_rng(seed)
    letters = _letters(model, point)
    if letters is None and k > SHORT and not model.event_shape and not irregularity(model):
        nodes, log_weights = model.rule(point)
        letters, listed = (nodes[0], log_weights[0]), None
    elif letters is not None:
        listed = _types(np.exp(letters[1][letters[1] > math.log(NEGLIGIBLE / k)]), k)
    if letters is not None:
        kept = letters[1] > math.log(NEGLIGIBLE / k)
        outcomes, chances = letters[0][kept], scipy.special.softmax(letters[1][kept])
        if listed is not None:
            return Experiments(listed[1], _counted(model, outcomes, listed[0]))
        if len(chances) * samples <= 50 * DRAWS:
            counts = random.multinomial(k, chances, samples).astype(np.float64)
            return _sampled(samples, _counted(model, outcomes, counts))
    if isinstance(model, MeanModel):
        # With normal noise, the mean of the repeats is sufficient.
        centre = model.function(point).reshape(1, 1, *model.event_shape)
        means = centre + (model.draw(point, samples, seed) - centre) / math.sqrt(k)
        return _sampled(samples, _drawn(model, means[0, :, None], k))
    if (size := k * math.prod(model.event_shape)) > LONGEST:
        raise ValueError(
            f"k={k} makes data sets of {size} numbers. This model has no sufficient statistic, so "
            f"each must be drawn in full, and the limit is {LONGEST}. Choose a smaller k."
        )
    sets = min(samples, max(DRAWS // size, FEWEST_SETS))
    draws = model.draw(point, sets * k, seed).reshape(sets, k, *model.event_shape)
    return _sampled(sets, _drawn(model, draws, 1))


def shared_counts(model: Model, theta: Floats, k: int) -> Experiments | None:
    """The values of a count that any of the increasing θ give, if few, with weights (counts, θ)."""
    law, inputs = _family_law(model, theta[0], k)
    if not isinstance(law, CountLaw) or not np.isfinite(law.centre(own := inputs(theta))).all():
        return None
    first, last = law.reach(own)
    low, high = law.count_at(first.min()), law.count_at(last.max())
    if high - low > min(FEW_COUNTS * len(theta), MOST_SHARED):
        return None
    # Where the model folds, each θ has rivals of its own, which only its own data sets show.
    if len(theta) > 1:
        steps = np.diff(inputs(np.union1d(theta, probes(model.space, FOLD_PROBES))))
        if (steps > 0).any() and (steps < 0).any():
            return None
    _, statistic, log_weights = law.integers(low, high)
    weights = np.exp(log_weights[:, None] - law.deviance(statistic[..., None], own))
    kept = weights.max(axis=1) > NEGLIGIBLE
    return Experiments(weights[kept], _deviances(law, inputs, statistic[:, kept]))


def _family_law(model: Model, theta: float, k: int) -> tuple[Law | EndLaw | None, Inputs]:
    """The law of a built-in family's statistic, if the model is one, and the map to its input."""
    reduction: Any = model.reduction()

    def inputs(points: Floats) -> Floats:
        distinct, index = _distinct(points)
        return reduction.to_family(distinct[:, None])[index, 0]

    family = reduction and reduction.family
    if not isinstance(family, Family) or family.space.dimension > 1:
        return None, inputs
    return family.law(k * reduction.repeats, inputs(np.array([theta])).item()), inputs


def _deviances(law: Law, inputs: Inputs, statistic: Floats) -> LogLikelihood:
    return lambda rows, points: -law.deviance(statistic[:, rows], inputs(points))


def _statistic(model: Model, point: Floats, k: int) -> Statistic | None:
    law, inputs = _family_law(model, point.item(), k)
    if law is None:
        return None
    own = inputs(point)
    if isinstance(law, EndLaw):
        valid = 0 < abs(own.item() - law.anchor) < math.inf
        return _extreme(law, own.item(), inputs) if valid else _degenerate(model, point)
    return _exact(law, own, inputs) if np.isfinite(law.centre(own)) else _degenerate(model, point)


def _degenerate(model: Model, point: Floats) -> NoReturn:
    raise ValueError(
        f"The model gives no data at theta ({model.space.describe(point)}), which is only a limit "
        "of its range. Choose a point inside."
    )


def _exact(law: Law, own: Floats, inputs: Inputs) -> Statistic:
    first, last = (end.item() for end in law.reach(own))

    of = partial(_deviances, law, inputs)

    def rule(most: int = 10 * FEW_COUNTS) -> Experiments:
        # Distances have kinks, which need a finer step than smooth functions do.
        lattice = law.lattice(first, last, STEP / 8)
        if isinstance(law, CountLaw) and law.count_at(last) - law.count_at(first) < most:
            lattice = law.integers(law.count_at(first), law.count_at(last))
        weights = np.exp(lattice.log_weights - law.deviance(lattice.statistic, own))
        kept = weights > NEGLIGIBLE
        return Experiments(weights[kept], of(lattice.statistic[:, kept]))

    def probability(low: float, high: float) -> float:
        return law.total(lambda _, statistic: law.deviance(statistic, own), np.array([low, high]))

    places = np.linspace(first, last, math.ceil((last - first) / STEP))
    places = places[law.deviance(law.statistic(places), own) < DEVIANCE]
    return Statistic(places, lambda places: of(law.statistic(places)), probability, rule)


def _extreme(law: EndLaw, own: float, inputs: Inputs) -> Statistic:
    """The farthest observation, placed by its length from θ, which has the exponential law."""

    def log_likelihood(places: Floats, rows: Ints, points: Floats) -> Floats:
        lengths = law.length(own - law.anchor, inputs(points) - law.anchor)
        return np.where(lengths >= -places[rows], -lengths, -np.inf)

    return Statistic(
        np.append(0, np.geomspace(1e-3, DEVIANCE, 40)),
        lambda places: partial(log_likelihood, places),
        lambda low, high: math.exp(-low) - math.exp(-high),
    )


def _letters(model: Model, point: Floats) -> tuple[Floats, Floats] | None:
    """Every likely outcome with its log probability, if the outcome is discrete."""
    outcomes = model.finite_outcomes()
    if outcomes is None and not model.event_shape and model.breaks(point) is None:
        # A rule for large counts skips some of them, but shows where they lie.
        nodes, log_weights = model.rule(point)
        likely = nodes[log_weights > 2 * math.log(NEGLIGIBLE)]
        if np.ptp(likely) < MOST_OUTCOMES:
            outcomes = np.arange(np.floor(likely.min()), likely.max() + 1)
    if outcomes is None:
        return None
    logs = model.log_prob(outcomes[None], point)[0]
    return (outcomes, logs) if abs(np.exp(logs).sum() - 1) < 1e-8 else None


def _types(chances: Floats, k: int) -> tuple[Floats, Floats] | None:
    """The likely ways to count k outcomes, with their probabilities; None if they are too many."""
    if k == 1:
        return (scipy.sparse.eye_array(len(chances), format="csr"), chances)
    counts, weights = np.empty((1, 0)), np.ones(1)
    for share in chances / np.cumsum(chances[::-1])[::-1]:
        left = k - counts.sum(axis=1)
        reach = 8 * np.sqrt(left * share * (1 - share)) + 20 * (share < 1)
        low = np.maximum(np.ceil(left * share - reach), 0)
        sizes = (np.minimum(np.floor(left * share + reach), left) - low + 1).astype(np.int64)
        if sizes.sum() * (counts.shape[1] + 1) > 200 * MOST_SETS:
            return None
        parents = np.repeat(np.arange(len(sizes)), sizes)
        taken = (low - np.cumsum(sizes) + sizes)[parents] + np.arange(len(parents))
        weights = weights[parents] * scipy.stats.binom.pmf(taken, left[parents], share)
        if (kept := weights > NEGLIGIBLE).sum() > MOST_SETS:
            return None
        counts, weights = np.column_stack([counts[parents[kept]], taken[kept]]), weights[kept]
    return counts, weights


def _sampled(sets: int, log_likelihood: LogLikelihood) -> Experiments:
    return Experiments(np.full(sets, 1 / sets), log_likelihood, sampled=True)


def _counted(model: Model, outcomes: Floats, counts: Floats) -> LogLikelihood:
    def table(rows: Ints, points: Floats) -> Floats:
        logs = model.log_prob(outcomes[None], points).T
        # An outcome that did not occur does not count, even where it is impossible.
        never = logs == -np.inf
        sums = counts[rows] @ np.where(never, 0, logs)
        return np.where(counts[rows] @ (1.0 * never) > 0, -np.inf, sums) if never.any() else sums

    def entries(rows: Ints, points: Floats) -> Floats:
        (sets, down), (theta, across) = _distinct(rows), _distinct(points)
        if len(theta) * max(len(sets), len(outcomes)) <= TABLE or len(theta) == 1:
            return table(sets, theta[:, None])[down, across]
        return _by_halves(entries, rows, points, across < len(theta) // 2)

    return entries


def _drawn(model: Model, draws: Floats, weight: int) -> LogLikelihood:
    def entries(rows: Ints, points: Floats) -> Floats:
        (sets, down), (theta, across) = _distinct(rows), _distinct(points)
        # Sets share most of their points, and each point may cost a call of the user's function.
        if len(theta) * len(sets) <= min(2 * len(rows), TABLE / draws[0].size) or len(theta) == 1:
            logs = model.log_prob(draws[sets].reshape(1, -1, *model.event_shape), theta[:, None])
            return weight * logs.reshape(len(theta), len(sets), -1).sum(axis=2)[across, down]
        if len(rows) <= min(SHARED * len(theta), TABLE / draws[0].size):
            return weight * model.log_prob(draws[rows], points).sum(axis=1)
        return _by_halves(entries, rows, points, across < len(theta) // 2)

    return entries


def _distinct(values: Any) -> tuple[Any, Ints]:
    return np.unique(values.ravel(), return_inverse=True)


def _by_halves(entries: LogLikelihood, rows: Ints, points: Floats, lower: Bools) -> Floats:
    values = np.empty(len(rows))
    for half in lower, ~lower:
        values[half] = entries(rows[half], points[half])
    return values
