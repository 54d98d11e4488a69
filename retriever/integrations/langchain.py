"""A LangChain vector store, a retriever, and a document compressor that reranks."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from reprlib import repr as brief
from typing import Any, Self

from corpora.errors import UsageError
from corpora.extras import require
from corpora.records import Document as Stored
from corpora.records import File
from retriever import Hit, Retriever, SavedModel
from retriever.integrations.chunk_store import ChunkStore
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
from retriever.integrations.framework_filters import Filter, all_of, comparison
from retriever.query.filters import AND, ID, NOT, OR, check_nesting
from retriever.query.request import checked_list

require("langchain_core", "langchain")

# ruff: noqa: E402
from langchain_core.callbacks import Callbacks
from langchain_core.documents import BaseDocumentCompressor, Document
from langchain_core.embeddings import Embeddings
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import run_in_executor
from langchain_core.vectorstores import VectorStore, VectorStoreRetriever
from pydantic import ConfigDict, Field, PositiveInt, field_validator

__all__ = ["HdilrReranker", "HdilrRetriever", "HdilrVectorStore"]

_SCORE = "relevance_score"  # where LangChain's own rerankers put it
_SIGNS = {"$eq": "==", "$ne": "!=", "$neq": "!=", "$in": "in", "$nin": "nin"}
_SIGNS |= {"$gt": ">", "$gte": ">=", "$lt": "<", "$lte": "<="}

StoreFilter = Filter | Callable[[Document], bool] | None


class HdilrVectorStore(VectorStore):
    """Ranks by words and, if there is an `embedding`, by its vectors too.

    The store is in memory, or in the folder `path`. If that holds no index yet, one is made with
    the `options` of `Retriever.build`. Every write is on the disk when it returns.
    """

    def __init__(
        self,
        embedding: Embeddings | None = None,
        *,
        path: File | Retriever | None = None,
        **options: Any,
    ) -> None:
        if isinstance(embedding, str):
            raise UsageError("embedding is an Embeddings or None; for a folder, give path=")
        self._embedding, self._store = embedding, ChunkStore(path, embedding, **options)
        self.index = self._store.index

    @property
    def embeddings(self) -> Embeddings | None:
        return self._embedding

    @classmethod
    def from_texts(
        cls,
        texts: Iterable[str],
        embedding: Embeddings | None = None,
        metadatas: list[dict[str, Any]] | None = None,
        *,
        ids: list[str] | None = None,
        **options: Any,
    ) -> Self:
        store = cls(embedding, **options)
        store.add_texts(texts, metadatas, ids=ids)
        return store

    @classmethod
    def from_documents(
        cls, documents: list[Document], embedding: Embeddings | None = None, **options: Any
    ) -> Self:
        ids = options.pop("ids", None)
        store = cls(embedding, **options)
        store.add_documents(documents, ids=ids)
        return store

    def add_texts(
        self,
        texts: Iterable[str],
        metadatas: list[dict[str, Any]] | None = None,
        *,
        ids: list[str] | None = None,
        **_: Any,
    ) -> list[str]:
        return self._store.add(_documents(texts, metadatas or None, ids))

    def add_documents(
        self, documents: list[Document], ids: list[str] | None = None, **_: Any
    ) -> list[str]:
        """Returns their ids. A known id replaces its document."""
        return self._store.add(documents, ids)

    def delete(  # type: ignore[override]
        self, ids: list[str] | None = None, *, filter: StoreFilter = None
    ) -> bool:
        """Delete by ids, by a filter, or by both. An unknown id is passed over."""
        self._store.remove(ids, self._where(filter))
        return True

    def get_by_ids(self, ids: Sequence[str], /) -> list[Document]:
        return list(map(_document, self._store.get(ids)))

    def as_retriever(self, **options: Any) -> VectorStoreRetriever:
        tags = options.pop("tags", None) or self._get_retriever_tags()
        return _NarrowingRetriever(vectorstore=self, tags=tags, **options)

    def similarity_search(self, query: str, k: int = 4, **options: Any) -> list[Document]:
        """Every search takes `filter`, and `score_threshold`, which is the least confidence."""
        return list(map(_document, self._hits(query, k, **options)))

    def similarity_search_with_score(
        self, query: str, k: int = 4, **options: Any
    ) -> list[tuple[Document, float]]:
        """Higher is better."""
        return [(_document(hit), hit.score) for hit in self._hits(query, k, **options)]

    def similarity_search_by_vector(
        self, embedding: list[float], k: int = 4, **options: Any
    ) -> list[Document]:
        return self.similarity_search("", k, vector=embedding, **options)

    def max_marginal_relevance_search(
        self, query: str, k: int = 4, fetch_k: int = 20, lambda_mult: float = 0.5, **options: Any
    ) -> list[Document]:
        hits = self._hits(query, max(k, fetch_k), **options)
        return list(map(_document, self._store.diverse(hits, k, lambda_mult)))

    def max_marginal_relevance_search_by_vector(
        self,
        embedding: list[float],
        k: int = 4,
        fetch_k: int = 20,
        lambda_mult: float = 0.5,
        **options: Any,
    ) -> list[Document]:
        options["vector"] = embedding
        return self.max_marginal_relevance_search("", k, fetch_k, lambda_mult, **options)

    def _similarity_search_with_relevance_scores(
        self, query: str, k: int = 4, **options: Any
    ) -> list[tuple[Document, float]]:
        return [(_document(hit), hit.confidence) for hit in self._hits(query, k, **options)]

    async def _asimilarity_search_with_relevance_scores(
        self, query: str, k: int = 4, **options: Any
    ) -> list[tuple[Document, float]]:
        search = self._similarity_search_with_relevance_scores
        return await run_in_executor(None, search, query, k, **options)

    def _hits(
        self,
        query: str,
        k: int,
        *,
        filter: StoreFilter = None,
        score_threshold: float | None = None,
        vector: Any = None,
        fetch_k: int | None = None,  # Other stores fetch more, as they filter afterwards.
        verbose: bool = False,  # `invoke` has used it, and passes it on
    ) -> list[Hit]:
        return self._store.search(query, k, self._where(filter), vector, score_threshold)

    def _where(self, given: StoreFilter) -> Filter | None:
        if not callable(given):
            return _where(given)
        return {ID: [each.id for each in self._store.get() if given(_document(each))]}


class _NarrowingRetriever(VectorStoreRetriever):
    """LangChain's own lets a call's filter replace that of `search_kwargs`. Here both hold."""

    vectorstore: HdilrVectorStore

    def _get_relevant_documents(
        self, query: str, *, run_manager: Any, **options: Any
    ) -> list[Document]:
        filters = self.search_kwargs.get("filter"), options.get("filter")
        options["filter"] = all_of(*map(self.vectorstore._where, filters))
        return super()._get_relevant_documents(query, run_manager=run_manager, **options)

    async def _aget_relevant_documents(
        self, query: str, *, run_manager: Any, **options: Any
    ) -> list[Document]:
        return await run_in_executor(
            None, self._get_relevant_documents, query, run_manager=run_manager.get_sync(), **options
        )


class HdilrRetriever(BaseRetriever):
    """`index` is a `Retriever`, its folder or a published collection. `filter` is a `where`.

    `k`, `filter`, `min_confidence` and the query's `vector` may be given to `invoke`. A result
    must pass both filters.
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
        return cls.from_documents(_documents(texts, metadatas, ids), **options)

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
        where = all_of(_where(self.filter), _where(filter))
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


