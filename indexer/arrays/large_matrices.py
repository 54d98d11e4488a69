"""Work on large sparse matrices that SciPy does with more time or memory."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np

from indexer.arrays.lazy_sparse import sparse
from indexer.compiling import compiled, prefetch

_AHEAD = 8  # entries, whose dense rows are fetched while the present ones are added
_LINE = 64  # bytes that the processor fetches at a time
_BLOCK = 4096  # rows at a time, so that they stay in the processor's cache


def row_blocks(size: int) -> Iterator[slice]:
    """There is always one, even of no rows."""
    return (slice(start, start + _BLOCK) for start in range(0, max(size, 1), _BLOCK))


def stacked(blocks: Iterable[sparse.csr_array]) -> sparse.csr_array:
    """Like `vstack`, in float32, but only one block is held beside the result."""
    values, columns, sizes, width = bytearray(), bytearray(), [], 0
    for block in blocks:
        values += block.data.astype(np.float32, copy=False).data
        columns += block.indices.astype(np.int32, copy=False).data
        sizes.append(np.diff(block.indptr))
        width = block.shape[1]
    starts = np.concatenate([[0], *sizes]).cumsum()
    starts = starts.astype(np.int32 if starts[-1] < 2**31 else np.int64)
    parts = np.frombuffer(values, np.float32), np.frombuffer(columns, np.int32), starts
    return sparse.csr_array(parts, (len(starts) - 1, width))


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
