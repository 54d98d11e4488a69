import numpy as np
import pytest
from scipy import sparse

from indexer.arrays.large_matrices import sparse_product, stacked


@pytest.mark.parametrize("density", [0, 0.2])
@pytest.mark.parametrize("kind", [np.float32, np.int16, np.int8])
def test_the_product_is_that_of_the_dense_matrices(kind, density):
    rng = np.random.default_rng(0)
    matrix = rng.random((30, 20), np.float32) * (rng.random((30, 20)) < density)
    dense = rng.integers(-100, 100, (37, 20)).astype(kind).T
    product = sparse_product(sparse.csr_array(matrix), dense)
    np.testing.assert_allclose(product, matrix @ dense, atol=1e-3, strict=True)


def test_shapes_that_do_not_fit_are_refused():
    with pytest.raises(ValueError, match="cannot multiply"):
        sparse_product(sparse.csr_array(np.eye(3)), np.eye(2))


def test_an_entry_outside_the_columns_is_refused():
    matrix = sparse.csr_array(np.eye(3))
    matrix.indices[1] = -1
    with pytest.raises(ValueError, match="outside"):
        sparse_product(matrix, np.eye(3, dtype=np.float32))


def test_stacked_blocks_are_the_matrix_that_they_were_cut_from():
    matrix = sparse.csr_array(np.triu(np.arange(30, dtype=np.float32).reshape(6, 5)))
    whole = stacked(matrix[start:end] for start, end in [(0, 2), (2, 2), (2, 5), (5, 6)])
    np.testing.assert_array_equal(whole.toarray(), matrix.toarray(), strict=True)
