"""The last stage: a weighted sum of signals, over the head of the first stage's candidates.

The candidates after the head, the *tail*, keep the first stage's order.
"""

from typing import NamedTuple

import numpy as np

from indexer.arrays.ordering import best_places
from indexer.model.presets import RERANKER_WEIGHT
from retriever.query.request import Request
from retriever.ranking.backend import Candidates
from retriever.ranking.confidence import confidences
from retriever.ranking.first_stage import FirstStage
from retriever.ranking.head import head_of
from retriever.ranking.reranker_signal import RERANKER, reranker_log_odds, reranker_signal
from retriever.ranking.signals import signals_of, weighted_sum
from retriever.ranking.typing_signals import typed_signals

# The parts of a score that are no signals.
TAIL, DEFINED, VERDICT, PINNED = "tail", "definition", "verdict", "pinned"
ADJUSTMENTS = {
    TAIL: "it is too far down for a closer look",
    DEFINED: "it defines the name that was asked for",
    VERDICT: "it was marked for this very query",
    PINNED: "it is pinned for this query",
}


class Ranking(NamedTuple):
    """Hits, best first. The last two members are None unless the request asked for them."""

    rows: np.ndarray
    scores: np.ndarray
    head: int = 0  # how many of the hits the last stage scored
    confidences: np.ndarray | None = None
    parts: np.ndarray | None = None  # for each hit, a dict whose values add up to its score

    def take(self, places: np.ndarray | slice) -> "Ranking":
        rows = self.rows[places]
        sure, parts = (None if own is None else own[places] for own in self[3:])
        return Ranking(rows, self.scores[places], min(self.head, len(rows)), sure, parts)

    def followed_by(self, other: "Ranking") -> "Ranking":
        rows, scores = np.append(self.rows, other.rows), np.append(self.scores, other.scores)
        pairs = zip(self[3:], other[3:], strict=True)
        sure, parts = (
            None if own is None or more is None else np.append(own, more) for own, more in pairs
        )
        return Ranking(rows, scores, self.head, sure, parts)

    def like_it(self, rows: np.ndarray) -> "Ranking":
        """Of rows that no stage has scored, and that are in no doubt."""
        sure = None if self.confidences is None else np.ones(len(rows))
        parts = None if self.parts is None else np.array([{} for _ in rows], object)
        return Ranking(rows, np.zeros(len(rows), np.float32), len(rows), sure, parts)

    def rescored(self, scores: np.ndarray, part: str) -> "Ranking":
        """The named part makes up each difference."""
        if self.parts is None:
            return self._replace(scores=scores)
        changes = zip(self.parts, (scores - self.scores).tolist(), strict=True)
        parts = [own | {part: own.get(part, 0) + change} for own, change in changes]
        return self._replace(scores=scores, parts=np.array(parts, object))

    def falling(self) -> "Ranking":
        """With each score lowered as far as it would break the order."""
        return self.rescored(np.minimum.accumulate(self.scores), TAIL)

    def confident(self, least: float | None) -> "Ranking":
        """The hits that reach this confidence, once none has more than a hit above it."""
        if self.confidences is None:
            return self
        falling = np.minimum.accumulate(self.confidences)
        ranking = Ranking(self.rows, self.scores, self.head, falling, self.parts)
        return ranking.take(slice(np.count_nonzero(falling >= least))) if least else ranking


def last_stage(stage: FirstStage, request: Request, count: int) -> Ranking:
    """The best `count` hits. Reranking keeps all of its candidates, and all are in the head."""
    config, is_doubted = stage.backend.model.config, request.min_confidence is not None
    if not config.last_stage_depth:
        ranking = _as_it_stands(stage.candidates, request)
        if is_doubted:
            ranking = ranking._replace(confidences=confidences(head_of(stage)))
        return ranking if len(ranking.rows) <= count else ranking.take(slice(count))

    head = head_of(stage, slice(None) if request.keep_all else None)
    size, weights = len(head.candidates.rows), config.signal_weights
    signals, weights = (
        typed_signals(head) if stage.plan.query.prefix else (signals_of(head), weights)
    )
    scores = weighted_sum(signals, weights)
    reranked = reranker_log_odds(head, scores) if stage.plan.wording else None
    if reranked is not None:
        signals[RERANKER] = reranker_signal(reranked)
        weights = {**weights, RERANKER: weights.get(RERANKER, RERANKER_WEIGHT)}
        scores = weighted_sum(signals, weights)
    places = best_places(scores, head.evidence.keys(), size if is_doubted else count)
    best, sure, parts = places[:count], None, None
    if is_doubted:
        # The last stage knows more than confidence does, so a hit is as sure as any that it beat.
        sure = confidences(head, signals, reranked)
        sure = np.maximum.accumulate(sure[places[::-1]])[::-1][:count]
    if request.explain:
        weighted = {name: weights[name] * signals[name] for name in weights if name in signals}
        parts = _parts(weighted)[best]
    ranking = Ranking(head.candidates.rows[best], scores[best], len(best), sure, parts)
    if size < min(count, len(stage.candidates.rows)):
        return _with_tail(ranking, stage, slice(size, count), request)
    return ranking


def _as_it_stands(candidates: Candidates, request: Request) -> Ranking:
    rows, terms, factors = candidates
    parts = _parts({"terms": terms, "factors": factors}) if request.explain else None
    return Ranking(rows, terms + factors, len(rows), None, parts)


def _with_tail(head: Ranking, stage: FirstStage, places: slice, request: Request) -> Ranking:
    """The tail keeps the first stage's scores, lowered if that is needed to stay below the head."""
    tail, lowest = _as_it_stands(stage.candidates.take(places), request), head.scores[-1]
    if head.confidences is not None:
        tail = tail._replace(confidences=confidences(head_of(stage, places)))
    lowered = tail.scores + min(lowest - tail.scores[0], np.float32(0))
    return head.followed_by(tail.rescored(np.minimum(lowered, lowest), TAIL))


def _parts(weighted: dict[str, np.ndarray]) -> np.ndarray:
    each = zip(*(values.tolist() for values in weighted.values()), strict=True)
    return np.array([dict(zip(weighted, own, strict=True)) for own in each], object)
