"""Postings: for each term, the passages that hold it and its weighted count in each."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from indexer.index import varints
from indexer.lazy_sparse import sparse
from indexer.strings import narrowed

_STEPS = 16  # a weighted count is kept to this fraction of 1
_LARGEST_COUNT = 1 << 16  # where every weighting is flat


class PostingLists(NamedTuple):
    """The nth term's passages are `rows[starts[n] : starts[n + 1]]`, in ascending order."""

    rows: np.ndarray  # int32
    counts: np.ndarray  # float32
    starts: np.ndarray  # int64


class Postings(Protocol):
    """Terms are given by their numbers in the segment's vocabulary, and -1 has no postings."""

    def frequencies(self, terms: np.ndarray) -> np.ndarray: ...

    def read(self, terms: np.ndarray, compiled: bool) -> PostingLists: ...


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
        by_term = counts.tocsc()
        starts, rows, sizes = by_term.indptr, by_term.indices, np.diff(by_term.indptr)
        gaps = np.diff(rows, prepend=rows.dtype.type(0))
        firsts = starts[:-1][sizes > 0]
        gaps[firsts] = rows[firsts]

        steps = np.rint(np.minimum(by_term.data, _LARGEST_COUNT) * _STEPS).astype(np.int32)
        used = np.zeros(steps.max(initial=0) + 1, bool)
        used[steps] = True
        codes = (used.cumsum() - 1).astype(np.min_scalar_type(used.sum()))[steps]
        count_values = (np.maximum(np.flatnonzero(used), 1) / _STEPS).astype(np.float32)

        data, gap_starts = varints.encode(gaps, starts)
        return cls(
            starts=narrowed(starts),
            gap_starts=gap_starts,
            gaps=data,
            codes=codes,
            count_values=count_values,
        )

    def frequencies(self, terms: np.ndarray) -> np.ndarray:
        return self.starts[terms + 1] - self.starts[np.maximum(terms, 0)]

    def read(self, terms: np.ndarray, compiled: bool) -> PostingLists:
        known, after = np.maximum(terms, 0), terms + 1
        decode = varints.decode.pick(compiled)
        rows, starts = decode(self.gaps, self.gap_starts[known], self.gap_starts[after], True)
        spans = zip(self.starts[known].tolist(), self.starts[after].tolist(), strict=True)
        codes = np.concatenate([self.codes[:0], *(self.codes[start:end] for start, end in spans)])
        return PostingLists(rows, self.count_values.take(codes, mode="clip"), starts)
