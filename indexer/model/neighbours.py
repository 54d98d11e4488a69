"""Each passage's nearest others by Tf-Idf cosine, found in time linear in the collection."""

from __future__ import annotations

import math

import numpy as np

from indexer.arrays.lazy_sparse import sparse
from indexer.arrays.strings import narrowed
from indexer.compiling import compiled, prefetch

_NEIGHBOURS = 5
_WORK = 130_000_000  # multiplications in all, unless that leaves a passage fewer than:
_LEAST_WORK = 1024
_AHEAD = 4  # terms, whose passages are fetched while the present one's are scored


def nearest_neighbours(tfidf: sparse.csr_array) -> sparse.csr_array:
    """A square matrix with up to five cosines a row, none on the diagonal.

    Only a passage's heaviest terms and a term's heaviest passages are followed, so in a large
    collection the cosines are lower bounds.
    """
    size = tfidf.shape[0]
    terms = math.isqrt(max(_LEAST_WORK, _WORK // max(size, 1)) // 4)
    by_term = _heaviest_of(tfidf.tocsc(), 4 * terms)
    by_row = _heaviest_of(tfidf, terms)
    rows, cosines = np.zeros((size, _NEIGHBOURS), np.int32), np.zeros((size, _NEIGHBOURS), "f4")
    _nearest(*by_row, *by_term, rows, cosines)
    starts = narrowed(np.arange(size + 1) * _NEIGHBOURS)
    return sparse.csr_array((cosines.ravel(), rows.ravel(), starts), shape=(size, size))


def _heaviest_of(
    matrix: sparse.csr_array | sparse.csc_array, most: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The starts, indices and values of the matrix, with only the `most` largest of each line."""
    starts = matrix.indptr.astype(np.int64)
    return _heaviest(starts, matrix.indices, matrix.data, most)


@compiled()
def _heaviest(
    starts: np.ndarray, indices: np.ndarray, values: np.ndarray, most: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    new_starts = np.zeros_like(starts)
    for line in range(len(starts) - 1):
        new_starts[line + 1] = new_starts[line] + min(most, starts[line + 1] - starts[line])
    new_indices, new_values = np.zeros(new_starts[-1], np.uint32), np.zeros(new_starts[-1], "f4")
    for line in range(len(starts) - 1):
        first, last = new_starts[line], new_starts[line + 1] - 1
        for entry in range(starts[line], starts[line + 1]):
            if values[entry] > new_values[last]:
                place = min(last, first + entry - starts[line])
                while place > first and new_values[place - 1] < values[entry]:
                    new_values[place] = new_values[place - 1]
                    new_indices[place] = new_indices[place - 1]
                    place -= 1
                new_values[place], new_indices[place] = values[entry], indices[entry]
    return new_starts, new_indices, new_values


@compiled()
def _nearest(
    row_starts: np.ndarray,
    row_terms: np.ndarray,
    row_values: np.ndarray,
    term_starts: np.ndarray,
    term_rows: np.ndarray,
    term_values: np.ndarray,
    rows: np.ndarray,
    cosines: np.ndarray,
) -> None:
    """Fill `rows` and `cosines` with each row's largest products with other rows, best first."""
    size, last, last_entry = len(rows), rows.shape[1] - 1, len(row_terms) - 1
    sums, touched = np.zeros(size, np.float32), np.zeros(size + 1, np.uint32)
    for row in range(size):
        count = 0
        for entry in range(row_starts[row], row_starts[row + 1]):
            prefetch(term_starts, row_terms[min(entry + 2 * _AHEAD, last_entry)])
            coming = row_terms[min(entry + _AHEAD, last_entry)]
            for posting in range(term_starts[coming], term_starts[coming + 1], 16):
                prefetch(term_rows, posting)
                prefetch(term_values, posting)
            term, value = row_terms[entry], row_values[entry]
            for place in range(np.uint64(term_starts[term]), np.uint64(term_starts[term + 1])):
                other = touched[np.uint64(count)] = term_rows[place]
                count += sums[other] == 0
                sums[other] += value * term_values[place]
        sums[row], least = 0, np.float32(0)
        for visit in range(count):
            other = touched[visit]
            cosine, sums[other] = sums[other], 0
            if cosine > least:
                rank = last
                while rank and cosines[row, rank - 1] < cosine:
                    cosines[row, rank] = cosines[row, rank - 1]
                    rows[row, rank] = rows[row, rank - 1]
                    rank -= 1
                cosines[row, rank], rows[row, rank] = cosine, other
                least = cosines[row, last]
