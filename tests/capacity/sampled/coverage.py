"""A long check that sampled intervals cover: python -m tests.capacity.sampled.coverage [seeds]."""

import math
import sys

import numpy as np
import scipy

import capacity
from channels import Bernoulli, from_distribution, from_mean
from tests.capacity.sampled.disguises import normal_about, normal_capacity, sampled, uniform_up_to


def cases():
    yield "Bernoulli", Bernoulli(), 100, capacity.solve(Bernoulli(), 100).capacity
    yield "normal mean", normal_about(lambda t: t, -1, 1), 25, normal_capacity(10)
    yield "Uniform(0, θ)", uniform_up_to(1, 2), 5, math.log(1 + 5 * math.log(2) / math.e)
    yield "folded", normal_about(np.square, -1, 2**0.5), 100, normal_capacity(20)
    yield "normal mean", normal_about(lambda t: t, -1, 1), 10_000, normal_capacity(200)
    sliding = from_distribution(lambda t: scipy.stats.uniform(t, 1), {"t": (0, 2.5)})
    yield "Uniform(θ, θ + 1)", sliding, 1, 1.242453324894
    creased = from_mean(lambda a, b: abs(a - 0.7 * b - 0.1), {"a": (0, 1), "b": (0, 1)}, 1)
    yield "creased", creased, 9, normal_capacity(2.7)


def main(seeds):
    for index, (name, model, k, exact) in enumerate(cases()):
        # The later cases take longer, and get fewer seeds.
        found = [sampled(model, k, seed=seed) for seed in range(seeds // (index + 1))]
        scores = np.array([(best.capacity - exact) / best.standard_error for best in found])
        missed = sum(not best.lower <= exact <= best.upper for best in found)
        print(
            f"{name}, k={k}: {missed} of {len(found)} missed; errors in standard errors "
            f"{scores.mean():.2f} ± {scores.std():.2f}; gap {np.median([b.gap for b in found]):.4f}"
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100)
