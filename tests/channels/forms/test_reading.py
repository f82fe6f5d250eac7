import tracemalloc
from fractions import Fraction

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import scipy

from channels.forms import Banded, Dense, read_matrix
from channels.forms.sparse import Sparse

MATRIX = np.array([[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]])


def spoiled(value, matrix=MATRIX):
    result = matrix.copy()
    result[1, 1] = value
    return result


SAME = {
    "lists": MATRIX.tolist(),
    "tuples of rows": tuple(MATRIX),
    "Fortran order": np.asfortranarray(MATRIX),
    "strided": np.repeat(MATRIX, 2, axis=1)[:, ::2],
    "big-endian": MATRIX.astype(">f8"),
    "long double": MATRIX.astype(np.longdouble),
    "fractions": [[Fraction(x).limit_denominator(10) for x in row] for row in MATRIX],
    "masked": np.ma.masked_array(MATRIX),
    "csr": scipy.sparse.csr_array(MATRIX),
    "coo with repeats": scipy.sparse.coo_array(
        (np.tile(MATRIX.ravel() / 2, 2), np.tile(np.indices((2, 3)).reshape(2, 6), 2))
    ),
    "old sparse": scipy.sparse.lil_matrix(MATRIX),
    "np.matrix": scipy.sparse.csr_matrix(MATRIX).todense(),
    "DataFrame": pd.DataFrame(MATRIX),
    "nullable DataFrame": pd.DataFrame(MATRIX, dtype="Float64"),
}


@pytest.mark.parametrize("matrix", SAME.values(), ids=SAME)
def test_every_ordinary_form_is_the_same_matrix(matrix):
    reading = read_matrix(matrix)
    np.testing.assert_allclose(reading.form.toarray(), MATRIX, rtol=1e-15)
    assert reading.notes == ()


@pytest.mark.parametrize("convert", [np.float32, jnp.float32])
def test_float32_is_renormalized_in_float64_without_a_note(convert):
    reading = read_matrix(convert(MATRIX))
    np.testing.assert_allclose(reading.form.toarray().sum(axis=1), 1, rtol=1e-15)
    assert reading.notes == ()


def test_whole_numbers_and_booleans():
    for kind in int, bool:
        np.testing.assert_array_equal(read_matrix(np.eye(2, dtype=kind)).form.toarray(), np.eye(2))


def test_typed_rows_are_renormalized_with_a_note():
    reading = read_matrix([[0.333] * 3, [0.33] * 3, [1 - 0.9 - 0.1, 0.9, 0.1]])
    np.testing.assert_allclose(reading.form.toarray(), [[1 / 3] * 3] * 2 + [[0, 0.9, 0.1]])
    assert "row 1, summed to 0.99" in reading.notes[0]


BIG = scipy.sparse.eye_array(400, format="lil")
REFUSED = {
    "transposed": (MATRIX.T, ValueError, "row 0 sums to 0.8.*transposing"),
    "percentages": (100 * MATRIX, ValueError, "row 0 sums to 100.*divide each row"),
    "just too far": (spoiled(0.311), ValueError, "row 1 sums to 1.011"),
    "NaN": (spoiled(np.nan), ValueError, "row 1 holds NaN"),
    "None": ([[1, 0], [None, 1]], ValueError, "row 1 holds NaN"),
    "masked": (np.ma.masked_equal(MATRIX, 0.3), ValueError, "row 1 holds NaN"),
    "pandas NA": (pd.DataFrame([[1, 0], [None, 1]], dtype="Float64"), ValueError, "row 1.* NaN"),
    "sparse rows": (list(scipy.sparse.csr_matrix(MATRIX)), TypeError, "real numbers"),
    "infinite": (spoiled(np.inf), ValueError, "row 1 has an infinite"),
    "negative": ([[1, 0], [1.1, -0.1]], ValueError, "row 1 has a negative entry, -0.1"),
    "zero row": ([[0.5, 0.5], [0, 0]], ValueError, "row 1 sums to 0.*Remove"),
    "ragged": ([[1, 0], [1]], ValueError, "ragged: row 1 has 1 entries"),
    "empty": ([], ValueError, "empty"),
    "no columns": ([[], []], ValueError, "empty"),
    "vector": ([0.5, 0.5], ValueError, "two axes"),
    "scalar": (1.0, ValueError, "two axes"),
    "stack": ([MATRIX], ValueError, "solve_batch"),
    "complex": (MATRIX + 0j, TypeError, "real numbers"),
    "text": ("Bernoulli", TypeError, "real numbers"),
    "dict": ({"a": [1, 0]}, TypeError, "real numbers"),
    "labelled": (pd.DataFrame(spoiled(np.nan), index=["a", "b"]), ValueError, r"row 1 \('b'\)"),
    "sparse NaN": (spoiled(np.nan, BIG), ValueError, "row 1 holds NaN"),
    "sparse negative": (spoiled(-1, BIG), ValueError, "row 1 has a negative"),
    "sparse empty row": (spoiled(0, BIG), ValueError, "row 1 sums to 0"),
}


@pytest.mark.parametrize(("matrix", "kind", "message"), REFUSED.values(), ids=REFUSED)
def test_what_is_no_channel_is_refused_with_its_cause(matrix, kind, message):
    with pytest.raises(kind, match=message):
        read_matrix(matrix)


def test_a_traced_matrix_is_refused():
    with pytest.raises(TypeError, match="outside jit"):
        jax.jit(read_matrix)(MATRIX)


@pytest.mark.parametrize(
    "matrix",
    [
        np.broadcast_to(1e-5, (10**5, 10**5)),
        np.broadcast_to(1.0, (10**8, 1)),
        scipy.sparse.coo_array((10**10, 10**10)),
    ],
)
def test_sizes_past_the_limit_are_refused_before_allocating(matrix):
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="past the limit"):
            read_matrix(matrix)
        assert tracemalloc.get_traced_memory()[1] < 1e6
    finally:
        tracemalloc.stop()


def test_the_form_follows_the_structure_and_not_the_container():
    band = 0.499 * (np.eye(400, 402) + np.eye(400, 402, 2))
    shuffled = np.random.default_rng(0).permutation(band)
    for matrix, kind in (band, Banded), (shuffled, Sparse), (np.full((400, 400), 1 / 400), Dense):
        for given in matrix, scipy.sparse.csc_array(matrix):
            before = given.copy()
            form = read_matrix(given).form
            assert isinstance(form, kind)
            np.testing.assert_allclose(form.toarray(), matrix / matrix.sum(axis=1)[:, None])
            assert (given != before).sum() == 0
