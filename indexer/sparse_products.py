"""The product of a sparse matrix and a dense one, for when the dense one outgrows the cache."""

from __future__ import annotations

import numpy as np

from indexer.compiling import compiled, prefetch
from indexer.lazy_sparse import sparse

_AHEAD = 8  # entries, whose dense rows are fetched while the present ones are added
_LINE = 64  # bytes that the processor fetches at a time


def sparse_product(matrix: sparse.csr_array, dense: np.ndarray) -> np.ndarray:
    """`matrix @ dense` in the precision of `matrix`. `dense` may be integers, and is not copied."""
    if matrix.shape[1] != len(dense):
        raise ValueError(f"a {matrix.shape} matrix cannot multiply a {dense.shape} one")
    product = np.zeros((matrix.shape[0], dense.shape[1]), matrix.dtype)
    _multiply(matrix.indptr, matrix.indices, matrix.data, np.ascontiguousarray(dense), product)
    return product


@compiled(fastmath=True)
def _multiply(
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    dense: np.ndarray,
    product: np.ndarray,
) -> None:
    width, step, last = dense.shape[1], _LINE // dense.itemsize, len(columns) - 1
    for row in range(len(product)):
        for entry in range(starts[row], starts[row + 1]):
            coming = columns[min(entry + _AHEAD, last)] * width
            for offset in range(0, width, step):
                prefetch(dense, coming + offset)
            column, value = np.uint64(columns[entry]), values[entry]
            for place in range(width):
                product[row, place] += value * dense[column, place]
