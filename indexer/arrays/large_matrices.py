"""Work on large sparse matrices that SciPy does with more time or memory."""

from collections.abc import Iterable, Iterator
from typing import Any

import cython
import numpy as np
from cython.cimports.indexer.arrays.pointers import (
    Offsets,
    data_of,
    f32,
    f32s,
    i8,
    i16,
    i32,
    i32s,
    i64,
    i64s,
    offsets_of,
    p_f32,
    p_i8,
    p_i16,
    p_i32,
    prefetch,
    prefetch_span,
    span_of,
)

from indexer.arrays.lazy_sparse import sparse

_AHEAD = cython.declare(i64, 6)  # entries, whose rows are fetched while the present one is used
_LINE = cython.declare(i64, 64)  # bytes that the processor fetches at a time
_BLOCK = 4096  # rows at a time, so that they stay in the processor's cache

Matrix = Any  # a `csr_array`, whose name here would load SciPy
Number = cython.fused_type(i8, i16, f32)


def row_blocks(size: int) -> Iterator[slice]:
    """There is always one, even of no rows."""
    return (slice(start, start + _BLOCK) for start in range(0, max(size, 1), _BLOCK))


def stacked(blocks: Iterable[Matrix]) -> Matrix:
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


@cython.final
@cython.cclass
class _Rows:
    """A float32 matrix as the kernels read it."""

    arrays: tuple
    starts: Offsets
    columns: p_i32
    values: p_f32

    def __init__(self, matrix: Matrix) -> None:
        columns = np.ascontiguousarray(matrix.indices, np.int32)
        values = np.ascontiguousarray(matrix.data, np.float32)
        if len(columns) and columns.view(np.uint32).max() >= matrix.shape[1]:
            raise ValueError(f"a matrix of {matrix.shape[1]} columns has an entry outside them")
        self.arrays = matrix.indptr, columns, values
        self.starts = offsets_of(matrix.indptr, min(len(columns), len(values)))
        self.columns, self.values = i32s(columns), f32s(values)


def sparse_product(matrix: Matrix, dense: np.ndarray) -> np.ndarray:
    """`matrix @ dense` in float32. `dense` may be int8 or int16, and is not converted."""
    if matrix.shape[1] != len(dense):
        raise ValueError(f"a {matrix.shape} matrix cannot multiply a {dense.shape} one")
    rows, dense = _Rows(matrix), np.ascontiguousarray(dense)
    width: i64 = dense.shape[1]
    product = np.zeros((matrix.shape[0], width), np.float32)
    if dense.dtype == np.int8:
        _multiply(rows, cython.cast(p_i8, data_of(dense, b"i", 1)), width, product)
    elif dense.dtype == np.int16:
        _multiply(rows, cython.cast(p_i16, data_of(dense, b"i", 2)), width, product)
    else:
        _multiply(rows, f32s(dense), width, product)
    return product


@cython.cfunc
def _multiply(
    rows: _Rows, dense: cython.pointer[Number], width: i64, product: np.ndarray
) -> cython.void:
    sums, columns, values = f32s(product), rows.columns, rows.values
    lines: i64 = width * cython.sizeof(dense[0]) // _LINE + 1
    fetched: i64 = 0  # entries
    with cython.nogil:
        for row in range(rows.starts.rows):
            span, total = span_of(cython.address(rows.starts), row), sums + row * width
            at = span.start
            while at < span.end:
                while fetched < min(at + 4 + _AHEAD, rows.starts.values):
                    coming = cython.cast(cython.p_char, dense + columns[fetched] * width)
                    for line in range(lines):
                        prefetch(coming + line * _LINE)
                    fetched += 1
                a, u = dense + columns[at] * width, values[at]
                if at + 4 > span.end:
                    for place in range(width):
                        total[place] += u * a[place]
                    at += 1
                    continue
                # With four entries at a time, the total is read and written a quarter as often.
                b, v = dense + columns[at + 1] * width, values[at + 1]
                c, w = dense + columns[at + 2] * width, values[at + 2]
                d, x = dense + columns[at + 3] * width, values[at + 3]
                for place in range(width):
                    total[place] += u * a[place] + v * b[place] + (w * c[place] + x * d[place])
                at += 4


