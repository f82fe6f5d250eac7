"""The routes that rest on sampling. With an accelerator, also its lead over two processor cores."""

import math
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy

import capacity
from benchmarks.timing import once, table
from capacity.results.atoms import AtomicPrior
from capacity.sampled import sampled_information
from channels import from_distribution, from_mean
from channels.model import Model
from channels.sampled.kernels import has_accelerator

TIMES = np.linspace(0.5, 5, 10)
# The processor gets this many times fewer data sets than the accelerator, and the time that
# they take is scaled. Fewer still would be no more than the first look takes.
SHORTER = 10


def cauchy() -> Model:
    return from_distribution(lambda m: scipy.stats.cauchy(m), {"m": (-4, 4)})


def exponentials(terms: int = 8) -> Model:
    def mean(**log_rates: float) -> Any:
        return sum(np.exp(-np.exp(each) * TIMES) for each in log_rates.values()) / terms

    return from_mean(mean, {f"r{i}": (-3, 3) for i in range(terms)}, noise=0.1)


def moving_edges() -> Model:
    return from_distribution(lambda t: scipy.stats.uniform(t, t * t - t), {"t": (1.5, 3)})


def location_and_scale() -> Model:
    return from_distribution(lambda m, s: scipy.stats.cauchy(m, s), {"m": (-1, 1), "s": (1, 3)})


SOLVED: dict[str, tuple[Callable[[], Model], int]] = {
    "Cauchy location": (cauchy, 100),
    "Cauchy location, large k": (cauchy, 10_000),
    "Uniform(θ, θ²)": (moving_edges, 10),
    "Cauchy location and scale": (location_and_scale, 20),
    "sum of 8 exponentials": (exponentials, 1),
}
# For the accelerator: a model, k, and a standard error that takes the processor minutes.
MEASURED: dict[str, tuple[Callable[[], Model], int, float]] = {
    "Cauchy location, k=100": (cauchy, 100, 5e-5),
    "Cauchy location, k=10,000": (cauchy, 10_000, 5e-5),
    "8 exponentials, k=10": (exponentials, 10, 4e-4),
}


def solves() -> Iterator[list[Any]]:
    for name, (build, k) in SOLVED.items():
        call = partial(capacity.solve, build(), k)
        first, (later, best) = once(call)[0], once(call)
        figures = f"{best.capacity:.4f}", best.standard_error, best.gap
        yield [name, k, best.route, first, later, *figures]


def plain_monte_carlo(model: Model, prior: AtomicPrior, k: int, size: int) -> float:
    """The standard error of the mean of log p(x|θ)/q(x), with every likelihood computed in full."""
    generator, values = np.random.default_rng(0), []
    for atom in prior.sample(size):
        logs = scipy.stats.cauchy.logpdf(atom + generator.standard_cauchy(k), prior.atoms[:, None])
        logs = logs.sum(axis=1)
        values.append(logs[prior.atoms == atom][0] - scipy.special.logsumexp(logs, b=prior.weights))
    return float(np.std(values) / math.sqrt(size))


def informations() -> Iterator[list[Any]]:
    model = cauchy()
    for k in 100, 1000:
        prior = capacity.solve(model, k).prior
        ours, found = once(partial(capacity.mutual_information, model, prior, k))
        plain, error = once(partial(plain_monte_carlo, model, prior, k, 100_000 // k))
        plain *= (error / found.standard_error) ** 2
        yield [k, ours, found.standard_error, plain, plain / ours]


def measure(name: str, shorter: float = 1) -> tuple[float, float, float, float]:
    """Seconds for an information at first, later, and with few data sets; and its value."""
    build, k, tol = MEASURED[name]
    model = build()
    space = model.space
    if space.dimension == 1:
        atoms = np.linspace(space.lower[0], space.upper[0], 500)
    else:
        atoms = np.random.default_rng(0).uniform(space.lower, space.upper, (2048, space.dimension))
    prior = AtomicPrior(atoms, np.full(len(atoms), 1 / len(atoms)), resolved=False)
    call = partial(sampled_information, model, prior, k, tol=tol * math.sqrt(shorter))
    first, (later, (value, _)) = once(call)[0], once(call)
    return first, later, once(partial(call, tol=1.0))[0], value


def accelerated() -> Iterator[list[Any]]:
    cores = sorted(os.sched_getaffinity(0))[:2]
    for name in MEASURED:
        script = (
            f"import os; os.sched_setaffinity(0, {cores}); from benchmarks.sampled import measure; "
            f"print(*measure({name!r}, {SHORTER}))"
        )
        environment = os.environ | {"JAX_PLATFORMS": "cpu"}
        output = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
        _, host, fixed, expected = map(float, output.split())
        first, later, _, value = measure(name)
        host = fixed + SHORTER * (host - fixed)
        yield [name, first, later, host, host / later, f"{value:.4f}", f"{expected:.4f}"]


def main() -> None:
    header = ["model", "k", "route", "first call, s", "later, s", "nats", "standard error", "gap"]
    table("Solving by sampling", header, solves())
    header = ["k", "ours, s", "standard error", "plain Monte Carlo to the same error, s", "ratio"]
    table("The information of a prior on the Cauchy location", header, informations())
    if has_accelerator():
        compare_devices()


def compare_devices() -> None:
    header = [
        "channel",
        "first call, s",
        "later, s",
        "two cores, scaled, s",
        "ratio",
        "nats",
        "on two cores",
    ]
    table("A sampled information on the accelerator", header, accelerated())


if __name__ == "__main__":
    main()
