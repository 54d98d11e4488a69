"""`Retriever`: the one way in, for programs, the command line, the server and the adapters."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from corpora.errors import InputError, UsageError
from corpora.records import Document, File, Qrels, Queries
from indexer.settings import Settings
from indexer.store.feedback import delete_feedback, put_feedback
from indexer.store.store import Commit, Store
from indexer.supervision import Labels, stored_judgments, stored_labels
from retriever import answering
from retriever.answering import LONGEST_QUERY, checked_k, checked_list, checked_text
from retriever.hits import Hit
from retriever.index_info import describe
from retriever.query.filters import Where, allowed_rows
from retriever.search.searcher import Request
from retriever.search.snippets import Snippet, snippet

if TYPE_CHECKING:  # the writing side is imported late, since a query never needs it
    from indexer.intake import Changes, Record
    from indexer.writer import Source


class Retriever:
    """An index. Make one with `build` or `open`.

    It may be used from many threads, and each call sees the latest commit, whoever made it.

    >>> search = Retriever.build(["reset your password", "track a parcel"])
    >>> search.search("passwords")[0].text
    'reset your password'
    """

    def __init__(self, store: Store) -> None:
        if not isinstance(store, Store):
            raise UsageError("use Retriever.open(path), or Retriever.build(source)")
        self.store = store

    @classmethod
    def build(
        cls,
        source: "Source",
        path: File | None = None,
        *,
        queries: Queries | File | None = None,
        qrels: Qrels | File | None = None,
        pairs: Iterable[tuple[str, str, bool]] | File | None = None,
        clicks: Iterable[Any] | File | None = None,
        **options: Any,
    ) -> Self:
        """Index a file, a folder, a list of `Path`s, or an iterable of strings or dicts.

        An index at `path` is replaced only once the new one is whole; with no path, the index
        stays in memory. `options` are those of the `index` command: method, labels, rank, basis,
        gamma, seed, encoder, compress, language, stemmer, split, id_field, title_field and
        text_field.
        """
        from retriever import building
        from retriever.training.supervision_input import read_supervision

        store = Store(None if path is None else Path(path))
        building.build(store, source, options, read_supervision(queries, qrels, pairs, clicks))
        return cls(store)

    @classmethod
    def open(cls, path: File) -> Self:
        store = Store(Path(path))
        with store.reading():
            return cls(store)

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
        with self.store.reading() as commit:
            request = Request(checked_k(k), allowed_rows(commit, where), exact, group)
            return answering.hits(commit, text, request, explain)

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
        with self.store.reading() as commit:
            request = Request(checked_k(k), allowed_rows(commit, where), exact, group)
            rankings = answering.answers(commit.snapshot, checked_list(texts), request, lambda r: r)
            return [answering.fetched(commit, ranking) for ranking in rankings]

    def run(
        self, queries: Queries, k: int = 100, *, where: Where | None = None, exact: bool = False
    ) -> dict[str, dict[str, float]]:
        """{query id: {document id: score}}, best first. It reads no text, so it is the fastest."""
        if not isinstance(queries, Mapping):
            raise UsageError("run takes {query id: text}; for a list of texts, use search_many")
        with self.store.reading() as commit:
            request = Request(checked_k(k), allowed_rows(commit, where), exact, group=True)
        finish = partial(answering.scores_by_id, commit.snapshot)
        found = answering.answers(commit.snapshot, list(queries.values()), request, finish)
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
        with self.store.reading() as commit:
            number, document = _find(commit, id)
            allowed = answering.other_than(commit.snapshot, number, allowed_rows(commit, where))
            text = f"{document.title} {document.text}"[:LONGEST_QUERY]
            return answering.hits(
                commit, text, Request(checked_k(k), allowed, exact, group), explain
            )

    def rerank(self, text: str, candidates: Iterable["Record"]) -> list[Hit]:
        """Order another engine's candidates, best first, dropping none.

        A string is a document's id or, if the index has no such id, a text that is its own id.
        A dict or a `Document` is scored by the text that it carries.
        """
        from retriever.reranking import rerank

        with self.store.reading() as (tables, _, snapshot):
            return rerank(snapshot, tables, snapshot, text, candidates)

    def snippet(self, query: str, text: str) -> Snippet:
        """A short stretch of `text`, with the places of the words that match the query."""
        with self.store.reading() as commit:
            return snippet(commit.snapshot.model.analyzer, query[:LONGEST_QUERY], text)

    def get(self, id: str) -> Document | None:
        with self.store.reading() as (tables, _, _):
            found = tables.documents_by_number(tables.numbers_by_id([str(id)]).values())
        return next(iter(found.values()), None)

    def ids(self) -> list[str]:
        with self.store.reading() as commit:
            return commit.tables.ids()

    def documents(self) -> Iterator[Document]:
        """Every document, oldest first, read a few at a time."""
        ids = self.ids()
        for start in range(0, len(ids), 500):
            with self.store.reading() as (tables, _, _):
                numbers = tables.numbers_by_id(ids[start : start + 500]).values()
                found = tables.documents_by_number(numbers)
            yield from (found[number] for number in sorted(found))

    def add(self, source: "Source") -> "Changes":
        """Add what `build` would take. A known id replaces its document."""
        from indexer.writer import add

        return add(self.store, source)

    def remove(self, ids: str | Iterable[str]) -> "Changes":
        """Remove documents; if any id is unknown, remove none."""
        from indexer.writer import remove

        return remove(self.store, list(map(str, [ids] if isinstance(ids, str | int) else ids)))

    def sync(self) -> "Changes":
        """Follow new, changed and deleted files in the indexed sources."""
        from indexer.writer import sync

        return sync(self.store)

    def learn(
        self,
        *,
        queries: Queries | File | None = None,
        qrels: Qrels | File | None = None,
        pairs: Iterable[tuple[str, str, bool]] | File | None = None,
        clicks: Iterable[Any] | File | None = None,
        forget: bool = False,
        **options: Any,
    ) -> dict[str, Any]:
        """Learn again from stored and new supervision, and return `info()["learning"]`.

        `forget` drops what was stored first. `options` may change method, labels, rank, basis,
        gamma, seed, encoder and compress.
        """
        from retriever import building
        from retriever.training.supervision_input import read_supervision

        given = read_supervision(queries, qrels, pairs, clicks)
        building.learn(self.store, options, given, forget)
        return self.info()["learning"]

    def add_feedback(self, query: str, id: str, relevant: bool) -> None:
        """Store one verdict for the next `learn`. It is on the disk when this returns."""
        put_feedback(self.store, checked_text(query), str(id), int(bool(relevant)))

    def remove_feedback(self, query: str, id: str) -> None:
        """Withdraw a verdict, if there is one."""
        delete_feedback(self.store, checked_text(query), str(id))

    def feedback(self) -> dict[str, dict[str, int]]:
        """The stored verdicts, as {query text: {document id: 1 or 0}}."""
        with self.store.reading() as commit:
            return stored_judgments(commit.tables, "feedback")

    def save_model(self, path: File) -> None:
        """Write the model without the documents, for `SavedModel.load`."""
        from retriever.saved_model import save

        with self.store.reading() as commit:
            save(commit.snapshot.model, Path(path).expanduser())

    def info(self) -> dict[str, Any]:
        with self.store.reading() as commit:
            return describe(commit, self.store.folder)

    def check(self) -> list[str]:
        """Verify every checksum, and return a line for each damaged file."""
        from indexer.store.check import problems

        return problems(self.store)

    def close(self) -> None:
        """Let go of the index's files. Using it again opens them again."""
        self.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    # What follows serves the rest of this package, and is not part of the public interface.

    def _settings(self) -> Settings:
        with self.store.reading() as commit:
            return commit.snapshot.model.settings

    def _labels(self, field: str) -> Labels:
        with self.store.reading() as commit:
            return stored_labels(commit.tables, field)

    def _taught_queries(self) -> set[str]:
        with self.store.reading() as commit:
            return set(commit.snapshot.model.taught)

    def _trial(
        self,
        *,
        method: str | None = None,
        queries: Queries | None = None,
        qrels: Qrels | None = None,
        labels: str | None = None,
        only: Collection[str] | None = None,
    ) -> "Retriever":
        """The same documents, or some of them, learned afresh in memory from just this."""
        from indexer.analysis.passages import Passages
        from retriever import building
        from retriever.training.supervision_input import read_supervision

        supervision = read_supervision(queries, qrels)
        with self.store.reading() as (tables, _, snapshot):
            if labels:
                supervision = replace(supervision, labels=stored_labels(tables, labels))
        model, passages = snapshot.model, snapshot.passages()
        if only is not None:
            kept = set(only)
            passages = Passages.joined(
                [passages.take(np.flatnonzero([i in kept for i in passages.ids]))]
            )
        settings = building.for_method(model.settings, method)
        settings = replace(settings, labels=labels) if labels else building.without_labels(settings)
        return Retriever(
            self.store.viewed_as(building.taught(passages, settings, model.analyzer, supervision))
        )


def _find(commit: Commit, id: str) -> tuple[int, Document]:
    numbers: Sequence[int] = list(commit.tables.numbers_by_id([str(id)]).values())
    if not numbers:
        raise InputError(f"the index has no document {id!r}")
    return numbers[0], commit.tables.documents_by_number(numbers)[numbers[0]]
