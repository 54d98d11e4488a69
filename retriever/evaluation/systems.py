"""What evaluation needs of a searcher, and the systems that an index gives to compare."""

from collections.abc import Mapping
from typing import Any, Protocol

from corpora.notes import progress
from corpora.records import Queries, Run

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


def search(name: str, searcher: Searcher, queries: Queries, depth: int, exact: bool) -> Run:
    progress.info("Searching with %s", name)
    return searcher.run(queries, depth, exact=exact)
