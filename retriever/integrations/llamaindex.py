"""A LlamaIndex vector store, a retriever, and a node postprocessor that reranks."""

import asyncio
from collections.abc import Iterable, Sequence
from typing import Any, Self

from corpora.errors import UsageError
from corpora.extras import require
from corpora.frameworks import EXCLUDED_FIELDS, LINK_FIELD, NODE_FIELD, SOURCE_FIELD
from corpora.records import Document, File
from indexer.fields.metadata import UNLISTED, field_name
from retriever import Retriever, SavedModel
from retriever.hits import Hit
from retriever.integrations.chunk_store import ChunkStore
from retriever.integrations.exchange import (
    Index,
    OpenIndex,
    add_documents,
    embeddings_for,
    metadata_of,
    needs_vectors,
    open_index,
    open_ranker,
    reranked,
    unique_id,
)
from retriever.integrations.framework_filters import Filter, all_of, combination, comparison
from retriever.query.filters import ID, NOT, OR, check_nesting

require("llama_index.core", "llamaindex")

# ruff: noqa: E402
from llama_index.core.callbacks import CallbackManager
from llama_index.core.postprocessor.types import BaseNodePostprocessor
from llama_index.core.retrievers import BaseRetriever
from llama_index.core.schema import (
    BaseNode,
    ImageNode,
    IndexNode,
    NodeRelationship,
    NodeWithScore,
    QueryBundle,
    TextNode,
)
from llama_index.core.vector_stores import MetadataFilter, MetadataFilters
from llama_index.core.vector_stores.types import (
    BasePydanticVectorStore,
    VectorStoreQuery,
    VectorStoreQueryResult,
)
from pydantic import Field, PositiveInt, PrivateAttr, field_validator

__all__ = ["HdilrReranker", "HdilrRetriever", "HdilrVectorStore"]

# In hdilr, a field that holds a list equals each of its items.
_SAME_AS = {"contains": "==", "any": "in"}
_WITHIN_TEXT = ("contains", "text_match", "text_match_insensitive")
_MODES = ("default", "hybrid", "semantic_hybrid", "sparse", "text_search", "mmr")
_MMR_CANDIDATES = 5  # for each result


