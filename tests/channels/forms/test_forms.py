"""Every form against the definitions, computed on its full matrix."""

import jax
import numpy as np
import pytest
import scipy

from channels.backends import bucket
from channels.forms import Banded, Dense, algebra, sparse, tiles
from channels.forms.compressed import Compressed, compress
from channels.forms.factoring import Rearranged
from channels.forms.sparse import Sparse
from channels.forms.subset import Subset
from tests import checker, nasty


def banded():
    rng = np.random.default_rng(0)
    # Repeated starts, zeros inside the runs, and columns that no row reaches.
    first = np.sort(np.r_[rng.integers(0, 200, 150), rng.integers(400, 480, 40)])
    return Banded(
        first, nasty.normalized(rng.random((190, 20)) * (rng.random((190, 20)) < 0.8)), 503
    )


def scattered():
    rng = np.random.default_rng(1)
    return Sparse(scipy.sparse.csr_array(rng.permutation(rng.permutation(banded().toarray()).T).T))


FORMS = {
    "wide": lambda: Dense(nasty.sparse(np.random.default_rng(2), (1, 7, 30))[0]),
    "tall": lambda: Dense(nasty.sparse(np.random.default_rng(3), (1, 30, 7))[0]),
    "banded": banded,
    "sparse": scattered,
    "subset": lambda: Subset(banded(), np.arange(0, 190, 3)),
}
every_form = pytest.mark.parametrize("make", FORMS.values(), ids=FORMS)


def setting(form):
    rng = np.random.default_rng(4)
    weights = nasty.normalized(rng.random(form.shape[0]))
    return weights, form.mix(weights), 0.1 / weights, rng.normal(size=len(weights))


def newton_error(matrix, newton, form):
    _, mixture, diagonal, rhs = setting(form)
    system = matrix / np.where(mixture > 0, mixture, 1) @ matrix.T + np.diag(diagonal)
    return np.abs(system @ newton(mixture, diagonal)(rhs) - rhs).max()


@every_form
def test_mixtures_and_divergences(make):
    form = make()
    matrix, (weights, mixture, *_) = form.toarray(), setting(form)
    assert matrix.shape == form.shape
    np.testing.assert_allclose(mixture, weights @ matrix, rtol=1e-14)
    expected = checker.redundancies(matrix, weights)
    np.testing.assert_allclose(form.divergence(mixture), expected, rtol=0, atol=1e-14)


@every_form
def test_a_row_with_mass_outside_the_mixture_is_infinitely_far(make):
    form = make()
    matrix, weights = form.toarray(), np.eye(form.shape[0])[0]
    outside = (matrix[:, matrix[0] == 0] > 0).any(axis=1)
    assert outside.any()
    np.testing.assert_array_equal(form.divergence(form.mix(weights)) == np.inf, outside)


@every_form
def test_newton_systems(make):
    form = make()
    iterative = isinstance(form, Sparse)
    assert newton_error(form.toarray(), form.newton, form) < (1e-2 if iterative else 1e-12)


@every_form
def test_taking_rows(make):
    form, rows = make(), np.array([0, 2, 3, 6])
    np.testing.assert_array_equal(form.take(rows).toarray(), form.toarray()[rows])


@pytest.mark.parametrize("name", ["wide", "banded", "sparse"])
def test_padding_changes_no_divergence(name):
    form = FORMS[name]()
    weights, mixture, *_ = setting(form)
    with jax.enable_x64(True):
        padded = jax.device_put(form.padded())
        spread = jax.numpy.asarray(np.pad(weights, (0, padded.shape[0] - len(weights))))
        found = np.asarray(jax.jit(lambda f, w: f.divergence(f.mix(w)))(padded, spread))
    np.testing.assert_allclose(found[: len(weights)], form.divergence(mixture), atol=1e-14)


def test_a_singular_system_gives_nan():
    for form in Dense(np.full((2, 4), 0.25)), Banded(np.zeros(2, int), np.full((2, 4), 0.25), 4):
        assert np.isnan(form.newton(np.full(4, 0.25), np.zeros(2))(np.ones(2))).all()


def test_a_shuffled_band_with_an_erasure_is_factored_as_a_band():
    rng = np.random.default_rng(5)
    band = Banded(np.arange(400), nasty.normalized(rng.random((400, 3))), 402).toarray()
    erased = np.c_[0.9 * band, np.full(400, 0.1)]
    erased[7] = np.eye(403)[-1]
    matrix = rng.permutation(rng.permutation(erased).T).T
    rearranged = Rearranged(scipy.sparse.csr_array(matrix))
    assert len(rearranged.crowded) == 1
    assert rearranged.runs.bandwidth < 10
    assert newton_error(matrix, rearranged.newton, Dense(matrix)) < 1e-12


def test_a_sparse_form_turns_to_a_factor_when_conjugate_gradients_are_slow(monkeypatch):
    monkeypatch.setattr(sparse, "FIRST_TRY", 1)
    monkeypatch.setattr(sparse, "STEP_WORK", 1e9)
    form = scattered()
    assert newton_error(form.toarray(), form.newton, form) < 1e-12
    assert form.take(np.arange(5)).stiff


def test_only_a_smooth_channel_is_compressed():
    distances = np.linspace(-5, 5, 200)[:, None] - np.linspace(-11, 11, 150)
    smooth = Dense(nasty.normalized(np.exp(-(distances**2) / 2)))
    compressed = compress(smooth, setting(smooth)[1], 1e-12, 0.7)
    assert isinstance(compressed, Compressed)
    assert len(compressed.basis) < 45
    assert newton_error(smooth.matrix, compressed.newton, smooth) < 1e-7
    rough = Dense(nasty.normalized(np.random.default_rng(6).random((200, 150))))
    assert compress(rough, setting(rough)[1], 1e-12, 0.7) is rough


def test_buckets_are_few_and_waste_little_on_long_axes():
    sizes = np.arange(1, 20_000)
    buckets = np.array([bucket(size) for size in sizes])
    assert (buckets >= sizes).all()
    assert (buckets <= 1.25 * sizes)[sizes > 1024].all()
    assert len(set(buckets)) < 25


def test_a_long_product_in_slices_is_the_same(monkeypatch):
    rows = np.random.default_rng(7).random((5, 600))
    monkeypatch.setattr(algebra, "UNINTERRUPTED", 0)
    np.testing.assert_allclose(algebra.gram(rows), np.triu(rows @ rows.T))


@pytest.mark.parametrize("stretch", [1, 2, 12])
def test_a_band_factored_in_tiles_and_stretches_is_the_same(monkeypatch, stretch):
    monkeypatch.setattr("channels.forms.banded.NARROW", 0)
    monkeypatch.setattr(tiles, "STRETCH", stretch)
    form = banded()
    assert newton_error(form.toarray(), form.newton, form) < 1e-12


@pytest.mark.parametrize(("name", "narrow"), [("wide", 0), ("banded", 0), ("banded", 10**6)])
def test_an_assembled_system_serves_for_several_diagonals(monkeypatch, name, narrow):
    monkeypatch.setattr("channels.forms.banded.NARROW", narrow)
    form = FORMS[name]()
    system = form.system(setting(form)[1])
    system(np.ones(form.shape[0]))
    assert newton_error(form.toarray(), lambda _, diagonal: system(diagonal), form) < 1e-12
