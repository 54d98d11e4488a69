"""Postings: for each term, the passages that hold it and its weighted count in each."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from indexer.analysis.ragged import offsets
from indexer.index import varints
from indexer.lazy_sparse import sparse
from indexer.strings import narrowed

BLOCK = 128  # postings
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


class Blocks(NamedTuple):
    """The long lists in blocks, with what a search needs to pass a block by without decoding it.

    Terms are numbered commonest first, so the long lists are the first `len(starts) - 1`.
    """

    starts: np.ndarray  # where each term's blocks start among the arrays below
    offsets: np.ndarray  # where the block's gaps start
    last_rows: np.ndarray
    largest_counts: np.ndarray
    least_lengths: np.ndarray  # of the block's passages


@dataclass(frozen=True, eq=False, kw_only=True)
class CompressedPostings:
    """A posting is the gap from the row before, as a varint, and a code for its count."""

    starts: np.ndarray  # where each term's postings start among `codes`
    gap_starts: np.ndarray  # and where they start among `gaps`
    gaps: np.ndarray
    codes: np.ndarray  # each is a place in `count_values`
    count_values: np.ndarray
    blocks: Blocks

    @classmethod
    def build(cls, counts: sparse.csr_array, lengths: np.ndarray) -> CompressedPostings:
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

        long_lists = np.flatnonzero(sizes > BLOCK).max(initial=-1) + 1
        block_starts = offsets(-(-sizes[:long_lists] // BLOCK))
        each = np.diff(block_starts)
        edges = np.repeat(starts[:long_lists] - BLOCK * block_starts[:-1], each)
        edges += BLOCK * np.arange(len(edges))
        # The blocks and the short lists after them are encoded as the rows of one ragged array.
        data, byte_edges = varints.encode(gaps, np.concatenate([edges, starts[long_lists:]]))
        end = starts[long_lists]
        return cls(
            starts=narrowed(starts),
            gap_starts=np.concatenate([byte_edges[block_starts[:-1]], byte_edges[len(edges) :]]),
            gaps=data,
            codes=codes,
            count_values=count_values,
            blocks=Blocks(
                block_starts,
                byte_edges[: len(edges)],
                rows[np.append(edges, end)[1:] - 1].astype(np.int32),
                count_values[np.maximum.reduceat(codes[:end], edges)],
                np.minimum.reduceat(lengths[rows[:end]], edges),
            ),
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
