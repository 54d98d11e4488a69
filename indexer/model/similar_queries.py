"""What was said about a document in answer to queries that resemble a new one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from indexer.model.analyzed_query import AnalyzedQuery
from indexer.model.sparse_rows import SparseRows
from indexer.strings import Vocabulary

# A judged query counts by this power of its cosine, so that only close ones count for much.
_POWER = 6


@dataclass(frozen=True, eq=False, kw_only=True)
class SimilarQueries:
    terms: Vocabulary
    postings: SparseRows  # for each term, its weight in each judged query's unit Tf-Idf vector
    documents: Vocabulary
    judgments: SparseRows  # for each document, 1 or -1 for each query that judged it

    @classmethod
    def build(
        cls, queries: Sequence[AnalyzedQuery], signs: Sequence[Mapping[str, float]]
    ) -> SimilarQueries:
        """`signs` holds, for each query, 1 for a relevant document and -1 for a rejected one."""
        vectors = [dict(zip(query.terms, query.weights, strict=True)) for query in queries]
        terms, postings = SparseRows.inverted(vectors)
        documents, judgments = SparseRows.inverted(signs)
        return cls(terms=terms, postings=postings, documents=documents, judgments=judgments)

    def support(self, query: AnalyzedQuery, ids: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """For each document, how strongly similar queries found it relevant, and not relevant.

        One judged query gives the square of its cosine, and each further one adds less.
        """
        _, queries, products = self._products(query)
        rows, judges, signs = self.judgments.entries(self.documents.find_all(ids))
        cosines = np.bincount(queries, products, judges.max(initial=-1) + 1)
        votes = cosines[judges] ** _POWER * signs
        relevant, rejected = (
            np.bincount(rows, np.maximum(side, 0), len(ids)) ** (2 / _POWER)
            for side in (votes, -votes)
        )
        return relevant, rejected

    def shares(self, query: AnalyzedQuery, id: str) -> np.ndarray:
        """How much of a relevant document's support each of the query's terms carries."""
        places, queries, products = self._products(query)
        judges, signs = self.judgments.row(self.documents.find(id))
        pulls = products * np.bincount(queries, products)[queries] ** (_POWER - 1)
        each = np.bincount(places, pulls * np.isin(queries, judges[signs > 0]), len(query.terms))
        return each / (each.sum() or 1.0)

    def _products(self, query: AnalyzedQuery) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each term shared with a judged query: its place, that query, and their product."""
        places, queries, weights = self.postings.entries(self.terms.find_all(query.terms))
        return places, queries, weights * query.weights[places]
