"""The last stage: a weighted sum of signals, over the first stage's best few candidates.

Those are the *head*, whose size does not depend on how many hits were asked for. The candidates
after it, the *tail*, keep the first stage's order.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from corpora.errors import StorageError
from indexer.model.boosts import Boost
from indexer.model.config import FIRST_STAGE_ALONE, RankingConfig
from retriever.backends.interface import Candidates
from retriever.query.request import Request
from retriever.search.confidence import confidences
from retriever.search.first_stage import FirstStage
from retriever.search.signals import GROUPS
from retriever.search.signals.boosted_fields import boosted_fields
from retriever.search.signals.group import SignalGroup

TAIL = "tail"  # the part that keeps the tail's scores below the head's
VERDICT = "verdict"  # the part by which a verdict on the query moves a hit
PINNED = "pinned"  # the part that lifts a pinned document above all others

DESCRIPTIONS = {name: words for group in GROUPS for name, words in group.descriptions.items()}
DESCRIPTIONS[TAIL] = "it is too far down for a closer look"
DESCRIPTIONS[VERDICT] = "it was marked for this very query"
DESCRIPTIONS[PINNED] = "it is pinned for this query"


class Signals(NamedTuple):
    """A row for each candidate, and a column for each name."""

    names: list[str]
    values: np.ndarray


class Ranking(NamedTuple):
    """Hits, best first. A hit's row of `parts` adds up to its score."""

    rows: np.ndarray
    scores: np.ndarray
    parts: Signals
    head: int  # how many of the hits the last stage scored
    confidences: np.ndarray | None = None  # if the request asked for them

    def take(self, places: np.ndarray | slice) -> "Ranking":
        rows, parts = self.rows[places], Signals(self.parts.names, self.parts.values[places])
        own = None if self.confidences is None else self.confidences[places]
        return Ranking(rows, self.scores[places], parts, min(self.head, len(rows)), own)

    def confident(self, least: float | None) -> "Ranking":
        """The hits that reach this confidence, once none has more than a hit above it."""
        if self.confidences is None:
            return self
        falling = np.minimum.accumulate(self.confidences)
        ranking = self._replace(confidences=falling)
        return ranking.take(slice(np.count_nonzero(falling >= least))) if least else ranking


def with_whole_head(request: Request, config: RankingConfig) -> Request:
    """What to ask of the first stage, which must fill the head however few hits are wanted."""
    depth = config.last_stage_depth
    return request if request.k >= depth else request._replace(k=depth)


def head_of(stage: FirstStage, request: Request) -> FirstStage:
    """Reranking keeps all of its candidates, and they are all in the head."""
    depth = stage.model.config.last_stage_depth
    if request.keep_all or not 0 < depth < len(stage.candidates.rows):
        return stage
    return stage._replace(candidates=stage.candidates.take(slice(depth)))


def compute_signals(stage: FirstStage, names: list[str]) -> Signals:
    if not len(stage.candidates.rows):
        return Signals(names, np.zeros((0, len(names)), np.float32))
    groups, places = _layout(tuple(names), stage.model.config.boosts)
    values = np.concatenate([group.compute(stage) for group in groups], dtype=np.float32)
    return Signals(names, values.take(places, axis=0).T)


@lru_cache(64)
def _layout(
    names: tuple[str, ...], boosts: tuple[Boost, ...]
) -> tuple[list[SignalGroup], np.ndarray]:
    """The groups that have these signals, and where each signal is among all of theirs."""
    groups = [g for g in (*GROUPS, boosted_fields(boosts)) if g.descriptions.keys() & names]
    given = [name for group in groups for name in group.descriptions]
    if unknown := [name for name in names if name not in given]:
        raise StorageError(
            f"this index or model ranks by the signal {unknown[0]!r}, which this version of hdilr "
            "does not have; upgrade hdilr, or run `learn` or `index` again with this version"
        )
    return groups, np.array([given.index(name) for name in names], np.int64)


def run_last_stage(stage: FirstStage, request: Request) -> Ranking:
    """The best `request.k` hits."""
    head, weights = head_of(stage, request), stage.model.config.signal_weights
    if not stage.model.config.last_stage_depth and weights == FIRST_STAGE_ALONE:
        return _as_it_stands(stage, request)
    names, values = compute_signals(head, list(weights))
    parts = values * np.array(list(weights.values()), np.float32)
    rows, scores = head.candidates.rows, np.add.reduce(parts, 1)
    # A hit's confidence depends on all of the head.
    wanted = request.k if request.min_confidence is None else len(rows)
    places = stage.backend.best(rows, scores, wanted)
    best = places[: request.k]
    ranking = Ranking(rows[best], scores[best], Signals(names, parts.take(best, 0)), len(best))
    if (end := min(request.k, len(stage.candidates.rows))) > len(rows):
        ranking = _with_tail(ranking, stage.candidates.take(slice(len(rows), end)))
        places = np.append(places, np.arange(len(rows), end))
    if request.min_confidence is None:
        return ranking
    sure = confidences(stage._replace(candidates=stage.candidates.take(places)))
    if stage.model.config.last_stage_depth:
        # The last stage knows more than confidence does, so a hit is as sure as any that it beat.
        sure[: len(rows)] = np.maximum.accumulate(sure[len(rows) - 1 :: -1])[::-1]
    return ranking._replace(confidences=sure[: request.k])


def _as_it_stands(stage: FirstStage, request: Request) -> Ranking:
    """The first stage's candidates, which are in order already and no more than were asked for."""
    rows, terms, factors = stage.candidates
    sure = None if request.min_confidence is None else confidences(stage)
    signals = Signals(list(FIRST_STAGE_ALONE), np.array([terms, 0 * terms, factors]).T)
    return Ranking(rows, stage.candidates.scores(), signals, len(rows), sure)


def _with_tail(head: Ranking, tail: Candidates) -> Ranking:
    """The tail keeps the first stage's scores, lowered if that is needed to stay below the head."""
    names, scores = [*head.parts.names, TAIL], tail.scores()
    lowered = min(head.scores[-1] - scores[0], np.float32(0))
    values = np.zeros((head.head + len(scores), len(names)), np.float32)
    values[: head.head, :-1] = head.parts.values
    parts = {"terms": tail.terms, "factors": tail.factors, TAIL: lowered}
    for name, part in parts.items():
        values[head.head :, names.index(name)] = part
    return Ranking(
        np.concatenate([head.rows, tail.rows]),
        np.concatenate([head.scores, np.minimum(scores + lowered, head.scores[-1])]),
        Signals(names, values),
        head.head,
    )
