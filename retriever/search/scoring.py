"""The score of a passage for a query. Search, tuning, reranking and explaining all use it.

    score = terms + judged queries + factors

The first two parts come from postings, and are worked out for every row at once. The third is a
dot product with the passage's stored factor, and is worked out only for the rows asked about.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Protocol

import numpy as np

from indexer.analysis.counting import unpacked
from indexer.index.snapshot import Snapshot
from indexer.model.model import Model, Question
from indexer.model.weighting import sublinear, unit
from retriever.backends.local import kernels

FEEDBACK_HITS = 5
_FEEDBACK_POWER = 6
_COMPLETE_BONUS, _COMPLETE_TERMS = 0.75, range(2, 65)
RIVAL_DEPTH = 30  # the hits by terms among which the judged documents' rival is sought


class Statistics(Protocol):
    """BM25's view of a collection: an index's live figures, or a model's frozen ones."""

    @property
    def size(self) -> int: ...
    @property
    def average_length(self) -> float: ...
    def frequencies_of(self, terms: Sequence[str]) -> np.ndarray: ...


def term_weights(
    model: Model, question: Question, statistics: Statistics, frequencies: np.ndarray | None = None
) -> np.ndarray:
    """What each query term's weight in a passage is multiplied by; empty if terms do not count."""
    method = model.settings.method
    if method in ("hdlr", "lsa"):
        return np.zeros(0, np.float32)
    if method in ("hdilr", "tfidf"):
        return question.weights * question.idf
    if frequencies is None:
        frequencies = statistics.frequencies_of(question.terms)
    idf = model.bm25.idf(frequencies, statistics.size)
    return (
        idf.astype(np.float32) * _emphasised(model, question) * model.burstiness[question.columns]
    )


def complete_bonus(model: Model, question: Question) -> float:
    """The share by which the term score rises for a passage that holds every term of the query.

    Someone who remembers a few words of one document wants that one, and not its likes.
    """
    applies = model.settings.method == "auto" and len(question.terms) in _COMPLETE_TERMS
    return _COMPLETE_BONUS if applies else 0.0


def rival_cosine(model: Model, question: Question, scores: np.ndarray, norms: np.ndarray) -> float:
    """The best cosine with the query among passages with these raw term scores and Tf-Idf norms.

    They are those of the first `RIVAL_DEPTH` hits by terms whose documents answered no query.
    """
    if not len(scores):
        return 0.0
    return float((scores / norms).max() / np.linalg.norm(_emphasised(model, question)))


def _emphasised(model: Model, question: Question) -> np.ndarray:
    return (
        question.counts * model.judged.emphasis(question.terms) if model.judged else question.counts
    )


def query_factor(
    model: Model, question: Question, scores: np.ndarray, factors: np.ndarray
) -> np.ndarray:
    """The vector whose dot product with a passage's factor is its factor score.

    `scores` and `factors` are those of stage 1's best hits, toward which `auto` moves the query.
    """
    method, parts, start = model.settings.method, [], 0
    shares = (scores / scores.max()) ** _FEEDBACK_POWER if len(scores) else scores
    centroid = shares @ factors / (float(shares.sum()) or 1.0)
    for space in model.spaces:
        own = space.coordinates_of(question.columns, question.weights, question.encoding)
        if method == "hdlr":
            return np.append(space.mapped(own), np.float32(1))
        if method == "hdilr":
            assert space.root is not None
            return np.append(space.root @ space.mapped(own) - own, np.float32(1))  # (M − I)Uᵀq
        direction, weight = space.directions(own), space.weight
        if space.feedback:
            direction = unit(direction + space.feedback * centroid[start : start + space.rank])
        if space.kind == "class-means":
            # A few words should find their document; a whole document should find its class.
            weight *= min(max(float(question.counts @ (question.columns >= 0)) / 8, 0.4), 8.0)
        parts.append(weight * direction)
        start += space.rank
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


