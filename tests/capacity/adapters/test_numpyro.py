import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
import scipy.stats
from numpyro.infer import MCMC, NUTS, Predictive, init_to_median

import capacity
from channels import Bernoulli, Categorical, Normal, Poisson, from_mean


def nuts(model, draws, **options):
    chain = MCMC(NUTS(model, **options), num_warmup=200, num_samples=draws, progress_bar=False)
    chain.run(jax.random.key(0))
    return jax.tree.map(np.asarray, chain.get_samples())


def test_nuts_at_a_singular_end_in_float64():
    law = capacity.reference_prior(Bernoulli()).to_numpyro()

    def model():
        numpyro.sample("y", dist.Binomial(10, numpyro.sample("p", law)), obs=0)

    with jax.enable_x64(True):
        draws = nuts(model, 20_000)["p"]
    assert draws.dtype == np.float64
    assert np.quantile(draws, 0.95) == pytest.approx(0.1708, abs=0.008)


def test_nuts_in_float32():
    """Three independent problems share one chain, since compiling it is what takes the time."""
    ranges = {"a": (-np.inf, np.inf), "b": (0, np.inf)}
    singular, improper, simplex = (
        capacity.jeffreys_prior(model).to_numpyro()
        for model in (
            Bernoulli(),
            from_mean(lambda a, b: jnp.array([a * b, b]), ranges, 1),
            Categorical(3),
        )
    )

    def model():
        p, (a, b) = numpyro.sample("p", singular), numpyro.sample("line", improper)
        logs = jnp.log(numpyro.sample("shares", simplex))
        numpyro.factor(
            "y", 10 * jnp.log(p) - ((a * b - 2) ** 2 + (b - 5) ** 2) / 2 + 3 * logs[0] + logs[1]
        )

    with jax.enable_x64(False):
        draws = nuts(model, 600, init_strategy=init_to_median, dense_mass=True)
    a, b = draws["line"].T
    assert a.dtype == np.float32
    assert np.mean(1 - draws["p"] < 0.1708) == pytest.approx(0.95, abs=0.035)
    # Jeffreys' prior is flat in the two means.
    assert [(a * b).mean(), b.mean(), b.std()] == pytest.approx([2, 5, 1], abs=0.17)
    assert draws["shares"].mean(axis=0) == pytest.approx([3.5 / 5.5, 1.5 / 5.5], abs=0.035)


@pytest.mark.parametrize("x64", [False, True])
def test_draws_follow_the_prior(x64):
    law = capacity.reference_prior(Bernoulli()).to_numpyro()
    with jax.enable_x64(x64):
        draws = Predictive(lambda: numpyro.sample("p", law), num_samples=20_000, parallel=True)(
            jax.random.key(1)
        )["p"]
        assert jnp.isfinite(law.log_prob(jnp.array([0.0, 1.0]))).all()
        assert law.log_prob(1.5) == -np.inf
    assert np.mean(np.asarray(draws) < 0.01) == pytest.approx(0.06377, abs=0.006)
    assert scipy.stats.kstest(np.asarray(draws), "arcsine").pvalue > 0.01


def test_a_float32_sampler_cannot_round_onto_a_face_of_the_simplex():
    law = capacity.jeffreys_prior(Categorical(3)).to_numpyro()
    free = np.random.default_rng(0).normal(0, 20, (2000, 2)).astype(np.float32)
    with jax.enable_x64(False):
        assert np.isfinite(law.log_prob(dist.biject_to(law.support)(free))).all()


def test_improper_prior_refuses_draws():
    law = capacity.jeffreys_prior(Poisson((0, np.inf))).to_numpyro()
    assert dist.biject_to(law.support)(-3.0) == pytest.approx(np.exp(-3))
    with pytest.raises(ValueError, match="improper"):
        law.sample(jax.random.key(0))


@pytest.mark.parametrize(
    "model", [Categorical(3), Normal((-np.inf, 2), (1, 3)), Normal((-np.inf, np.inf), (1, np.inf))]
)
def test_transform_is_a_bijection_with_its_jacobian(model):
    law = capacity.jeffreys_prior(model).to_numpyro()
    transform, y = dist.biject_to(law.support), jnp.array([0.3, -1.2])

    @jax.jit
    def checks(transform, law):
        volume = jnp.linalg.slogdet(jax.jacobian(transform)(y))[1]
        gap = transform.log_abs_det_jacobian(y, transform(y)) - volume
        return law.support(transform(y)), transform.inv(transform(y)), gap

    inside, back, gap = checks(transform, law)
    assert inside
    assert np.append(back - y, gap) == pytest.approx(0, abs=1e-5)


def test_posterior_is_a_distribution_too():
    model = Normal((-np.inf, np.inf), (0, np.inf))
    data = np.array([1.0, 2.5, 0.3, 1.7])
    result = capacity.posterior(model, capacity.jeffreys_prior(model), data)
    law, (mean, sd) = result.to_numpyro(), (0.9, 1.4)
    slopes = [np.sum(data - mean) / sd**2, np.sum((data - mean) ** 2) / sd**3 - 6 / sd]
    assert jax.grad(law.log_prob)(jnp.array([mean, sd])) == pytest.approx(np.array(slopes), 1e-4)
    assert law.sample(jax.random.key(0), (3, 4)).shape == (3, 4, 2)
