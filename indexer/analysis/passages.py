"""Passages: what is scored. A short document is one passage, and a long one may be several."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from corpora.notes import progress
from corpora.records import Document
from indexer.analysis.analyzer import Analyzer
from indexer.analysis.layout import Layout
from indexer.analysis.recorder import Recorder
from indexer.analysis.token_streams import TokenStreams
from indexer.arrays.lazy_sparse import sparse
from indexer.arrays.strings import Vocabulary
from indexer.fields.columns import ColumnRecorder, Columns


class Encoded(NamedTuple):
    """The vectors of some passages, and where those lie."""

    numbers: np.ndarray
    spans: np.ndarray
    encodings: np.ndarray


@dataclass(frozen=True)
class Passages:
    """Analysed passages, a row each, with a document's passages side by side."""

    layout: Layout
    streams: TokenStreams
    numbers: np.ndarray  # each passage's document, as the store numbers them: ascending
    ids: list[str]  # each passage's document id
    spans: np.ndarray  # (rows, 2): where in the document's text
    encodings: np.ndarray  # (rows, width) float16; the width is 0 without an encoder
    columns: tuple[Columns, ...] = ()  # between them, they hold these documents and maybe others
    # Their documents by number, while a reranker may have to read them for training.
    fetch: Callable[[list[int]], Mapping[int, Document]] | None = None

    @classmethod
    def build(
        cls, documents: Iterable[tuple[int, Document]], analyzer: Analyzer, layout: Layout
    ) -> Passages:
        recorder = Recorder(analyzer, len(layout.field_weights))
        numbers, spans, ids = array("q"), array("q"), []
        columns = ColumnRecorder()
        for done, (number, document) in enumerate(documents):
            if not done % 5000:
                progress.info("Reading documents: %s", f"{done:,}")
            columns.add(number, document)
            for section in layout.cut(document):
                recorder.add(layout.field_texts(document, section))
                numbers.append(number)
                spans.extend(section[:2])
                ids.append(document.id)
        return cls(
            layout,
            recorder.finish(),
            np.array(numbers, np.int64),
            ids,
            np.array(spans, np.int64).reshape(-1, 2),
            np.zeros((len(ids), 0), np.float16),
            (columns.finish(),),
        )

    @classmethod
    def joined(cls, parts: Sequence[Passages]) -> Passages:
        """One after another, without the terms that none of them holds."""
        return cls(
            parts[0].layout,
            TokenStreams.joined([part.streams for part in parts]),
            np.concatenate([part.numbers for part in parts]),
            [id for part in parts for id in part.ids],
            np.concatenate([part.spans for part in parts]),
            np.concatenate([part.encodings for part in parts]),
            tuple(dict.fromkeys(columns for part in parts for columns in part.columns)),
        )

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, rows: np.ndarray) -> Passages:
        """Some of the rows, over the same vocabulary."""
        return replace(
            self,
            streams=self.streams.take(rows),
            numbers=self.numbers[rows],
            ids=[self.ids[row] for row in rows.tolist()],
            spans=self.spans[rows],
            encodings=self.encodings[rows],
        )

    def with_encodings_of(self, older: Sequence[Encoded]) -> Passages:
        """Each gets the vector of the older passage of its document that its middle lies in."""
        numbers = np.concatenate([part.numbers for part in older])
        starts = np.concatenate([part.spans[:, 0] for part in older])
        starts[np.diff(numbers, prepend=-1) != 0] = 0  # a document's first passage
        middles = self.spans.sum(axis=1) // 2
        rows = (numbers << 32 | starts).searchsorted(self.numbers << 32 | middles, "right")
        return replace(self, encodings=np.concatenate([p.encodings for p in older])[rows - 1])

    @property
    def vocabulary(self) -> Vocabulary:
        """The terms, commonest first, so that a basis over the commonest is one over a prefix."""
        return self.streams.vocabulary

    @cached_property
    def counts(self) -> sparse.csr_array:
        """Passages by terms. An occurrence counts as much as its field's weight."""
        weights = list(self.layout.field_weights.values())
        return self.streams.counts(weights, self.layout.stop_words)

    @cached_property
    def lengths(self) -> np.ndarray:
        """Weighted likewise, and without stop words."""
        return self.streams.lengths(list(self.layout.field_weights.values()))

    @property
    def has_terms(self) -> np.ndarray:
        """Which passages hold more than stop words."""
        return self.lengths > 0

    @cached_property
    def rows_by_id(self) -> dict[str, range]:
        rows: dict[str, range] = {}
        for row, id in enumerate(self.ids):
            rows[id] = range(rows[id].start if id in rows else row, row + 1)
        return rows