class Scoring:
    """One query against one snapshot, among the `allowed` rows (None for all)."""

    def __init__(
        self,
        snapshot: Snapshot,
        question: Question,
        allowed: np.ndarray | None,
        *,
        depth: int = FEEDBACK_HITS,
        statistics: Statistics | None = None,
    ) -> None:
        self.snapshot, self.question, self.allowed = snapshot, question, allowed
        self.model = model = snapshot.model
        self._statistics = statistics or snapshot
        self._postings = [segment.postings(question.terms) for segment in snapshot.segments]
        frequencies = None if statistics else snapshot.frequencies_in(self._postings)
        self._weights = term_weights(model, question, self._statistics, frequencies)
        # Stage 1's scores are `first` times `scale`, which saves a pass over every row.
        self.first = self.term_scores(slice(None))
        self.leaders = kernels.active.leaders(self.first, RIVAL_DEPTH if model.judged else depth)
        self.scale = 1.0
        if model.settings.method == "auto" and len(self.leaders):
            self.scale = 1 / float(self.first[self.leaders].max())
        if model.judged:
            self.judged = rows, values = self._judged_scores()
            self.first[rows] += values / self.scale
            self.leaders = kernels.active.leaders(self.first, depth)

    def term_scores(self, which: slice) -> np.ndarray:
        """The sum over some of the query's terms, for every row, before `scale`."""
        scores = np.zeros(self.snapshot.rows, np.float32)
        weights, bm25 = self._weights[which], self.model.bm25
        if not len(weights):
            return scores
        bonus = complete_bonus(self.model, self.question)
        for (segment, rows), postings in zip(self.snapshot.parts, self._postings, strict=True):
            starts, ends = postings[0][which], postings[1][which]
            if self.model.settings.method in ("auto", "bm25"):
                lists = segment.rows, segment.counts, segment.lengths
                damping = bm25.damping(self._statistics.average_length)
                kernels.active.add_bm25(
                    scores[rows], lists, starts, ends, weights, bm25.title_weight, damping
                )
                if bonus and len(complete := kernels.active.holding_all(segment.rows, *postings)):
                    scores[rows][complete] *= 1 + bonus
                continue
            for start, end, weight in zip(starts, ends, weights, strict=True):
                held, counts = segment.rows[start:end], unpacked(segment.counts[start:end])
                scores[rows][held] += weight * sublinear(counts) / segment.norms[held]
        if self.allowed is not None:
            scores *= self.allowed
        return scores

    def _judged_scores(self) -> tuple[np.ndarray, np.ndarray]:
        """The allowed rows to which judged queries give anything, and what they give."""
        judged, snapshot = self.model.judged, self.snapshot
        assert judged
        rivals = self.foremost(RIVAL_DEPTH)
        rivals = rivals[~snapshot.answering[rivals]]
        rival = rival_cosine(self.model, self.question, self.first[rivals], snapshot.norms[rivals])
        rows, slots = snapshot.judged
        values = judged.scores(self.question, rival)[slots]
        kept = values != 0 if self.allowed is None else (values != 0) & self.allowed[rows]
        return rows[kept], values[kept]

    @cached_property
    def vector(self) -> np.ndarray:
        best = (
            self.foremost(FEEDBACK_HITS)
            if self.model.settings.method == "auto"
            else self.leaders[:0]
        )
        return query_factor(
            self.model, self.question, self.first[best], self.snapshot.factors(best)
        )

    def factor_scores(self, rows: np.ndarray) -> np.ndarray:
        scores = np.zeros(len(rows), np.float32)
        for segment, own, places in self.snapshot.by_segment(rows):
            if factors := segment.factors:
                scores[places] = kernels.active.dots(
                    factors.values, factors.scales, own, self.vector
                )
        return scores

    def totals(self, rows: np.ndarray) -> np.ndarray:
        if not self.model.spaces:
            return self.first[rows]
        return self.first[rows] * self.scale + self.factor_scores(rows)

    def foremost(self, count: int) -> np.ndarray:
        """Stage 1's best few rows, in order."""
        rows = self.leaders[kernels.active.leaders(self.first[self.leaders], count)]
        return rows[self.order(rows, self.first[rows])[:count]]

    def order(self, rows: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """The places in `rows`, best first. Equal scores keep one order on every run."""
        return np.lexsort((rows, self.snapshot.ties[rows], -scores))
