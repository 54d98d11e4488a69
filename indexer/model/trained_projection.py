"""The projection R that judged queries train, as a block of factors."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from indexer.arrays.lazy_sparse import sparse
from indexer.arrays.strings import Vocabulary
from indexer.model.analyzed_query import AnalyzedQuery
from indexer.model.term_rows import weighted_sum, weighted_sums
from indexer.model.weighting import unit


@dataclass(frozen=True, eq=False, kw_only=True)
class TrainedProjection:
    """A text's factor is Rᵀx at unit length, where x is its Tf-Idf vector."""

    basis: np.ndarray  # R: a row for each of the commonest terms, and then for each query term
    scales: np.ndarray  # R is int8, and each row is multiplied by one of these
    query_terms: Vocabulary  # terms of judged queries that few documents hold, or none
    weight: float  # of its cosine in the first stage

    @property
    def rank(self) -> int:
        return self.basis.shape[1]

    def query_factor(self, query: AnalyzedQuery) -> np.ndarray:
        rows = projection_rows(query, self._common, self.query_terms)
        held = rows >= 0
        return self.weight * unit(
            weighted_sum(self.basis, self.scales, rows[held], query.weights[held])
        )

    def passage_factors(self, tfidf: sparse.csr_array) -> np.ndarray:
        common = slice(self._common)
        return unit(weighted_sums(self.basis[common], self.scales[common], tfidf[:, common]))

    def moved(self, old: Vocabulary, new: Vocabulary, most: int) -> TrainedProjection:
        """The same row for each term, with the commonest, up to `most`, in their `new` order."""
        terms = [*old.take(range(self._common)), *self.query_terms]
        common, rows = min(len(new), max(self._common, most)), new.find_all(terms)
        rare = np.flatnonzero((rows < 0) | (rows >= common))
        rows[rare] = common + np.arange(len(rare))
        basis = np.zeros((common + len(rare), self.rank), self.basis.dtype)
        scales = np.zeros(len(basis), self.scales.dtype)
        basis[rows], scales[rows] = self.basis, self.scales
        query_terms = Vocabulary.build([terms[place] for place in rare])
        return replace(self, basis=basis, scales=scales, query_terms=query_terms)

    @property
    def _common(self) -> int:
        return len(self.basis) - len(self.query_terms)


def projection_rows(query: AnalyzedQuery, common: int, query_terms: Vocabulary) -> np.ndarray:
    """The row of R for each of the query's terms, or -1."""
    rows = query.columns.copy()
    for place in np.flatnonzero((rows < 0) | (rows >= common)):
        number = query_terms.find(query.terms[place])
        rows[place] = common + number if number >= 0 else -1
    return rows
