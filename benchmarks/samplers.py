"""NUTS with a computed prior, against NUTS with the same prior in closed form."""

import logging
import statistics
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import capacity
from benchmarks.timing import once, table, warm
from channels import Bernoulli, Categorical, Normal, Poisson

TRIALS, SUCCESSES = 10, 0
TUNE, DRAWS = 1000, 4000
# Seeds differ in how many steps their chains take, so runs are repeated and the median is kept.
REPEATS = 3


def numpyro_run(law: Any) -> Callable[[int], Any]:
    import jax
    import numpyro
    from numpyro.infer import MCMC, NUTS

    def model() -> None:
        p = numpyro.sample("p", law)
        numpyro.sample("y", numpyro.distributions.Binomial(TRIALS, p), obs=SUCCESSES)

    def run(seed: int) -> Any:
        chain = MCMC(NUTS(model), num_warmup=TUNE, num_samples=DRAWS, progress_bar=False)
        chain.run(jax.random.key(seed))
        return np.asarray(chain.get_samples()["p"])

    return run


def pymc_run(variable: Callable[[str], Any]) -> Callable[[int], Any]:
    import pymc as pm

    def run(seed: int) -> Any:
        with pm.Model():
            pm.Binomial("y", TRIALS, variable("p"), observed=SUCCESSES)
            trace = pm.sample(
                DRAWS, tune=TUNE, chains=1, random_seed=seed, progressbar=False,
                compute_convergence_checks=False,
            )  # fmt: skip
        return np.ravel(trace.posterior["p"])

    return run


def compare(name: str, ours: Callable[[int], Any], closed: Callable[[int], Any]) -> list[Any]:
    """Whole runs, in turn, after one of each has filled the library's caches."""
    closed(0), ours(0)
    runs = [[once(lambda r=r, s=s: r(s)) for r in (ours, closed)] for s in range(1, REPEATS + 1)]
    mine, theirs = (statistics.median(pair[side][0] for pair in runs) for side in (0, 1))
    return [name, mine, theirs, mine / theirs, np.quantile([pair[0][1] for pair in runs], 0.95)]


def samplers() -> Iterator[list[Any]]:
    import numpyro
    import pymc as pm

    logging.getLogger("pymc").setLevel(logging.ERROR)
    prior = capacity.reference_prior(Bernoulli())
    arcsine = numpyro.distributions.Beta(0.5, 0.5)
    yield compare("NumPyro", numpyro_run(prior.to_numpyro()), numpyro_run(arcsine))
    yield compare("PyMC", pymc_run(prior.to_pymc), pymc_run(lambda name: pm.Beta(name, 0.5, 0.5)))


def quadratures() -> Iterator[list[Any]]:
    counting, normal = Poisson((0, np.inf), background=3), Normal((-np.inf, np.inf), (0, np.inf))
    many = np.random.default_rng(0).normal(1e6, 1, 10**6)
    for name, model, data in [
        ("posterior: one count", counting, 3),
        ("posterior: normal mean and sd, 10 observations", normal, many[:10]),
        ("posterior: normal mean and sd, 10⁶ observations", normal, many),
        ("posterior: three probabilities, singular at an edge", Categorical(4), [0, 0, 1]),
    ]:
        prior = capacity.jeffreys_prior(model)
        yield [name, warm(lambda m=model, p=prior, x=data: capacity.posterior(m, p, x))[0]]
    prior, rates = capacity.jeffreys_prior(counting), np.linspace(0, 20, 201)
    yield ["coverage at 201 rates", warm(lambda: capacity.coverage(counting, prior, rates))[0]]


def main() -> None:
    table(
        f"NUTS after {SUCCESSES} successes in {TRIALS}, {TUNE} + {DRAWS} draws",
        ["sampler", "computed prior (s)", "Beta(½, ½) (s)", "ratio", "95% point (exact: 0.171)"],
        samplers(),
    )
    table("Inference by quadrature", ["call", "seconds"], quadratures())


if __name__ == "__main__":
    main()
