"""The ways of searching that a local index and a published collection share."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any, Self

import numpy as np

from corpora.errors import InputError, UsageError
from corpora.records import Document, Queries
from retriever.hits import Hit, Hits, Suggestion
from retriever.query.filters import Where
from retriever.query.request import (
    LONGEST_QUERY,
    Request,
    checked_confidence,
    checked_facet_limit,
    checked_fields,
    checked_k,
    checked_list,
    checked_offset,
    checked_sort,
    checked_text,
    checked_vector,
    checked_vectors,
)
from retriever.searcher import Searcher, described
from retriever.snippets.stretches import Snippet, highlighter_for, snippets


class Searchable(ABC):
    """Each method checks its arguments, and hands the work to a `Searcher`."""

    @abstractmethod
    def searching(self, *, needs_tables: bool = True) -> AbstractContextManager[Searcher]:
        """The pipeline over the latest documents. It is not part of the public interface.

        It opens sooner if it needs no tables, and can then neither filter nor read a text.
        """

    @abstractmethod
    def close(self) -> None: ...

    def search(
        self,
        text: str,
        k: int = 10,
        *,
        where: Where | None = None,
        exact: bool = False,
        group: bool = False,
        explain: bool = False,
        typos: bool = True,
        syntax: bool = False,
        vector: Any = None,
        offset: int = 0,
        sort: str | Iterable[str] | None = None,
        count: bool = False,
        facets: str | Iterable[str] | None = None,
        facet_limit: int | None = None,
        min_confidence: float | None = None,
        prefix: bool = False,
        match: str | None = None,
        distinct: str | None = None,
        refine: Where | None = None,
        facet_query: str | None = None,
    ) -> Hits:
        """At most `k` hits, best first.

        `where` maps a field to a value, a list of values, or a range such as {">=": 2020}.
        `exact` scores every passage, and `group` keeps only each document's best one.
        With `typos`, a word that the collection lacks is corrected, and the list's `corrected`
        is the text that was searched. `syntax` reads phrases, +, -, OR, prefixes and fields.
        `vector` is the query's vector, if it was made elsewhere. `min_confidence` drops the hits
        whose `confidence`, from 0 to 1, is lower. With `prefix`, the last word may be unfinished.

        `offset` skips so many hits. `sort` names fields, and "-price" puts the highest first.
        `count` sets the list's `total`, and `facets` sets that and its `facets`, with at most
        `facet_limit` values of each field, of those that `facet_query` finds. These cover the
        documents that `match`: those with "all" or "any" of the words, or by default with the most
        words of a short query. Other hits are `related`, and then come last. `refine` is a filter
        of which each facet ignores its own part, and `distinct` keeps one hit for each value of a
        field. With a filter, a sort or a count, an empty text stands for every document.
        """
        keys, fields = checked_sort(sort), checked_fields("facets", facets)
        is_blank = vector is None and not checked_text(text).strip()
        request = Request(
            paged=True,
            offset=checked_offset(offset),
            sort=keys,
            total=bool(count),
            facets=fields,
            facet_limit=checked_facet_limit(facet_limit),
            browse=is_blank and bool(where or keys or count or fields or refine or distinct),
            prefix=prefix,
            match=match,
            distinct=distinct,
            refine=refine,
            facet_query=facet_query or "",
            k=checked_k(k),
            exact=exact,
            group=group,
            explain=explain,
            typos=typos,
            syntax=syntax,
            vectors=checked_vector(vector),
            min_confidence=checked_confidence(min_confidence),
        )
        request.check()
        with self.searching() as searcher:
            return searcher.filtered(where).search(text, request)

    def search_many(
        self,
        texts: Iterable[str],
        k: int = 10,
        *,
        where: Where | None = None,
        exact: bool = False,
        group: bool = False,
        typos: bool = True,
        syntax: bool = False,
        vectors: Any = None,
        min_confidence: float | None = None,
        prefix: bool = False,
    ) -> list[Hits]:
        """`search` for each text, all from one commit."""
        request = Request(
            k=checked_k(k),
            exact=exact,
            group=group,
            typos=typos,
            syntax=syntax,
            prefix=prefix,
            vectors=checked_vectors(vectors),
            min_confidence=checked_confidence(min_confidence),
        )
        with self.searching() as searcher:
            return searcher.filtered(where).search_many(checked_list(texts), request)

    def run(
        self,
        queries: Queries,
        k: int = 100,
        *,
        where: Where | None = None,
        exact: bool = False,
        typos: bool = True,
        syntax: bool = False,
        vectors: Any = None,
        min_confidence: float | None = None,
        prefix: bool = False,
    ) -> dict[str, dict[str, float]]:
        """{query id: {document id: score}}, best first. It reads no text, so it is the fastest."""
        if not isinstance(queries, Mapping):
            raise UsageError("run takes {query id: text}; for a list of texts, use search_many")
        request = Request(
            k=checked_k(k),
            exact=exact,
            group=True,
            typos=typos,
            syntax=syntax,
            prefix=prefix,
            vectors=checked_vectors(vectors),
            min_confidence=checked_confidence(min_confidence) or None,
        )
        with self.searching(needs_tables=where is not None) as searcher:
            found = searcher.filtered(where).run(list(queries.values()), request)
        return dict(zip(queries, found, strict=True))

    def similar(
        self,
        id: str,
        k: int = 10,
        *,
        where: Where | None = None,
        exact: bool = False,
        group: bool = False,
        explain: bool = False,
        min_confidence: float | None = None,
    ) -> Hits:
        """`search` with a document as the query, leaving that document out."""
        request = Request(
            k=checked_k(k),
            exact=exact,
            group=group,
            explain=explain,
            typos=False,
            paged=True,
            reranks=False,
            vectors=self._vector_if_no_encoder(str(id)),
            min_confidence=checked_confidence(min_confidence),
        )
        with self.searching() as searcher:
            if (document := searcher.backend.get(str(id))) is None:
                raise InputError(f"there is no document {id!r}")
            text = f"{document.title} {document.text}"[:LONGEST_QUERY]
            hits = replace(searcher, pins=None).filtered(where, document.id).search(text, request)
            is_outside = bool(where) and not len(
                searcher.filtered(where).backend.rows_of([str(id)])
            )
        if is_outside:  # Which of its words a hit shares would tell what it says.
            hits.marked_text, hits.marked_terms = "", ()
            hits[:] = map(_without_stems, hits)
        if not hits:  # The usual notes would quote the document as the query.
            among = " that passes the filter" if where else ""
            hits.note = f"No other document{among} is like this one."
        return hits

    def suggest(self, text: str, k: int = 10, *, where: Where | None = None) -> list[Suggestion]:
        raise UsageError("suggest needs a local index; a published collection cannot do it")

    def snippet(self, query: str | Hits, text: str) -> Snippet:
        """A short stretch of `text`, with the places of the words that match the query.

        Given a search's hits in place of its text, it marks just what that search looked for.
        """
        with self.searching() as searcher:
            analyzer = searcher.model.analyzer
            if isinstance(query, str):
                query = described([], searcher.prepare(query[:LONGEST_QUERY], Request(k=1)))
        return snippets(highlighter_for(analyzer, query, [text]), [text])[0]

    def get(self, id: str) -> Document | None:
        with self.searching() as searcher:
            return searcher.backend.get(str(id))

    def _vector_if_no_encoder(self, id: str) -> np.ndarray | None:
        """A document's stored vector, as one row, where its text cannot be encoded."""
        return None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _without_stems(hit: Hit) -> Hit:
    parts = {name: replace(part, stems={}) for name, part in (hit.explanation or {}).items()}
    return replace(hit, explanation=parts or None)
