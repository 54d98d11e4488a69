"""Matrices with a row for each term, in float32 or as int8 with a scale for each row."""

from __future__ import annotations

import numpy as np

from indexer.arrays.large_matrices import sparse_product
from indexer.arrays.lazy_sparse import sparse
from indexer.compiling import Twins, compiled

_NO_SCALES = np.zeros(0, np.float32)


def quantized(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The int8 rows and their scales. Each row's largest entry becomes 127 or -127."""
    scales = (np.abs(matrix).max(axis=1, initial=0) / 127).astype(np.float32)
    codes = matrix / np.where(scales > 0, scales, 1)[:, None]
    return np.rint(codes, out=codes).astype(np.int8, order="C"), scales


def rows_at(matrix: np.ndarray, scales: np.ndarray | None, terms: np.ndarray) -> np.ndarray:
    rows = matrix.take(terms, axis=0)
    return rows if scales is None else rows * scales.take(terms)[:, None]


def weighted_sum(
    matrix: np.ndarray,
    scales: np.ndarray | None,
    rows: np.ndarray,
    weights: np.ndarray,
    compiled: bool = False,
) -> np.ndarray:
    """A number in `rows` that the matrix has no row for adds nothing."""
    return add_rows.pick(compiled)(matrix, _NO_SCALES if scales is None else scales, rows, weights)


@compiled(brief=True)
def _add_rows(
    matrix: np.ndarray, scales: np.ndarray, rows: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    total = np.zeros(matrix.shape[1], np.float32)
    for place, row in enumerate(rows):
        if 0 <= row < len(matrix):
            weight = weights[place] * scales[row] if len(scales) else weights[place]
            for column in range(len(total)):
                total[column] += weight * np.float32(matrix[row, column])
    return total


def _add_rows_plain(
    matrix: np.ndarray, scales: np.ndarray, rows: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    held = (rows >= 0) & (rows < len(matrix))
    scaled = weights[held] * scales[rows[held]] if len(scales) else weights[held]
    return scaled @ matrix[rows[held]].astype(np.float32, copy=False)


add_rows = Twins(_add_rows, _add_rows_plain)


def weighted_sums(
    matrix: np.ndarray, scales: np.ndarray | None, weights: sparse.csr_array
) -> np.ndarray:
    """The product of `weights` and the matrix."""
    if scales is None:
        return weights @ matrix
    scaled = weights.data * scales.take(weights.indices), weights.indices, weights.indptr
    return sparse_product(sparse.csr_array(scaled, weights.shape), matrix)
