"""A segment: some passages' postings and factors. It never changes once built."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from zlib import crc32

import numpy as np

from indexer.analysis.counting import unpacked
from indexer.analysis.passages import Passages
from indexer.index.vectors import COMPRESS_ABOVE, Factors
from indexer.lazy_sparse import sparse
from indexer.model.model import Model
from indexer.model.projection import project, vectors_of
from indexer.model.weighting import row_sums
from indexer.strings import Strings, Vocabulary


@dataclass(frozen=True, eq=False, kw_only=True)
class Segment:
    """Its arrays have a row for each passage, unless they say otherwise."""

    # Term t is in the passages rows[starts[t]:starts[t + 1]], as often as `counts` says.
    vocabulary: Vocabulary
    starts: np.ndarray
    rows: np.ndarray
    counts: np.ndarray
    lengths: np.ndarray
    total_length: float
    empty_rows: np.ndarray  # the passages that hold nothing that the ranking can see
    norms: np.ndarray
    ids: Strings
    numbers: np.ndarray
    spans: np.ndarray
    encodings: np.ndarray
    ties: np.ndarray  # a hash of the id orders equal scores, so the index's history does not
    # These rows belong to the documents in these slots of the model's judged ones.
    judged_rows: np.ndarray
    judged_slots: np.ndarray
    factors: Factors | None
    name: str = ""  # of the file that it was read from

    def __len__(self) -> int:
        return len(self.lengths)

    @classmethod
    def of(cls, passages: Passages, model: Model, *, compress: bool | None = None) -> Segment:
        size, config, factors = len(passages), model.config, None
        vectors, norms = vectors_of(passages, model)
        if model.spaces:
            if compress is None:
                chosen = model.settings.compress
                compress = size > COMPRESS_ABOVE if chosen is None else chosen
            blocks = project(vectors, passages.ids, model)
            shape = (size, model.width)
            factors = Factors.of(blocks, shape, compress=compress, unit=not config.by_distance)
        del vectors
        counts = passages.counts
        lengths = row_sums(counts, unpacked(counts.data, config.bm25.title_weight))
        empty = lengths == 0
        if factors and config.factors == "low-rank":  # it sees only the words of its basis
            empty |= ~factors.values.any(axis=1)
        postings = counts.tocsc()
        slots = model.judged.documents.find_all(passages.ids) if model.judged else np.zeros(0, int)
        return cls(
            vocabulary=passages.vocabulary,
            starts=postings.indptr.astype(np.int64),
            rows=postings.indices.astype(np.int32, copy=False).view(np.uint32),
            counts=postings.data,
            lengths=lengths,
            total_length=float(lengths.sum(dtype=np.float64)),
            empty_rows=np.flatnonzero(empty),
            norms=norms,
            ids=Strings.of(passages.ids),
            numbers=passages.numbers,
            spans=passages.spans,
            encodings=passages.encodings,
            ties=np.fromiter(map(crc32, map(str.encode, passages.ids)), np.uint32, size),
            judged_rows=np.flatnonzero(slots >= 0),
            judged_slots=slots[slots >= 0],
            factors=factors,
        )

    def passages(self) -> Passages:
        """What it was built from. Merging and learning again need nothing else."""
        starts = self.starts.astype(np.int32 if len(self.rows) < 2**31 else np.int64)
        postings = sparse.csc_array(
            (self.counts, self.rows.view(np.int32), starts), shape=(len(self), len(self.vocabulary))
        )
        counts, ids = postings.tocsr(), list(self.ids)
        return Passages(self.vocabulary, counts, self.numbers, ids, self.spans, self.encodings)

    def postings(self, terms: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """Where each term's postings start and end; an unknown term's are empty."""
        columns = self.vocabulary.find_all(terms)
        return self.starts[np.maximum(columns, 0)], self.starts[columns + 1]
