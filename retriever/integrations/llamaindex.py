"""A LlamaIndex retriever."""

import asyncio

from corpora.extras import require
from retriever.hits import Hit
from retriever.integrations.exchange import Index, metadata_of, open_index, unique_id
from retriever.integrations.framework_filters import Filter, combination, comparison

require("llama_index.core", "llamaindex")

# ruff: noqa: E402
from llama_index.core.callbacks import CallbackManager
from llama_index.core.retrievers import BaseRetriever
from llama_index.core.schema import (
    NodeRelationship,
    NodeWithScore,
    QueryBundle,
    RelatedNodeInfo,
    TextNode,
)
from llama_index.core.vector_stores import MetadataFilter, MetadataFilters

__all__ = ["HdilrRetriever"]

# In hdilr, a field that holds a list equals each of its items.
_SAME_AS = {"contains": "==", "any": "in"}


class HdilrRetriever(BaseRetriever):
    """`index` is a `Retriever` or its folder."""

    def __init__(
        self,
        index: Index,
        *,
        similarity_top_k: int = 10,
        filters: MetadataFilters | None = None,
        callback_manager: CallbackManager | None = None,
    ) -> None:
        super().__init__(callback_manager=callback_manager)
        self.index = open_index(index)
        self.similarity_top_k = similarity_top_k
        self.filters = filters

    def _retrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        where = _where(self.filters) if self.filters else None
        hits = self.index.search(query_bundle.query_str, self.similarity_top_k, where=where)
        return [NodeWithScore(node=_node(hit), score=hit.score) for hit in hits]

    async def _aretrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        return await asyncio.to_thread(self._retrieve, query_bundle)


def _node(hit: Hit) -> TextNode:
    # A passage's offsets are for the program. A field that the document calls "passage" is not.
    hidden = [] if "passage" in hit.metadata else ["passage"]
    return TextNode(
        id_=unique_id(hit),
        text=hit.text,
        metadata=metadata_of(hit),
        excluded_llm_metadata_keys=hidden,
        excluded_embed_metadata_keys=hidden,
        relationships={NodeRelationship.SOURCE: RelatedNodeInfo(node_id=hit.id)},
    )


def _where(given: MetadataFilters | MetadataFilter) -> Filter:
    if isinstance(given, MetadataFilters):
        operator = given.condition.value if given.condition else "and"
        return combination(operator, map(_where, given.filters))
    operator = given.operator.value
    return comparison(given.key, _SAME_AS.get(operator, operator), given.value)
