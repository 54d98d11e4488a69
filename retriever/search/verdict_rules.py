"""Apply the verdicts on a query, after the last stage.

What was marked relevant comes first, by grade. What was marked not relevant goes to the end of the
head, where it can still be seen. All other hits keep their order.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from indexer.model.supervision import WHOLE_DOCUMENT
from indexer.model.verdicts import Verdict
from retriever.backends.interface import PassageKey, passage_keys
from retriever.query.request import Request
from retriever.search.first_stage import FirstStage
from retriever.search.last_stage import (
    TAIL,
    VERDICT,
    Ranking,
    Signals,
    run_last_stage,
    with_whole_head,
)


def rank_with_verdicts(stage: FirstStage, request: Request) -> Ranking:
    """The last stage, and then any verdicts on the query."""
    model, stored = stage.model, stage.model.supervised.verdicts
    if not (verdicts := stored and stored.about(model.analyzer, stage.plan.query.text)):
        return run_last_stage(stage, request)
    ranking = run_last_stage(stage, with_whole_head(request, model.config))
    return _applied(stage, ranking, verdicts, request).take(slice(request.k))


def _applied(
    stage: FirstStage, ranking: Ranking, verdicts: Sequence[Verdict], request: Request
) -> Ranking:
    """`ranking` holds the whole head. A relevant document that it lacks is brought in."""
    backend, head = stage.backend, ranking.head
    by_passage = stage.model.settings.split is not None and not request.group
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
    order = np.array([*raised, *kept, *lowered, *tail], np.int64)
    names = [*ranking.parts.names, VERDICT]
    values = np.zeros((len(ranking.rows) + len(more_rows), len(names)), np.float32)
    values[: len(ranking.rows), :-1] = ranking.parts.values
    old = np.concatenate([ranking.scores, np.zeros(len(more_rows), np.float32)])
    highest, lowest = old[[0, ranking.head - 1]] if ranking.head else (0.0, 0.0)
    new = old.copy()
    new[raised] = highest + np.arange(len(raised), 0, -1)
    new[lowered] = lowest - np.arange(1, len(lowered) + 1) / (len(lowered) + 1)
    values[:, -1] = new - old
    if lowered and tail:
        new[tail] -= 1
        values[tail, names.index(TAIL)] -= 1
    rows = np.concatenate([ranking.rows, more_rows])[order]
    if (confidences := ranking.confidences) is not None:
        confidences = np.append(confidences, np.zeros(len(more_rows)))
        confidences[raised], confidences[lowered] = 1, 0
        confidences = confidences[order]
    parts = Signals(names, values[order])
    return Ranking(rows, new[order], parts, len(order) - len(tail), confidences)
