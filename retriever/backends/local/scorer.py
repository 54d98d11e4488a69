"""Run one plan against a snapshot's postings and FAISS indexes."""

import math

import numpy as np

from indexer.index.snapshot import Snapshot
from indexer.model.model import Model
from retriever.backends.interface import Candidates, Formula, Scored
from retriever.backends.local import factor_kernels, selecting_kernels
from retriever.backends.local.matches import LocalMatches
from retriever.backends.local.term_scores import TermScores
from retriever.query.plan import Plan

# Where the nearest vectors may be missed, this many times more candidates come from the postings,
# which are the cheap ones.
_WIDER_WITHOUT_BOUND = 4
_SHARE_ONCE_TAUGHT = 0.25  # of the lists
_BOOST_SHARE = 0.5  # of its term score, that the highest boost adds when candidates are picked

_NO_ROWS = np.zeros(0, np.int64)


class LocalScorer:
    """Factor scores are worked out only for candidates."""

    def __init__(
        self,
        snapshot: Snapshot,
        plan: Plan,
        allowed: np.ndarray | None,
        average_length: float,
        compiled: bool,
    ) -> None:
        self._snapshot, self._plan, self._allowed = snapshot, plan, allowed
        self._average_length, self._compiled = average_length, compiled
        self._summed: TermScores | None = None

    def top_by_terms(self, depth: int) -> Scored:
        if self._snapshot.approximate:
            depth *= _WIDER_WITHOUT_BOUND
        return self._terms(depth).best(depth)

    def candidates(
        self, formula: Formula, by_terms: Scored, depth: int
    ) -> tuple[Candidates, float]:
        others, bound = _NO_ROWS, 0.0
        if formula.vector is not None:
            others, bound = self._nearest(formula.vector, depth)
        return self._scored(formula, *self._terms().after(by_terms, others)), bound

    def all_candidates(self, formula: Formula) -> Candidates:
        allowed = self._allowed
        rows = np.arange(self._snapshot.rows) if allowed is None else allowed.nonzero()[0]
        return self._scored(formula, rows, self._terms().by_row()[rows])

    def most_boosted(self, formula: Formula, count: int) -> Candidates:
        snapshot, (rows, term_scores) = self._snapshot, self._terms().matches()
        share = np.float32(_BOOST_SHARE / snapshot.model.config.boost_weight)
        scores = term_scores * (1 + share * snapshot.boost_totals.take(rows))
        select = selecting_kernels.best_places.pick(self._compiled)
        places = select(rows, scores, snapshot.ties, snapshot.numbers[:0], count)
        places = places[scores[places] > 0]
        return self._scored(formula, rows[places], term_scores[places])

    def matches(self, added: np.ndarray, removed: np.ndarray) -> LocalMatches:
        scores = self._terms().by_row()
        is_match = scores > 0
        if not self._plan.terms:  # The ranking has no term score, but the postings are there.
            for segment, span in self._snapshot.parts:
                terms = segment.vocabulary.find_all(self._plan.query.terms)
                is_match[span][segment.postings.read(terms, self._compiled).rows] = True
            if self._allowed is not None:
                is_match &= self._allowed
        is_match[added], is_match[removed] = True, False
        return LocalMatches(
            self._snapshot, is_match.nonzero()[0], scores, self._allowed, self._compiled
        )

    def scores_by_term(self, rows: np.ndarray) -> np.ndarray:
        return self._terms().by_term(rows)

    def _terms(self, depth: int = 0) -> TermScores:
        if self._summed is None:
            own = self._snapshot, self._plan, self._allowed, self._average_length, self._compiled
            self._summed = TermScores(*own, depth)
        return self._summed

    def _nearest(self, vector: np.ndarray, depth: int) -> tuple[np.ndarray, float]:
        """Each segment's best rows by factors, and the most that any other row can score."""
        found, bound, share = [], -math.inf, _share_of_lists(self._snapshot.model)
        for segment, span in self._snapshot.parts:
            assert segment.factors
            allowed = None if self._allowed is None else self._allowed[span]
            rows, last = segment.factors.nearest(vector, depth, allowed, share)
            found.append(rows + span.start if span.start else rows)
            bound = max(bound, last)
        return found[0] if len(found) == 1 else np.concatenate([_NO_ROWS, *found]), bound

    def _scored(self, formula: Formula, rows: np.ndarray, term_scores: np.ndarray) -> Candidates:
        factors = np.zeros(len(rows), np.float32)
        if formula.vector is not None:
            dots = factor_kernels.dots.pick(self._compiled)
            for segment, own, places in self._snapshot.by_segment(rows):
                assert segment.factors
                stored = segment.factors
                factors[places] = dots(stored.values, stored.scales, own, formula.vector)
        return Candidates(rows, term_scores * formula.term_scale, factors)


def _share_of_lists(model: Model) -> float:
    """A query's nearest passages lie all over FAISS's lists. The less that the postings can find
    of the hits, the more of those lists must be searched."""
    if model.config.term_weighting == "none":
        return 1.0
    return _SHARE_ONCE_TAUGHT if len(model.ranks) > len(model.spaces) else 0.0
