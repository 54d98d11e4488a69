"""Postings: for each term, the passages that hold it and its weighted count in each.

A posting is 32 bits: the passage's row, and below it a code for the count. So a list needs no
decoding, and a search can leap to any row of it.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import cython
import numpy as np
from cython import address, cast, pointer
from cython.cimports.indexer.arrays.pointers import (
    bools,
    f32s,
    i64,
    i64s,
    new_f32s,
    new_i64s,
    offsets_of,
    span_of,
    u32,
    u32s,
)
from cython.cimports.indexer.arrays.strings import Vocabulary
from cython.cimports.indexer.index.postings import PostingList, RowBlock, count_bits

from indexer.arrays.strings import narrowed

_STEPS = 16  # a weighted count is kept to this fraction of 1
_LARGEST_COUNT = 1 << 16  # where every weighting is flat
_MOST_CODE_BITS = 10
_COMMON = cython.declare(i64, 32)  # A common term is in one of so many rows,
_LEAST_COMMON = cython.declare(i64, 256)  # and in at least so many.
_MOST_REMEMBERED = 20_000  # terms


class Postings:
    """Terms are given by their numbers in the segment's vocabulary, and -1 has no postings.

    A posting's row is `entry >> shift`, and the bits below that are a place in `counts`.
    """

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        self.arrays = arrays
        self.entries = u32s(arrays["entries"])
        self.starts = offsets_of(arrays["starts"], len(arrays["entries"]))
        self.counts, self._blocks = arrays["counts"], dict[int, np.ndarray]()
        self.shift = len(self.counts).bit_length() - 1
        if not 0 <= self.shift <= _MOST_CODE_BITS:
            raise ValueError("the postings have no counts")

    @classmethod
    def build(cls, counts: Any) -> Self:
        """From a sparse matrix of passages by terms, in CSR form."""
        bits = min(32 - counts.shape[0].bit_length(), _MOST_CODE_BITS)
        # The counts are coded before they are transposed, so that no copy of them is made.
        codes, values = _coded(counts.data, 1 << bits)
        by_term = type(counts)((codes, counts.indices, counts.indptr), counts.shape).tocsc()
        shift = (len(values) - 1).bit_length()
        entries = by_term.indices.astype(np.int32, copy=False).view(np.uint32)
        entries <<= shift
        entries |= by_term.data
        values = np.pad(values, (0, (1 << shift) - len(values)))
        return cls({"starts": narrowed(by_term.indptr), "entries": entries, "counts": values})

    def __reduce__(self) -> tuple[Any, ...]:
        return Postings, (self.arrays,)

    def list_of(self, term: i64) -> PostingList:
        span = span_of(address(self.starts), term)
        return PostingList(self.entries + span.start, self.entries + span.end)

    def frequency(self, term: i64) -> i64:
        span = span_of(address(self.starts), term)
        return span.end - span.start

    def row_blocks(self, term: i64, size: i64) -> pointer[RowBlock]:
        """For a common term in a segment of this size, a bitmap of its rows; and else NULL.

        It is worked out once, and spares a search for each row that is looked up.
        """
        if self.frequency(term) < max(size // _COMMON, _LEAST_COMMON):
            return cython.NULL
        if (array := self._blocks.get(term)) is None:
            array, postings = np.zeros((size // 32 + 1, 2), np.uint32), self.list_of(term)
            blocks = cast(pointer[RowBlock], u32s(array))
            for place in range(postings.end - postings.first):
                if (row := postings.first[place] >> self.shift) < size:
                    blocks[row >> 5].bits |= cast(u32, 1) << (row & 31)
            for block in range(size // 32):
                blocks[block + 1].before = blocks[block].before + count_bits(blocks[block].bits)
            array = self._blocks.setdefault(term, array)  # Another thread may be reading its own.
        return cast(pointer[RowBlock], u32s(array))

    def read(self, terms: Sequence[int], size: i64) -> tuple[np.ndarray, np.ndarray]:
        """The rows and counts of these terms, one after another, in a segment of this size."""
        total = sum([self.frequency(term) for term in terms])
        rows, counts = new_i64s(total), new_f32s(total)
        own_rows, own_counts, values = i64s(rows), f32s(counts), f32s(self.counts)
        done: i64 = 0
        for term in terms:
            postings = self.list_of(term)
            for place in range(postings.end - postings.first):
                own_rows[done] = min(postings.first[place] >> self.shift, size - 1)
                own_counts[done] = values[postings.first[place] & ((1 << self.shift) - 1)]
                done += 1
        return rows, counts


@cython.final
@cython.cclass
class Frequencies:
    """In how many of some rows each term is.

    A part is a segment's vocabulary and postings, and a mask of its rows, or None for them all.
    """

    _parts: list
    _counted: dict

    def __init__(self, parts: Sequence[tuple[Any, Any, np.ndarray | None]]) -> None:
        self._parts, self._counted = list(parts), {}

    def of(self, term: str) -> int:
        vocabulary: Vocabulary
        postings: Postings
        total: i64 = 0
        if (known := self._counted.get(term)) is not None:
            return known
        has_counted = False
        for vocabulary, postings, mask in self._parts:
            number = vocabulary.find(term)
            if mask is None:
                total += postings.frequency(number)
            elif number >= 0:
                total += _count_among(postings, number, mask)
                has_counted = True
        if has_counted:
            if len(self._counted) >= _MOST_REMEMBERED:
                self._counted = {}
            self._counted[term] = total
        return total


@cython.cfunc
def _count_among(postings: Postings, term: i64, mask: np.ndarray) -> i64:
    allowed, own = bools(mask), postings.list_of(term)
    size: i64 = len(mask)
    count: i64 = 0
    for place in range(own.end - own.first):
        row = own.first[place] >> postings.shift
        count += allowed[row] if row < size else 0
    return count


def _coded(counts: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """A code for each count, and the value of each code.

    Where there are more than `most` values, neighbours among the largest share a code.
    """
    steps = np.minimum(counts, _LARGEST_COUNT)
    steps *= _STEPS
    steps = np.rint(steps, out=steps).astype(np.int32)
    is_used = np.zeros(steps.max(initial=0) + 1, bool)
    is_used[steps] = is_used[-1] = True
    used = np.flatnonzero(is_used)
    if len(used) > most:
        shared = np.linspace(most // 2, len(used) - 1, most - most // 2).astype(int)
        used = np.append(used[: most // 2], used[shared])
    codes = used.searchsorted(np.arange(len(is_used))).astype(np.min_scalar_type(len(used)))
    return codes[steps], (np.maximum(used, 1) / _STEPS).astype(np.float32)
