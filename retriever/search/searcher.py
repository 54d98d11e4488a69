"""The two-stage query: candidates from the postings and from FAISS, then their exact scores."""

import math
from typing import NamedTuple

import numpy as np

from indexer.index.snapshot import Snapshot
from indexer.model.model import Question
from retriever.backends.local import kernels
from retriever.search.scoring import Scoring, Statistics

NOISE = 1e-4  # a cosine below this is rounding, not likeness
_ROUNDING = 1e-5  # how far FAISS's sums may be from ours, as a share of their size
LEAST_DEPTH = 100
_WITHOUT_BOUND = 4  # times as many candidates by terms, which are the cheap ones


class Ranking(NamedTuple):
    rows: np.ndarray
    scores: np.ndarray


NOTHING = Ranking(np.zeros(0, np.int64), np.zeros(0, np.float32))


class Request(NamedTuple):
    k: int
    allowed: np.ndarray | None  # rows that are live, hold a term and pass the filter
    exact: bool = False
    group: bool = False  # only the best passage of each document
    statistics: Statistics | None = None  # in place of the snapshot's own


def search(snapshot: Snapshot, question: Question, request: Request) -> tuple[Scoring, Ranking]:
    has_factors = bool(snapshot.model.spaces)
    depth = max(2 * request.k, LEAST_DEPTH) if has_factors else request.k
    wider = _WITHOUT_BOUND if snapshot.approximate else 1
    scoring = Scoring(
        snapshot, question, request.allowed, depth=wider * depth, statistics=request.statistics
    )
    if not (len(scoring.leaders) or (question.terms and _has_factor(scoring))):
        return scoring, NOTHING
    if request.exact:
        rows = np.arange(snapshot.rows) if request.allowed is None else request.allowed.nonzero()[0]
        return scoring, best(scoring, rows, request)
    # No row outside both lists can beat the sum of their last scores. So widen the lists until
    # the k-th result passes that bound, which an approximate FAISS index cannot give.
    leaders = scoring.leaders
    while True:
        rows, factor_bound = leaders, 0.0
        if has_factors:
            least = scoring.first[leaders].min(initial=np.inf)  # all that reach it are leaders
            near, factor_bound = _nearest(scoring, depth)
            rows = np.concatenate([leaders, near[scoring.first[near] < least]])
        ranking = best(scoring, rows, request)
        more_terms = len(leaders) >= wider * depth
        if factor_bound == -math.inf or depth >= snapshot.rows:
            return scoring, ranking
        if len(ranking.rows) == request.k:
            if not has_factors or snapshot.approximate:
                return scoring, ranking
            term_bound = least * scoring.scale if more_terms else 0.0
            if ranking.scores[-1] > term_bound + factor_bound + _ROUNDING * (1 + abs(factor_bound)):
                return scoring, ranking
        elif not more_terms and not snapshot.model.by_distance and factor_bound < NOISE / 2:
            return scoring, ranking
        depth *= 4
        leaders = kernels.active.leaders(scoring.first, wider * depth)


def best(scoring: Scoring, rows: np.ndarray, request: Request) -> Ranking:
    """Stage 2. Under a cosine, a row that matches nothing is no hit; any distance counts."""
    scores = scoring.totals(rows)
    if not scoring.model.by_distance:
        matching = (scores > NOISE) | (scoring.first[rows] > 0)
        rows, scores = rows[matching], scores[matching]
    return ranked(scoring, rows, scores, request.k, request.group)


def ranked(scoring: Scoring, rows: np.ndarray, scores: np.ndarray, k: int, group: bool) -> Ranking:
    group = group and scoring.model.settings.split is not None
    if not group and len(rows) > 4 * k:
        leading = scores >= np.partition(scores, -k)[-k]
        rows, scores = rows[leading], scores[leading]
    order = scoring.order(rows, scores)
    if group:
        order = order[
            np.sort(np.unique(scoring.snapshot.numbers[rows[order]], return_index=True)[1])
        ]
    return Ranking(rows[order[:k]], scores[order[:k]])


def term_matches(snapshot: Snapshot, question: Question, depth: int) -> np.ndarray:
    """Stage 1's best rows, in order."""
    scoring = Scoring(snapshot, question, snapshot.findable, depth=depth)
    return scoring.foremost(depth)


def _has_factor(scoring: Scoring) -> bool:
    """Whether a query that no posting matches still says anything."""
    model = scoring.model
    if model.by_distance:
        columns = scoring.question.columns
        return bool(np.any((columns >= 0) & (columns < len(model.spaces[0].basis))))
    return bool(model.spaces) and bool(scoring.vector.any())


def _nearest(scoring: Scoring, depth: int) -> tuple[np.ndarray, float]:
    """Each segment's best rows by factors, and the most that any other row can score."""
    found, bound = [np.zeros(0, np.int64)], -math.inf
    for segment, span in scoring.snapshot.parts:
        assert segment.factors
        allowed = None if scoring.allowed is None else scoring.allowed[span]
        rows, last = segment.factors.nearest(scoring.vector, depth, allowed)
        found.append(rows + span.start)
        bound = max(bound, last)
    return np.concatenate(found), bound
