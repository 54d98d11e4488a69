"""What evaluation needs of a searcher, and the systems that an index gives to compare."""

from __future__ import annotations

import logging
import threading
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Protocol

from corpora.notes import log, progress
from corpora.records import Queries, Run

if TYPE_CHECKING:
    from retriever import Retriever

BASELINES = ("bm25", "tfidf")
# The methods that learn, and what each is before it has learned.
UNTAUGHT = {"auto": "auto", "hdilr": "tfidf", "hdlr": "lsa"}


class Searcher(Protocol):
    """A `Retriever`, or a collection published to another engine, which cannot learn."""

    def run(self, queries: Queries, k: int = ..., *, exact: bool = ...) -> Run: ...

    def info(self) -> Mapping[str, Any]: ...


def untaught_name(method: str) -> str:
    return "auto-untaught" if method == "auto" else UNTAUGHT[method]


def rivals(method: str, *, learning: bool) -> dict[str, str]:
    """The systems shown beside the index's own, as name -> method. None of them is taught."""
    untaught = {untaught_name(method): UNTAUGHT[method]} if learning else {}
    return untaught | {name: name for name in BASELINES if name != method}


def trial(retriever: Retriever, **options: Any) -> Retriever:
    """Learn afresh in memory. Its notes are dropped: they would seem to be about the index."""
    thread = threading.get_ident()

    def from_elsewhere(_: logging.LogRecord) -> bool:
        return threading.get_ident() != thread

    log.addFilter(from_elsewhere)
    try:
        return retriever._trial(**options)
    finally:
        log.removeFilter(from_elsewhere)


def search(name: str, searcher: Searcher, queries: Queries, depth: int, exact: bool) -> Run:
    progress.info("Searching with %s", name)
    return searcher.run(queries, depth, exact=exact)
