"""A Haystack retriever, writer and reranker, which can be saved and loaded with a pipeline."""

import os
from collections.abc import Iterable
from dataclasses import replace
from reprlib import repr as brief
from typing import Any, Self

from corpora.errors import UsageError
from corpora.extras import require
from corpora.records import File
from retriever import Retriever
from retriever.integrations.exchange import (
    Index,
    Ranker,
    add_documents,
    confidence_field,
    embeddings_for,
    metadata_of,
    open_index,
    open_ranker,
    reranked,
    unique_id,
)
from retriever.integrations.framework_filters import (
    Filter,
    combination,
    comparison,
    with_standing_filter,
)
from retriever.query.filters import check_nesting
from retriever.query.request import checked_k

require("haystack", "haystack")

# ruff: noqa: E402
from haystack import Document, component, default_to_dict

__all__ = ["HdilrReranker", "HdilrRetriever", "HdilrWriter"]


@component
class HdilrRetriever:
    """`index` is a `Retriever`, its folder or a published collection.

    A saved pipeline holds the folder's path, and so cannot hold a published collection.
    `top_k`, `filters` and `min_confidence` may also be given to `run`. The fields that a run's
    filters do not name are still filtered as they are here.
    """

    def __init__(
        self,
        index: Index,
        *,
        top_k: int = 10,
        filters: dict[str, Any] | None = None,
        min_confidence: float | None = None,
    ) -> None:
        self.index = open_index(index)
        self.top_k = top_k
        self.filters = filters
        self.min_confidence = min_confidence
        self._given = index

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
        query: str,
        filters: dict[str, Any] | None = None,
        top_k: int | None = None,
        query_embedding: list[float] | None = None,
        min_confidence: float | None = None,
    ) -> dict[str, list[Document]]:
        standing, given = (_where(tree) if tree else None for tree in (self.filters, filters))
        where = with_standing_filter(standing, given)
        k = self.top_k if top_k is None else top_k
        least = self.min_confidence if min_confidence is None else min_confidence
        hits = self.index.search(
            query, k, where=where, vector=query_embedding, min_confidence=least
        )
        return {
            "documents": [
                Document(
                    id=unique_id(h),
                    content=h.text,
                    meta=metadata_of(h) | confidence_field(h, least),
                    score=h.score,
                )
                for h in hits
            ]
        }

    def to_dict(self) -> dict[str, Any]:
        path = _saved_path(self._given)
        return default_to_dict(
            self,
            index=path,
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


def _where(given: dict[str, Any], depth: int = 0) -> Filter:
    check_nesting(depth)
    match given:
        case {"operator": str(operator), "conditions": list(conditions)}:
            return combination(operator, [_where(each, depth + 1) for each in conditions])
        case {"field": str(field), "operator": str(operator), "value": value}:
            if not field.startswith("meta."):
                raise UsageError(
                    f"hdilr filters only by metadata, such as meta.year, not {field!r}"
                )
            return comparison(field.removeprefix("meta."), operator, value)
    raise UsageError(
        f"cannot read the filter {brief(given)}; write "
        '{"field": "meta.year", "operator": ">=", "value": 2020}, '
        'or AND, OR or NOT over "conditions"'
    )
