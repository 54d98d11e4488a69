"""What was said about a document in answer to queries that resemble a new one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from indexer.arrays.lazy_sparse import sparse
from indexer.arrays.strings import Vocabulary
from indexer.model.analyzed_query import AnalyzedQuery
from indexer.model.sparse_rows import SparseRows

# A rejection counts by this power of its query's cosine, so that only close ones count for much.
_POWER = 6


@dataclass(frozen=True, eq=False, kw_only=True)
class SimilarQueries:
    """A document's V is the sum of the unit Tf-Idf vectors of the queries that it answered."""

    terms: Vocabulary
    postings: SparseRows  # for each term, its weight in each judged query
    documents: Vocabulary
    judgments: SparseRows  # for each document, 1 or -1 for each query that judged it
    scales: np.ndarray  # for each document, 1 over the length of its V, or 0; and a last 0

    @classmethod
    def build(
        cls, queries: Sequence[AnalyzedQuery], signs: Sequence[Mapping[str, float]]
    ) -> SimilarQueries:
        """`signs` holds, for each query, 1 for a relevant document and -1 for a rejected one."""
        vectors = [dict(zip(query.terms, query.weights, strict=True)) for query in queries]
        terms, postings = SparseRows.inverted(vectors)
        documents, judgments = SparseRows.inverted(signs)
        by_term, by_document = (
            sparse.csr_array((values, columns, starts), shape=(len(starts) - 1, len(queries)))
            for starts, columns, values in (postings, judgments)
        )
        sums = by_document.maximum(0) @ by_term.T
        lengths = np.append(np.sqrt((sums * sums).sum(axis=1)), 0).astype(np.float32)
        scales = np.divide(1, lengths, out=np.zeros_like(lengths), where=lengths > 0)
        return cls(
            terms=terms, postings=postings, documents=documents, judgments=judgments, scales=scales
        )

    def are_answers(self, ids: Sequence[str]) -> np.ndarray:
        """Which of these documents have answered a judged query."""
        return self.scales[self.documents.find_all(ids)] > 0

    def support(self, query: AnalyzedQuery, ids: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """For each document, the query's cosine with its V, and how firmly it was rejected.

        One rejection gives the square of its query's cosine, and each further one adds less.
        """
        _, queries, products = self._products(query)
        slots = self.documents.find_all(ids)
        rows, judges, signs = self.judgments.entries(slots)
        cosines = np.bincount(queries, products, judges.max(initial=-1) + 1)[judges]
        relevant = np.bincount(rows, cosines * (signs > 0), len(ids)) * self.scales[slots]
        rejected = np.bincount(rows, cosines**_POWER * (signs < 0), len(ids)) ** (2 / _POWER)
        return relevant, rejected

    def shares(self, query: AnalyzedQuery, id: str) -> np.ndarray:
        """How much of its cosine with a document's V each of the query's terms carries."""
        places, queries, products = self._products(query)
        judges, signs = self.judgments.row(self.documents.find(id))
        each = np.bincount(places, products * np.isin(queries, judges[signs > 0]), len(query.terms))
        return each / (each.sum() or 1.0)

    def _products(self, query: AnalyzedQuery) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each term shared with a judged query: its place, that query, and their product."""
        places, queries, weights = self.postings.entries(self.terms.find_all(query.terms))
        return places, queries, weights * query.weights[places]