class HdilrVectorStore(BasePydanticVectorStore):
    """Ranks by words and, if the nodes have embeddings, by those too.

    The store is in memory, or in the folder `path`. If that holds no index yet, one is made with
    the `options` of `Retriever.build`. Every write is on the disk when it returns.
    """

    stores_text: bool = True
    _store: ChunkStore = PrivateAttr()

    def __init__(self, path: File | Retriever | None = None, **options: Any) -> None:
        super().__init__(stores_text=True)
        self._store = ChunkStore(path, **options)

    @classmethod
    def class_name(cls) -> str:
        return "HdilrVectorStore"

    @property
    def client(self) -> Retriever:
        return self._store.index

    def add(self, nodes: Sequence[BaseNode], **_: Any) -> list[str]:
        return self._store.add(nodes, embeddings=[node.embedding for node in nodes])

    def get_nodes(
        self, node_ids: list[str] | None = None, filters: MetadataFilters | None = None
    ) -> list[BaseNode]:
        return list(map(_node, self._store.get(node_ids, _where(filters, self.client))))

    def delete(self, ref_doc_id: str, **_: Any) -> None:
        self._store.remove(self._cut_from([ref_doc_id]))

    def delete_nodes(
        self, node_ids: list[str] | None = None, filters: MetadataFilters | None = None, **_: Any
    ) -> None:
        self._store.remove(node_ids, _where(filters, self.client))

    def clear(self) -> None:
        self._store.clear()

    def persist(self, persist_path: str, fs: Any = None) -> None:
        if self.client.store.folder is None:
            raise UsageError("this store is in memory; to keep it, make it with a path")

    def query(  # type: ignore[override]
        self,
        query: VectorStoreQuery,
        *,
        min_confidence: float | None = None,
        mmr_threshold: float = 0.5,
    ) -> VectorStoreQueryResult:
        """The keywords come from a retriever's `vector_store_kwargs`."""
        if query.mode not in _MODES:
            raise UsageError(f"hdilr has no query mode {query.mode}; use {', '.join(_MODES)}")
        # LlamaIndex gives an empty list where it means all nodes.
        where = all_of(
            _where(query.filters, self.client),
            {ID: query.node_ids} if query.node_ids else None,
            {ID: self._cut_from(query.doc_ids)} if query.doc_ids else None,
        )
        k, is_diverse = query.similarity_top_k, query.mode == "mmr"
        by_words = query.mode in ("sparse", "text_search") or len(query.query_embedding or ()) < 2
        vector = None if by_words else query.query_embedding
        depth = k * _MMR_CANDIDATES if is_diverse else k
        hits = self._store.search(query.query_str or "", depth, where, vector, min_confidence)
        if is_diverse:
            relevance = mmr_threshold if query.mmr_threshold is None else query.mmr_threshold
            hits = self._store.diverse(hits, k, relevance)
        return VectorStoreQueryResult(
            list(map(_node, hits)), [hit.score for hit in hits], list(map(unique_id, hits))
        )

    # The inherited methods would hold up the event loop.

    async def async_add(self, nodes: Sequence[BaseNode], **_: Any) -> list[str]:
        return await asyncio.to_thread(self.add, nodes)

    async def adelete(self, ref_doc_id: str, **_: Any) -> None:
        await asyncio.to_thread(self.delete, ref_doc_id)

    async def adelete_nodes(
        self, node_ids: list[str] | None = None, filters: MetadataFilters | None = None, **_: Any
    ) -> None:
        await asyncio.to_thread(self.delete_nodes, node_ids, filters)

    async def aquery(self, query: VectorStoreQuery, **options: Any) -> VectorStoreQueryResult:
        return await asyncio.to_thread(self.query, query, **options)

    def _cut_from(self, sources: list[str]) -> list[str]:
        """The nodes of these documents. A filter finds them, but takes "1.0" for "1" too."""
        found = self._store.get(where={OR: [{n: sources} for n in (ID, SOURCE_FIELD, LINK_FIELD)]})
        wanted = set(sources)
        return [each.id for each in found if _source(each) in wanted]


class HdilrRetriever(BaseRetriever):
    """`index` is a `Retriever`, its folder or a published collection."""

    def __init__(
        self,
        index: Index,
        *,
        similarity_top_k: int = 10,
        filters: MetadataFilters | None = None,
        min_confidence: float | None = None,
        callback_manager: CallbackManager | None = None,
    ) -> None:
        super().__init__(callback_manager=callback_manager)
        self.index = open_index(index)
        self.similarity_top_k = similarity_top_k
        self.filters = filters
        self.min_confidence = min_confidence

    @classmethod
    def from_documents(
        cls, documents: Iterable[BaseNode], *, path: File | None = None, **options: Any
    ) -> Self:
        """Build an index of documents or nodes. `options` are this class's and `build`'s."""
        names = ("similarity_top_k", "filters", "min_confidence", "callback_manager")
        own = {name: options.pop(name) for name in names if name in options}
        return cls(Retriever.build(documents, path, **options), **own)

    def add_documents(self, documents: Iterable[BaseNode]) -> list[str]:
        """Add documents or nodes, and return their ids. A known id replaces its document."""
        nodes = list(documents)
        return add_documents(self.index, nodes, vectors=embeddings_for(self.index, nodes))

    def _retrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        where = _where(self.filters, self.index)
        vector = query_bundle.embedding if needs_vectors(self.index) else None
        hits = self.index.search(
            query_bundle.query_str,
            self.similarity_top_k,
            where=where,
            vector=vector,
            min_confidence=self.min_confidence,
        )
        return [NodeWithScore(node=_node(hit), score=hit.score) for hit in hits]

    async def _aretrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        return await asyncio.to_thread(self._retrieve, query_bundle)


