"""Passages: what is scored. Unless it is split, a document is one passage."""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from corpora.notes import progress
from corpora.records import Document
from indexer.analysis.analyzer import Analyzer
from indexer.analysis.counting import TermCounter
from indexer.analysis.splitting import split
from indexer.lazy_sparse import sparse
from indexer.strings import Vocabulary


@dataclass(frozen=True)
class Passages:
    """Counted passages, a row each, with a document's passages side by side."""

    vocabulary: Vocabulary  # commonest first
    counts: sparse.csr_array  # packed; every passage also counts its document's title
    numbers: np.ndarray  # each passage's document, as the store numbers them: ascending
    ids: list[str]  # each passage's document id
    spans: np.ndarray  # (rows, 2): where in the document's text
    encodings: np.ndarray  # (rows, width) float16; the width is 0 without an encoder

    @classmethod
    def of(
        cls, documents: Iterable[tuple[int, Document]], analyzer: Analyzer, words: int | None
    ) -> Passages:
        counter = TermCounter(analyzer)
        numbers, spans, ids = array("q"), array("q"), []
        for done, (number, document) in enumerate(documents):
            if not done % 5000:
                progress.info("Reading documents: %s", f"{done:,}")
            for span in split(document, words):
                counter.add(document.title, document.text[span[0] : span[1]])
                numbers.append(number)
                spans.extend(span)
                ids.append(document.id)
        vocabulary, counts = _commonest_first(*counter.finish())
        no_encodings = np.zeros((len(ids), 0), np.float16)
        return cls(
            vocabulary, counts, np.array(numbers), ids, np.array(spans).reshape(-1, 2), no_encodings
        )

    @classmethod
    def joined(cls, parts: Sequence[Passages]) -> Passages:
        """One after another, without the terms that none of them holds."""
        numbering: dict[str, int] = {}
        columns = [
            np.array([numbering.setdefault(t, len(numbering)) for t in part.vocabulary], np.int32)
            for part in parts
        ]
        blocks = [
            _renumbered(part.counts, new, len(numbering))
            for part, new in zip(parts, columns, strict=True)
        ]
        return cls(
            *_commonest_first(list(numbering), sparse.vstack(blocks, format="csr")),
            np.concatenate([part.numbers for part in parts]),
            [id for part in parts for id in part.ids],
            np.concatenate([part.spans for part in parts]),
            np.concatenate([part.encodings for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, rows: np.ndarray) -> Passages:
        """Some of the rows, over the same vocabulary."""
        return replace(
            self,
            counts=self.counts[rows],
            numbers=self.numbers[rows],
            ids=[self.ids[row] for row in rows.tolist()],
            spans=self.spans[rows],
            encodings=self.encodings[rows],
        )

    @cached_property
    def has_terms(self) -> np.ndarray:
        return np.diff(self.counts.indptr) > 0

    @cached_property
    def rows_by_id(self) -> dict[str, range]:
        rows: dict[str, range] = {}
        for row, id in enumerate(self.ids):
            rows[id] = range(rows[id].start if id in rows else row, row + 1)
        return rows


def document_frequencies(counts: sparse.csr_array) -> np.ndarray:
    frequencies = np.zeros(counts.shape[1], np.int32)
    np.add.at(frequencies, counts.indices, np.int32(1))  # bincount would copy them all to int64
    return frequencies


def _commonest_first(
    terms: list[str], counts: sparse.csr_array
) -> tuple[Vocabulary, sparse.csr_array]:
    """With this order, a basis over the commonest terms is a basis over a prefix."""
    frequencies = document_frequencies(counts)
    order = np.argsort(-frequencies, kind="stable")[: np.count_nonzero(frequencies)]
    columns = np.zeros(len(terms), np.int32)
    columns[order] = np.arange(len(order))
    vocabulary = Vocabulary.of([terms[old] for old in order.tolist()])
    return vocabulary, _renumbered(counts, columns, len(order))


def _renumbered(counts: sparse.csr_array, columns: np.ndarray, width: int) -> sparse.csr_array:
    return sparse.csr_array(
        (counts.data.copy(), columns[counts.indices], counts.indptr), shape=(counts.shape[0], width)
    )
