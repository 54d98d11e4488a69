"""What judged queries say about a new one.

V is, for each judged document, the unit sum of the queries that it answered. A new query q gives
that document q·V, less what the best unjudged document earns from its own words. Without that
deduction, documents that were judged before would crowd out those that never were.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from indexer.analysis.passages import Passages
from indexer.lazy_sparse import sparse
from indexer.store.packs import Arrays, nested, under
from indexer.strings import Vocabulary
from indexer.supervision import Judgments, query_key

if TYPE_CHECKING:
    from indexer.model.model import Question

_VERDICT = 10.0  # more than terms and factors give a typed query, so a verdict on it decides
_PRIOR_QUERIES = 5
_EMPHASIS_POWER = 0.4


@dataclass(frozen=True, eq=False)
class Judged:
    arrays: Arrays
    weight: float = 0.0

    @classmethod
    def of(
        cls,
        passages: Passages,
        questions: Sequence[Question],
        answers: Sequence[Mapping[str, float]],
        verdicts: Judgments,
    ) -> Judged:
        """`answers` follows `questions`. `verdicts` apply only when their query comes again."""
        ids = Vocabulary.of(sorted({id for some in (*answers, *verdicts.values()) for id in some}))
        terms = Vocabulary.of(sorted({term for question in questions for term in question.terms}))
        queries = matrix_of([dict(zip(q.terms, q.weights, strict=True)) for q in questions], terms)
        links = matrix_of([dict.fromkeys(some, 1.0) for some in answers], ids)
        sums = links.T @ queries
        lengths = np.sqrt((sums * sums).sum(axis=1))
        postings = sparse.csr_array((sums / np.maximum(lengths, 1e-9)[:, None]).T)
        signs = [{id: 1 if g > 0 else -1 for id, g in some.items()} for some in verdicts.values()]
        arrays = {
            "answers": lengths > 0,
            "emphasis": _emphasis(queries, links, _holding(passages, ids, terms)),
        }
        arrays |= _parts("postings", postings) | _parts("verdicts", matrix_of(signs, ids))
        tables = {"documents": ids, "terms": terms, "texts": Vocabulary.of(list(verdicts))}
        for name, table in tables.items():
            arrays |= nested(name, table.arrays)
        return cls(arrays)

    def with_renamed_documents(self, new_ids: Mapping[str, str | None]) -> Judged:
        documents = self.documents.renamed(new_ids)
        return replace(self, arrays={**self.arrays, **nested("documents", documents.arrays)})

    def header(self) -> dict[str, Any]:
        return {"weight": self.weight}

    @cached_property
    def documents(self) -> Vocabulary:
        return Vocabulary(under("documents", self.arrays))

    @property
    def answers(self) -> np.ndarray:
        """Which of `documents` have a V. The others have only verdicts."""
        return self.arrays["answers"]

    def emphasis(self, terms: Sequence[str]) -> np.ndarray:
        """A factor for each query term's weight; 1 for a term that no judged query held."""
        return self.arrays["emphasis"][self._terms.find_all(terms)]

    def scores(self, question: Question, rival: float) -> np.ndarray:
        """For each of `documents`. `rival` is the best cosine of a document that has no V."""
        scores = self.weight * np.maximum(self._likeness(question, slice(None)) - rival, 0)
        if (text := self._texts.find(query_key(question.text))) >= 0:
            slots, signs = self._line("verdicts", text)
            scores[slots] += _VERDICT * signs
        return scores

    def shares(self, question: Question, slot: int) -> np.ndarray:
        """How much of one document's score each query term carries."""
        terms = range(len(question.terms))
        each = np.array([self._likeness(question, slice(t, t + 1))[slot] for t in terms])
        return each / each.sum() if each.any() else question.weights**2

    @cached_property
    def _terms(self) -> Vocabulary:
        return Vocabulary(under("terms", self.arrays))

    @cached_property
    def _texts(self) -> Vocabulary:
        return Vocabulary(under("texts", self.arrays))

    def _likeness(self, question: Question, which: slice) -> np.ndarray:
        """q·V, over some of the query's terms."""
        likeness = np.zeros(len(self.documents), np.float32)
        for term, weight in zip(question.terms[which], question.weights[which], strict=True):
            if (line := self._terms.find(term)) >= 0:
                slots, values = self._line("postings", line)
                likeness[slots] += weight * values
        return likeness

    def _line(self, matrix: str, line: int) -> tuple[np.ndarray, np.ndarray]:
        span = slice(*self.arrays[f"{matrix}.starts"][line : line + 2])
        return self.arrays[f"{matrix}.columns"][span], self.arrays[f"{matrix}.values"][span]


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


def _parts(name: str, matrix: sparse.csr_array) -> dict[str, np.ndarray]:
    values = matrix.data.astype(np.float32)
    return nested(name, {"starts": matrix.indptr, "columns": matrix.indices, "values": values})
