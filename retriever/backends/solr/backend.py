"""The backend for a published collection. Its rows are Solr's documents, as dicts."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from corpora.errors import UsageError
from corpora.records import Document
from indexer.analysis.recorder import record
from indexer.analysis.sections import section_at
from indexer.analysis.streams import TokenStreams
from indexer.index.lexicon import Lexicon
from indexer.model.boosts import Boost
from indexer.settings import whole_number
from retriever.backends.interface import Matches
from retriever.backends.solr.client import CONNECTIONS
from retriever.backends.solr.collection import Collection
from retriever.backends.solr.schema import RECORD, digest, document_of, factor_of, name_of
from retriever.backends.solr.scorer import SolrScorer
from retriever.backends.solr.syntax import all_of, any_of, meeting
from retriever.query.filters import Condition, Where, conditions
from retriever.query.plan import Plan, Statistics
from retriever.query.request import Request
from retriever.query.tree import Query

T = TypeVar("T")

LARGEST_K = 10_000  # every shard sorts and sends twice this many


@dataclass(frozen=True)
class SolrBackend:
    collection: Collection
    words: tuple[Lexicon, ...] = ()  # of the collection as it was published
    conditions: tuple[Condition, ...] = ()
    filters: tuple[str, ...] = ()  # the conditions and any other limits, in Solr's syntax
    approximate = True
    compiled = False  # a request takes far longer than the plain twins do

    @property
    def statistics(self) -> Statistics:
        """The model's frozen figures, so that every shard weighs a word alike."""
        return self.collection.schema.model

    @property
    def divides_documents(self) -> bool:
        return self.collection.schema.model.layout.divides_documents

    def check(self, request: Request) -> None:
        for name, asked in (("exact", request.exact), ("explain", request.explain)):
            if asked:
                raise UsageError(f"--{name} needs a local index; Solr cannot do it")
        listing = {"--sort": request.sort, "--facets": request.facets, "--count": request.count}
        for name, given in (*listing.items(), ("a search with no text", request.browse)):
            if given:
                raise UsageError(f"{name} needs a local index; Solr cannot do it")
        whole_number("k for Solr", request.k, 1, LARGEST_K)
        whole_number("offset for Solr", request.offset, 0, LARGEST_K - request.k)

    def filtered(self, where: Where | None, excluded_id: str | None = None) -> "SolrBackend":
        filters = [meeting(condition) for condition in conditions(where)]
        if excluded_id is not None:
            filters.append(f"*:* -document:{name_of(excluded_id)}")
        return replace(self, conditions=conditions(where), filters=tuple(filters))

    def meeting(self, condition: Query) -> "SolrBackend":
        raise UsageError("--syntax needs a local index; Solr holds no positions or fields for it")

    def lexicons(self) -> tuple[Lexicon, ...]:
        return self.words

    def newer_frequencies(self, terms: Sequence[str]) -> np.ndarray:
        """Documents that were added after the model was learned may have brought new words."""
        return np.array([self._count([term]) for term in terms], np.int64)

    def pair_frequency(self, first: str, second: str) -> int:
        """Without positions, all that can be told is whether some passage holds both."""
        return min(self._count([first, second]), 1)

    def _count(self, terms: Sequence[str]) -> int:
        return self.collection.count(all_of(self.collection.schema.terms, terms, [1] * len(terms)))

    def why_no_hits(self) -> str | None:
        for condition in self.conditions:
            if not self.collection.count(f"values:{digest(condition.name)}"):
                return f"No document has the field {condition.name!r}."
        return None

    def scorer(self, plan: Plan) -> SolrScorer:
        return SolrScorer(self.collection, plan, self.filters)

    def browse(self) -> Matches:
        raise AssertionError("SolrBackend.check refuses a search with no text")

    def boost(self, boost: Boost, rows: np.ndarray) -> np.ndarray:
        signals = [boost.of_metadata(d.metadata) if d else 0 for d in self.documents(rows)]
        return np.array(signals, np.float32)

    def order(self, rows: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return np.lexsort((np.array([passage["key"] for passage in rows], str), -scores))

    def factors(self, rows: np.ndarray) -> np.ndarray:
        """A passage that vanished since it was ranked has no factor, and so a zero one."""
        found = {passage["key"]: passage for passage in rows if "feedback" in passage}
        if missing := [passage["key"] for passage in rows if passage["key"] not in found]:
            asked = {"q": any_of("key", missing), "fl": "key,feedback", "rows": len(missing)}
            answer = self.collection.select(asked | {"distrib.singlePass": "true"})
            found |= {passage["key"]: passage for passage in answer["docs"]}
        factors = np.zeros((len(rows), self.collection.schema.model.width), np.float32)
        for place, passage in enumerate(rows):
            if "feedback" in found.get(passage["key"], ()):
                factors[place] = factor_of(found[passage["key"]])
        return factors

    def norms(self, rows: np.ndarray) -> np.ndarray:
        return np.array([passage["norm"] for passage in rows], np.float32)

    def judged_slots(self, rows: np.ndarray) -> np.ndarray:
        judged = self.collection.schema.model.judged
        return judged.documents.find_all(self.ids(rows)) if judged else np.full(len(rows), -1)

    def document_keys(self, rows: np.ndarray) -> np.ndarray:
        return np.array(self.ids(rows), object)

    def ids(self, rows: np.ndarray) -> list[str]:
        return [passage["id"] for passage in rows]

    def rows_of(self, ids: Sequence[str]) -> np.ndarray:
        asked = {"q": any_of("document", map(name_of, ids)), "fq": [*self.filters, "-empty:true"]}
        asked |= {"fl": "key,id" + ",start,end" * self.divides_documents, "rows": LARGEST_K}
        return np.array(self.collection.select(asked)["docs"] if ids else [], object)

    def spans(self, rows: np.ndarray) -> np.ndarray:
        return np.array([(passage["start"], passage["end"]) for passage in rows], np.int64)

    def streams(self, rows: np.ndarray) -> list[tuple[TokenStreams, np.ndarray | slice]]:
        """Solr holds no positions, so the passages are analysed again from their texts."""
        model, texts = self.collection.schema.model, []
        for passage, found in zip(rows, self.documents(rows), strict=True):
            document = found or Document("", "")
            span = passage.get("start", 0), passage.get("end", len(document.text))
            texts.append(model.layout.field_texts(document, section_at(document, *span)))
        return [(record(model.analyzer, texts, len(model.layout.field_weights)), slice(None))]

    def documents(self, rows: np.ndarray) -> Sequence[Document | None]:
        """A row keeps its document, so that the last stage and the hits share one request."""
        unread = [passage for passage in rows if "record" not in passage]
        firsts = self.collection.firsts((passage["id"] for passage in unread), RECORD)
        documents = {id: document_of(first) for id, first in firsts.items()}
        for passage in unread:
            passage["record"] = documents.get(passage["id"])
        return [passage["record"] for passage in rows]

    def get(self, id: str) -> Document | None:
        return next(map(document_of, self.collection.firsts([id], RECORD).values()), None)

    def map(self, work: Callable[[int], T], count: int) -> Iterator[T]:
        with ThreadPoolExecutor(CONNECTIONS) as pool:
            yield from pool.map(work, range(count))
