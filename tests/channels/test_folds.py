import numpy as np
import pytest
import scipy.special
import scipy.stats as st

from channels import from_distribution, from_mean, from_probabilities
from channels.folds import folds

TIMES = np.linspace(0.5, 5, 10)
RATES = dict.fromkeys("abcd", (0.1, 3))


def circle(end):
    return from_probabilities(
        lambda t: scipy.special.softmax([np.sin(t), np.cos(t), 0]), {"t": (0, end)}
    )


CASES = {
    "a short fold": (from_distribution(lambda t: st.cauchy(t * t), {"t": (-0.2, 2)}), True),
    "a fold of edges": (from_distribution(lambda t: st.uniform(t * t, 1), {"t": (-1, 2)}), True),
    "a closed path": (circle(2 * np.pi), False),
    "a path that goes on round": (circle(6.6), True),
    "a tiny scale": (
        from_distribution(lambda a, s: st.weibull_min(a, 0, s), {"a": (1, 5), "s": (1e-9, 1e-8)}),
        False,
    ),
    "rates that swap": (
        from_mean(lambda a, b, c, d: sum(np.exp(-r * TIMES) for r in (a, b, c, d)), RATES, 0.1),
        True,
    ),
    "rates kept apart": (
        from_mean(
            lambda a, b, c, d: a * np.exp(-b * TIMES) + c * np.exp(-(3 + d) * TIMES), RATES, 0.1
        ),
        False,
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_folds_are_found_in_any_number_of_parameters(case):
    model, folded = CASES[case]
    assert folds(model) == folded
