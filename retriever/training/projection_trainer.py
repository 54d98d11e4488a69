"""Turn examples into what the contrastive trainer needs, and its result into a part of a model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import sparse

from indexer.analysis.passages import Passages
from indexer.arrays.strings import Vocabulary
from indexer.model.analyzed_query import AnalyzedQuery
from indexer.model.model import Model
from indexer.model.projection import vectors_of
from indexer.model.term_rows import quantized
from indexer.model.trained_projection import TrainedProjection, projection_rows
from indexer.model.weighting import unit
from retriever.training.contrastive import Schedule, TrainingPairs, train_projection
from retriever.training.examples import Example

_WEIGHT = 2.0  # in the first stage, where the best term score is 1
_HARD_NEGATIVES = 30  # a query's best passages by terms
_CHUNK = 64  # queries whose term scores are held at once


@dataclass(frozen=True, eq=False)
class ProjectionTrainer:
    """All that is the same whichever of the examples R is trained on."""

    tfidf: sparse.csr_array  # of the passages
    pairs: TrainingPairs
    matches: list[np.ndarray]  # each query's best passages by terms
    start: np.ndarray
    scales: np.ndarray
    query_terms: Vocabulary

    @classmethod
    def build(
        cls,
        model: Model,
        passages: Passages,
        queries: Sequence[AnalyzedQuery],
        examples: Sequence[Example],
    ) -> "ProjectionTrainer":
        """R starts as the LSA basis with rows of unit length, and with zero rows for new terms."""
        lsa, ((tfidf, _), norms) = model.spaces[0], vectors_of(passages, model)
        common, rank = lsa.basis.shape
        rare = {
            term: column
            for query in queries
            for term, column in zip(query.terms, query.columns, strict=True)
            if not 0 <= column < common
        }
        query_terms = Vocabulary.build(list(rare))
        common_rows = unit(lsa.mapped(lsa.rows(np.arange(common))))
        start = np.vstack([common_rows, np.zeros((len(rare), rank), np.float32)])
        # Training goes best where a term weighs the root of its idf, and x has the whole of it.
        columns = np.array([*range(common), *rare.values()], np.int64)
        scales = np.maximum(model.idf(columns), np.float32(0.01)) ** -0.5

        rows = [projection_rows(query, common, query_terms) for query in queries]
        projected_queries = _matrix(rows, [query.weights for query in queries], len(start))
        projected_passages = tfidf[:, :common]
        projected_passages.resize(len(passages), len(start))
        for matrix in (projected_queries, projected_passages):
            matrix.data = matrix.data * scales[matrix.indices]

        known = [query.columns[query.columns >= 0] for query in queries]
        counts = [query.counts[query.columns >= 0] for query in queries]
        passage_terms = _rows_times(tfidf, norms)  # which gives BM25's weights back
        term_counts = _matrix(known, counts, tfidf.shape[1])
        matches, best_scores = _best_matches(term_counts, passage_terms)
        term_weights = _rows_times(term_counts, 1 / best_scores)
        links = _links(passages, examples, matches, term_weights, passage_terms)
        pairs = TrainingPairs(
            projected_queries, projected_passages, term_weights, passage_terms, *links
        )
        return cls(tfidf, pairs, matches, start, scales, query_terms)

    def train(self, examples: np.ndarray, rng: np.random.Generator) -> TrainedProjection:
        basis = train_projection(self.start, self.pairs, examples, Schedule(), rng)
        basis, scales = quantized(basis * self.scales[:, None])
        return TrainedProjection(
            basis=basis, scales=scales, query_terms=self.query_terms, weight=_WEIGHT
        )


def _best_matches(
    queries: sparse.csr_array, passages: sparse.csr_array
) -> tuple[list[np.ndarray], np.ndarray]:
    """Each query's best rows by term score, and its best score, or 1 if it matches nothing."""
    postings, matches, best_scores = passages.T.tocsr(), [], []
    for first in range(0, queries.shape[0], _CHUNK):
        scores = queries[first : first + _CHUNK] @ postings
        for start, end in pairwise(scores.indptr):
            rows, values = scores.indices[start:end], scores.data[start:end]
            if len(rows) > _HARD_NEGATIVES:
                rows = rows[np.argpartition(-values, _HARD_NEGATIVES)[:_HARD_NEGATIVES]]
            matches.append(np.sort(rows))
            best_scores.append(values.max(initial=0) or 1.0)
    return matches, np.array(best_scores, np.float32)


def _links(
    passages: Passages,
    examples: Sequence[Example],
    matches: Sequence[np.ndarray],
    queries: sparse.csr_array,
    passage_terms: sparse.csr_array,
) -> list[sparse.csr_array]:
    """The answers, the relevant passages and the hard negatives of `TrainingPairs`."""

    def rows_of(number: int, example: Example) -> tuple[Mapping[int, float], ...]:
        def stand_in(id: str) -> int:
            """For a long document, the passage that was marked, or else the best by terms."""
            rows = passages.rows_by_id[id]
            if len(rows) == 1:
                return rows[0]
            if id in example.offsets:
                starts = passages.spans[rows.start : rows.stop, 0]
                return rows[max(int(starts.searchsorted(example.offsets[id], "right")) - 1, 0)]
            scores = passage_terms[rows.start : rows.stop] @ queries[[number]].T
            return rows[scores.toarray().argmax()]

        answers = {stand_in(id): gain**2 for id, gain in example.relevant.items()}
        relevant = {row: 1.0 for id in example.relevant for row in passages.rows_by_id[id]}
        hard = [*matches[number].tolist(), *map(stand_in, sorted(example.rejected))]
        return answers, relevant, {row: 1.0 for row in hard if row not in relevant}

    return [
        _matrix([list(row) for row in kind], [list(row.values()) for row in kind], len(passages))
        for kind in zip(*map(rows_of, range(len(examples)), examples), strict=True)
    ]


def _matrix(columns: Sequence, values: Sequence, width: int) -> sparse.csr_array:
    """From each row's columns and values."""
    entries = np.concatenate(values).astype(np.float32), np.concatenate(columns).astype(np.int32)
    starts = np.cumsum([0, *map(len, columns)]).astype(np.int32)
    return sparse.csr_array((*entries, starts), shape=(len(columns), width))


def _rows_times(matrix: sparse.csr_array, factors: np.ndarray) -> sparse.csr_array:
    values = matrix.data * factors.repeat(np.diff(matrix.indptr))
    return sparse.csr_array((values, matrix.indices.copy(), matrix.indptr), shape=matrix.shape)
