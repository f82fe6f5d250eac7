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


def nuts(model, draws=4000, **options):
    chain = MCMC(NUTS(model, **options), num_warmup=300, num_samples=draws, progress_bar=False)
    chain.run(jax.random.key(0))
    return np.asarray(chain.get_samples()["theta"])


@pytest.mark.parametrize(("x64", "successes"), [(False, 10), (True, 0)])
def test_nuts_at_a_singular_end(x64, successes):
    law = capacity.reference_prior(Bernoulli()).to_numpyro()

    def model():
        numpyro.sample("y", dist.Binomial(10, numpyro.sample("theta", law)), obs=successes)

    with jax.enable_x64(x64):
        draws = nuts(model, 20_000)
    assert draws.dtype == (np.float64 if x64 else np.float32)
    assert np.quantile(abs(draws - successes / 10), 0.95) == pytest.approx(0.1708, abs=0.008)


def test_nuts_under_an_improper_prior_from_a_model_not_in_jax():
    line = from_mean(lambda a, b: [float(a) * b, b], {"a": (-np.inf, np.inf), "b": (0, np.inf)}, 1)
    law = capacity.jeffreys_prior(line).to_numpyro()

    def model():
        a, b = numpyro.sample("theta", law)
        numpyro.sample("y", dist.Normal(jnp.array([a * b, b])), obs=jnp.array([2.0, 5.0]))

    # Jeffreys' prior is flat in the two means.
    a, b = nuts(model, 1500, init_strategy=init_to_median).T
    assert [(a * b).mean(), b.mean(), b.std()] == pytest.approx([2, 5, 1], abs=0.12)


def test_nuts_on_the_simplex():
    law = capacity.jeffreys_prior(Categorical(3)).to_numpyro()

    def model():
        p = numpyro.sample("theta", law)
        numpyro.factor("y", 3 * jnp.log(p[0]) + jnp.log(p[1]))

    assert nuts(model, 1500).mean(axis=0) == pytest.approx([3.5 / 5.5, 1.5 / 5.5], abs=0.025)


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
    assert [*back, gap] == pytest.approx([*y, 0], abs=1e-5)


def test_posterior_is_a_distribution_too():
    model = Normal((-np.inf, np.inf), (0, np.inf))
    data = np.array([1.0, 2.5, 0.3, 1.7])
    result = capacity.posterior(model, capacity.jeffreys_prior(model), data)
    law, (mean, sd) = result.to_numpyro(), (0.9, 1.4)
    slopes = [np.sum(data - mean) / sd**2, np.sum((data - mean) ** 2) / sd**3 - 6 / sd]
    assert jax.grad(law.log_prob)(jnp.array([mean, sd])) == pytest.approx(np.array(slopes), 1e-4)
    assert law.sample(jax.random.key(0), (3, 4)).shape == (3, 4, 2)
