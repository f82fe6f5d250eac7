import numpy as np

from channels.forms import Dense
from channels.forms.nested import Nested


def test_operations_are_those_of_the_dense_matrix():
    random = np.random.default_rng(0)
    ends = np.cumsum(random.uniform(0.01, 1, 30))
    expected = np.tril(np.diff(ends, prepend=0) / ends[:, None])
    form, dense = Nested.of(np.diff(np.log(ends))), Dense(expected)
    weights, diagonal, rhs = random.dirichlet(np.ones(30), 3)
    mixture = dense.mix(weights)
    np.testing.assert_allclose(form.toarray(), expected, atol=1e-14)
    np.testing.assert_allclose(form.mix(weights), mixture, 1e-12)
    np.testing.assert_allclose(form.divergence(mixture), dense.divergence(mixture), atol=1e-13)
    system = expected / mixture @ expected.T + np.diag(diagonal)
    np.testing.assert_allclose(system @ form.newton(mixture, diagonal)(rhs), rhs, atol=1e-12)