def heaviest(matrix: Matrix, most: i64) -> Matrix:
    """The matrix with only the `most` largest values of each row, largest first."""
    rows = _Rows(matrix)
    new_starts = np.append(0, np.minimum(np.diff(matrix.indptr), most).cumsum(dtype=np.int64))
    parts = np.zeros(new_starts[-1], np.float32), np.zeros(new_starts[-1], np.int32)
    starts, values, columns = i64s(new_starts), f32s(parts[0]), i32s(parts[1])
    with cython.nogil:
        for row in range(rows.starts.rows):
            span, first = span_of(cython.address(rows.starts), row), starts[row]
            last = starts[row + 1] - first - 1
            for entry in range(span.start, span.end):
                value, column = rows.values[entry], rows.columns[entry]
                if value > values[first + last]:
                    place = min(last, entry - span.start)
                    _insert(values + first, columns + first, place, value, column)
    return sparse.csr_array((*parts, new_starts.astype(matrix.indptr.dtype)), matrix.shape)


def nearest(left: Matrix, right: Matrix, most: i64) -> tuple[np.ndarray, np.ndarray]:
    """The columns and values of the `most` largest entries in each row of `left @ right`.

    The product is square, and its diagonal is left out.
    """
    if left.shape != right.shape[::-1]:
        raise ValueError(f"a {left.shape} and a {right.shape} matrix have no square product")
    if min(left.data.min(initial=0), right.data.min(initial=0)) < 0:
        raise ValueError("nearest neighbours are found only among values that are not negative")
    rows, others, size = _Rows(left), _Rows(right), left.shape[0]
    found = np.zeros((size, most), np.int32), np.zeros((size, most), np.float32)
    scratch = np.zeros(size, np.float32), np.zeros(size + 1, np.int32)
    columns, values = i32s(found[0]), f32s(found[1])
    sums, touched = f32s(scratch[0]), i32s(scratch[1])
    with cython.nogil:
        for row in range(rows.starts.rows):
            count, first = _add_products(rows, row, others, sums, touched), row * most
            sums[row] = 0
            least: f32 = 0
            for visit in range(count):
                other = touched[visit]
                value, sums[other] = sums[other], 0
                if value > least:
                    _insert(values + first, columns + first, most - 1, value, other)
                    least = values[first + most - 1]
    return found


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _add_products(rows: _Rows, row: i64, others: _Rows, sums: p_f32, touched: p_i32) -> i64:
    """Add a row of the product to `sums`. Returns how many columns it has listed in `touched`."""
    span, last = span_of(cython.address(rows.starts), row), rows.starts.values - 1
    starts, columns, values = cython.address(others.starts), others.columns, others.values
    count: i64 = 0
    for entry in range(span.start, span.end):
        prefetch_span(starts, rows.columns[min(entry + 2 * _AHEAD, last)])
        coming = span_of(starts, rows.columns[min(entry + _AHEAD, last)])
        for line in range((coming.end - coming.start + 15) // 16):
            prefetch(columns + coming.start + 16 * line)
            prefetch(values + coming.start + 16 * line)
        theirs, value = span_of(starts, rows.columns[entry]), rows.values[entry]
        for place in range(theirs.start, theirs.end):
            other, added = columns[place], value * values[place]
            touched[count] = other
            count += (sums[other] == 0) & (added > 0)
            sums[other] += added
    return count


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _insert(values: p_f32, columns: p_i32, place: i64, value: f32, column: i32) -> cython.void:
    """Put an entry into a descending list, over the one at `place` or else further up."""
    while place and values[place - 1] < value:
        values[place], columns[place] = values[place - 1], columns[place - 1]
        place -= 1
    values[place], columns[place] = value, column
