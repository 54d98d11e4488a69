"""Judgments and clicks, as what is known about each query."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from corpora.records import Impression
from indexer.analysis.passages import Passages
from indexer.metric.constraints import Constraints, from_judgments
from indexer.model.supervision import WHOLE_DOCUMENT, Supervision, query_key
from retriever.training.click_model import infer_relevance


@dataclass(frozen=True)
class Example:
    text: str
    relevant: Mapping[str, float]  # document id -> gain
    rejected: frozenset[str] = frozenset()  # judged not relevant
    # If it is known from clicks alone, the usual rank of each document that was shown.
    shown: Mapping[str, int] | None = None
    preferences: tuple[tuple[str, str], ...] = ()  # (clicked, skipped above it)
    offsets: Mapping[str, int] = field(default_factory=dict)  # of a document's best marked passage


def examples_of(supervision: Supervision) -> list[Example]:
    """One for each query with a relevant document, by text.

    A person's judgment overrules clicks, and both overrule a model's grade.
    """
    examples = _from_clicks(supervision.clicks)
    for text in supervision.model_labelled | supervision.judgments:
        clicked = examples.get(text, Example(text, {}))
        labelled = supervision.model_labelled.get(text, {})
        grades = {id: grade for id, grade in labelled.items() if id not in clicked.relevant}
        grades |= supervision.judgments.get(text, {})
        relevant = {id: gain for id, gain in clicked.relevant.items() if id not in grades}
        relevant |= {id: float(grade) for id, grade in grades.items() if grade > 0}
        rejected = frozenset(id for id, grade in grades.items() if grade <= 0)
        preferences = _preferences(clicked.preferences, relevant)
        offsets = {
            id: best
            for id in grades
            if (marks := supervision.passages.get((text, id)))
            and (best := max(marks, key=marks.__getitem__)) != WHOLE_DOCUMENT
        }
        relevant = dict(sorted(relevant.items()))
        examples[text] = Example(text, relevant, rejected, None, preferences, offsets)
    return [examples[text] for text in sorted(examples) if examples[text].relevant]


def _from_clicks(impressions: Sequence[Impression]) -> dict[str, Example]:
    """A query's best result has a gain of 1."""
    gains: dict[str, dict[str, float]] = defaultdict(dict)
    shown: dict[str, dict[str, int]] = defaultdict(dict)
    for (text, id), gain, rank in zip(*infer_relevance(impressions), strict=True):
        shown[text][id] = int(rank)
        if gain > 0:
            gains[text][id] = float(gain)
    skips: dict[str, set[tuple[str, str]]] = defaultdict(set)
    for impression in impressions:
        skips[query_key(impression.query)].update(_skips(impression))
    examples = {}
    for text, own in gains.items():
        best = max(own.values())
        relevant = {id: own[id] / best for id in sorted(own)}
        preferences = _preferences(sorted(skips[text]), relevant)
        examples[text] = Example(text, relevant, frozenset(), shown[text], preferences)
    return examples


def _preferences(
    skips: Sequence[tuple[str, str]], relevant: Mapping[str, float]
) -> tuple[tuple[str, str], ...]:
    return tuple(pair for pair in skips if pair[0] in relevant and pair[1] not in relevant)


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
