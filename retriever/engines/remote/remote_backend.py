"""The backend for a collection that was published to any engine. Its rows are dicts."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np

from corpora.errors import UsageError
from corpora.records import Document
from indexer.analysis.recorder import record
from indexer.analysis.sections import section_at
from indexer.analysis.token_streams import TokenStreams
from indexer.index.lexicon import Lexicon
from indexer.model.boosts import Boost
from indexer.model.settings import whole_number
from retriever.backends.interface import Matches, Scorer
from retriever.engines.remote.published import CONNECTIONS, Published, Row, Selection
from retriever.engines.remote.remote_scorer import best_first
from retriever.engines.remote.words import RemoteWords
from retriever.query.filters import Where, conditions, leaves, none_pass
from retriever.query.plan import Plan, Statistics
from retriever.query.request import Request
from retriever.query.tree import Query

T = TypeVar("T")

LARGEST_K = 10_000  # every shard sorts and sends twice this many
MOST_RANGES = 999  # Lucene allows 1,024 clauses in a query, nested ones too


@dataclass(frozen=True)
class RemoteBackend:
    collection: Published
    lexicons: tuple[Lexicon, ...] = ()  # of the collection as it was published
    selection: Selection = field(default_factory=Selection)
    compiled: bool = True
    approximate = True

    @property
    def statistics(self) -> Statistics:
        """The model's frozen figures, so that every shard weighs a word alike."""
        return self.collection.model

    @property
    def divides_documents(self) -> bool:
        return self.collection.model.layout.divides_documents

    def check(self, request: Request) -> None:
        local_only = {
            "--exact": request.exact,
            "--explain": request.explain,
            "--sort": request.sort,
            "--facets": request.facets,
            "--count": request.total,
            "a search with no text": request.browse,
        }
        for name, asked in local_only.items():
            if asked:
                raise self._refusal(name)
        engine = self.collection.engine
        whole_number(f"k for {engine}", request.k, 1, LARGEST_K)
        whole_number(f"offset for {engine}", request.offset, 0, LARGEST_K - request.k)

    def filtered(self, where: Where | None, excluded_id: str | None = None) -> "RemoteBackend":
        for condition in leaves(every := conditions(where)):
            if condition.globs:
                raise self._refusal("a filter by glob")
            if len(condition.ranges) > MOST_RANGES:
                raise UsageError(
                    f"the filter on {condition.name!r} lists {len(condition.ranges):,} days, and "
                    f"{self.collection.engine} takes {MOST_RANGES}; give a range"
                )
        return replace(self, selection=Selection(every, excluded_id))

    def meeting(self, condition: Query) -> "RemoteBackend":
        """An engine holds no positions or fields."""
        raise self._refusal("--syntax")

    def words(self) -> RemoteWords:
        def read(rows: list[Row]) -> TokenStreams:
            return self.streams(np.array(rows, object))[0][0]

        return RemoteWords(self.collection, self.lexicons, self.selection, read)

    def why_no_hits(self) -> str | None:
        if (every := self.selection.conditions) and not self.collection.count_holding(
            (), Selection(every)
        ):
            return none_pass(every, self.collection.has_field)
        return None

    def scorer(self, plan: Plan) -> Scorer:
        return self.collection.scorer(plan, self.selection)

    def browse(self) -> Matches:
        raise AssertionError("RemoteBackend.check refuses a search with no text")

    def boost(self, boost: Boost, rows: np.ndarray) -> np.ndarray:
        signals = [boost.of_metadata(d.metadata) if d else 0 for d in self.documents(rows)]
        return np.array(signals, np.float32)

    def best(
        self, rows: np.ndarray, scores: np.ndarray, count: int, *, by_document: bool = False
    ) -> np.ndarray:
        places = best_first(rows, scores)
        if by_document:
            firsts = np.unique(self.document_keys(rows[places]), return_index=True)[1]
            places = places[np.sort(firsts)]
        return places[:count]

    def factors(self, rows: np.ndarray) -> np.ndarray:
        """A row keeps its factor. One that vanished since it was ranked gets a zero one."""
        width = self.collection.model.width
        if unread := [passage for passage in rows if "vector" not in passage]:
            found = self.collection.factors(unread)
            for passage in unread:
                passage["vector"] = found.get(passage["key"], np.zeros(width))
        return np.array([passage["vector"] for passage in rows], np.float32).reshape(
            len(rows), width
        )

    def sum_of_factors(self, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return weights @ self.factors(rows)

    def norms(self, rows: np.ndarray) -> np.ndarray:
        return np.array([passage["norm"] for passage in rows], np.float32)

    def document_keys(self, rows: np.ndarray) -> np.ndarray:
        return np.array(list(map(hash, self.ids(rows))), np.int64)

    def ids(self, rows: np.ndarray) -> list[str]:
        return [passage["id"] for passage in rows]

    def rows_of(self, ids: Sequence[str]) -> np.ndarray:
        return np.array(self.collection.rows_of(ids, self.selection) if ids else [], object)

    def spans(self, rows: np.ndarray) -> np.ndarray:
        return np.array([(passage["start"], passage["end"]) for passage in rows], np.int64)

    def streams(self, rows: np.ndarray) -> list[tuple[TokenStreams, np.ndarray | slice]]:
        """An engine holds no positions, so the passages are analysed again from their texts."""
        model, texts = self.collection.model, []
        for passage, found in zip(rows, self.documents(rows), strict=True):
            document = found or Document("", "")
            span = passage.get("start", 0), passage.get("end", len(document.text))
            texts.append(model.layout.field_texts(document, section_at(document, *span)))
        return [(record(model.analyzer, texts, len(model.layout.field_weights)), slice(None))]

    def documents(self, rows: np.ndarray) -> Sequence[Document | None]:
        """A row keeps its document, so that the last stage and the hits share one request."""
        if unread := [passage for passage in rows if "record" not in passage]:
            documents = self.collection.documents(list({passage["id"] for passage in unread}))
            for passage in unread:
                passage["record"] = documents.get(passage["id"])
        return [passage["record"] for passage in rows]

    def get(self, id: str) -> Document | None:
        return self.collection.documents([id]).get(id)

    def map(self, work: Callable[[int], T], count: int) -> Iterator[T]:
        with ThreadPoolExecutor(CONNECTIONS) as pool:
            yield from pool.map(work, range(count))

    def _refusal(self, feature: str) -> UsageError:
        return UsageError(f"{feature} needs a local index; {self.collection.engine} cannot do it")
