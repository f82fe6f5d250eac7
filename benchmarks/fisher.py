"""Fisher information of users' models, against what people write by hand."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import scipy

import capacity
import channels
from benchmarks.timing import once, table, warm
from channels.calculus import log_root_det_fisher_and_gradient

POINTS = 1000
# The baseline is timed on one point in this many, and its time scaled up.
THINNING = 20
STEP = 1e-5


def student(x, scale):
    return jax.scipy.stats.t.logpdf(x, 4, scale=scale)


def gamma(x, shape):
    return jax.scipy.stats.gamma.logpdf(x, shape)


def by_quad(log_prob, theta, low):
    def integrand(x):
        score = (float(log_prob(x, theta + STEP)) - float(log_prob(x, theta - STEP))) / (2 * STEP)
        return math.exp(log_prob(x, theta)) * score**2

    with jax.enable_x64(True):
        return scipy.integrate.quad(integrand, low, math.inf)[0]


def one_parameter(title, log_prob, name, low, exact):
    thetas = np.linspace(1, 5, POINTS)
    outcomes = channels.Interval(low, math.inf)
    building, model = once(lambda: channels.from_log_prob(log_prob, {name: (0.5, 6)}, outcomes))
    first, _ = once(lambda: capacity.fisher_information(model, thetas))
    ours, found = warm(lambda: capacity.fisher_information(model, thetas))
    compiled, few = jax.jit(log_prob), thetas[::THINNING]
    theirs, baseline = warm(lambda: np.array([by_quad(compiled, t, low) for t in few]))
    errors = np.abs(found / exact(thetas) - 1).max(), np.abs(baseline / exact(few) - 1).max()
    return title, building + first, ours, theirs * THINNING, theirs * THINNING / ours, *errors


def many_parameters(d):
    times = np.linspace(0.1, 10, 4 * d)
    centres = np.linspace(0.1, 10, d // 2)

    def curve(point):
        heights, shifts = point[: d // 2], point[d // 2 :]
        return jnp.exp(heights) @ jnp.exp(-((times - (centres + shifts)[:, None]) ** 2) * d / 4)

    def by_hand(point):
        jacobian = jax.jacfwd(curve)(point) / 0.1
        return jnp.linalg.slogdet(jacobian.T @ jacobian)[1] / 2

    ranges = {f"b{j}": (-0.2, 0.2) for j in range(d)}
    model = channels.from_mean(lambda **b: curve(jnp.stack(list(b.values()))), ranges, noise=0.1)
    point = np.linspace(-0.1, 0.1, d)

    def repeated(call):
        return warm(lambda: [call() for _ in range(100)][-1])

    ours, (_, gradient) = repeated(lambda: log_root_det_fisher_and_gradient(model, point[None]))
    with jax.enable_x64(True):
        compiled = jax.jit(jax.value_and_grad(by_hand))
        theirs, (_, expected) = repeated(lambda: jax.device_get(compiled(point)))
    return d, ours * 10, theirs * 10, ours / theirs, np.abs(gradient[0] - expected).max()


def main():
    cases = [
        ("Student's t, scale", student, "scale", -math.inf, lambda s: 8 / 7 / s**2),
        ("gamma, shape", gamma, "shape", 0, lambda a: scipy.special.polygamma(1, a)),
    ]
    table(
        f"Fisher information of a JAX log density at {POINTS:,} points",
        ["model", "first call, s", "later, s", "quad, s", "ratio", "our error", "quad's error"],
        (one_parameter(*case) for case in cases),
    )
    table(
        "½ log det I and its gradient at one point, for a mean in JAX",
        ["parameters", "ours, ms", "slogdet by hand, ms", "our cost / theirs", "difference"],
        (many_parameters(d) for d in (8, 30, 60)),
    )


if __name__ == "__main__":
    main()
