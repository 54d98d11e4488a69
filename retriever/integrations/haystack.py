"""A Haystack document store, retriever, writer and reranker, which a pipeline can save."""

import asyncio
import os
import threading
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime
from reprlib import repr as brief
from typing import Any, Self

from corpora.errors import UsageError
from corpora.extras import require
from corpora.records import File
from indexer.fields.metadata import as_time, is_day
from retriever import Hit, Retriever
from retriever.integrations.chunk_store import ChunkStore
from retriever.integrations.exchange import (
    Index,
    Ranker,
    add_documents,
    confidence_field,
    embeddings_for,
    metadata_of,
    needs_vectors,
    open_index,
    open_ranker,
    reranked,
    unique_id,
)
from retriever.integrations.framework_filters import (
    Filter,
    all_of,
    combination,
    comparison,
)
from retriever.query.filters import ID, OPERATORS, check_nesting, conditions
from retriever.query.request import checked_k

require("haystack", "haystack")

# ruff: noqa: E402
from haystack import Document, component, default_to_dict
from haystack.document_stores.errors import DuplicateDocumentError
from haystack.document_stores.types import DuplicatePolicy
from haystack.errors import FilterError

__all__ = ["HdilrDocumentStore", "HdilrReranker", "HdilrRetriever", "HdilrWriter"]


class _UnreadableFilterError(UsageError, FilterError):
    """Haystack's callers catch the one, and ours the other."""


class HdilrDocumentStore:
    """Search it with `HdilrRetriever`, by words and by any embeddings that its documents have.

    The store is in memory, or in the folder `path`. If that holds no index yet, one is made with
    the `options` of `Retriever.build`. Every write is on the disk when it returns.
    """

    def __init__(self, path: File | Retriever | None = None, **options: Any) -> None:
        self.chunks = ChunkStore(path, **options)
        self.index = self.chunks.index
        self._given, self._options, self._writing = path or self.index, options, threading.Lock()

    def to_dict(self) -> dict[str, Any]:
        return default_to_dict(self, path=_saved_path(self._given), **self._options)

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        return cls(**data["init_parameters"])

    def count_documents(self) -> int:
        return self.chunks.count()

    def count_documents_by_filter(self, filters: dict[str, Any]) -> int:
        return len(self.chunks.ids(where=_where(filters)))

    def filter_documents(self, filters: dict[str, Any] | None = None) -> list[Document]:
        """An embedding comes back at unit length and half precision."""
        found = list(self.chunks.get(where=_where(filters)))
        vectors = self.chunks.embeddings([each.id for each in found])
        return [
            Document(id=d.id, content=d.text, meta=metadata_of(d), embedding=vectors.get(d.id))
            for d in found
        ]

    def write_documents(
        self, documents: list[Document], policy: DuplicatePolicy = DuplicatePolicy.NONE
    ) -> int:
        """Writes all or none. With no `policy`, a known id is an error."""
        if not (isinstance(documents, list) and all(isinstance(d, Document) for d in documents)):
            raise UsageError(f"write_documents takes a list of Documents, not {brief(documents)}")
        with self._writing:
            if policy != DuplicatePolicy.OVERWRITE:
                documents = self._new(documents, skip=policy == DuplicatePolicy.SKIP)
            return len(self.chunks.add(documents, embeddings=[d.embedding for d in documents]))

    def update_by_filter(self, filters: dict[str, Any], meta: dict[str, Any]) -> int:
        with self._writing:
            found = [replace(d, meta=d.meta | meta) for d in self.filter_documents(filters)]
            return len(self.chunks.add(found, embeddings=[d.embedding for d in found]))

    def delete_documents(self, document_ids: list[str]) -> None:
        self.chunks.remove(document_ids)

    def delete_by_filter(self, filters: dict[str, Any]) -> int:
        return self.chunks.remove(where=_where(filters))

    def delete_all_documents(self) -> None:
        self.chunks.clear()

    async def count_documents_async(self) -> int:
        return await asyncio.to_thread(self.count_documents)

    async def filter_documents_async(self, filters: dict[str, Any] | None = None) -> list[Document]:
        return await asyncio.to_thread(self.filter_documents, filters)

    async def write_documents_async(
        self, documents: list[Document], policy: DuplicatePolicy = DuplicatePolicy.NONE
    ) -> int:
        return await asyncio.to_thread(self.write_documents, documents, policy)

    async def delete_documents_async(self, document_ids: list[str]) -> None:
        await asyncio.to_thread(self.delete_documents, document_ids)

    def _new(self, documents: list[Document], *, skip: bool) -> list[Document]:
        known, new = set(self.chunks.ids(document.id for document in documents)), []
        for document in documents:
            if (id := document.id.strip()) not in known:
                known.add(id)
                new.append(document)
            elif not skip:
                raise DuplicateDocumentError(
                    f"the id {id!r} is taken, so nothing was written; give a policy of "
                    "DuplicatePolicy.OVERWRITE or SKIP"
                )
        return new


