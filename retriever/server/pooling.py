"""What to mark next: which searches, and for each, which documents.

Marks on the first page alone can only confirm the present ranking. So the documents come from
several rankings in turn, as in a pooled test collection.
"""

from collections import Counter
from collections.abc import Collection
from itertools import chain, zip_longest
from typing import Literal, NamedTuple

import numpy as np

from corpora.decoding import encodable
from corpora.errors import UsageError
from indexer.arrays.ordering import best_places
from indexer.model.supervision import Mark, query_key
from indexer.store import search_log
from retriever import Hit, Retriever
from retriever.query.request import Request
from retriever.ranking.confidence import confidences
from retriever.ranking.first_stage import FirstStage, first_stage
from retriever.ranking.head import head_of
from retriever.ranking.last_stage import Ranking
from retriever.server.reading import AS_THE_PAGE

Source = Literal["ranking", "words", "meaning", "similar"]

_DEPTH = 100  # of each ranking
_FIRST_PAGE = 10
# The present ranking has every other turn. The others give only what is not on its first page.
_TURNS: tuple[Source, ...] = ("ranking", "words", "ranking", "meaning", "ranking", "similar")
_MOST_EXAMPLES = 3  # of the documents marked relevant, whose likes are sought
MOST_ADDED = 1_000
ENOUGH_MARKS = 5  # on one search; after that, the other searches come first


class Waiting(NamedTuple):
    query: str
    searches: int
    without_click: int
    marks: int
    added: bool  # by someone who tunes the search


class Pooled(NamedTuple):
    hit: Hit
    source: Source
    rank: int | None  # in the present ranking, from 1, if it is among the first hundred


def queue(index: Retriever, limit: int) -> list[Waiting]:
    """The added queries, and then the logged ones that had hits.

    One that people leave without a click counts double.
    """
    marks = Counter(mark.query for mark in index.marks())
    with index.store.reading() as commit:
        counts = {each.query: each for each in search_log.query_counts(commit.tables)}
        added = commit.tables.queued()

    def waiting(query: str) -> Waiting:
        _, searches, _, without_click = counts.get(query, (query, 0, 0, 0))
        return Waiting(query, searches, without_click, marks[query], query in added)

    logged = [
        waiting(q)
        for q, each in counts.items()
        if each.searches > each.without_hits and q not in added
    ]
    logged.sort(key=lambda each: (each.marks >= ENOUGH_MARKS, -each.searches - each.without_click))
    return [*sorted(map(waiting, added), key=lambda each: each.marks > 0), *logged[:limit]]


def set_added(index: Retriever, more: list[str] | None) -> None:
    """Add these to the queries that are waiting or, with None, remove all that were added."""
    with index.store.changing() as tables:
        keys = (
            []
            if more is None
            else [*tables.queued(), *filter(None, map(query_key, map(encodable, more)))]
        )
        if len(keys := list(dict.fromkeys(keys))) > MOST_ADDED:
            raise UsageError(f"at most {MOST_ADDED:,} added searches can wait; remove some")
        tables.replace_queued(keys)
        tables.commit()


def pool(
    index: Retriever, text: str, count: int, seen: Collection[tuple[str, int | None]] = ()
) -> list[Pooled]:
    """Up to `count` documents, or passages of a split index, that have no mark for this query.

    Those that were `seen` are left out too.
    """
    marks = [mark for mark in index.marks() if mark.query == query_key(text)]
    is_split = index.model.settings.split is not None
    depth = _FIRST_PAGE + count + len(marks) + len(seen)
    present = index.search(text, max(depth, _DEPTH), **AS_THE_PAGE)
    sources = {"ranking": present, **_by_one_signal(index, text, depth)}
    examples = [mark.id for mark in marks if mark.grade and index.get(mark.id)][:_MOST_EXAMPLES]
    sources["similar"] = _in_turn([index.similar(id, depth) for id in examples])
    if _has_condition(index, text):  # No searcher would see what does not meet it.
        sources = {name: present if name == "ranking" else [] for name in sources}

    def key(hit: Hit) -> tuple[str, int | None]:
        return hit.id, hit.location.start if is_split and hit.location else None

    ranks = {key(hit): rank for rank, hit in enumerate(present, 1)}
    first_page = set(map(key, present[:_FIRST_PAGE]))
    waiting = {
        name: iter([hit for hit in hits if name == "ranking" or key(hit) not in first_page])
        for name, hits in sources.items()
    }
    pooled: dict[tuple[str, int | None], Pooled] = {}
    for name in _TURNS * count:
        fresh = (
            h
            for h in waiting[name]
            if not (key(h) in pooled or key(h) in seen or _is_marked(key(h), marks))
        )
        if len(pooled) < count and (hit := next(fresh, None)):
            pooled[key(hit)] = Pooled(hit, name, ranks.get(key(hit)))
    return list(pooled.values())


def _has_condition(index: Retriever, text: str) -> bool:
    with index.searching() as searcher:
        return bool(searcher.prepare(text, Request(k=1, syntax=True, prefix=True)).condition)


def _by_one_signal(index: Retriever, text: str, count: int) -> dict[str, list[Hit]]:
    """The first stage's candidates, ordered by their words alone and by their vectors alone."""
    with index.searching() as searcher:
        request = Request(k=max(count, _DEPTH), prefix=True)
        plan = searcher.plan(searcher.prepare(text, request))
        stage = first_stage(searcher.backend, plan, request)
        scores = {"words": stage.candidates.terms, "meaning": stage.candidates.factors}
        return {name: searcher.hits(_best(stage, by, count)) for name, by in scores.items()}


def _best(stage: FirstStage, scores: np.ndarray, count: int) -> Ranking:
    places = best_places(scores, stage.backend.gather(stage.candidates.rows).keys(), count)
    best = head_of(stage, places := places[scores[places] > 0])
    return Ranking(best.candidates.rows, scores[places], confidences=confidences(best))


def _is_marked(key: tuple[str, int | None], marks: list[Mark]) -> bool:
    return any(mark.id == key[0] and mark.start in (None, key[1]) for mark in marks)


def _in_turn(rankings: list[list[Hit]]) -> list[Hit]:
    return [hit for hit in chain.from_iterable(zip_longest(*rankings)) if hit]
