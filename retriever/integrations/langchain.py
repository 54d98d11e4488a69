"""A LangChain retriever, and a document compressor that reranks."""

from collections.abc import Iterable, Sequence
from typing import Any, Self

from corpora.errors import UsageError
from corpora.extras import require
from corpora.records import File
from retriever import Hit, Retriever, SavedModel
from retriever.integrations.exchange import (
    OpenIndex,
    add_documents,
    confidence_field,
    metadata_of,
    open_index,
    open_ranker,
    reranked,
    unique_id,
)
from retriever.integrations.framework_filters import with_standing_filter
from retriever.query.request import checked_list

require("langchain_core", "langchain")

# ruff: noqa: E402
from langchain_core.callbacks import Callbacks
from langchain_core.documents import BaseDocumentCompressor, Document
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import run_in_executor
from pydantic import ConfigDict, Field, PositiveInt, field_validator

__all__ = ["HdilrReranker", "HdilrRetriever"]

_SCORE = "relevance_score"  # where LangChain's own rerankers put it


class HdilrRetriever(BaseRetriever):
    """`index` is a `Retriever`, its folder or a published collection. `filter` is a `where`.

    `k`, `filter`, `min_confidence` and the query's `vector` may be given to `invoke`. The fields
    that a call's filter does not name are still filtered as they are here.
    """

    # A misspelt filter must not give unfiltered results.
    model_config = ConfigDict(extra="forbid")

    index: OpenIndex
    k: PositiveInt = 4
    filter: dict[str, Any] | None = None
    min_confidence: float | None = Field(default=None, ge=0, le=1)

    _open = field_validator("index", mode="before")(open_index)

    @classmethod
    def from_documents(
        cls,
        documents: Iterable[Document],
        embedding: Any = None,
        *,
        path: File | None = None,
        **options: Any,
    ) -> Self:
        """Build an index, in memory or at `path`. `options` are this class's and `build`'s.

        `embedding` is `build`'s `encoder`, by the name and in the place that LangChain gives it.
        """
        if embedding is not None and options.setdefault("encoder", embedding) is not embedding:
            raise UsageError("give either embedding or encoder, not both")
        own = {name: options.pop(name) for name in cls.model_fields if name in options}
        return cls(index=Retriever.build(documents, path, **options), **own)

    @classmethod
    def from_texts(
        cls,
        texts: Iterable[str],
        metadatas: Iterable[dict[str, Any]] | None = None,
        ids: Iterable[str] | None = None,
        **options: Any,
    ) -> Self:
        texts = checked_list(texts)
        fields = [{}] * len(texts) if metadatas is None else list(metadatas)
        names: list[Any] = [None] * len(texts) if ids is None else list(ids)
        if not len(texts) == len(fields) == len(names):
            raise UsageError("metadatas and ids must each have one item for every text")
        rows = zip(texts, fields, names, strict=True)
        documents = [Document(text, metadata=metadata, id=id) for text, metadata, id in rows]
        return cls.from_documents(documents, **options)

    def add_documents(
        self,
        documents: Iterable[Document],
        *,
        ids: Iterable[str] | None = None,
        vectors: Any = None,
    ) -> list[str]:
        """Returns their ids. A known id replaces its document."""
        return add_documents(self.index, documents, ids, vectors)

    async def aadd_documents(self, documents: Iterable[Document], **options: Any) -> list[str]:
        return await run_in_executor(None, self.add_documents, documents, **options)

    def _get_relevant_documents(
        self,
        query: str,
        *,
        run_manager: Any,
        k: int | None = None,
        filter: dict[str, Any] | None = None,
        min_confidence: float | None = None,
        vector: Any = None,
        verbose: bool = False,  # `invoke` has used it, and passes it on
    ) -> list[Document]:
        where = with_standing_filter(self.filter, filter)
        least = self.min_confidence if min_confidence is None else min_confidence
        hits = self.index.search(
            query, self.k if k is None else k, where=where, vector=vector, min_confidence=least
        )
        return [
            Document(hit.text, id=unique_id(hit), metadata=metadata_of(hit) | _scores(hit, least))
            for hit in hits
        ]

    async def _aget_relevant_documents(
        self, query: str, *, run_manager: Any, **options: Any
    ) -> list[Document]:
        # The inherited method would drop the options.
        return await run_in_executor(
            None, self._get_relevant_documents, query, run_manager=run_manager.get_sync(), **options
        )


class HdilrReranker(BaseDocumentCompressor):
    """Orders any retriever's documents by their text, and keeps the best `top_n`, or all.

    `model` is a `Retriever`, a `SavedModel`, or the path of either.
    """

    model_config = ConfigDict(arbitrary_types_allowed=True, extra="forbid")

    model: Retriever | SavedModel
    top_n: PositiveInt | None = None
    min_confidence: float | None = Field(default=None, ge=0, le=1)

    _open = field_validator("model", mode="before")(open_ranker)

    def compress_documents(
        self, documents: Sequence[Document], query: str, callbacks: Callbacks | None = None
    ) -> list[Document]:
        candidates = ((d.id, d.metadata.get("title"), d.page_content) for d in documents)
        least = self.min_confidence
        return [
            documents[place].model_copy(
                update={"metadata": documents[place].metadata | _scores(hit, least)}
            )
            for place, hit in reranked(self.model, query, candidates, least)[: self.top_n]
        ]


def _scores(hit: Hit, min_confidence: float | None) -> dict[str, float]:
    return {_SCORE: hit.score} | confidence_field(hit, min_confidence)
