"""Apply a query's pins, after the last stage: pinned documents lead, and hidden ones are gone."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from indexer.store.pins import Pin
from retriever.backends.interface import Backend, Matches, Scorer
from retriever.hits import Hit
from retriever.query.request import Request
from retriever.search.last_stage import PINNED, Ranking, Signals
from retriever.search.pages import Rank, followed_by


def with_pins(rank: Rank, backend: Backend, pins: Sequence[Pin], request: Request) -> Ranking:
    """The best `request.k` hits. All those that no pin names keep their order and their scores."""
    if not pins:
        return rank(request)
    named, wanted = {pin.id for pin in pins}, request.k + len(pins)
    while True:  # Each passage of a hidden document may be a hit of its own.
        ranking = rank(request._replace(k=wanted))
        others = np.flatnonzero([id not in named for id in backend.ids(ranking.rows)])
        if len(others) >= request.k or len(ranking.rows) < wanted:
            break
        wanted *= 2
    rows = _pinned_rows(backend, [pin.id for pin in pins if not pin.hidden])
    highest = ranking.scores[0] if len(ranking.rows) else 0
    scores = (highest + np.arange(len(rows), 0, -1)).astype(np.float32)
    pinned = Ranking(
        rows, scores, Signals([PINNED], scores[:, None]), len(rows), np.ones(len(rows))
    )
    return followed_by(pinned, ranking.take(others)).take(slice(request.k))


def matches_with_pins(scorer: Scorer, backend: Backend, pins: Sequence[Pin]) -> Matches:
    """A pinned document counts as a match, and a hidden one does not."""
    added = backend.rows_of([pin.id for pin in pins if not pin.hidden])
    return scorer.matches(added, backend.rows_of([pin.id for pin in pins if pin.hidden]))


def flagged(hits: list[Hit], pins: Sequence[Pin]) -> list[Hit]:
    pinned = {pin.id for pin in pins}
    return [replace(h, pinned=True) if h.id in pinned else h for h in hits] if pinned else hits


def _pinned_rows(backend: Backend, ids: list[str]) -> np.ndarray:
    """The first passage of each of these documents that passes the filter, in their order."""
    rows = backend.rows_of(ids)
    firsts: dict[str, int] = {}
    for place, id in enumerate(backend.ids(rows)):
        firsts.setdefault(id, place)
    return rows[np.array([firsts[id] for id in ids if id in firsts], np.int64)]
