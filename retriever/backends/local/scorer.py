"""Run one plan against a snapshot's postings and FAISS indexes."""

import math
from functools import cached_property
from itertools import pairwise

import numpy as np

from indexer.index.postings import CompressedPostings
from indexer.index.segment import Segment
from indexer.index.snapshot import Snapshot
from indexer.model.weighting import sublinear
from retriever.backends.interface import Candidates, Formula, Scored
from retriever.backends.local import kernels
from retriever.backends.local.matches import LocalMatches
from retriever.query.plan import Plan

# Where the nearest vectors may be missed, this many times more candidates come from the postings,
# which are the cheap ones.
_WIDER_WITHOUT_BOUND = 4
_BOOST_SHARE = 0.5  # of its term score, that the highest boost adds when candidates are picked


class LocalScorer:
    """Term scores are worked out for every row at once, and factor scores only for candidates."""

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

    def top_by_terms(self, depth: int) -> Scored:
        if self._snapshot.approximate:
            depth *= _WIDER_WITHOUT_BOUND
        rows = kernels.top_k.pick(self._compiled)(self._term_scores, depth)
        return Scored(rows, self._term_scores[rows])

    def candidates(
        self, formula: Formula, by_terms: Scored, depth: int
    ) -> tuple[Candidates, float]:
        others, bound = np.zeros(0, np.int64), 0.0
        if formula.vector is not None:
            others, bound = self._nearest(formula.vector, depth)
        if formula.boosts is not None:
            rows, slots = self._snapshot.judged
            boosted = rows[formula.boosts[slots] > 0]
            if self._allowed is not None:
                boosted = boosted[self._allowed[boosted]]
            others = np.union1d(others, boosted)
        # Every row that reaches the least of these scores is among `by_terms` already.
        others = others[self._term_scores[others] < by_terms.scores.min(initial=np.inf)]
        return self._scored(formula, np.concatenate([by_terms.rows, others])), bound

    def all_candidates(self, formula: Formula) -> Candidates:
        allowed = self._allowed
        rows = np.arange(self._snapshot.rows) if allowed is None else allowed.nonzero()[0]
        return self._scored(formula, rows)

    def most_boosted(self, formula: Formula, count: int) -> Candidates:
        snapshot = self._snapshot
        share = np.float32(_BOOST_SHARE / snapshot.model.config.boost_weight)
        scores = self._term_scores * (1 + share * snapshot.boost_totals)
        rows = kernels.top_k.pick(self._compiled)(scores, count)
        order = np.lexsort((snapshot.ties[rows], -scores[rows]))
        return self._scored(formula, rows[order[:count]])

    def matches(self, added: np.ndarray, removed: np.ndarray) -> LocalMatches:
        scores = self._term_scores
        is_match = scores > 0
        if not self._plan.terms:  # The ranking has no term score, but the postings are there.
            for segment, span in self._snapshot.parts:
                terms = segment.vocabulary.find_all(self._plan.query.terms)
                is_match[span][segment.postings.read(terms, self._compiled).rows] = True
            if self._allowed is not None:
                is_match &= self._allowed
        is_match[added], is_match[removed] = True, False
        return LocalMatches(self._snapshot, is_match.nonzero()[0], scores, self._compiled)

    def scores_by_term(self, rows: np.ndarray) -> np.ndarray:
        scores = np.zeros((len(rows), len(self._plan.terms)), np.float32)
        for term in self._snapshot.frequencies_of(self._plan.terms).nonzero()[0]:
            scores[:, term] = self._sum_over(slice(term, term + 1), matching=1)[rows]
        return scores * (self._term_scores[rows, None] > 0)

    @cached_property
    def _term_scores(self) -> np.ndarray:
        plan = self._plan
        scores = self._sum_over(slice(0, len(plan.terms)), plan.matching)
        if plan.all_terms_bonus:
            holding_all = kernels.holding_all.pick(self._compiled)
            for segment, span in self._snapshot.parts:
                terms = segment.vocabulary.find_all(plan.query.terms)
                rows, _, starts = segment.postings.read(terms, self._compiled)
                scores[span][holding_all(rows, starts)] *= 1 + plan.all_terms_bonus
        if self._allowed is not None:
            scores *= self._allowed
        return scores

    def _sum_over(self, terms: slice, matching: int) -> np.ndarray:
        """Every row's score for some of the plan's terms."""
        scores = np.zeros(self._snapshot.rows, np.float32)
        for segment, rows in self._snapshot.parts:
            numbers = segment.vocabulary.find_all(self._plan.terms[terms])
            self._add_scores(scores[rows], segment, numbers, self._plan.weights[terms], matching)
        return scores

    def _add_scores(
        self,
        scores: np.ndarray,
        segment: Segment,
        terms: np.ndarray,
        weights: np.ndarray,
        matching: int,
    ) -> None:
        config, postings = self._snapshot.model.config, segment.postings
        if config.term_weighting != "bm25":
            rows, counts, starts = postings.read(terms, self._compiled)
            for (start, end), weight in zip(pairwise(starts), weights, strict=True):
                held = rows[start:end]
                scores[held] += weight * sublinear(counts[start:end]) / segment.norms[held]
            return
        rest = weights, config.bm25.damping(self._average_length), matching
        if self._compiled and isinstance(postings, CompressedPostings):
            gaps = postings.gaps, postings.gap_starts
            codes = postings.codes, postings.starts, postings.count_values
            kernels.add_compressed_bm25(scores, *gaps, *codes, segment.lengths, terms, *rest)
        else:
            lists = tuple(postings.read(terms, self._compiled))
            kernels.add_bm25.pick(self._compiled)(scores, lists, segment.lengths, *rest)

    def _nearest(self, vector: np.ndarray, depth: int) -> tuple[np.ndarray, float]:
        """Each segment's best rows by factors, and the most that any other row can score."""
        found, bound = [np.zeros(0, np.int64)], -math.inf
        for segment, span in self._snapshot.parts:
            assert segment.factors
            allowed = None if self._allowed is None else self._allowed[span]
            rows, last = segment.factors.nearest(vector, depth, allowed)
            found.append(rows + span.start)
            bound = max(bound, last)
        return np.concatenate(found), bound

    def _scored(self, formula: Formula, rows: np.ndarray) -> Candidates:
        boosts, factors = np.zeros((2, len(rows)), np.float32)
        if formula.boosts is not None:
            boosts = formula.boosts[self._snapshot.judged_slots[rows]]
        if formula.vector is not None:
            dots = kernels.dots.pick(self._compiled)
            for segment, own, places in self._snapshot.by_segment(rows):
                assert segment.factors
                stored = segment.factors
                factors[places] = dots(stored.values, stored.scales, own, formula.vector)
        return Candidates(rows, self._term_scores[rows] * formula.term_scale, boosts, factors)
