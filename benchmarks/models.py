"""One-parameter models: against the fastest peer on a grid, as k grows, and on a first call."""

import resource
import statistics
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np
import scipy.stats

import capacity
import channels
from benchmarks.cases import binomial
from benchmarks.peers import fastest_peer
from benchmarks.timing import once, table, warm
from channels import Bernoulli, Normal, Poisson

BASELINE = "import jax.numpy, scipy.linalg"
FIRST_ANSWER = "import capacity, channels; capacity.solve(channels.Bernoulli(), k=100)"


def in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def timed_solve(model, k, tol):
    """Seconds after a warm-up, the gap, and the process's peak memory in GB."""
    capacity.solve(model, 100)
    call = partial(capacity.solve, model, k, tol=tol)
    seconds, best = once(call) if k > 10**7 else warm(call)
    return seconds, best.gap, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def growth():
    peer, before = fastest_peer(binomial(1000, 1001)), None
    print(f"\nThe fastest peer on the 1001-point grid of k=1000 is {peer.name}.")
    for power in range(3, 7):
        seconds, gap, memory = in_new_process(timed_solve, Bernoulli(), 10**power, 1e-9)
        yield f"1e{power}", gap, peer.seconds / seconds, seconds / before if before else "", memory
        before = seconds


def billion():
    # Each range has Fisher length π at k=1.
    for model in Bernoulli(), Poisson((0, np.pi**2 / 4)), Normal((0, np.pi), 1):
        base = in_new_process(timed_solve, model, 10**6, 1e-6)[0]
        seconds, gap, memory = in_new_process(timed_solve, model, 10**9, 1e-6)
        yield type(model).__name__, gap, seconds / base, memory


def two_sweeps(method):
    solver = capacity.solve if method == "auto" else capacity.blahut_arimoto
    solver(Bernoulli(), 100)
    first, second = (once(lambda: [solver(Bernoulli(), k) for k in range(1, 101)])[0] for _ in "12")
    return first / second


def first_calls():
    def process(code):
        return once(lambda: subprocess.run([sys.executable, "-c", code], check=True))[0]

    pairs = [(process(FIRST_ANSWER), process(BASELINE)) for _ in range(7)]
    ours, baseline = map(statistics.median, zip(*pairs, strict=True))
    yield f"a new process to k=100, over `{BASELINE}`", ours / baseline
    for method, name in ("auto", "solve"), ("blahut_arimoto", "blahut_arimoto"):
        yield f"`{name}` at k=1…100, first sweep over second", in_new_process(two_sweeps, method)


def routes():
    def spread(p):
        return [p * p, 2 * p * (1 - p), (1 - p) ** 2]

    st, given = scipy.stats, channels.from_distribution
    unit = warm(lambda: capacity.solve(Bernoulli(), 10_000))[0]
    for name, build, k in [
        (
            "bernoulli(sin² t)",
            lambda: given(lambda t: st.bernoulli(np.sin(t) ** 2), {"t": (0, np.pi / 2)}),
            10_000,
        ),
        ("three outcomes", lambda: channels.from_probabilities(spread, {"p": (0, 1)}), 100),
        ("Cauchy location", lambda: given(lambda t: st.cauchy(t), {"t": (-4, 4)}), 1),
        ("Laplace location", lambda: given(lambda t: st.laplace(t), {"t": (-3, 3)}), 1),
        ("unit uniform noise", lambda: given(lambda t: st.uniform(t, 1), {"t": (0, 2.5)}), 1),
    ]:
        call = partial(capacity.solve, build(), k)
        first, best = once(call)
        yield name, k, best.route, best.gap, first / unit, warm(call)[0] / unit


def main():
    header = "k", "gap", "peer's time over ours", "time over that of k/10", "peak GB"
    table("Bernoulli over its continuous range", header, list(growth()))
    table("k=1e9", ("model", "gap", "time over that of k=1e6", "peak GB"), billion())
    table("First calls", ("case", "ratio of times"), first_calls())
    header = "model", "k", "route", "gap", "first call", "later calls"
    table("Users' models, in units of the built-in Bernoulli's time at k=10,000", header, routes())


if __name__ == "__main__":
    main()