def _documents(
    texts: Iterable[str], metadatas: Iterable[dict[str, Any]] | None, ids: Iterable[str] | None
) -> list[Document]:
    texts = checked_list(texts)
    fields = [{}] * len(texts) if metadatas is None else list(metadatas)
    names: list[Any] = [None] * len(texts) if ids is None else list(ids)
    if not len(texts) == len(fields) == len(names):
        raise UsageError("metadatas and ids must each have one item for every text")
    rows = zip(texts, fields, names, strict=True)
    return [Document(text, metadata=metadata, id=id) for text, metadata, id in rows]


def _document(found: Hit | Stored) -> Document:
    return Document(found.text, id=unique_id(found), metadata=metadata_of(found))


def _where(given: Any, depth: int = 0) -> Any:
    """The operators that LangChain's stores share, such as `$gte`. The library's own pass as is."""
    check_nesting(depth)
    if given is None and not depth:
        return None
    if not isinstance(given, Mapping):
        raise UsageError(f'a filter is a dict, such as {{"year": 2020}}, not {brief(given)}')
    parts: list[Filter] = []
    for name, test in given.items():
        if name in (AND, OR) and isinstance(test, list | tuple):
            parts.append({name: [_where(each, depth + 1) for each in test]})
        elif name == NOT:
            parts.append({NOT: _where(test, depth + 1)})
        elif str(name).startswith("$") and name != ID:
            raise UsageError(f"cannot read {name} in a filter; $and and $or each take a list")
        elif isinstance(test, Mapping) and any(str(sign).startswith("$") for sign in test):
            parts += (_compared(name, sign, value) for sign, value in test.items())
        else:
            parts.append({name: test})
    return all_of(*parts) or {}


def _compared(field: str, sign: str, value: Any) -> Filter:
    value = list(value) if isinstance(value, tuple | set) else value
    if sign == "$exists":
        return comparison(field, "!=" if value else "==", None)
    if sign not in _SIGNS:
        raise UsageError(f"hdilr cannot filter by {sign}; use {', '.join(_SIGNS)} or $exists")
    return comparison(field, _SIGNS[sign], value)


def _scores(hit: Hit, min_confidence: float | None) -> dict[str, float]:
    return {_SCORE: hit.score} | confidence_field(hit, min_confidence)
