"""What evaluation needs of a searcher, and the systems that an index gives to compare."""

import logging
import threading
from collections.abc import Mapping
from typing import Any, Protocol

from corpora.notes import log, progress
from corpora.records import Queries, Run
from indexer.model.presets import PRESETS
from retriever.api import Retriever

BASELINES = ("bm25", "tfidf")
# What each method that needs supervision is before it has any.
UNTAUGHT = {"hdilr": "tfidf", "hdlr": "lsa"}


class Searcher(Protocol):
    """A `Retriever`, or a collection published to another engine, which cannot learn."""

    def run(self, queries: Queries, k: int = ..., *, exact: bool = ...) -> Run: ...

    def info(self) -> Mapping[str, Any]: ...


def learns(method: str) -> bool:
    return PRESETS[method].supervision != "unused"


def untaught_name(method: str) -> str:
    return UNTAUGHT.get(method, f"{method}-untaught")


def rivals(method: str, *, learning: bool) -> dict[str, str]:
    """The systems shown beside the index's own, as name -> method. None of them is taught."""
    untaught = {untaught_name(method): UNTAUGHT.get(method, method)} if learning else {}
    return untaught | {name: name for name in BASELINES if name != method}


def trial(retriever: Retriever, **options: Any) -> Retriever:
    """Learn afresh in memory. Its notes are dropped: they would seem to be about the index."""
    from retriever.evaluation.trials import learn_afresh  # scoring runs alone needs no trainer

    thread = threading.get_ident()

    def from_elsewhere(_: logging.LogRecord) -> bool:
        return threading.get_ident() != thread

    log.addFilter(from_elsewhere)
    try:
        return learn_afresh(retriever, **options)
    finally:
        log.removeFilter(from_elsewhere)


def search(name: str, searcher: Searcher, queries: Queries, depth: int, exact: bool) -> Run:
    progress.info("Searching with %s", name)
    return searcher.run(queries, depth, exact=exact)


def rival_runs(
    retriever: Retriever, names: Mapping[str, str], queries: Queries, depth: int, exact: bool
) -> dict[str, Run]:
    """`names` are as `rivals` gives them."""
    return {
        name: search(name, trial(retriever, method=method), queries, depth, exact)
        for name, method in names.items()
    }
