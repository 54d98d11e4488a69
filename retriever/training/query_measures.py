"""Measure rankings against examples, where much of what they return was never judged."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from retriever.training.examples import Example

_DISCOUNTS = (1 / np.log2(np.arange(10) + 2)).tolist()
# Judgments were made on the first page if this share of them is within this depth.
_PAGE_SHARE, _PAGE_DEPTH = 0.8, 20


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
