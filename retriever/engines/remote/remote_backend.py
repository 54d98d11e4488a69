"""The backend for a collection that was published to any engine. Its rows are dicts."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from corpora.errors import UsageError
from corpora.records import Document
from indexer.analysis.recorder import record
from indexer.analysis.token_streams import TokenStreams
from indexer.index.lexicon import Lexicon
from indexer.index.stored_streams import StoredStreams
from indexer.model.boosts import Boost
from indexer.model.model import Model
from retriever.engines.remote.entries import document_in, field_texts, name_of
from retriever.engines.remote.published import CONNECTIONS, Published, Row, Selection
from retriever.engines.remote.remote_scorer import column, keys_of
from retriever.engines.remote.words import RemoteWords
from retriever.query.filters import FILE_FIELDS, Where, conditions, leaves, none_pass
from retriever.query.plan import Plan, Statistics
from retriever.ranking.backend import Scorer

MOST_RANGES = 999  # Lucene allows 1,024 clauses in a query, nested ones too
_GONE = Document("", "")  # stands for one that was removed since it was ranked


@dataclass(frozen=True)
class RemoteBackend:
    collection: Published
    lexicons: tuple[Lexicon, ...] = ()  # of the collection as it was published
    selection: Selection = field(default_factory=Selection)
    approximate = may_hold_code = True
    threads = CONNECTIONS

    @property
    def model(self) -> Model:
        return self.collection.model

    @property
    def statistics(self) -> Statistics:
        """The model's frozen figures, so that every shard weighs a word alike."""
        return self.collection.model

    @property
    def divides_documents(self) -> bool:
        return self.collection.model.layout.divides_documents

    def filtered(self, where: Where | None, excluded_id: str | None = None) -> "RemoteBackend":
        for condition in leaves(every := conditions(where)):
            is_on_files = condition.name in FILE_FIELDS and not self.collection.has_field(
                condition.name
            )
            if is_on_files or condition.globs:
                what = f"on a file's {condition.name}" if is_on_files else "by glob"
                engine = self.collection.engine
                raise UsageError(f"a filter {what} needs a local index; {engine} cannot do it")
            if len(condition.ranges) > MOST_RANGES:
                raise UsageError(
                    f"the filter on {condition.name!r} lists {len(condition.ranges):,} days, and "
                    f"{self.collection.engine} takes {MOST_RANGES}; give a range"
                )
        return replace(self, selection=Selection(every, excluded_id))

    def words(self) -> RemoteWords:
        def read(rows: list[Row]) -> TokenStreams:
            return RemoteEvidence(self.collection, rows).streams()

        return RemoteWords(self.collection, self.lexicons, self.selection, read)

    def why_none_pass(self) -> str | None:
        if (every := self.selection.conditions) and not self.collection.count_holding(
            (), Selection(every)
        ):
            return none_pass(every, self.collection.has_field)
        return None

    def scorer(self, plan: Plan) -> Scorer:
        return self.collection.scorer(plan, self.selection)

    def gather(self, rows: np.ndarray) -> "RemoteEvidence":
        return RemoteEvidence(self.collection, rows.tolist())

    def rows_of(self, ids: Sequence[str]) -> np.ndarray:
        return np.array(self.collection.rows_of(ids, self.selection) if ids else [], object)

    def get(self, id: str) -> Document | None:
        return next(iter(self.collection.documents([name_of(id)])), None)


@dataclass(frozen=True)
class RemoteEvidence:
    """A row keeps what is fetched for it, so that the last stage and the hits share a request."""

    collection: Published
    rows: list[Row]

    def keys(self) -> np.ndarray:
        return keys_of(self.rows)

    def ids(self) -> list[str]:
        return [row["id"] for row in self.rows]

    def spans(self) -> np.ndarray:
        return np.array([(row["start"], row["end"]) for row in self.rows], np.int64).reshape(-1, 2)

    def tokens(self) -> list[tuple[StoredStreams, np.ndarray, np.ndarray]]:
        every = np.arange(len(self.rows))
        return [(StoredStreams.build(self.streams()), every, every)]

    def streams(self) -> TokenStreams:
        """An engine holds no positions, so the passages are analysed again from their texts."""
        model = self.collection.model
        self._read([row for row in self.rows if "texts" not in row])
        for row in self.rows:
            if "texts" not in row:
                span = (row["start"], row["end"]) if "start" in row else None
                row["texts"] = field_texts(model, row["document"] or _GONE, span)
        texts = [row["texts"] for row in self.rows]
        return record(model.analyzer, texts, len(model.layout.field_weights))

    def factors(self) -> np.ndarray:
        """One that vanished since it was ranked gets a zero factor."""
        width = self.collection.model.width
        if unread := [row for row in self.rows if "vector" not in row]:
            found = self.collection.factors(unread)
            for row in unread:
                row["vector"] = found.get(row["key"], np.zeros(width))
        return column(self.rows, "vector").reshape(-1, width)

    def norms(self) -> np.ndarray:
        return column(self.rows, "norm")

    def boost(self, boost: Boost) -> np.ndarray:
        signals = [boost.of_metadata(d.metadata) if d else 0 for d in self.documents()]
        return np.array(signals, np.float32)

    def documents(self) -> Sequence[Document | None]:
        self._read(self.rows)
        return [row["document"] for row in self.rows]

    def _read(self, rows: list[Row]) -> None:
        for row in rows:
            if "record" in row and "document" not in row:
                row["document"] = document_in(row)
        if unread := [row for row in rows if "document" not in row]:
            names = list({row["key"].partition("!")[0] for row in unread})
            documents = {document.id: document for document in self.collection.documents(names)}
            for row in unread:
                row["document"] = documents.get(row["id"])
