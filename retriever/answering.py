"""From a query's text to hits, within one commit."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from corpora.errors import InputError, UsageError
from corpora.records import Document
from indexer.index.snapshot import Snapshot
from indexer.model.model import Model, Question
from indexer.settings import whole_number
from indexer.store.store import Commit
from retriever.hits import Hit, passage_hit
from retriever.search import batch
from retriever.search.explanations import explain
from retriever.search.searcher import Ranking, Request, search

T = TypeVar("T")

LONGEST_QUERY = 1_000_000  # characters
LARGEST_K = 100_000


def checked_k(k: Any) -> int:
    return whole_number("k", k, 1, LARGEST_K)


def checked_text(text: Any) -> str:
    if not isinstance(text, str):
        raise UsageError(f"a query is a string, not {type(text).__name__}")
    if len(text) > LONGEST_QUERY:
        raise InputError(f"the query has {len(text):,} characters; the limit is {LONGEST_QUERY:,}")
    return text


def checked_list(values: Any) -> list:
    """A string or a dict would be read as its letters or its keys."""
    if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
        raise UsageError(f"expected a list, not {type(values).__name__}")
    return list(values)


def question(model: Model, text: str) -> Question:
    return model.question(checked_text(text))


def hits(commit: Commit, text: str, request: Request, explained: bool) -> list[Hit]:
    snapshot = commit.snapshot
    scoring, ranking = search(snapshot, question(snapshot.model, text), request)
    found = fetched(commit, ranking)
    if not (explained and found):
        return found
    parts = explain(scoring, ranking.rows, found)
    return [replace(hit, explanation=part) for hit, part in zip(found, parts, strict=True)]


def answers(
    snapshot: Snapshot, texts: Sequence[str], request: Request, finish: Callable[[Ranking], T]
) -> list[T]:
    """`finish` of each text's ranking. It may run in another process, so it reads no table."""
    model = snapshot.model
    encodings = model.encode([checked_text(text) for text in texts], query=True)

    def answer(number: int) -> T:
        return finish(
            search(snapshot, model.question(texts[number], encodings[number]), request)[1]
        )

    return list(batch.each(answer, len(texts)))


def scores_by_id(snapshot: Snapshot, ranking: Ranking) -> dict[str, float]:
    return dict(zip(snapshot.ids(ranking.rows), ranking.scores.tolist(), strict=True))


def fetched(commit: Commit, ranking: Ranking) -> list[Hit]:
    numbers = commit.snapshot.numbers[ranking.rows].tolist()
    return as_hits(commit.snapshot, ranking, commit.tables.documents_by_number(numbers))


def as_hits(snapshot: Snapshot, ranking: Ranking, documents: Mapping[int, Document]) -> list[Hit]:
    found, numbers = [], snapshot.numbers[ranking.rows].tolist()
    for row, score, number in zip(ranking.rows, ranking.scores.tolist(), numbers, strict=True):
        span = None
        if snapshot.model.settings.split:
            segment, own = snapshot.locate(row)
            span = int(segment.spans[own, 0]), int(segment.spans[own, 1])
        found.append(passage_hit(documents[number], score, span))
    return found


def other_than(snapshot: Snapshot, number: int, allowed: np.ndarray | None) -> np.ndarray:
    others = snapshot.numbers != number
    return others if allowed is None else others & allowed
