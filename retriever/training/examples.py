"""What judgments and clicks say about each query, and how that measures a ranking."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from corpora.records import Impression
from indexer.model.supervision import WHOLE_DOCUMENT, Supervision, query_key
from retriever.training.click_model import infer_relevance

_DISCOUNTS = (1 / np.log2(np.arange(10) + 2)).tolist()
# Judgments were made on the first page if this share of them is within this depth.
_PAGE_SHARE, _PAGE_DEPTH = 0.8, 20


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


class Yardstick(NamedTuple):
    """How one held-out example measures a ranking."""

    gains: Mapping[str, float]
    chance: Mapping[str, float]  # the gains that would be expected if they said nothing
    # If it is set, every other hit is unknown and not wrong, so only these are ranked.
    known: frozenset[str] | None

    def ndcg(self, ids: Sequence[str]) -> float:
        return self._dcg(ids, self.gains) / _ideal(self.gains)

    def over_chance(self, ids: Sequence[str]) -> float:
        if self.known is None:
            return self.ndcg(ids) - self._dcg(ids, self.chance) / _ideal(self.chance)
        return (self._dcg(ids, self.gains) - self._dcg(ids, self.chance)) / max(self.gains.values())

    def _dcg(self, ids: Sequence[str], gains: Mapping[str, float]) -> float:
        ranked = ids if self.known is None else [id for id in ids if id in self.known]
        return sum(gains.get(id, 0.0) * d for id, d in zip(ranked, _DISCOUNTS, strict=False))


def yardsticks(examples: Sequence[Example], rankings: Sequence[Sequence[str]]) -> list[Yardstick]:
    """`rankings` are those before teaching, and the examples are in a random order."""
    by_rank = _gains_by_rank(examples)
    found = []
    for number, (example, ranking) in enumerate(zip(examples, rankings, strict=True)):
        gains, judged = example.relevant, example.rejected.union(example.relevant)
        if example.shown is not None:  # By chance, a result earns what its rank usually does.
            chance = {id: by_rank[rank] for id, rank in example.shown.items()}
            found.append(Yardstick(gains, chance, frozenset(example.shown)))
        elif _is_a_first_page(example, judged, ranking):  # By chance, any hit is as good.
            mean = sum(gains.values()) / len(judged)
            found.append(Yardstick(gains, dict.fromkeys(judged, mean), judged))
        else:  # By chance, it is another query's answers that are found.
            found.append(Yardstick(gains, examples[number - 1].relevant, None))
    return found


def _is_a_first_page(example: Example, judged: frozenset[str], ranking: Sequence[str]) -> bool:
    """Otherwise, the judgments list the answers wherever they rank, and other hits are wrong."""
    has_verdicts_on_others = bool(example.rejected) or len(judged) >= len(_DISCOUNTS)
    shown = len(judged.intersection(ranking[:_PAGE_DEPTH]))
    return has_verdicts_on_others and shown >= _PAGE_SHARE * len(judged)


def _gains_by_rank(examples: Sequence[Example]) -> np.ndarray:
    """The mean gain of a result that a click log shows at each rank."""
    results = [(example, *shown) for example in examples for shown in (example.shown or {}).items()]
    ranks = np.array([rank for _, _, rank in results], np.int64)
    gains = [example.relevant.get(id, 0.0) for example, id, _ in results]
    return np.bincount(ranks, gains) / np.maximum(np.bincount(ranks), 1)


def _ideal(gains: Mapping[str, float]) -> float:
    best = sorted(gains.values(), reverse=True)
    return sum(gain * discount for gain, discount in zip(best, _DISCOUNTS, strict=False))


def ndcgs(sticks: Sequence[Yardstick], rankings: Sequence[Sequence[str]]) -> np.ndarray:
    return np.array(list(map(Yardstick.ndcg, sticks, rankings)))