class HdilrReranker(BaseNodePostprocessor):
    """Orders any retriever's nodes by their text, and keeps the best `top_n`, or all.

    `model` is a `Retriever`, a `SavedModel`, or the path of either.
    """

    model: Retriever | SavedModel
    top_n: PositiveInt | None = None
    min_confidence: float | None = Field(default=None, ge=0, le=1)

    _open = field_validator("model", mode="before")(open_ranker)

    @classmethod
    def class_name(cls) -> str:
        return "HdilrReranker"

    def _postprocess_nodes(
        self, nodes: list[NodeWithScore], query_bundle: QueryBundle | None = None
    ) -> list[NodeWithScore]:
        if query_bundle is None:
            raise UsageError("reranking needs the query; give query_str or query_bundle")
        candidates = ((n.node_id, n.metadata.get("title"), n.get_content()) for n in nodes)
        vector = query_bundle.embedding if needs_vectors(self.model) else None
        vectors = embeddings_for(self.model, (found.node for found in nodes))
        order = reranked(
            self.model, query_bundle.query_str, candidates, self.min_confidence, vector, vectors
        )
        return [
            NodeWithScore(node=nodes[place].node, score=hit.score)
            for place, hit in order[: self.top_n]
        ]


def _source(found: Hit | Document) -> str:
    return str(found.metadata.get(LINK_FIELD, found.metadata.get(SOURCE_FIELD, found.id)))


def _node(found: Hit | Document) -> BaseNode:
    # A passage's offsets are for the program. A field that the document calls "passage" is not.
    metadata, fields = metadata_of(found), dict(found.metadata.get(NODE_FIELD, {}))
    passage = None if "passage" in found.metadata else metadata.get("passage")
    metadata.pop(LINK_FIELD if LINK_FIELD in metadata else SOURCE_FIELD, None)
    for name in EXCLUDED_FIELDS:
        fields[name] = ["passage"] * bool(passage) + metadata.pop(name, [])
    if passage:
        shift = fields.get("start_char_idx", 0)
        fields |= {f"{end}_char_idx": shift + passage[end] for end in ("start", "end")}

    def related(other: Any) -> Any:
        if isinstance(other, list):
            return list(map(related, other))
        return {"metadata": {n: v for n, v in metadata.items() if n in found.metadata}} | other

    links = {NodeRelationship(n): related(to) for n, to in fields.get("relationships", {}).items()}
    links.setdefault(NodeRelationship.SOURCE, {"node_id": _source(found)})
    is_image = any(name.startswith("image") for name in fields)
    kind: Any = IndexNode if "index_id" in fields else ImageNode if is_image else TextNode
    fields |= {"id_": unique_id(found), "text": found.text, "metadata": metadata}
    return kind(**fields | {"relationships": links})


def _where(given: MetadataFilters | None, index: OpenIndex) -> Filter | None:
    return _translated(given, index, 0) if given and given.filters else None


def _translated(given: MetadataFilters | MetadataFilter, index: OpenIndex, depth: int) -> Filter:
    check_nesting(depth)
    if isinstance(given, MetadataFilters):
        operator = given.condition.value if given.condition else "and"
        parts = [_translated(each, index, depth + 1) for each in given.filters]
        if operator == "not":  # Here it means that none of them holds.
            return {NOT: combination("or", parts)}
        return combination(operator, parts)
    key, operator, value = given.key, given.operator.value, given.value
    if operator == "is_empty":
        return {key: [None]}
    if operator == "all" and isinstance(value, list):
        return combination("and", (comparison(key, "==", item) for item in value))
    if operator in _WITHIN_TEXT and isinstance(value, str) and isinstance(index, Retriever):
        return {ID: _holding(index, key, value, any_case=operator.endswith("insensitive"))}
    return comparison(key, _SAME_AS.get(operator, operator), value)


def _holding(index: Retriever, key: str, part: str, *, any_case: bool) -> list[str]:
    """The documents whose field has `part` within its text, or among its items."""

    def holds(value: Any) -> bool:
        if any_case:
            return isinstance(value, str) and part.lower() in value.lower()
        return isinstance(value, str | list) and part in value

    with index.store.reading() as (tables, _, _):
        name, lowered = field_name(key), field_name(part)
        numbers = tables.documents_with_values(UNLISTED, [name])  # which are too long to list
        for text, some in tables.documents_by_value(name).items():
            numbers += some if lowered in field_name(text) else ()
        found = tables.documents_by_number(set(numbers)).values()
    return [document.id for document in found if holds(document.metadata.get(key))]
