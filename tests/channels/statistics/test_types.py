import itertools
import math

import numpy as np
import pytest

from channels.statistics.types import count_types, enumerate_types, listed_types


@pytest.mark.parametrize(("letters", "k"), [(2, 5), (3, 4), (4, 4), (5, 3), (6, 1)])
def test_types_count_every_sequence_once(letters, k):
    counts, log_sequences = enumerate_types(letters, k)
    chosen, listed = listed_types(letters, k)
    expected = {}
    for sequence in itertools.product(range(letters), repeat=k):
        key = tuple(np.bincount(sequence, minlength=letters))
        expected[key] = expected.get(key, 0) + 1
    assert dict(zip(map(tuple, counts), np.exp(log_sequences), strict=True)) == pytest.approx(
        expected
    )
    tallies = (tuple(np.bincount(own, minlength=letters)) for own in chosen)
    assert dict(zip(tallies, np.exp(listed), strict=True)) == pytest.approx(expected)
    assert math.isclose(count_types(letters, k), len(expected))
