"""Postings: for each term, the passages that hold it and its weighted count in each."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from indexer.arrays.lazy_sparse import sparse
from indexer.arrays.ragged import offsets
from indexer.arrays.strings import narrowed
from indexer.compiling import Twins, compiled, prefetch
from indexer.index import varints

_STEPS = 16  # a weighted count is kept to this fraction of 1
_LARGEST_COUNT = 1 << 16  # where every weighting is flat


class PostingLists(NamedTuple):
    """The nth term's passages are `rows[starts[n] : starts[n + 1]]`, in ascending order."""

    rows: np.ndarray  # int32
    counts: np.ndarray  # float32
    starts: np.ndarray  # int64


def _coded(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A code for each count, and the value of each code."""
    steps = np.minimum(counts, _LARGEST_COUNT)
    steps *= _STEPS
    steps = np.rint(steps, out=steps).astype(np.int32)
    used = np.zeros(steps.max(initial=0) + 1, bool)
    used[steps] = True
    codes = (used.cumsum() - 1).astype(np.min_scalar_type(used.sum()))[steps]
    return codes, (np.maximum(np.flatnonzero(used), 1) / _STEPS).astype(np.float32)


@dataclass(frozen=True, eq=False, kw_only=True)
class CompressedPostings:
    """A posting is the gap from the row before, as a varint, and a code for its count."""

    starts: np.ndarray  # where each term's postings start among `codes`
    gap_starts: np.ndarray  # and where they start among `gaps`
    gaps: np.ndarray
    codes: np.ndarray  # each is a place in `count_values`
    count_values: np.ndarray

    @classmethod
    def build(cls, counts: sparse.csr_array) -> CompressedPostings:
        """From a matrix of passages by terms."""
        # The counts are coded before they are transposed, so that no copy of them is made.
        codes, count_values = _coded(counts.data)
        by_term = sparse.csr_array((codes, counts.indices, counts.indptr), counts.shape).tocsc()
        starts, gaps, codes = by_term.indptr, by_term.indices, by_term.data
        firsts = starts[:-1][np.diff(starts) > 0]
        first_rows = gaps[firsts]
        gaps[1:] -= gaps[:-1]
        gaps[firsts] = first_rows
        data, gap_starts = varints.encode(gaps, starts)
        return cls(
            starts=narrowed(starts),
            gap_starts=gap_starts,
            gaps=data,
            codes=codes,
            count_values=count_values,
        )

    def frequency(self, term: int) -> int:
        return self.starts.item(term + 1) - self.starts.item(max(term, 0))

    def frequencies(self, terms: np.ndarray) -> np.ndarray:
        return self.starts[terms + 1] - self.starts[np.maximum(terms, 0)]

    def read(self, terms: np.ndarray, compiled: bool) -> PostingLists:
        stored = self.gaps, self.gap_starts, self.codes, self.starts, self.count_values
        return PostingLists(*read_lists.pick(compiled)(*stored, terms))


@compiled()
def _read_lists(
    gaps: np.ndarray,
    gap_starts: np.ndarray,
    codes: np.ndarray,
    starts: np.ndarray,
    count_values: np.ndarray,
    terms: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Slices are cut to their arrays, so a damaged file cannot make it read outside them."""
    room = 1
    for term in terms:
        prefetch(gaps, gap_starts[max(term, 0)])
        prefetch(codes, starts[max(term, 0)])
        room += len(gaps[gap_starts[max(term, 0)] : gap_starts[term + 1]])
    rows, counts = np.empty(room, np.int32), np.empty(room, np.float32)
    edges, found, last_code = np.zeros(len(terms) + 1, np.int64), 0, len(count_values) - 1
    for place, term in enumerate(terms):
        row, shift = 0, 0
        for byte in gaps[gap_starts[max(term, 0)] : gap_starts[term + 1]]:
            goes_on = int(byte) >> 7  # It takes no branch, which would often be mispredicted.
            row += (int(byte) & 127) << (shift & 31)
            rows[np.uint64(found)] = row
            found += 1 - goes_on
            shift = (shift + 7) & -goes_on
        own_codes = codes[starts[max(term, 0)] : starts[term + 1]][: found - edges[place]]
        own_counts = counts[edges[place] :]
        for entry, code in enumerate(own_codes):
            own_counts[np.uint64(entry)] = count_values[np.uint64(min(code, last_code))]
        edges[place + 1] = found = edges[place] + len(own_codes)
    return rows[:found], counts[:found], edges


def _read_lists_plain(
    gaps: np.ndarray,
    gap_starts: np.ndarray,
    codes: np.ndarray,
    starts: np.ndarray,
    count_values: np.ndarray,
    terms: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    known, after = np.maximum(terms, 0), terms + 1
    steps, edges = varints.decode(gaps, gap_starts[known], gap_starts[after])
    sums = offsets(steps)
    rows = sums[1:] - np.repeat(sums[edges[:-1]], np.diff(edges))
    spans = zip(starts[known].tolist(), starts[after].tolist(), strict=True)
    held = np.concatenate([codes[:0], *(codes[start:end] for start, end in spans)])
    return rows.astype(np.int32), count_values.take(held, mode="clip"), edges


read_lists = Twins(_read_lists, _read_lists_plain)
