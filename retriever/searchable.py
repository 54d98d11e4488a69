"""The ways of searching that a local index and a published collection share."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from typing import Self

from corpora.errors import InputError, UsageError
from corpora.records import Document, Queries
from retriever.hits import Hit
from retriever.query.filters import Where
from retriever.query.request import LONGEST_QUERY, Request, checked_k, checked_list
from retriever.search.searcher import Searcher
from retriever.search.snippets import Snippet, snippet


class Searchable(ABC):
    """Each method checks its arguments, and hands the work to a `Searcher`."""

    @abstractmethod
    def searching(self) -> AbstractContextManager[Searcher]:
        """The pipeline over the latest documents. It is not part of the public interface."""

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
    ) -> list[Hit]:
        """At most `k` hits, best first.

        `where` maps a field to a value, a list of values, or a range such as {">=": 2020}.
        `exact` scores every passage, and `group` keeps only each document's best one.
        """
        request = Request(k=checked_k(k), exact=exact, group=group, explain=explain)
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
    ) -> list[list[Hit]]:
        """`search` for each text, all from one commit."""
        request, texts = Request(k=checked_k(k), exact=exact, group=group), checked_list(texts)
        with self.searching() as searcher:
            rankings = searcher.filtered(where).rank_many(texts, request, lambda ranking: ranking)
            return [searcher.hits(ranking) for ranking in rankings]

    def run(
        self, queries: Queries, k: int = 100, *, where: Where | None = None, exact: bool = False
    ) -> dict[str, dict[str, float]]:
        """{query id: {document id: score}}, best first. It reads no text, so it is the fastest."""
        if not isinstance(queries, Mapping):
            raise UsageError("run takes {query id: text}; for a list of texts, use search_many")
        request, texts = Request(k=checked_k(k), exact=exact, group=True), list(queries.values())
        with self.searching() as searcher:
            found = searcher.filtered(where).rank_many(texts, request, searcher.scores_by_id)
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
    ) -> list[Hit]:
        """`search` with a document as the query, leaving that document out."""
        request = Request(k=checked_k(k), exact=exact, group=group, explain=explain)
        with self.searching() as searcher:
            if (document := searcher.backend.get(str(id))) is None:
                raise InputError(f"there is no document {id!r}")
            text = f"{document.title} {document.text}"[:LONGEST_QUERY]
            return searcher.filtered(where, excluded_id=document.id).search(text, request)

    def snippet(self, query: str, text: str) -> Snippet:
        """A short stretch of `text`, with the places of the words that match the query."""
        with self.searching() as searcher:
            return snippet(searcher.model.analyzer, query[:LONGEST_QUERY], text)

    def get(self, id: str) -> Document | None:
        with self.searching() as searcher:
            return searcher.backend.get(str(id))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
