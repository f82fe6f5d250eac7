"""Two and three parameters: the whole region, against the fastest peer on a grid."""

from typing import Any

import numpy as np
import scipy

import capacity
from benchmarks.peers import fastest_peer
from benchmarks.timing import once, table, warm
from channels import Categorical, Normal, from_distribution, from_mean
from channels.cube import Cube, lattice
from channels.few_parameters import find_region
from channels.model import Model

# The peers' grid comes this near to our capacity, and a gap as wide as this counts for them too.
NEAR = 1e-4
CAP = 4.0
TIMES, DOSES = np.array([1.0, 3.0]), np.array([-1.5, -0.5, 0.5, 1.5])


def sloppy(noise: float) -> Model:
    return from_mean(lambda u, v: (u**TIMES + v**TIMES) / 2, {"u": (0, 1), "v": (0, 1)}, noise)


def dose_response() -> Model:
    def law(a: float, b: float) -> Any:
        return scipy.stats.binom(5, scipy.special.expit(a + b * DOSES))

    return from_distribution(law, {"a": (-3, 3), "b": (0, 5)})


def coarsest_grid(model: Model, k: int, value: float) -> np.ndarray:
    """The matrix of an even grid that is just fine enough, on as few outcomes as that allows."""
    region, side = find_region(model, k, tol=10 * NEAR), 9
    while True:
        theta = np.unique(Cube(model.space).backward(lattice(side, 2)), axis=0)
        matrix = region.at(theta).toarray()
        if capacity.solve(matrix, tol=NEAR / 100).capacity > value - NEAR:
            return matrix
        side += 2 * (side // 16 + 1)


def against_peers(name: str, model: Model, k: int) -> list[Any]:
    seconds, best = warm(lambda: capacity.solve(model, k))
    matrix = coarsest_grid(model, k, best.capacity)
    peer = fastest_peer(matrix, NEAR / 10, cap=CAP)
    met = peer.gap <= NEAR
    theirs = f"{peer.name} {peer.seconds:.3g}" if met else f"none in {CAP:g}"
    ratio = f"{peer.seconds / seconds:.3g}" if met else f"over {CAP / seconds:.3g}"
    return [name, k, seconds, best.gap, "{} × {}".format(*matrix.shape), theirs, ratio]


def alone(name: str, model: Model, k: int, tol: float | None) -> list[Any]:
    seconds, best = once(lambda: capacity.solve(model, k, tol=tol))
    return [name, k, f"{best.capacity:.7f}", best.gap, len(best.prior.weights), seconds]


def main() -> None:
    raced = [
        ("two exponentials, noise 0.1", sloppy(0.1), 1),
        ("Categorical(3)", Categorical(3), 30),
    ]
    table(
        "Two parameters: the whole region to 1e-6, and a peer on a grid within 1e-4 of that",
        ["model", "k", "seconds", "gap", "peer's matrix", "fastest peer, seconds", "ratio"],
        (against_peers(*case) for case in raced),
    )
    large = [
        ("dose-response", dose_response(), 1, None),
        ("Normal(mean=(-5, 5), sd=(0.1, 10))", Normal((-5, 5), (0.1, 10)), 1, None),
        ("Normal(mean=(-2, 2), sd=(0.5, 3))", Normal((-2, 2), (0.5, 3)), 10, None),
        ("Categorical(4)", Categorical(4), 20, None),
        ("Categorical(3)", Categorical(3), 100, None),
        ("Categorical(3)", Categorical(3), 1000, 1e-4),
    ]
    table(
        "Larger regions",
        ["model", "k", "nats", "gap", "atoms", "seconds"],
        (alone(*case) for case in large),
    )


if __name__ == "__main__":
    main()
