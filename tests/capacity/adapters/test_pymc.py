import warnings

import cloudpickle
import jax.numpy as jnp
import numpy as np
import pytensor
import pytest

import capacity
from channels import Bernoulli, Categorical, Normal, Poisson, Uniform, from_mean

with warnings.catch_warnings():
    # ArviZ announces its next version once a day.
    warnings.simplefilter("ignore", FutureWarning)
    import pymc as pm


@pytest.fixture(autouse=True)
def _interpreted():
    """Compiling each graph would take far longer than these short chains."""
    with pytensor.config.change_flags(mode="FAST_COMPILE", cxx=""):
        yield


def nuts(draws, chains=1, **options):
    trace = pm.sample(
        draws, tune=min(draws, 150), chains=chains, cores=chains, random_seed=0, progressbar=False,
        compute_convergence_checks=False, **options,
    )  # fmt: skip
    return np.concatenate(np.asarray(trace.posterior["theta"]))


def test_nuts_at_a_singular_end():
    with pm.Model():
        theta = capacity.reference_prior(Bernoulli()).to_pymc("theta")
        assert np.mean(pm.draw(theta, 4000, random_seed=0) < 0.01) == pytest.approx(
            0.06377, abs=0.012
        )
        pm.Potential("y", 10 * pm.math.log(1 - theta))
        assert np.mean(nuts(600) < 0.1708) == pytest.approx(0.95, abs=0.035)


def test_nuts_on_the_simplex():
    with pm.Model():
        theta = capacity.jeffreys_prior(Categorical(3)).to_pymc("theta")
        pm.Potential("y", 3 * pm.math.log(theta[0]) + pm.math.log(theta[1]))
        assert nuts(250).mean(axis=0) == pytest.approx([3.5 / 5.5, 1.5 / 5.5], abs=0.05)
        assert pm.draw(theta, 3, random_seed=0).shape == (3, 2)


@pytest.mark.filterwarnings("ignore:.*fork.*")
def test_forked_chains_under_an_improper_prior_from_a_model_in_jax():
    ranges = {"a": (-np.inf, np.inf), "b": (0, np.inf)}
    prior = capacity.jeffreys_prior(from_mean(lambda a, b: jnp.array([a * b, b]), ranges, 1))
    with pm.Model():
        theta = prior.to_pymc("theta")
        pm.Potential("y", -((theta[0] * theta[1] - 2) ** 2 + (theta[1] - 5) ** 2) / 2)
        a, b = nuts(60, chains=2, mp_ctx="fork").T
    # Jeffreys' prior is flat in the two means.
    assert [(a * b).mean(), b.mean(), b.std()] == pytest.approx([2, 5, 1], abs=0.4)


def posterior_of(model, data):
    return capacity.posterior(model, capacity.reference_prior(model), data)


@pytest.mark.parametrize(
    ("build", "points", "precision"),
    [
        (
            lambda: capacity.jeffreys_prior(Bernoulli()),
            [2.0**-60, 0.25, 1 - 2.0**-20, 2],
            "float32",
        ),
        (
            lambda: capacity.jeffreys_prior(Poisson((0, np.inf), 3)),
            [-1, 2.0**-30, 5, 2.0**70],
            "float64",
        ),
        (
            lambda: posterior_of(Normal((-np.inf, np.inf), 0.5), 100),
            [90, 99.5, 101, 1e4],
            "float32",
        ),
        (lambda: posterior_of(Uniform(high=(0, np.inf)), [1, 3]), [2, 3.5, 10, 1e6], "float64"),
        (
            lambda: capacity.jeffreys_prior(Normal((0, 1), (1, np.inf))),
            [[0.5, 2], [0.5, 0.5]],
            "float32",
        ),
    ],
)
def test_log_density_and_gradient_survive_pickling(build, points, precision):
    prior, points = build(), np.array(points, precision)
    with pytensor.config.change_flags(floatX=precision), pm.Model():
        value = pytensor.tensor.as_tensor(points).type()
        logs = pm.logp(prior.to_pymc("theta"), value)
        function = pytensor.function([value], [logs, pytensor.grad(logs.sum(), value)])
    values, slopes = cloudpickle.loads(cloudpickle.dumps(function))(points)
    wanted = prior.log_density_and_gradient(points.reshape(len(points), -1).astype(float))
    assert values.dtype == precision
    assert values == pytest.approx(wanted[0], rel=1e-6)
    assert slopes.ravel() == pytest.approx(wanted[1].ravel(), rel=1e-5, abs=0)


@pytest.mark.parametrize("model", [Bernoulli(), Categorical(3)], ids=["scalar", "vector"])
def test_independent_copies(model):
    prior = capacity.jeffreys_prior(model)
    shape = prior.sample(5).shape
    with pm.Model() as analysis:
        draws = pm.draw(prior.to_pymc("theta", shape=shape), 2, random_seed=0)
        (start,) = analysis.initial_point().values()
    assert draws.shape[1:] == start.shape == shape
    assert len(np.unique(draws)) == draws.size
    found = pm.logp(analysis["theta"], draws[0]).eval()
    assert found == pytest.approx(prior.logpdf(draws[0]))


def test_improper_prior_refuses_draws():
    with pm.Model(), pytest.raises(ValueError, match="improper"):
        pm.draw(capacity.jeffreys_prior(Poisson((0, np.inf))).to_pymc("theta"))
