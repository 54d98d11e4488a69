"""Judgments and clicks, as what is known about each query."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from corpora.records import Impression
from indexer.analysis.passages import Passages
from indexer.metric.constraints import Constraints, from_judgments
from indexer.supervision import Supervision, query_key

_LEAST_CLICK_RATE = 0.2
_SHARE_OF_BEST_RATE = 0.4


class Example(NamedTuple):
    text: str
    relevant: dict[str, float]  # document id -> gain
    rejected: frozenset[str] = frozenset()  # judged not relevant
    # From clicks alone: nothing is known of a document that was not shown.
    shown: frozenset[str] | None = None
    preferences: tuple[tuple[str, str], ...] = ()  # (clicked, skipped above it)


def examples_of(supervision: Supervision) -> list[Example]:
    """One for each query with a relevant document, by text. A judgment overrules clicks."""
    logs = defaultdict(list)
    for impression in supervision.clicks:
        logs[query_key(impression.query)].append(impression)
    examples = {text: _from_clicks(text, impressions) for text, impressions in logs.items()}
    for text, grades in supervision.judgments.items():
        clicked = examples.get(text, Example(text, {}))
        relevant = {id: gain for id, gain in clicked.relevant.items() if id not in grades}
        relevant |= {id: float(grade) for id, grade in grades.items() if grade > 0}
        rejected = frozenset(id for id, grade in grades.items() if grade <= 0)
        preferences = tuple(
            p for p in clicked.preferences if p[0] in relevant and p[1] not in relevant
        )
        examples[text] = Example(text, dict(sorted(relevant.items())), rejected, None, preferences)
    return [examples[text] for text in sorted(examples) if examples[text].relevant]


def _from_clicks(text: str, impressions: Sequence[Impression]) -> Example:
    """A result is relevant if it is clicked in a fair share of the times that it is looked at.

    The chance of a look is taken as 1/rank. One more look is added, so that a lone click on a
    result that is seldom seen does not outweigh many on another.
    """
    clicks: Counter[str] = Counter()
    looks: dict[str, float] = defaultdict(float)
    for _, shown, clicked in impressions:
        clicks.update(set(clicked))
        for rank, id in enumerate(shown, 1):
            looks[id] += 1 / rank
    rates = {id: clicks[id] / (looks[id] + 1) for id in sorted(clicks)}
    least = max(_LEAST_CLICK_RATE, _SHARE_OF_BEST_RATE * min(1.0, max(rates.values(), default=0)))
    relevant = {id: 1.0 for id, rate in rates.items() if rate >= least}
    skips = {pair for impression in impressions for pair in _skips(impression)}
    preferences = sorted(pair for pair in skips if pair[0] in relevant and pair[1] not in relevant)
    return Example(text, relevant, frozenset(), frozenset(looks), tuple(preferences))


def beyond_position(impressions: Sequence[Impression]) -> bool:
    """Whether a result is clicked again for its query more often than its ranks would explain."""
    results = [
        ((query_key(query), id), rank, id in clicked)
        for query, shown, clicked in impressions
        for rank, id in enumerate(shown)
    ]
    numbers: dict[tuple[str, str], int] = {}
    result = np.array([numbers.setdefault(key, len(numbers)) for key, _, _ in results])
    ranks, clicked = np.array([row[1:] for row in results]).T
    chance = (np.bincount(ranks, clicked) / np.bincount(ranks))[ranks]
    # Under position alone, one showing's surprise says nothing of another's.
    surprise = clicked - chance
    agreement = np.bincount(result, surprise) ** 2 - np.bincount(result, surprise**2)
    return bool(agreement.sum() > 3 * np.sqrt((agreement**2).sum()))


def _skips(impression: Impression) -> Iterator[tuple[str, str]]:
    for rank, id in enumerate(impression.shown):
        if id in impression.clicked:
            yield from (
                (id, above) for above in impression.shown[:rank] if above not in impression.clicked
            )


def example_constraints(
    passages: Passages,
    examples: Sequence[Example],
    matches: Sequence[np.ndarray],
    rng: np.random.Generator,
) -> Constraints:
    """Over the passages' rows, followed by a row for each example's query.

    `matches` holds each query's best rows by terms. Judgments give pairs, with negatives from
    among those; clicks give triplets, so that a document never shown is never a negative.
    """
    first, rows_by_id = len(passages), passages.rows_by_id

    def row_of(id: str, query: int) -> int:
        """Of a split document, the passage that best matches the query."""
        rows = rows_by_id[id]
        return (
            rows[0] if len(rows) == 1 else next((r for r in matches[query] if r in rows), rows[0])
        )

    def negatives(row: int) -> np.ndarray:
        example = examples[row - first]
        rows = [r for r in matches[row - first].tolist() if passages.ids[r] not in example.relevant]
        return np.array(rows + [rows_by_id[id][0] for id in sorted(example.rejected)], np.int64)

    judged = [
        (first + query, row_of(id, query))
        for query, example in enumerate(examples)
        if example.shown is None
        for id in example.relevant
    ]
    triplets = [
        (first + query, row_of(clicked, query), row_of(skipped, query))
        for query, example in enumerate(examples)
        for clicked, skipped in example.preferences
    ]
    constraints = Constraints(triplets=np.array(triplets, np.int64))
    if not judged:
        return constraints
    query_rows, relevant_rows = np.array(judged).T
    return constraints + from_judgments(query_rows, relevant_rows, negatives, rng)
