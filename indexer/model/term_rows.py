"""Matrices with a row for each term, in float32 or as int8 with a scale for each row."""

from __future__ import annotations

import numpy as np
from cython.cimports.indexer.arrays.pointers import f32s, i8s, i64, i64s, new_f32_matrix, new_f32s

from indexer.arrays.large_matrices import sparse_product
from indexer.arrays.lazy_sparse import sparse


def quantized(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The int8 rows and their scales. Each row's largest entry becomes 127 or -127."""
    scales = (np.abs(matrix).max(axis=1, initial=0) / 127).astype(np.float32)
    codes = matrix / np.where(scales > 0, scales, 1)[:, None]
    return np.rint(codes, out=codes).astype(np.int8, order="C"), scales


def rows_at(matrix: np.ndarray, scales: np.ndarray | None, rows: np.ndarray) -> np.ndarray:
    if scales is None or matrix.itemsize > 1:
        return matrix.take(rows, axis=0)
    height: i64 = min(len(matrix), len(scales))
    width: i64 = matrix.shape[1]
    wanted = np.ascontiguousarray(rows, np.int64)
    floats = new_f32_matrix(len(rows), width)
    codes, own_scales, places, values = i8s(matrix), f32s(scales), i64s(wanted), f32s(floats)
    for place in range(len(rows)):
        if not 0 <= (row := places[place]) < height:
            raise IndexError(f"there is no row {row} among {height}")
        for column in range(width):
            values[place * width + column] = codes[row * width + column] * own_scales[row]
    return floats


def weighted_sum(
    matrix: np.ndarray, scales: np.ndarray | None, rows: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """A number in `rows` that the matrix has no row for adds nothing."""
    height: i64 = len(matrix) if scales is None else min(len(matrix), len(scales))
    width: i64 = matrix.shape[1]
    total = new_f32s(width)
    sums, wanted, own_weights = f32s(total), i64s(rows), f32s(weights)
    for place in range(min(len(rows), len(weights))):
        row, weight = wanted[place], own_weights[place]
        if not 0 <= row < height:
            continue
        if scales is None:
            floats = np.ascontiguousarray(matrix[row], np.float32)
            values = f32s(floats)
            for column in range(width):
                sums[column] += weight * values[column]
        else:
            codes, weight = i8s(matrix) + row * width, weight * f32s(scales)[row]
            for column in range(width):
                sums[column] += weight * codes[column]
    return total


def weighted_sums(
    matrix: np.ndarray, scales: np.ndarray | None, weights: sparse.csr_array
) -> np.ndarray:
    """The product of `weights` and the matrix."""
    if scales is None:
        return weights @ matrix
    scaled = weights.data * scales.take(weights.indices), weights.indices, weights.indptr
    return sparse_product(sparse.csr_array(scaled, weights.shape), matrix)
