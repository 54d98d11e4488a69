import numpy as np
import pytest
from scipy import sparse

from corpora.errors import UsageError
from indexer.metric.bases import class_means_basis, lsa_basis
from indexer.metric.labels import membership_of

forms = pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, sparse.csc_matrix])
precisions = pytest.mark.parametrize("precision", [np.float32, np.float64])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def with_spectrum(shape, values, rng):
    left, right = (np.linalg.qr(rng.normal(size=(size, len(values))))[0] for size in shape)
    return (left * values) @ right.T, right


def assert_orthonormal(basis, columns):
    np.testing.assert_allclose(basis.T @ basis, np.eye(columns), atol=1e-5)


def spans(basis, vectors):
    return np.linalg.norm(vectors - vectors @ basis @ basis.T, axis=1) < 1e-6


@forms
@precisions
@pytest.mark.parametrize("shape", [(30, 300), (300, 30), (150, 300), (300, 150)])
@pytest.mark.parametrize("scale", [1e-15, 1.0, 1e15])
def test_lsa_gives_the_leading_singular_vectors_in_order(form, precision, shape, scale, rng):
    X, right = with_spectrum(shape, scale * 0.8 ** np.arange(30), rng)
    basis = lsa_basis(form(X.astype(precision)), 6, rng)
    assert basis.dtype == precision
    assert_orthonormal(basis, 6)
    np.testing.assert_allclose(np.abs(basis.T @ right[:, :6]), np.eye(6), atol=1e-3)


def test_lsa_comes_within_two_percent_of_the_svd_on_a_flat_spectrum(rng):
    X = sparse.random_array((600, 900), density=0.01, rng=rng, dtype=np.float32)
    best = (np.linalg.svd(X.toarray(), compute_uv=False)[:40] ** 2).sum()
    assert ((X @ lsa_basis(X, 40, rng)) ** 2).sum() > 0.98 * best


@precisions
@pytest.mark.parametrize("shape", [(20, 300), (300, 20), (200, 300), (300, 200)])
def test_the_rank_is_lowered_to_what_the_data_spans(precision, shape, rng):
    X, right = with_spectrum(shape, np.array([9.0, 3.0, 1.0, 0.3]), rng)
    basis = lsa_basis(X.astype(precision), 30, rng)
    assert_orthonormal(basis, 4)
    np.testing.assert_allclose(np.abs(basis.T @ right), np.eye(4), atol=1e-3)


@precisions
def test_many_copies_of_two_rows_span_two_directions(precision, rng):
    X = sparse.csr_array(np.repeat(np.kron(np.eye(2), np.ones(200)), 200, axis=0), dtype=precision)
    assert_orthonormal(lsa_basis(X, 30, rng), 2)


@forms
def test_empty_columns_get_no_weight_and_empty_data_no_columns(form, rng):
    basis = lsa_basis(form(np.array([[0, 3, 0, 4]])), 5, rng)
    np.testing.assert_allclose(np.abs(basis).ravel(), [0, 0.6, 0, 0.8])
    assert lsa_basis(form(np.zeros((3, 4))), 5, rng).shape == (4, 0)
    assert lsa_basis(form(np.zeros((0, 4))), 5, rng).shape == (4, 0)


def test_a_rank_of_zero_is_refused(rng):
    with pytest.raises(UsageError, match="rank"):
        lsa_basis(np.eye(3), 0, rng)


@forms
@pytest.mark.parametrize("rank", [2, 4])
def test_class_means_span_as_many_of_the_means_as_the_rank(form, rank, rng):
    X, labels = rng.normal(size=(40, 30)), np.arange(40) % 4
    basis = class_means_basis(form(X), membership_of(labels), rank, rng)
    assert_orthonormal(basis, rank)
    assert spans(basis, np.array([X[labels == c].mean(axis=0) for c in range(4)])).sum() == rank


@forms
def test_a_rank_above_the_classes_spans_clusters_within_them(form, rng):
    cluster = np.arange(80) % 4
    X = 10 * np.eye(4, 30)[cluster] + 0.1 * rng.normal(size=(80, 30))
    basis = class_means_basis(form(X), membership_of(cluster // 2), 4, rng)
    assert_orthonormal(basis, 4)
    assert spans(basis, np.array([X[cluster == c].mean(axis=0) for c in range(4)])).all()


def test_clusters_that_a_small_class_cannot_take_go_to_the_others(rng):
    X = rng.normal(size=(21, 30))
    membership = membership_of(["lone"] + ["big"] * 20)
    assert_orthonormal(class_means_basis(X, membership, 8, rng), 8)
    assert_orthonormal(class_means_basis(X, membership, 300, rng), 21)


def test_a_row_counts_in_each_of_its_classes_and_an_unlabelled_row_in_none(rng):
    X = np.eye(4, dtype=np.float32)
    basis = class_means_basis(X, membership_of(["a", ["a", "b"], "b", None]), 2, rng)
    assert basis.dtype == np.float32
    assert spans(basis, np.array([[1, 1, 0, 0], [0, 1, 1, 0], [0, 0, 0, 1]])).tolist() == [1, 1, 0]


@precisions
@pytest.mark.parametrize("shape", [(200, 90), (90, 200)])
def test_a_sparse_matrix_gets_the_basis_of_the_dense_one(shape, precision, rng):
    X = with_spectrum(shape, 0.7 ** np.arange(40), rng)[0].astype(precision)
    plain = lsa_basis(X, 4, np.random.default_rng(0))
    compiled = lsa_basis(sparse.csr_array(X), 4, np.random.default_rng(0))
    np.testing.assert_allclose(abs(compiled), abs(plain), atol=1e-4, strict=True)
