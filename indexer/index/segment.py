"""A segment: some passages' postings and factors. It never changes once built."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from zlib import crc32

import numpy as np

from indexer.analysis.counting import unpacked
from indexer.analysis.passages import Passages
from indexer.index.vectors import COMPRESS_ABOVE, Factors
from indexer.lazy_sparse import sparse
from indexer.model.model import Model
from indexer.model.projection import project, vectors_of
from indexer.model.weighting import row_sums
from indexer.store import files
from indexer.store.packs import Arrays, nested, pack, under, unpack
from indexer.strings import Strings, Vocabulary


class Segment:
    def __init__(
        self, arrays: Arrays, factors: Factors | None, stored: list[files.Entry] | None = None
    ) -> None:
        self._arrays = arrays
        self.factors = factors
        self.stored = stored or []  # its files, once written
        self.vocabulary = Vocabulary(under("vocabulary", arrays))
        self.ids = Strings(under("ids", arrays))
        # Term t is in passages rows[starts[t]:starts[t + 1]], as often as counts says.
        self.starts, self.rows, self.counts = arrays["starts"], arrays["rows"], arrays["counts"]
        self.lengths, self.norms = arrays["lengths"], arrays["norms"]
        self.total_length = int(arrays["total_length"][0])
        self.empty_rows = arrays["empty_rows"]
        self.numbers, self.spans = arrays["numbers"], arrays["spans"]
        self.encodings = arrays["encodings"]
        self.ties = arrays["ties"]
        # These rows belong to these of the model's judged documents.
        self.judged_rows, self.judged_slots = arrays["judged_rows"], arrays["judged_slots"]

    def __len__(self) -> int:
        return len(self.lengths)

    @classmethod
    def of(cls, passages: Passages, model: Model, *, compress: bool | None = None) -> Segment:
        size, factors = len(passages), None
        vectors, norms = vectors_of(passages, model)
        if model.spaces:
            if compress is None:
                chosen = model.settings.compress
                compress = size > COMPRESS_ABOVE if chosen is None else chosen
            blocks = project(vectors, passages.ids, model)
            shape = (size, model.width)
            factors = Factors.of(blocks, shape, compress=compress, unit=not model.by_distance)
        del vectors
        lengths = row_sums(passages.counts, unpacked(passages.counts.data, model.bm25.title_weight))
        empty = lengths == 0
        if factors and model.settings.method == "hdlr":  # it sees only the words of its basis
            empty |= ~factors.values.any(axis=1)
        postings = passages.counts.tocsc()
        slots = model.judged.documents.find_all(passages.ids) if model.judged else np.zeros(0, int)
        arrays = {
            "starts": postings.indptr.astype(np.int64),
            "rows": postings.indices.astype(np.int32, copy=False).view(np.uint32),
            "counts": postings.data,
            "lengths": lengths,
            "total_length": np.array([lengths.sum(dtype=np.float64)]),
            "empty_rows": np.flatnonzero(empty),
            "norms": norms,
            "numbers": passages.numbers,
            "spans": passages.spans,
            "encodings": passages.encodings,
            # Equal scores are ordered by a hash of the id, so not by the index's history.
            "ties": np.fromiter(map(crc32, map(str.encode, passages.ids)), np.uint32, size),
            "judged_rows": np.flatnonzero(slots >= 0),
            "judged_slots": slots[slots >= 0],
        }
        arrays |= nested("vocabulary", passages.vocabulary.arrays)
        return cls(arrays | nested("ids", Strings.of(passages.ids).arrays), factors)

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

    def write(self, folder: Path) -> None:
        arrays = dict(self._arrays)
        if self.factors:
            arrays |= {"factors": self.factors.values, "scales": self.factors.scales}
        stored = [files.write(folder, "segment", pack(arrays))]
        if self.factors:
            stored.append(files.write(folder, "factors", [self.factors.serialized()]))
        self.stored = stored

    @classmethod
    def read(cls, folder: Path, stored: list[files.Entry]) -> Segment:
        paths = [files.whole(folder, entry) for entry in stored]
        arrays, _ = unpack(paths[0])
        factors = Factors.read(arrays["factors"], arrays["scales"], paths[1]) if paths[1:] else None
        return cls(arrays, factors, stored)
