"""Building and evaluating each kind of prior, against what users write by hand."""

from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy import inf
from scipy import integrate, special, stats

import capacity
import channels
from benchmarks.timing import once, table, warm

LINE, POSITIVE = (-inf, inf), (0, inf)
DOSES = np.array([-1.5, -0.5, 0.5, 1.5])


def logistic_scale(x: Any, scale: Any) -> Any:
    return -x / scale - 2 * jnp.logaddexp(0, -x / scale) - jnp.log(scale)


def against_quad() -> Iterator[list[Any]]:
    """√I on 1,000 points of a JAX model, whose exact value is √((3 + π²)/9) / scale."""
    theta = np.linspace(0.5, 5, 1000)
    exact = np.log(np.sqrt((3 + np.pi**2) / 9) / theta)

    def ours(ranges: dict[str, Any]) -> Any:
        model = channels.from_log_prob(logistic_scale, ranges, outcomes=channels.Interval(*LINE))
        first, prior = once(lambda: capacity.jeffreys_prior(model))
        # A model remembers its prior, so a later build is timed through the class itself.
        function = lambda points: channels.calculus.log_root_det_fisher(model, points)  # noqa: E731
        build = type(prior).of
        later, values = warm(lambda: build(model.space, function, "").logpdf(theta))
        return first, later, values + prior.log_normalizer

    with jax.enable_x64(True):
        log_prob = jax.jit(logistic_scale)

        def by_quad(scale: float, step: float = 1e-5) -> float:
            def integrand(x: float) -> float:
                below, here, above = (float(log_prob(x, scale + h)) for h in (-step, 0.0, step))
                return ((above - below) / (2 * step)) ** 2 * np.exp(here)

            return np.log(integrate.quad(integrand, -inf, inf)[0]) / 2

        by_quad(1.0)
        # Its time is proportional to the points, so a tenth of them is timed.
        seconds, theirs = once(lambda: [by_quad(scale) for scale in theta[::10].tolist()])
    slow = 10 * seconds
    first, later, values = ours({"scale": (0.5, 5)})
    yield ["quad over a finite-difference score", slow, slow, 1.0, abs(theirs - exact[::10]).max()]
    yield [
        "jeffreys_prior, built and evaluated",
        first,
        later,
        slow / later,
        abs(values - exact).max(),
    ]


def exponentials(d: int) -> tuple[Callable[[Any], Any], dict[str, Any], Any]:
    """A damped oscillation for each parameter: its predictions, the ranges and a point."""
    times = np.linspace(0.1, 6, 3 * d)
    waves = np.cos(np.outer(np.arange(d), times) / 2)

    def predictions(theta: Any) -> Any:
        return (jnp.exp(-jnp.exp(theta)[:, None] * times) * waves).sum(axis=0)

    return predictions, {f"r{i}": (-3, 0) for i in range(d)}, np.linspace(-2, -1, d)


def by_name(predictions: Callable[[Any], Any], ranges: dict[str, Any], noise: float) -> Any:
    return channels.from_mean(
        lambda **t: predictions(jnp.stack([t[n] for n in ranges])), ranges, noise
    )


def against_slogdet() -> Iterator[list[Any]]:
    times = np.linspace(0.5, 5, 10)
    sloppy = (
        lambda theta: jnp.exp(-jnp.exp(theta)[:, None] * times).mean(axis=0),
        {f"r{i}": (-3, 3) for i in range(8)},
        np.log(np.linspace(0.5, 1.2, 8)),
    )
    cases = {"8 sloppy exponentials (exact: −61.7428)": sloppy} | {
        f"{d} damped oscillations": exponentials(d) for d in (30, 60)
    }
    for name, (predictions, ranges, point) in cases.items():

        def by_hand(theta: Any, predictions: Any = predictions) -> Any:
            jacobian = jax.jacfwd(predictions)(theta) / 0.1
            return jnp.linalg.slogdet(jacobian.T @ jacobian)[1] / 2

        prior = capacity.jeffreys_prior(by_name(predictions, ranges, 0.1))
        with jax.enable_x64(True):
            (theirs, their_value), (ours, our_value) = (
                per_call(jax.value_and_grad(f), jnp.asarray(point)) for f in (by_hand, prior.logpdf)
            )
        yield [
            name,
            theirs * 1e6,
            ours * 1e6,
            ours / theirs,
            f"{their_value[0]:.4f}",
            f"{our_value[0]:.4f}",
        ]