@component
class HdilrRetriever:
    """Searches a `document_store`, or an `index`: a `Retriever`, its folder or a published one.

    A saved pipeline holds the folder's path, and so cannot hold a published collection.
    `top_k`, `filters` and `min_confidence` may also be given to `run`. A result must pass both
    filters.
    """

    def __init__(
        self,
        index: Index | HdilrDocumentStore | None = None,
        *,
        document_store: HdilrDocumentStore | None = None,
        top_k: int = 10,
        filters: dict[str, Any] | None = None,
        min_confidence: float | None = None,
    ) -> None:
        given = document_store if index is None else index
        if given is None or (index is not None and document_store is not None):
            raise UsageError("give either index or document_store")
        self.document_store = given if isinstance(given, HdilrDocumentStore) else None
        self.index = given.index if isinstance(given, HdilrDocumentStore) else open_index(given)
        self.top_k = top_k
        self.filters = filters
        self.min_confidence = min_confidence
        self._given = given

    @classmethod
    def from_documents(
        cls, documents: Iterable[Document], *, path: File | None = None, **options: Any
    ) -> Self:
        """Build an index, in memory or at `path`. `options` are this class's and `build`'s."""
        names = ("top_k", "filters", "min_confidence")
        own = {name: options.pop(name) for name in names if name in options}
        return cls(Retriever.build(documents, path, **options), **own)

    @component.output_types(documents=list[Document])
    def run(
        self,
        query: str | None = None,
        filters: dict[str, Any] | None = None,
        top_k: int | None = None,
        query_embedding: list[float] | None = None,
        min_confidence: float | None = None,
    ) -> dict[str, list[Document]]:
        """It ranks best with both the `query` and, if the documents have any, its embedding."""
        if query is None and query_embedding is None:
            raise UsageError("give a query, a query_embedding or both")
        is_local = isinstance(self.index, Retriever)
        where = all_of(_where(self.filters, is_local), _where(filters, is_local))
        k, text = self.top_k if top_k is None else top_k, query or ""
        least = self.min_confidence if min_confidence is None else min_confidence
        if self.document_store:
            hits = self.document_store.chunks.search(text, k, where, query_embedding, least)
        else:
            vector = query_embedding if not text or needs_vectors(self.index) else None
            hits = self.index.search(text, k, where=where, vector=vector, min_confidence=least)
        return {"documents": [_document(hit, least) for hit in hits]}

    def to_dict(self) -> dict[str, Any]:
        given = self._given
        source: dict[str, Any] = (
            {"document_store": given}
            if isinstance(given, HdilrDocumentStore)
            else {"index": _saved_path(given)}
        )
        return default_to_dict(
            self,
            **source,
            top_k=self.top_k,
            filters=self.filters,
            min_confidence=self.min_confidence,
        )


@component
class HdilrWriter:
    """Adds documents to an index, all or none. A known id replaces its document."""

    def __init__(self, index: Index) -> None:
        self.index = open_index(index)
        self._given = index

    @component.output_types(documents_written=int)
    def run(self, documents: list[Document]) -> dict[str, int]:
        ids = add_documents(self.index, documents, vectors=embeddings_for(self.index, documents))
        return {"documents_written": len(ids)}

    def to_dict(self) -> dict[str, Any]:
        return default_to_dict(self, index=_saved_path(self._given))


