"""The rules that follow the last stage: verdicts on the very query, and then its pins."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from indexer.model.supervision import WHOLE_DOCUMENT
from indexer.model.verdicts import Verdict
from indexer.store.pins import Pin
from retriever.query.request import Request
from retriever.ranking.backend import Backend, PassageKey, passage_keys
from retriever.ranking.last_stage import PINNED, TAIL, VERDICT, Ranking


def with_pins(
    backend: Backend, ranking: Ranking, pins: Sequence[Pin], candidates: np.ndarray
) -> Ranking:
    """Pinned documents lead, and hidden ones are gone. The rest keep their order and scores.

    A pinned document is shown at the passage that the search finds, or else at its first.
    """
    ids = [pin.id for pin in pins if not pin.hidden]
    rows, firsts = (
        np.concatenate([ranking.rows, candidates, backend.rows_of(ids)]),
        dict[str, int](),
    )
    for place, id in enumerate(backend.gather(rows).ids()):
        firsts.setdefault(id, place)
    rows = rows[np.array([firsts[id] for id in ids if id in firsts], np.int64)]
    highest = ranking.scores[0] if len(ranking.rows) else 0
    scores = (highest + np.arange(len(rows), 0, -1)).astype(np.float32)
    others = ranking.take(places_of_unpinned(backend, ranking, pins))
    return ranking.like_it(rows).rescored(scores, PINNED).followed_by(others)


def places_of_unpinned(backend: Backend, ranking: Ranking, pins: Sequence[Pin]) -> np.ndarray:
    named = {pin.id for pin in pins}
    return np.flatnonzero([id not in named for id in backend.gather(ranking.rows).ids()])


def with_verdicts(
    backend: Backend, ranking: Ranking, verdicts: Sequence[Verdict], request: Request
) -> Ranking:
    """What was marked relevant comes first, by grade, even if the ranking lacks it.

    What was marked not relevant goes to the end of the head, where it can still be seen. All other
    hits keep their order. `ranking` holds the whole head.
    """
    head, by_passage = ranking.head, backend.model.settings.split is not None and not request.group
    judged_rows = backend.rows_of(sorted({verdict.id for verdict in verdicts}))
    ranked, judged = passage_keys(backend, ranking.rows), passage_keys(backend, judged_rows)
    grades = _grades(verdicts, judged, ranked[:head], by_passage)

    places = {passage: place for place, passage in enumerate(ranked[:head])}
    for place, passage in enumerate(judged, len(ranked)):
        places.setdefault(passage, place)
    relevant = [passage for passage in sorted(grades) if grades[passage] > 0]
    relevant.sort(key=lambda passage: (-grades[passage], min(places[passage], head)))
    raised = [places[passage] for passage in relevant]
    lowered = [place for place in range(head) if grades.get(ranked[place], 1) <= 0]
    shown = set(relevant) if by_passage else {id for id, _ in relevant}
    left = [n for n, p in enumerate(ranked) if (p if by_passage else p[0]) not in shown]
    kept = [place for place in left if place < head and place not in lowered]
    tail = [place for place in left if place >= head]
    return _arranged(ranking, judged_rows, raised, kept, lowered, tail)


def _grades(
    verdicts: Sequence[Verdict],
    judged: Sequence[PassageKey],
    head: Sequence[PassageKey],
    by_passage: bool,
) -> dict[PassageKey, int]:
    """The grade of each passage that must move. `judged` has all those of the judged documents."""
    starts: dict[str, list[int]] = defaultdict(list)
    for id, start in sorted(judged):
        starts[id].append(start)
    best_first: dict[str, list[int]] = defaultdict(list)
    for id, start in head:
        best_first[id].append(start)
    if not by_passage:  # A document is as relevant as its best passage.
        best = {v.id: v for v in sorted(verdicts, key=lambda verdict: verdict.grade)}
        verdicts = [v if v.grade > 0 else v._replace(offset=WHOLE_DOCUMENT) for v in best.values()]

    grades = {}
    present = [verdict for verdict in verdicts if verdict.id in starts]
    for id, offset, grade in (v for v in present if v.offset != WHOLE_DOCUMENT):
        grades[id, starts[id][max(bisect_right(starts[id], offset) - 1, 0)]] = grade
    for id, _, grade in (v for v in present if v.offset == WHOLE_DOCUMENT):
        unmarked = [start for start in best_first[id] + starts[id] if (id, start) not in grades]
        # One passage stands for a relevant document, or a long one would fill the page.
        grades |= {(id, start): grade for start in (unmarked[:1] if grade > 0 else unmarked)}
    return grades


def _arranged(
    ranking: Ranking,
    more_rows: np.ndarray,
    raised: list[int],
    kept: list[int],
    lowered: list[int],
    tail: list[int],
) -> Ranking:
    """The lists hold places in the ranking, followed by `more_rows`.

    The scores follow the new order, and a part of its own makes up each difference.
    """
    highest, lowest = ranking.scores[[0, ranking.head - 1]] if ranking.head else (0.0, 0.0)
    every = ranking.followed_by(ranking.like_it(more_rows))
    scores = every.scores.copy()
    scores[raised] = highest + np.arange(len(raised), 0, -1)
    scores[lowered] = lowest - np.arange(1, len(lowered) + 1) / (len(lowered) + 1)
    every = every.rescored(scores, VERDICT)
    if lowered and tail:
        scores = scores.copy()
        scores[tail] -= 1
        every = every.rescored(scores, TAIL)
    if every.confidences is not None:
        every.confidences[raised], every.confidences[lowered] = 1, 0
    order = np.array([*raised, *kept, *lowered, *tail], np.int64)
    return every.take(order)._replace(head=len(order) - len(tail))