def per_call(function: Callable[[Any], Any], point: Any, calls: int = 50) -> tuple[float, Any]:
    compiled = jax.jit(function)
    seconds, values = warm(
        lambda: [jax.block_until_ready(compiled(point)) for _ in range(calls)], 0.3
    )
    return seconds / calls, jax.tree.map(np.asarray, values[0])


def neyman_scott(n: int) -> Any:
    names = [f"m{i}" for i in range(n)]

    def pairs(s: Any, **means: Any) -> Any:
        return stats.norm(np.repeat([means[name] for name in names], 2), s)

    model = channels.from_distribution(pairs, {"s": POSITIVE} | dict.fromkeys(names, LINE))
    return capacity.reference_prior(model, ["s", *names])


def dose_response(ed50: Any, slope: Any) -> Any:
    return stats.binom(5, special.expit(slope * (DOSES - ed50)))


def each_kind() -> Iterator[list[Any]]:
    of, reference = channels.from_distribution, capacity.reference_prior
    doses = {"ed50": (-2, 2), "slope": (0.5, 5)}
    four = exponentials(4)
    cases: dict[str, tuple[Callable[[], Any], Any]] = {
        "Jeffreys, Bernoulli": (lambda: reference(channels.Bernoulli()), 0.3),
        "Jeffreys, scipy.stats.t's degrees of freedom": (
            lambda: reference(of(lambda v: stats.t(v), {"v": (1, 50)})),
            3.0,
        ),
        "limit, Uniform(0, θ)": (lambda: reference(channels.Uniform(high=(1, 2))), 1.5),
        "limit, Uniform(θ, θ²)": (
            lambda: reference(of(lambda t: stats.uniform(t, t * t - t), {"t": (1, inf)})),
            2.0,
        ),
        "f_k, Bernoulli, k=1,000": (
            lambda: capacity.reference_function(channels.Bernoulli(), 1000),
            0.3,
        ),
        "constrained, Bernoulli with a mean": (
            lambda: reference(channels.Bernoulli(), constraints=capacity.Equal(lambda p: p, 0.3)),
            0.3,
        ),
        "ordered, normal": (
            lambda: reference(channels.Normal(LINE, POSITIVE), ["mean", "sd"]),
            [0.0, 1.0],
        ),
        "ordered, Neyman-Scott with 50 means": (lambda: neyman_scott(50), np.ones(51)),
        "Jeffreys, dose-response": (
            lambda: capacity.jeffreys_prior(of(dose_response, doses)),
            [0.3, 2.0],
        ),
        "ordered, dose-response": (
            lambda: reference(of(dose_response, doses), list(doses)),
            [0.3, 2.0],
        ),
        "ordered, 4 coupled parameters": (
            lambda: reference(by_name(*four[:2], 0.1), list(four[1])),
            four[2],
        ),
    }
    for name, (build, point) in cases.items():
        seconds, prior = once(build)
        plain = warm(lambda prior=prior, point=point: prior.logpdf(point), 0.2)[0]  # type: ignore[misc]
        traced = per_call(jax.value_and_grad(prior.logpdf), jnp.asarray(point), 10)[0]
        yield [name, seconds, plain * 1e6, traced * 1e6]


def main() -> None:
    header = ["method", "first call, s", "later calls, s", "speed-up", "error of the log"]
    table("Jeffreys' prior on 1,000 points of a JAX model", header, against_quad())
    header = ["model", "by hand, µs", "ours, µs", "ratio", "value by hand", "our value"]
    table(
        "½ log det I and its gradient under jit, against slogdet of JᵀJ", header, against_slogdet()
    )
    header = ["prior", "build, s", "logpdf, µs", "value and gradient under jit, µs"]
    table("Each kind of prior", header, each_kind())


if __name__ == "__main__":
    main()
