"""A LlamaIndex retriever, and a node postprocessor that reranks."""

import asyncio
from collections.abc import Iterable
from typing import Any, Self

from corpora.errors import UsageError
from corpora.extras import require
from corpora.frameworks import EXCLUDED_FIELDS, LINK_FIELD, SOURCE_FIELD
from corpora.records import File
from retriever import Retriever, SavedModel
from retriever.hits import Hit
from retriever.integrations.exchange import (
    Index,
    add_documents,
    embeddings_for,
    metadata_of,
    needs_vectors,
    open_index,
    open_ranker,
    reranked,
    unique_id,
)
from retriever.integrations.framework_filters import Filter, combination, comparison
from retriever.query.filters import NOT, check_nesting

require("llama_index.core", "llamaindex")

# ruff: noqa: E402
from llama_index.core.callbacks import CallbackManager
from llama_index.core.postprocessor.types import BaseNodePostprocessor
from llama_index.core.retrievers import BaseRetriever
from llama_index.core.schema import (
    BaseNode,
    NodeRelationship,
    NodeWithScore,
    QueryBundle,
    RelatedNodeInfo,
    TextNode,
)
from llama_index.core.vector_stores import MetadataFilter, MetadataFilters
from pydantic import Field, PositiveInt, field_validator

__all__ = ["HdilrReranker", "HdilrRetriever"]

# In hdilr, a field that holds a list equals each of its items.
_SAME_AS = {"contains": "==", "any": "in"}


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
        where = _where(self.filters) if self.filters else None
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


def _node(hit: Hit) -> TextNode:
    # A passage's offsets are for the program. A field that the document calls "passage" is not.
    hidden = [] if "passage" in hit.metadata else ["passage"]
    metadata = metadata_of(hit)
    source = str(metadata.pop(LINK_FIELD if LINK_FIELD in metadata else SOURCE_FIELD, hit.id))
    excluded: dict[str, Any] = {
        name: [*hidden, *metadata.pop(name, ())] for name in EXCLUDED_FIELDS
    }
    return TextNode(
        id_=unique_id(hit),
        text=hit.text,
        metadata=metadata,
        relationships={NodeRelationship.SOURCE: RelatedNodeInfo(node_id=source)},
        **excluded,
    )


def _where(given: MetadataFilters | MetadataFilter, depth: int = 0) -> Filter:
    check_nesting(depth)
    if isinstance(given, MetadataFilters):
        operator = given.condition.value if given.condition else "and"
        parts = [_where(each, depth + 1) for each in given.filters]
        if operator == "not":  # Here it means that none of them holds.
            return {NOT: combination("or", parts)}
        return combination(operator, parts)
    if (operator := given.operator.value) == "is_empty":
        return {given.key: [None]}
    return comparison(given.key, _SAME_AS.get(operator, operator), given.value)