@component
class HdilrReranker:
    """Orders any retriever's documents by their text, and keeps the best `top_k`, or all.

    `model` is a `Retriever`, a `SavedModel`, or the path of either.
    """

    def __init__(
        self, model: Ranker, *, top_k: int | None = None, min_confidence: float | None = None
    ) -> None:
        self.model = open_ranker(model)
        self.top_k = top_k
        self.min_confidence = min_confidence
        self._given = model

    @component.output_types(documents=list[Document])
    def run(
        self,
        query: str,
        documents: list[Document],
        top_k: int | None = None,
        min_confidence: float | None = None,
        query_embedding: list[float] | None = None,
    ) -> dict[str, list[Document]]:
        top_k = self.top_k if top_k is None else top_k
        kept = None if top_k is None else checked_k(top_k)
        candidates = ((d.id, d.meta.get("title"), d.content) for d in documents)
        least = self.min_confidence if min_confidence is None else min_confidence
        vectors, ordered = embeddings_for(self.model, documents), []
        order = reranked(self.model, query, candidates, least, query_embedding, vectors)
        for place, hit in order[:kept]:
            meta = documents[place].meta | confidence_field(hit, least)
            ordered.append(replace(documents[place], score=hit.score, meta=meta))
        return {"documents": ordered}

    def to_dict(self) -> dict[str, Any]:
        path, least = _saved_path(self._given), self.min_confidence
        return default_to_dict(self, model=path, top_k=self.top_k, min_confidence=least)


def _saved_path(given: Index | Ranker) -> str:
    """A relative path is saved as it was given, so that a project's folder can be moved."""
    path = given.store.origin if isinstance(given, Retriever) else given
    if not isinstance(path, str | os.PathLike):
        raise UsageError(
            "what is in memory or in an engine cannot be saved in a pipeline; give it a path"
        )
    return os.fspath(path)


def _document(hit: Hit, min_confidence: float | None) -> Document:
    meta = metadata_of(hit) | confidence_field(hit, min_confidence)
    return Document(id=unique_id(hit), content=hit.text, meta=meta, score=hit.score)


def _where(given: dict[str, Any] | None, is_local: bool = True) -> Filter | None:
    try:
        where = _translated(given, is_local, 0) if given else None
        conditions(where)
    except UsageError as error:
        raise _UnreadableFilterError(str(error)) from None
    return where


def _translated(given: Any, is_local: bool, depth: int) -> Filter:
    check_nesting(depth)
    match given:
        case {"operator": str(operator), "conditions": list(parts)}:
            return combination(operator, [_translated(p, is_local, depth + 1) for p in parts])
        case {"field": "id", "operator": str(sign), "value": value} if is_local:
            if sign in OPERATORS:
                raise UsageError(f"a filter cannot compare ids by {sign}")
            return comparison(ID, sign, value)
        case {"field": str(field), "operator": str(sign), "value": value}:
            if field.partition(".")[0] in Document.__dataclass_fields__.keys() - {"meta"}:
                raise UsageError(f"hdilr filters by metadata, such as meta.year, not {field!r}")
            return _compared(field.removeprefix("meta."), sign, value)
    raise UsageError(
        f"cannot read the filter {brief(given)}; write "
        '{"field": "meta.year", "operator": ">=", "value": 2020}, '
        'or AND, OR or NOT over "conditions"'
    )


def _compared(field: str, sign: str, value: Any) -> Filter:
    if sign in OPERATORS and value is None:
        return {field: []}
    if sign in OPERATORS and isinstance(value, str) and as_time(value) is None:
        raise UsageError(f"a filter's {sign} takes a number or an ISO date, not {brief(value)}")
    return comparison(field, sign, _instants(value))


def _instants(value: Any) -> Any:
    """To Haystack a day is its midnight, where to hdilr it is the whole day."""
    if isinstance(value, list):
        return list(map(_instants, value))
    is_a_day = isinstance(value, str) and is_day(value) and as_time(value) is not None
    return datetime.fromisoformat(value) if is_a_day else value
