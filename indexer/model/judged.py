"""What judged queries say about a new one.

V is, for each judged document, the unit sum of the queries that it answered. A new query q gives
that document q·V, less what the best unjudged document earns from its own words. Without that
deduction, documents that were judged before would crowd out those that never were.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from indexer.analysis.passages import Passages
from indexer.lazy_sparse import sparse
from indexer.model.analyzed_query import AnalyzedQuery
from indexer.model.sparse_rows import SparseRows
from indexer.strings import Vocabulary
from indexer.supervision import Judgments, query_key

_PRIOR_QUERIES = 5
_EMPHASIS_POWER = 0.4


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

    @classmethod
    def build(
        cls,
        passages: Passages,
        queries: Sequence[AnalyzedQuery],
        answers: Sequence[Mapping[str, float]],
        verdicts: Judgments,
    ) -> Judged:
        """`answers` follows `queries`. `verdicts` apply only when their query comes again."""
        ids = Vocabulary.of(sorted({id for some in (*answers, *verdicts.values()) for id in some}))
        terms = Vocabulary.of(sorted({term for query in queries for term in query.terms}))
        vectors = matrix_of([dict(zip(q.terms, q.weights, strict=True)) for q in queries], terms)
        links = matrix_of([dict.fromkeys(some, 1.0) for some in answers], ids)
        sums = links.T @ vectors
        lengths = np.sqrt((sums * sums).sum(axis=1))
        postings = sparse.csr_array((sums / np.maximum(lengths, 1e-9)[:, None]).T)
        signs = [{id: 1 if g > 0 else -1 for id, g in some.items()} for some in verdicts.values()]
        return cls(
            documents=ids,
            answers=lengths > 0,
            terms=terms,
            postings=SparseRows(
                postings.indptr, postings.indices, postings.data.astype(np.float32)
            ),
            term_emphasis=_emphasis(vectors, links, _holding(passages, ids, terms)),
            texts=Vocabulary.of(list(verdicts)),
            verdicts=SparseRows((m := matrix_of(signs, ids)).indptr, m.indices, m.data),
        )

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


def matrix_of(rows: Sequence[Mapping[str, float]], columns: Vocabulary) -> sparse.csr_array:
    numbers = {name: number for number, name in enumerate(columns)}
    indices = np.array([numbers[name] for row in rows for name in row], np.int32)
    values = np.array([value for row in rows for value in row.values()], np.float32)
    starts = np.cumsum([0, *map(len, rows)])
    return sparse.csr_array((values, indices, starts), shape=(len(rows), len(columns)))


def _holding(passages: Passages, ids: Vocabulary, terms: Vocabulary) -> sparse.csr_array:
    """1 where a document holds a term."""
    rows = [passages.rows_by_id[id] for id in ids]
    columns = passages.vocabulary.find_all(terms)
    flat, starts = [row for some in rows for row in some], np.cumsum([0, *map(len, rows)])
    held = passages.counts[np.array(flat, np.int64)][:, np.maximum(columns, 0)]
    joining = sparse.csr_array(
        (np.ones(len(flat)), np.arange(len(flat)), starts), (len(ids), len(flat))
    )
    return sparse.csr_array((joining @ held) * (columns >= 0) > 0, dtype=np.float32)


def _emphasis(
    queries: sparse.csr_array, links: sparse.csr_array, holding: sparse.csr_array
) -> np.ndarray:
    """A query word counts for more the more often it is in the answers, with a last 1 for others.

    This is the part of learning that carries over to documents that were never judged.
    """
    asked = sparse.csr_array(queries != 0, dtype=np.float32)
    shares = (links @ holding) / np.maximum(links.sum(axis=1), 1)[:, None]
    found, times = asked.multiply(shares).sum(axis=0), asked.sum(axis=0)
    usual = float(found.sum()) / max(float(times.sum()), 1.0) or 1.0
    ratio = (found / usual + _PRIOR_QUERIES) / (times + _PRIOR_QUERIES)
    return np.append(ratio**_EMPHASIS_POWER, 1).astype(np.float32)
