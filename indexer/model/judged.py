"""How a model of format 1 scores by its judged queries. No new model has this part.

V is, for each judged document, the unit sum of the queries that it answered. A new query q gives
that document q·V, less what the best unjudged document earns from its own words. Without that
deduction, documents that were judged before would crowd out those that never were.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from indexer.arrays.strings import Vocabulary
from indexer.model.analyzed_query import AnalyzedQuery
from indexer.model.sparse_rows import SparseRows
from indexer.model.supervision import query_key


@dataclass(frozen=True, eq=False, kw_only=True)
class Judged:
    """A document's slot is its number in `documents`."""

    documents: Vocabulary
    answers: np.ndarray  # which documents have a V; the others have only verdicts
    terms: Vocabulary
    postings: SparseRows  # for each term, its weight in each document's V
    term_emphasis: np.ndarray  # for each term, and a last 1 for those that no judged query held
    texts: Vocabulary  # the queries that have verdicts
    verdicts: SparseRows  # for each of those, 1 or -1 for each document that was judged
    weight: float = 0.0

    def emphasis(self, terms: Sequence[str]) -> np.ndarray:
        """A factor on each query term's weight."""
        return self.term_emphasis[self.terms.find_all(terms)]

    def scores(self, query: AnalyzedQuery, rival: float, verdict_weight: float) -> np.ndarray:
        """A score for each slot. `rival` is the best cosine of a document that has no V."""
        scores = self.weight * np.maximum(self._likeness(query, slice(None)) - rival, 0)
        if (text := self.texts.find(query_key(query.text))) >= 0:
            slots, signs = self.verdicts.row(text)
            scores[slots] += verdict_weight * signs
        return scores

    def shares(self, query: AnalyzedQuery, slot: int) -> np.ndarray:
        """How much of one document's score each query term carries."""
        terms = range(len(query.terms))
        each = np.array([self._likeness(query, slice(t, t + 1))[slot] for t in terms])
        return each / each.sum() if each.any() else query.weights**2

    def _likeness(self, query: AnalyzedQuery, which: slice) -> np.ndarray:
        """q·V, over some of the query's terms."""
        likeness = np.zeros(len(self.documents), np.float32)
        for term, weight in zip(query.terms[which], query.weights[which], strict=True):
            if (number := self.terms.find(term)) >= 0:
                slots, values = self.postings.row(number)
                likeness[slots] += weight * values
        return likeness
