"""The parts of a model that only supervision gives."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from indexer.analysis.layout import WrittenSearches
from indexer.analysis.passages import Passages
from indexer.arrays.lazy_sparse import sparse
from indexer.arrays.strings import Vocabulary
from indexer.model.analyzed_query import AnalyzedQuery
from indexer.model.classifier import Classifier
from indexer.model.similar_queries import SimilarQueries
from indexer.model.trained_projection import TrainedProjection
from indexer.model.verdicts import Verdicts


@dataclass(frozen=True, eq=False, kw_only=True)
class SupervisedParts:
    """The classifier and the projection each add a block of columns to the end of a factor."""

    classifier: Classifier | None = None
    projection: TrainedProjection | None = None
    similar_queries: SimilarQueries | None = None
    verdicts: Verdicts | None = None
    written: WrittenSearches | None = None

    @property
    def ranks(self) -> dict[str, int]:
        """The width of each block, in their order."""
        blocks = {"class-means": self.classifier, "trained": self.projection}
        return {name: block.rank for name, block in blocks.items() if block}

    def query_factors(self, query: AnalyzedQuery) -> list[np.ndarray]:
        blocks = self.classifier, self.projection
        return [block.query_factor(query) for block in blocks if block]

    def passage_factors(self, passages: Passages, tfidf: sparse.csr_array) -> list[np.ndarray]:
        blocks = [self.classifier.passage_factors(passages)] if self.classifier else []
        return blocks + ([self.projection.passage_factors(tfidf)] if self.projection else [])

    def documents(self) -> list[Vocabulary]:
        """The ids that something was learned about."""
        parts = self.classifier, self.similar_queries, self.verdicts
        return [part.documents for part in parts if part]

    def with_renamed_documents(self, new_ids: Mapping[str, str | None]) -> SupervisedParts:
        renamed = {
            name: replace(part, documents=part.documents.renamed(new_ids))
            for name in ("classifier", "similar_queries", "verdicts")
            if (part := getattr(self, name))
        }
        return replace(self, **renamed)
