"""The backend for one snapshot on this machine."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar
from zlib import crc32

import numpy as np

from corpora.records import Document
from indexer.analysis.token_streams import TokenStreams
from indexer.index.snapshot import Snapshot
from indexer.model.boosts import Boost
from indexer.model.term_rows import weighted_sum
from indexer.store.store import Commit
from retriever.backends.local import batches, conditions, selecting_kernels
from retriever.backends.local.matches import LocalMatches
from retriever.backends.local.scorer import LocalScorer
from retriever.local.words import FilteredWords, LocalWords
from retriever.query.dictionary import WordSource
from retriever.query.filters import Where, allowed_rows, known_under, why_none_pass
from retriever.query.plan import Plan, Statistics
from retriever.query.request import Request
from retriever.query.tree import Query

T = TypeVar("T")


@dataclass(slots=True)
class LocalBackend:
    """Its rows are the snapshot's."""

    snapshot: Snapshot
    statistics: Statistics  # the snapshot's own, unless it holds only a part of the collection
    allowed: np.ndarray | None  # True at the rows that may be hits; None if all may
    commit: Commit | None = None  # for filters and for the documents' texts
    unstored: Mapping[int, Document] = field(default_factory=dict)  # other documents, by number
    compiled: bool = True  # whether the compiled kernels run, or their plain twins
    where: Where | None = None  # the filter that gave `allowed`
    known: dict = field(default_factory=dict)  # what was found out about the words of `allowed`

    @property
    def approximate(self) -> bool:
        return self.snapshot.approximate

    @property
    def divides_documents(self) -> bool:
        return self.snapshot.divides_documents

    def check(self, request: Request) -> None:
        """It can do all that a request may ask."""

    def filtered(self, where: Where | None, excluded_id: str | None = None) -> "LocalBackend":
        assert self.commit
        allowed = allowed_rows(self.commit, where, self.snapshot.findable)
        known = known_under(self.commit, where)
        if excluded_id is not None:
            others = ~self.snapshot.mask(self.commit.tables.numbers_by_id([excluded_id]).values())
            allowed, known = others if allowed is None else allowed & others, {}
        return replace(self, allowed=allowed, where=where, known=known)

    def meeting(self, condition: Query) -> "LocalBackend":
        allowed = conditions.rows_meeting(self.snapshot, condition, self.allowed, self.compiled)
        return replace(self, allowed=allowed)

    def words(self) -> WordSource:
        if not self.where or self.allowed is None:
            return LocalWords(self.snapshot, self.statistics, self.compiled)
        return FilteredWords(self.snapshot, self.allowed, self.known, self.compiled)

    def why_no_hits(self) -> str | None:
        return why_none_pass(self.commit, self.where) if self.commit else None

    def scorer(self, plan: Plan) -> LocalScorer:
        average_length = self.statistics.average_length
        return LocalScorer(self.snapshot, plan, self.allowed, average_length, self.compiled)

    def browse(self) -> LocalMatches:
        """A document with no word can never be searched for, but it can be listed."""
        snapshot, allowed = self.snapshot, self.allowed
        if self.commit and snapshot.findable is not snapshot.live:
            allowed = allowed_rows(self.commit, self.where, snapshot.live, quietly=True)
        rows = np.arange(snapshot.rows) if allowed is None else allowed.nonzero()[0]
        return LocalMatches(snapshot, rows, snapshot.boost_totals, allowed, self.compiled)

    def boost(self, boost: Boost, rows: np.ndarray) -> np.ndarray:
        signals = np.empty(len(rows), np.float32)
        for segment, own, places in self.snapshot.by_segment(rows):
            signals[places] = segment.boost(boost).take(own)
        return signals

    def best(
        self, rows: np.ndarray, scores: np.ndarray, count: int, *, by_document: bool = False
    ) -> np.ndarray:
        snapshot, select = self.snapshot, selecting_kernels.best_places.pick(self.compiled)
        documents = snapshot.numbers if by_document else snapshot.numbers[:0]
        return select(rows, scores, snapshot.ties, documents, count)

    def factors(self, rows: np.ndarray) -> np.ndarray:
        return self.snapshot.factors(rows)

    def sum_of_factors(self, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
        sums = [
            weighted_sum(stored.values, stored.scales, rows - span.start, weights, self.compiled)
            for segment, span in self.snapshot.parts
            if (stored := segment.factors)
        ]
        return sum(sums[1:], sums[0])

    def norms(self, rows: np.ndarray) -> np.ndarray:
        return self.snapshot.norms[rows]

    def document_keys(self, rows: np.ndarray) -> np.ndarray:
        return self.snapshot.numbers[rows]

    def ids(self, rows: np.ndarray) -> list[str]:
        return self.snapshot.ids(rows)

    def rows_of(self, ids: Sequence[str]) -> np.ndarray:
        """The hashes that settle ties find them, also where no store holds the documents."""
        if not ids:
            return np.zeros(0, np.int64)
        hashes = np.array([crc32(id.encode()) for id in ids], np.uint32)
        rows, wanted = np.flatnonzero(np.isin(self.snapshot.ties, hashes)), set(ids)
        if self.allowed is not None:
            rows = rows[self.allowed[rows]]
        return rows[[id in wanted for id in self.ids(rows)]]

    def spans(self, rows: np.ndarray) -> np.ndarray:
        spans = np.empty((len(rows), 2), np.int64)
        for segment, own, places in self.snapshot.by_segment(rows):
            spans[places] = segment.spans[own]
        return spans

    def streams(self, rows: np.ndarray) -> list[tuple[TokenStreams, np.ndarray | slice]]:
        return [
            (segment.streams.read(own, self.compiled), places)
            for segment, own, places in self.snapshot.by_segment(rows)
            if len(own)
        ]

    def documents(self, rows: np.ndarray) -> Sequence[Document | None]:
        numbers = self.snapshot.numbers[rows].tolist()
        stored = self.commit.tables.documents_by_number(numbers) if self.commit else {}
        return [stored.get(number) or self.unstored[number] for number in numbers]

    def get(self, id: str) -> Document | None:
        assert self.commit
        tables = self.commit.tables
        found = tables.documents_by_number(tables.numbers_by_id([id]).values())
        return next(iter(found.values()), None)

    def map(self, work: Callable[[int], T], count: int) -> Iterator[T]:
        return batches.each(work, count)
